/* Assigns jobs to lanes, and provides the lane operations that several stages use. */
#ifndef RSA_BATCH_ROUND_H
#define RSA_BATCH_ROUND_H

#include "rsa/batch/pass_state.h"

/* Gives the lanes the jobs from first_job on, with their moduli. */
void start_round(struct pass *pass, unsigned first_job);

/* Sets one lane of the first chunk of pass->words, padding it with zeros. */
void put_words(struct pass *pass, unsigned lane, const cell *from, size_t count);

/* Raises each lane to the public exponent of its leaf. */
void raise_to_public_exponent(struct pass *pass, unsigned leaf, cell *result, const cell *base);

/* Whether two vectors are equal in every job's lane. Only a fault may make them differ. */
[[nodiscard]] bool pass_invariant_holds(struct pass *pass, const cell *a, const cell *b);

#endif
