/* The general signature, which schemes.c builds on. These are OpenSSL's provider-signature(7). */
#ifndef PROVIDER_SIGNATURE_H
#define PROVIDER_SIGNATURE_H

#include "provider/params.h"

struct signature {
    struct provider *provider;
    const struct provider_key *key;
    bool passed_on;
    EVP_MD_CTX *message;    /* hashes the message; when passed on, it signs or verifies too */
    EVP_PKEY_CTX *ordinary; /* when passed on without a message */

    int padding;     /* 0 unless the key is RSA */
    int salt_length; /* bytes, or one of OpenSSL's negative codes */
    enum batchrsa_hash hash;
    enum batchrsa_hash mgf1_hash;
};

[[nodiscard]] void *signature_new(struct provider *provider, const char *properties);
void signature_free(struct signature *signature);
[[nodiscard]] void *signature_duplicate(const struct signature *signature);
[[nodiscard]] int signature_get_params(const struct signature *signature, OSSL_PARAM params[]);
const OSSL_PARAM *signature_gettable_params(void *signature, void *provider);

/* Given a digest. */
[[nodiscard]] int signature_sign_init(void *signature, void *key, const OSSL_PARAM params[]);
[[nodiscard]] int signature_verify_init(void *signature, void *key, const OSSL_PARAM params[]);
[[nodiscard]] int signature_recover_init(void *signature, void *key, const OSSL_PARAM params[]);
[[nodiscard]] int signature_sign(struct signature *signature, unsigned char *out, size_t *out_size,
                                 size_t capacity, const unsigned char *digest, size_t digest_size);
[[nodiscard]] int signature_verify(struct signature *signature, const unsigned char *in,
                                   size_t in_size, const unsigned char *digest, size_t digest_size);
[[nodiscard]] int signature_recover(struct signature *signature, unsigned char *out,
                                    size_t *out_size, size_t capacity, const unsigned char *in,
                                    size_t in_size);

/* Given a message. */
[[nodiscard]] int message_sign_init(void *signature, const char *digest_name, void *key,
                                    const OSSL_PARAM params[]);
[[nodiscard]] int message_verify_init(void *signature, const char *digest_name, void *key,
                                      const OSSL_PARAM params[]);
[[nodiscard]] int message_sign_update(struct signature *signature, const unsigned char *data,
                                      size_t size);
[[nodiscard]] int message_verify_update(struct signature *signature, const unsigned char *data,
                                        size_t size);
[[nodiscard]] int message_sign_final(struct signature *signature, unsigned char *out,
                                     size_t *out_size, size_t capacity);
[[nodiscard]] int message_verify_final(struct signature *signature, const unsigned char *in,
                                       size_t size);
[[nodiscard]] int message_sign(struct signature *signature, unsigned char *out, size_t *out_size,
                               size_t capacity, const unsigned char *data, size_t size);
[[nodiscard]] int message_verify(struct signature *signature, const unsigned char *in,
                                 size_t in_size, const unsigned char *data, size_t size);

extern const OSSL_DISPATCH provider_signature[];

#endif
