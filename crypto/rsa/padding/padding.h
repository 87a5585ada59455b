/*
 * The paddings of RFC 8017, and the TLS premaster. A "block" is the number that goes into the
 * private-key operation or comes out of it: big-endian, key.bytes long.
 *
 * Parameters and sizes are public, and have passed parameters.h. Nothing here branches on a secret.
 */
#ifndef RSA_PADDING_PADDING_H
#define RSA_PADDING_PADDING_H

#include <stddef.h>
#include <stdint.h>

#include "rsa/key/rsa_key.h"
#include "rsa/padding/digest.h"

enum padding_scheme {
    PADDING_SIGN_PKCS1,
    PADDING_SIGN_PSS,
    PADDING_DECRYPT_OAEP,
    PADDING_DECRYPT_PKCS1, /* with implicit rejection */
    PADDING_DECRYPT_PREMASTER,
};

enum {
    PADDING_SALT_DIGEST = -1, /* as long as the digest */
    PADDING_SALT_MAX = -2,    /* as long as the key allows */
    PADDING_PREMASTER_BYTES = 48,
    PKCS1_OVERHEAD = 11, /* 00, the type, at least eight bytes of filler, 00 */
};

struct padding {
    enum padding_scheme scheme;
    const struct hash *hash;      /* signatures and OAEP */
    const struct hash *mgf1_hash; /* PSS and OAEP */
    int salt_length;              /* PSS: bytes, or a PADDING_SALT_ value */
    const uint8_t *label;         /* OAEP. May be NULL if empty */
    size_t label_size;
    uint16_t client_version;    /* premaster: the version in the ClientHello */
    uint16_t alternate_version; /* premaster: another that is accepted, or 0 for none */
};

static inline bool padding_signs(const struct padding *padding)
{
    return padding->scheme == PADDING_SIGN_PKCS1 || padding->scheme == PADDING_SIGN_PSS;
}

/* Whether the key has room for a signature's hash and salt. */
[[nodiscard]] bool signature_fits(const struct padding *padding, const struct rsa_key *key);

/* In bytes, for this key. Negative if there is no room even for an empty one. */
[[nodiscard]] int pss_salt_length(const struct padding *padding, const struct rsa_key *key);

/* One thread's store of random bytes for salts. It must not be used on both sides of a fork. */
struct padding_context;

[[nodiscard]] struct padding_context *padding_context_new(void);
void padding_context_free(struct padding_context *context);

/* Makes the block whose root is the signature. False: no random bytes, or no memory. */
[[nodiscard]] bool padding_encode(struct padding_context *context, const struct padding *padding,
                                  const struct rsa_key *key, const uint8_t *digest, uint8_t *block);

/* PSS with a given salt, of the length that the padding states. For known-answer tests. */
[[nodiscard]] bool padding_encode_pss(const struct padding *padding, const struct rsa_key *key,
                                      const uint8_t *digest, const uint8_t *salt, uint8_t *block);

/*
 * Replaces the decrypted block by its message, at the start, and zeros after it. Only OAEP can
 * fail, and then leaves all zeros. The result and *message_size are public; the message is secret.
 */
[[nodiscard]] bool padding_decode(const struct padding *padding, const struct rsa_key *key,
                                  const uint8_t *ciphertext, uint8_t *block, size_t *message_size);

/*
 * Its parts. Each leaves its message at the end of the block, and gives its length, which is still
 * secret. The first gives 0, and a clear mask, on failure.
 */
[[nodiscard]] size_t oaep_decode(const struct padding *padding, const struct rsa_key *key,
                                 uint8_t *block, uint64_t *valid);
[[nodiscard]] size_t pkcs1_decode(const struct rsa_key *key, const uint8_t *ciphertext,
                                  uint8_t *block);
[[nodiscard]] size_t premaster_decode(const struct padding *padding, const struct rsa_key *key,
                                      const uint8_t *ciphertext, uint8_t *block);

#endif
