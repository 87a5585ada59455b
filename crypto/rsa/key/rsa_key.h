/* One RSA private key, checked and in the form that the arithmetic wants. It never changes. */
#ifndef RSA_KEY_RSA_KEY_H
#define RSA_KEY_RSA_KEY_H

#include <gmp.h>
#include <openssl/types.h>

#include "keys/family.h"
#include "rsa/key/parts.h"

/* Numbers are 64-bit words, least significant first, with zeros up to the stated length. */
struct rsa_prime {
    unsigned bits;                 /* public */
    const mp_limb_t *value;        /* secret, key.words long */
    const mp_limb_t *crt_exponent; /* secret, key.words long: d mod (value - 1) */
};

/* What an RSA-PSS key's file allows (RFC 4055, section 3.3). All zeros for any other key. */
struct pss_limits {
    bool pss_only;
    int hash_nid; /* 0: any hashes, and any salt */
    int mgf1_hash_nid;
    int min_salt_length;
};

/* Its public key is always in the form of rsaEncryption, and its family id the modulus's SHA-256.
 */
struct rsa_key {
    struct key base;
    size_t bytes;
    size_t words;
    const mp_limb_t *modulus;
    const mp_limb_t *exponent; /* words long */
    unsigned exponent_bits;
    struct pss_limits limits;
    unsigned prime_count;
    /* In ascending order, so that a family's members agree on it. */
    struct rsa_prime primes[KEY_MAX_PRIMES];
    /* Secret: SHA-256 of the file's own d, for implicit rejection. */
    uint8_t rejection_key[32];
};

/* Checks that the parts agree. Returns NULL, and the cause in error, if the key cannot be used. */
[[nodiscard]] struct rsa_key *rsa_key_new(const EVP_PKEY *source, const char *path,
                                          char error[KEY_ERROR_BYTES]);

static inline const struct rsa_key *rsa_key_of(const struct key *key)
{
    return (const struct rsa_key *)key;
}

static inline const struct rsa_key *rsa_member(const struct family *family, size_t member)
{
    return rsa_key_of(family->members[member]);
}

/* Members with pairwise coprime exponents below 2^32 are batchable. They come first, ascending. */
void rsa_arrange(struct family *family);

/* The public exponent, or UINT64_MAX if it is that or more. */
uint64_t rsa_small_exponent(const struct rsa_key *key);

/* Whether a big-endian number of key.bytes bytes is below the modulus. Both are public. */
[[nodiscard]] bool rsa_accepts_var(const struct rsa_key *key, const uint8_t *number);

/* Writes one of the key's public numbers big-endian, in key.bytes bytes. */
void rsa_export_public(const struct rsa_key *key, const mp_limb_t *number, uint8_t *bytes);

#endif
