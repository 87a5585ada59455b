#include "tests/unit/crypto/key_maker.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>
#include <openssl/bn.h>
#include <openssl/evp.h>

const uint64_t small_exponents[16] = {3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59};
const uint64_t default_exponents[16] = {65537, 65539, 65543, 65551, 65557, 65563, 65579, 65581,
                                        65587, 65599, 65609, 65617, 65629, 65633, 65647, 65651};

static bool is_usable_prime(const mpz_t candidate, const mpz_t small_primes,
                            const uint64_t *exponents, size_t count)
{
    mpz_t scratch;
    mpz_init(scratch);
    mpz_sub_ui(scratch, candidate, 1);
    bool usable = true;
    for (size_t i = 0; usable && i < count; i++) {
        usable = mpz_gcd_ui(NULL, scratch, exponents[i]) == 1;
    }
    if (usable) {
        mpz_gcd(scratch, candidate, small_primes);
        usable = mpz_cmp_ui(scratch, 1) == 0 && mpz_probab_prime_p(candidate, 1) != 0;
    }
    mpz_clear(scratch);
    return usable;
}

static BIGNUM *make_prime(gmp_randstate_t random, unsigned bits, const uint64_t *exponents,
                          size_t count)
{
    mpz_t candidate;
    mpz_t small_primes;
    mpz_inits(candidate, small_primes, NULL);
    mpz_primorial_ui(small_primes, 16 * bits);
    do {
        mpz_urandomb(candidate, random, bits);
        mpz_setbit(candidate, 0);
        for (unsigned top = 1; top <= 3; top++) {
            mpz_setbit(candidate, bits - top);
        }
    } while (!is_usable_prime(candidate, small_primes, exponents, count));
    uint8_t bytes[KEY_MAX_BYTES];
    size_t size = 0;
    mpz_export(bytes, &size, 1, 1, 0, 0, candidate);
    mpz_clears(candidate, small_primes, NULL);
    return BN_bin2bn(bytes, (int)size, NULL);
}

void make_uneven_test_keys(uint64_t seed, const unsigned *prime_bits, unsigned primes,
                           const uint64_t *exponents, size_t count, EVP_PKEY **keys)
{
    gmp_randstate_t random;
    gmp_randinit_mt(random);
    gmp_randseed_ui(random, seed);
    struct rsa_parts parts = {.prime_count = primes, .exponent = BN_new()};
    for (unsigned i = 0; i < primes; i++) {
        parts.primes[i] = make_prime(random, prime_bits[i], exponents, count);
    }
    for (size_t i = 0; i < count; i++) {
        assert_true(BN_set_word(parts.exponent, exponents[i]));
        keys[i] = rsa_from_primes(parts.primes, primes, parts.exponent);
        assert_non_null(keys[i]);
    }
    rsa_parts_clear(&parts);
    gmp_randclear(random);
}

void make_test_keys(uint64_t seed, unsigned bits, unsigned primes, const uint64_t *exponents,
                    size_t count, EVP_PKEY **keys)
{
    unsigned prime_bits[KEY_MAX_PRIMES];
    for (unsigned i = 0; i < primes; i++) {
        prime_bits[i] = (bits + i) / primes;
    }
    make_uneven_test_keys(seed, prime_bits, primes, exponents, count, keys);
}

struct family *make_test_family(EVP_PKEY *const *keys, size_t count)
{
    struct key_list list = {0};
    for (size_t i = 0; i < count; i++) {
        char error[KEY_ERROR_BYTES];
        struct key *key = (struct key *)rsa_key_new(keys[i], "test key", error);
        if (key == NULL) {
            fail_msg("%s", error);
        }
        assert_true(key_list_add(&list, key));
        key_release(key);
    }
    struct family *family = family_new(list.keys, list.count);
    assert_non_null(family);
    rsa_arrange(family);
    key_list_clear(&list);
    return family;
}

void free_test_keys(EVP_PKEY **keys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        EVP_PKEY_free(keys[i]);
    }
}
