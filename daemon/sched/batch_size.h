/* The batch size of Qi, Jia, Bao, Wu and Wang (2007). Use any one unit of time throughout. */
#ifndef SCHED_BATCH_SIZE_H
#define SCHED_BATCH_SIZE_H

/* n / (log2 n)^2: past it, a tree's small exponentiations outweigh its root. */
unsigned batch_size_for_bits(unsigned bits);

/*
 * The largest size, up to `largest`, that fills within the tolerable wait and is stable: a batch
 * takes less time than its requests take to arrive. batch_time[b] is the time of a batch of b, from
 * 1 to largest. Returns 1 for plain RSA, and 0 when no such size is stable.
 */
unsigned batch_size_stable(double rate, double tolerable_wait, unsigned largest,
                           const double *batch_time);

/* The size with the most throughput. */
unsigned batch_size_fastest(unsigned largest, const double *batch_time);

#endif
