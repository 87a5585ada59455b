/* The last stage of a pass: verifies each output with the public exponent. */
#ifndef RSA_BATCH_RESULT_CHECK_H
#define RSA_BATCH_RESULT_CHECK_H

#include "rsa/batch/pass_state.h"

/* Raises every output to e again. Then check_verdict() tells whether a leaf's is right. */
void check_powers(struct pass *pass);
[[nodiscard]] ct_mask check_verdict(struct pass *pass, const struct leaf *leaf);

/* Does both. Sets each request's `ok`, and wipes the outputs that are not. */
void check_outputs(struct pass *pass);

#endif
