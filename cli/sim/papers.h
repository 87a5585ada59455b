/*
 * The analytic models of Shacham and Boneh (2001) and of Qi et al. (2007), for comparison. The
 * daemon does not use them. Times are in any one unit, and rates are per that unit.
 */
#ifndef SIM_PAPERS_H
#define SIM_PAPERS_H

#include <stdint.h>

/* The mean number of requests, spread at random over k exponents, until b differ. */
double papers_requests_for_batch(unsigned b, unsigned k);

/* Qi's equation 4: the time of a batch of consecutive prime exponents, in plain operations. */
double papers_batch_cost(unsigned bits, uint32_t min_exponent, unsigned size);

struct papers_server {
    unsigned bits;
    uint32_t min_exponent;
    unsigned largest; /* batch size, up to BATCH_MAX_SIZE */
    double rsa_time;
};

/* Step 1 of Qi's Fig. 3. Returns 1 for plain RSA, and 0 when no size is stable. */
unsigned papers_batch_size(const struct papers_server *server, double rate, double tolerable_wait);

/* The mean response time: Qi's Tq + Tc + Tb, or M/D/1 for size 1. Infinite when unstable. */
double papers_response_time(const struct papers_server *server, double rate, unsigned size);

#endif
