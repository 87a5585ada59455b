/* Computes and caches the secret exponent of a tree's root. */
#ifndef RSA_BATCH_ROOT_EXPONENT_H
#define RSA_BATCH_ROOT_EXPONENT_H

#include "rsa/batch/prepared.h"

/* The secret exponent of a tree over a set of members: kernel.words words for every prime. */
void root_exponent(struct prepared *prepared, uint64_t members, bool inverse, cell *exponents);

/* After a fault, which may have struck one of them. */
void forget_root_exponents(struct prepared *prepared);

#endif
