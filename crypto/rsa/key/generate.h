/* Makes the keys of a family. The exponents are consecutive odd primes. */
#ifndef RSA_KEY_GENERATE_H
#define RSA_KEY_GENERATE_H

#include <stddef.h>
#include <stdint.h>

#include <openssl/types.h>

/* Leaves room below 2^32 for a whole family. */
#define GENERATE_MAX_EXPONENT UINT32_C(4294900000)

/* The most primes that leave a modulus of this size as hard to factor; OpenSSL's limit too. */
unsigned generate_max_primes(unsigned bits);

/* A new modulus of exactly `bits` bits, and up to FAMILY_MAX_BATCHABLE keys. False: none is made.
 */
[[nodiscard]] bool generate_family(unsigned bits, unsigned primes, uint32_t min_exponent,
                                   size_t count, EVP_PKEY **keys);

/*
 * More keys on the modulus of one that rsa_key_new() accepts. Passes over exponents that its primes
 * do not allow, and over those that could not share a batch with its own. Those of an RSA-PSS key
 * have its restrictions.
 */
[[nodiscard]] bool generate_siblings(const EVP_PKEY *source, uint32_t min_exponent, size_t count,
                                     EVP_PKEY **keys);

#endif
