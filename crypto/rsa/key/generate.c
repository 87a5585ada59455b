#include "rsa/key/generate.h"

#include <openssl/bn.h>
#include <openssl/evp.h>
#include <openssl/params.h>

#include "keys/family.h"
#include "rsa/key/parts.h"

unsigned generate_max_primes(unsigned bits)
{
    if (bits < 1024) {
        return 2;
    }
    if (bits < 4096) {
        return 3;
    }
    return bits < 8192 ? 4 : 5;
}

static bool is_odd_prime(uint64_t number)
{
    for (uint64_t divisor = 2; divisor * divisor <= number; divisor++) {
        if (number % divisor == 0) {
            return false;
        }
    }
    return number > 2;
}

static uint64_t odd_prime_from(uint64_t number)
{
    while (!is_odd_prime(number)) {
        number++;
    }
    return number;
}

/* A prime exponent has an inverse unless it divides the prime less one. */
static bool allows(const BIGNUM *prime, const uint64_t *exponents, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (BN_mod_word(prime, exponents[i]) == 1) {
            return false;
        }
    }
    return true;
}

/*
 * Every candidate is drawn afresh, so those that fail say nothing of the one that is taken. With
 * the top two bits set, two primes multiply to their full length; up to five need the top three.
 */
static bool draw_prime(BIGNUM *prime, unsigned bits, unsigned prime_count,
                       const uint64_t *exponents, size_t count, BN_CTX *scratch)
{
    int verdict = 0;
    while (verdict == 0) {
        if (!BN_priv_rand(prime, (int)bits, BN_RAND_TOP_TWO, BN_RAND_BOTTOM_ODD) ||
            (prime_count > 2 && !BN_set_bit(prime, (int)bits - 3))) {
            return false;
        }
        if (allows(prime, exponents, count)) {
            verdict = BN_check_prime(prime, scratch, NULL);
        }
    }
    return verdict == 1;
}

static bool make_members(const struct rsa_parts *parts, const uint64_t *exponents, size_t count,
                         EVP_PKEY **keys)
{
    BIGNUM *exponent = BN_new();
    size_t made = 0;
    while (made < count && exponent != NULL && BN_set_word(exponent, exponents[made])) {
        keys[made] = rsa_from_primes(parts->primes, parts->prime_count, exponent);
        if (keys[made] == NULL) {
            break;
        }
        made++;
    }
    BN_free(exponent);
    for (size_t i = 0; made < count && i < made; i++) {
        EVP_PKEY_free(keys[i]);
        keys[i] = NULL;
    }
    return made == count;
}

bool generate_family(unsigned bits, unsigned primes, uint32_t min_exponent, size_t count,
                     EVP_PKEY **keys)
{
    if (bits < KEY_FLOOR_BITS || bits > KEY_MAX_BITS || primes < 2 ||
        primes > generate_max_primes(bits) || count > FAMILY_MAX_BATCHABLE) {
        return false;
    }
    uint64_t exponents[FAMILY_MAX_BATCHABLE];
    for (size_t i = 0; i < count; i++) {
        exponents[i] = odd_prime_from(i == 0 ? min_exponent : exponents[i - 1] + 1);
    }
    struct rsa_parts parts = {.prime_count = primes};
    BN_CTX *scratch = BN_CTX_secure_new();
    bool ok = scratch != NULL;
    for (unsigned i = 0; ok && i < primes; i++) {
        unsigned prime_bits = bits / primes + (i < bits % primes ? 1 : 0);
        parts.primes[i] = BN_secure_new();
        ok = parts.primes[i] != NULL;
        if (ok) {
            BN_set_flags(parts.primes[i], BN_FLG_CONSTTIME);
            ok = draw_prime(parts.primes[i], prime_bits, primes, exponents, count, scratch);
        }
    }
    ok = ok && make_members(&parts, exponents, count, keys);
    BN_CTX_free(scratch);
    rsa_parts_clear(&parts);
    return ok;
}

static bool suits(const struct rsa_parts *parts, uint64_t exponent)
{
    for (unsigned i = 0; i < parts->prime_count; i++) {
        if (!allows(parts->primes[i], &exponent, 1)) {
            return false;
        }
    }
    return BN_mod_word(parts->exponent, exponent) != 0;
}

/* The sibling's numbers, with the type and the restrictions of an RSA-PSS key. */
static EVP_PKEY *restricted_like(const EVP_PKEY *source, const EVP_PKEY *sibling)
{
    OSSL_PARAM *restrictions = NULL;
    OSSL_PARAM *numbers = NULL;
    OSSL_PARAM *both = NULL;
    if (EVP_PKEY_todata(source, EVP_PKEY_PUBLIC_KEY, &restrictions) &&
        EVP_PKEY_todata(sibling, EVP_PKEY_KEYPAIR, &numbers)) {
        both = OSSL_PARAM_merge(restrictions, numbers); /* the second's e prevails */
    }
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "RSA-PSS", NULL);
    if (both != NULL && maker != NULL && EVP_PKEY_fromdata_init(maker) == 1) {
        EVP_PKEY_fromdata(maker, &key, EVP_PKEY_KEYPAIR, both);
    }
    EVP_PKEY_CTX_free(maker);
    OSSL_PARAM_free(both);
    OSSL_PARAM_free(numbers);
    OSSL_PARAM_free(restrictions);
    return key;
}

static bool pass_on_restrictions(const EVP_PKEY *source, size_t count, EVP_PKEY **keys)
{
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        EVP_PKEY *plain = keys[i];
        keys[i] = restricted_like(source, plain);
        ok = ok && keys[i] != NULL;
        EVP_PKEY_free(plain);
    }
    for (size_t i = 0; !ok && i < count; i++) {
        EVP_PKEY_free(keys[i]);
        keys[i] = NULL;
    }
    return ok;
}

bool generate_siblings(const EVP_PKEY *source, uint32_t min_exponent, size_t count, EVP_PKEY **keys)
{
    if (count > FAMILY_MAX_BATCHABLE) {
        return false;
    }
    struct rsa_parts parts;
    rsa_parts_get(source, &parts);
    bool ok = parts.exponent != NULL && parts.prime_count >= 2;
    uint64_t exponents[FAMILY_MAX_BATCHABLE];
    size_t found = 0;
    for (uint64_t next = min_exponent; ok && found < count; next++) {
        if (is_odd_prime(next) && suits(&parts, next)) {
            exponents[found++] = next;
        }
    }
    ok = ok && make_members(&parts, exponents, count, keys) &&
         (!EVP_PKEY_is_a(source, "RSA-PSS") || pass_on_restrictions(source, count, keys));
    rsa_parts_clear(&parts);
    return ok;
}
