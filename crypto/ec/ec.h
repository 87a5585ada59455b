/*
 * ECDSA (P-256, P-384) and Ed25519, as struct algorithm wants them. The arithmetic is OpenSSL's.
 * No nonce is made ahead, since a restored snapshot would use it twice.
 */
#ifndef EC_EC_H
#define EC_EC_H

#include "ec/ec_key.h"
#include "keys/crypto_request.h"
#include "keys/family.h"

[[nodiscard]] void *ec_tools_new(void);
void ec_tools_free(void *tools);

void ec_arrange(struct family *family);
[[nodiscard]] void *ec_prepare(void *engine, const struct family *family, const void *before,
                               const char **error);
void ec_release(void *prepared);
[[nodiscard]] bool ec_cost(const void *prepared, unsigned queue, struct workload *workload);

void ec_describe_key(const struct key *key, Batchrsa__Key *wire, Batchrsa__PssLimits *limits);
void ec_describe_family(const void *prepared, Batchrsa__FamilyStatus *wire);

size_t ec_request_size(const struct key *key, const Batchrsa__Request *message);
[[nodiscard]] bool ec_check(struct crypto_request *request, const Batchrsa__Request *message,
                            const struct key_settings *settings, struct request_error *error);
[[nodiscard]] size_t ec_run(void *tools, const struct crypto_pass *set);

#endif
