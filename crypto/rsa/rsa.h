/* RSA's row of the table of algorithms. algorithm.h describes its functions. */
#ifndef RSA_RSA_H
#define RSA_RSA_H

#include "keys/crypto_request.h"
#include "keys/read.h"
#include "rsa/batch/batch.h"
#include "rsa/padding/padding.h"

[[nodiscard]] void *rsa_engine_new(const struct key_settings *settings, const char **error);
void rsa_engine_free(void *engine);
[[nodiscard]] void *rsa_tools_new(void);
void rsa_tools_free(void *tools);

key_loader rsa_load;
[[nodiscard]] void *rsa_prepare(void *engine, const struct family *family, const void *before,
                                const char **error);
void rsa_release(void *prepared);
[[nodiscard]] bool rsa_cost(const void *prepared, unsigned queue, struct workload *workload);

void rsa_describe_key(const struct key *key, Batchrsa__Key *wire, Batchrsa__PssLimits *limits);
void rsa_describe_family(const void *prepared, Batchrsa__FamilyStatus *wire);

size_t rsa_request_size(const struct key *key, const Batchrsa__Request *message);
[[nodiscard]] bool rsa_check(struct crypto_request *request, const Batchrsa__Request *message,
                             const struct key_settings *settings, struct request_error *error);
[[nodiscard]] size_t rsa_run(void *tools, const struct crypto_pass *set);

/* ---- The parts of those, for rows that build on this one ---- */

struct rsa_tools {
    struct batch_worker *batch;
    struct padding_context *padding;
};

/* rsa_check(), whatever other fields the message has. */
[[nodiscard]] bool rsa_accept(struct crypto_request *request, const Batchrsa__Request *message,
                              const struct key_settings *settings, struct request_error *error);

/* key.bytes long. The request ends there, but for OAEP's label. */
uint8_t *rsa_request_input(struct crypto_request *request);

/* The stages before and after batch_run(). */
void rsa_pad(const struct rsa_tools *tools, const struct crypto_pass *set,
             struct batch_request *batch_requests);
void rsa_unpad(const struct crypto_pass *set, const struct batch_request *batch_requests);

#endif
