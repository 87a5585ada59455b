/* The stage between crt_in() and the plan: blinds the input of the root. */
#ifndef RSA_BATCH_BLINDING_H
#define RSA_BATCH_BLINDING_H

#include "rsa/batch/pass_state.h"

/* Multiplies leaf 0 by r^e, and leaves 1 / r in pass->unblind. Returns false if there is no
 * randomness, or on a fault. */
[[nodiscard]] bool blind(struct pass *pass);

/* After a fault, which may have struck one of the batch's pairs. */
void forget_blinding(const struct pass_batch *batch);

#endif
