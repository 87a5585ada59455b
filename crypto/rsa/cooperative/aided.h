/*
 * Client-aided RSA (Castelluccia, Mykletun and Tsudik). With the ciphertext y, the client sends
 * z_i = y^(d_i). The root is then the product of the z_i^(f_i) modulo p, and of the z_i^(g_i)
 * modulo q, where the secret f_i and g_i are short. split.h makes and reads them.
 */
#ifndef RSA_COOPERATIVE_AIDED_H
#define RSA_COOPERATIVE_AIDED_H

#include "common/ct.h"
#include "rsa/batch/batch.h"

/*
 * For a family of one key, which has a split. The result has a lane class of its own, serves only
 * aided_run(), and goes to prepared_free(). NULL: no memory.
 */
[[nodiscard]] struct prepared *aided_prepare(struct batch_engine *engine,
                                             const struct family *family);

struct workload aided_workload(const struct prepared *prepared);

/*
 * A pass of plain lanes. Each request has its z_i right after its input.
 *
 * Powers that do not give the root are no error: the request is ok, and its output is all zeros.
 * Which it was stays secret. A pass whose blinding is found damaged runs once more, with new
 * blinding. Returns how many requests did.
 */
size_t aided_run(struct batch_worker *worker, struct batch_request *requests, size_t count);

/*
 * Call it between aided_run() and unpadding. If the output is all zeros, it replaces the input by a
 * stand-in, which depends on the powers too. Rejecting under the true input would give the same
 * answer as true powers do when the padding is bad, and so tell a caller whether it is.
 */
void aided_disguise_failure(const struct rsa_key *key, uint8_t *input, const uint8_t *output);

#endif
