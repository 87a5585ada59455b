/* The parameters that signing and decryption share: hashes and paddings. */
#ifndef PROVIDER_PARAMS_H
#define PROVIDER_PARAMS_H

#include "provider/provider.h"

const char *provider_hash_name(enum batchrsa_hash hash);

/* The provider owns the result. NULL on failure. */
[[nodiscard]] const EVP_MD *provider_digest(struct provider *provider, enum batchrsa_hash hash);

/* Fails, with an error queued, on a hash that the daemon does not have. */
[[nodiscard]] bool provider_find_hash(const struct provider *provider, const char *name,
                                      enum batchrsa_hash *hash);

/* These two leave their result alone, and succeed, if params lacks the parameter. */
[[nodiscard]] bool provider_read_hash(const struct provider *provider, const OSSL_PARAM params[],
                                      const char *key, enum batchrsa_hash *hash);

/* Gives one of OpenSSL's RSA_..._PADDING, or 0 for a name that the daemon has no padding for. */
[[nodiscard]] bool provider_read_padding(const OSSL_PARAM params[], int *padding);

/* A parameter that names hash. */
OSSL_PARAM provider_hash_param(const char *key, enum batchrsa_hash hash);

#endif
