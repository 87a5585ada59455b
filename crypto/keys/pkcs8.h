/* The parts of PKCS #8 (RFC 5958) that OpenSSL's decoders do not expose or, in 3.0, reject. */
#ifndef KEYS_PKCS8_H
#define KEYS_PKCS8_H

#include <stddef.h>
#include <stdint.h>

#include <openssl/pem.h>

/* DER that may hold a secret. The owner releases it with OPENSSL_clear_free(). */
struct pkcs8_der {
    uint8_t *bytes;
    size_t size;
};

/*
 * Returns whether `der` is an EncryptedPrivateKeyInfo. If so, it calls `get_passphrase` and fills
 * in `plaintext`, which stays empty if the decryption fails.
 */
[[nodiscard]] bool pkcs8_decrypt(const uint8_t *der, size_t size, pem_password_cb *get_passphrase,
                                 void *context, struct pkcs8_der *plaintext);

/*
 * Encodes a version 2 key as version 1, without its attributes and public key. `public_field`
 * receives the encoded publicKey field, if there is one. Returns false, and allocates nothing,
 * unless `der` is a version 2 key.
 */
[[nodiscard]] bool pkcs8_convert_version_2(const uint8_t *der, size_t size,
                                           struct pkcs8_der *version_1,
                                           struct pkcs8_der *public_field);

/*
 * Returns false if `public_field` contradicts an Ed25519 key, whose seed has no other redundancy.
 * RSA and ECDSA keys are checked against their own public values when they are loaded.
 */
[[nodiscard]] bool pkcs8_check_public_field(const struct pkcs8_der *public_field,
                                            const EVP_PKEY *key);

#endif
