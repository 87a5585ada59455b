/* The full exponentiation of a round. */
#ifndef RSA_BATCH_ROOT_H
#define RSA_BATCH_ROOT_H

#include "rsa/batch/pass_state.h"

/*
 * Raises each lane to the secret exponent in pass->words, which is below its prime. The base is
 * blinded, and is no multiple of the prime.
 */
void raise_to_secret_exponent(struct pass *pass, cell *result, const cell *base);

#endif
