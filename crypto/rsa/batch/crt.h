/* The first and last stages of a round: reduction modulo the primes, and recombination. */
#ifndef RSA_BATCH_CRT_H
#define RSA_BATCH_CRT_H

#include "rsa/batch/pass_state.h"

enum side {
    SIDE_OUTPUT,
    SIDE_INPUT, /* and upwards, for numbers that follow the input's bytes */
};

/* Reduces one side of a leaf, from the request's own bytes, in every lane. */
void crt_reduce(struct pass *pass, unsigned leaf, unsigned side, cell *vector);

/* The same, with 1 in place of a multiple of the prime, and a mask for each lane that had one. */
void crt_reduce_to_unit(struct pass *pass, unsigned leaf, unsigned side, cell *vector,
                        ct_mask *was_zero);

/* Reduces the inputs into the plan's first registers. */
void crt_in(struct pass *pass);

/* Adds the round's results to the leaves' sums. */
void crt_out(struct pass *pass);

/* Once every round has run, writes the sums to the requests. */
void crt_write_outputs(struct pass *pass);

[[nodiscard]] ct_mask crt_output_in_range(struct pass *pass, const struct leaf *leaf);

#endif
