/* Keys for tests: quick to make, and the same for the same arguments. A failure fails the test. */
#ifndef TESTS_KEY_MAKER_H
#define TESTS_KEY_MAKER_H

#include <stddef.h>
#include <stdint.h>

#include <openssl/types.h>

#include "rsa/key/rsa_key.h"

/* The first 16 odd primes, and the first 16 primes from 65537. */
extern const uint64_t small_exponents[16];
extern const uint64_t default_exponents[16];

/* Keys on one modulus of exactly `bits` bits, one for each exponent. Any odd exponents will do. */
void make_test_keys(uint64_t seed, unsigned bits, unsigned primes, const uint64_t *exponents,
                    size_t count, EVP_PKEY **keys);

/* The same, with primes of the given sizes, which add up to the modulus's. */
void make_uneven_test_keys(uint64_t seed, const unsigned *prime_bits, unsigned primes,
                           const uint64_t *exponents, size_t count, EVP_PKEY **keys);

/* The family of these keys. It orders its members in its own way: see rsa_arrange(). */
struct family *make_test_family(EVP_PKEY *const *keys, size_t count);

void free_test_keys(EVP_PKEY **keys, size_t count);

#endif
