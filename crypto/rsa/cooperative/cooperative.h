/*
 * RSA for cooperating clients: a row of the table of algorithms that builds on RSA's own.
 * algorithm.h describes its functions.
 */
#ifndef RSA_COOPERATIVE_COOPERATIVE_H
#define RSA_COOPERATIVE_COOPERATIVE_H

#include "keys/crypto_request.h"
#include "keys/family.h"
#include "keys/read.h"

key_loader cooperative_load;
bool cooperative_reads_beside(const char *path, const struct key_settings *settings);
const char *cooperative_explain_skip(const char *path, const char *cause,
                                     const struct key_settings *settings);
[[nodiscard]] void *cooperative_prepare(void *engine, const struct family *family,
                                        const void *before, const char **error);
void cooperative_release(void *prepared);
[[nodiscard]] bool cooperative_cost(const void *prepared, unsigned queue,
                                    struct workload *workload);
void cooperative_describe_family(const void *prepared, Batchrsa__FamilyStatus *wire);
size_t cooperative_request_size(const struct key *key, const Batchrsa__Request *message);
[[nodiscard]] bool cooperative_check(struct crypto_request *request,
                                     const Batchrsa__Request *message,
                                     const struct key_settings *settings,
                                     struct request_error *error);
[[nodiscard]] size_t cooperative_run(void *tools, const struct crypto_pass *set);

#endif
