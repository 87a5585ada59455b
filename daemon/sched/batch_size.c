#include "sched/batch_size.h"

#include <math.h>

unsigned batch_size_for_bits(unsigned bits)
{
    double logarithm = log2(bits);
    return (unsigned)(bits / (logarithm * logarithm));
}

unsigned batch_size_stable(double rate, double tolerable_wait, unsigned largest,
                           const double *batch_time)
{
    /* Queueing, gathering and computing take under b / 2, b - 1 and b times the mean gap. */
    double within_wait = 2 * (rate * tolerable_wait + 1) / 5;
    unsigned size = (unsigned)fmax(1, fmin(within_wait, largest));

    while (size > 0 && batch_time[size] * rate >= size) {
        size--;
    }
    return size;
}

unsigned batch_size_fastest(unsigned largest, const double *batch_time)
{
    unsigned fastest = 1;
    for (unsigned size = 2; size <= largest; size++) {
        if (batch_time[size] / size < batch_time[fastest] / fastest) {
            fastest = size;
        }
    }
    return fastest;
}
