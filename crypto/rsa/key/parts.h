/* The numbers of an OpenSSL RSA key. For loading and making keys, never for the request path. */
#ifndef RSA_KEY_PARTS_H
#define RSA_KEY_PARTS_H

#include <openssl/types.h>

enum {
    KEY_FLOOR_BITS = 512, /* the least that works at all */
    KEY_MIN_BITS = 2048,  /* the least that is read without an explicit option */
    KEY_MAX_BITS = 8192,
    KEY_MAX_BYTES = KEY_MAX_BITS / 8,
    KEY_MAX_PRIMES = 5,
};

struct rsa_parts {
    BIGNUM *modulus;
    BIGNUM *exponent;
    BIGNUM *private_exponent;
    unsigned prime_count;
    BIGNUM *primes[KEY_MAX_PRIMES + 1]; /* one more, to notice a key that has too many */
};

/* Copies the numbers that the key has. The others are NULL. */
void rsa_parts_get(const EVP_PKEY *source, struct rsa_parts *parts);
void rsa_parts_clear(struct rsa_parts *parts);

/* The key with these primes and this exponent. NULL if the exponent has no inverse. */
[[nodiscard]] EVP_PKEY *rsa_from_primes(BIGNUM *const *primes, unsigned prime_count,
                                        const BIGNUM *exponent);

#endif
