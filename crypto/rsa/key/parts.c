#include "rsa/key/parts.h"

#include <openssl/bn.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>

static const struct {
    const char *prime;
    const char *exponent;
    const char *coefficient;
} names[KEY_MAX_PRIMES + 1] = {
    {OSSL_PKEY_PARAM_RSA_FACTOR1, OSSL_PKEY_PARAM_RSA_EXPONENT1, NULL},
    {OSSL_PKEY_PARAM_RSA_FACTOR2, OSSL_PKEY_PARAM_RSA_EXPONENT2, OSSL_PKEY_PARAM_RSA_COEFFICIENT1},
    {OSSL_PKEY_PARAM_RSA_FACTOR3, OSSL_PKEY_PARAM_RSA_EXPONENT3, OSSL_PKEY_PARAM_RSA_COEFFICIENT2},
    {OSSL_PKEY_PARAM_RSA_FACTOR4, OSSL_PKEY_PARAM_RSA_EXPONENT4, OSSL_PKEY_PARAM_RSA_COEFFICIENT3},
    {OSSL_PKEY_PARAM_RSA_FACTOR5, OSSL_PKEY_PARAM_RSA_EXPONENT5, OSSL_PKEY_PARAM_RSA_COEFFICIENT4},
    {OSSL_PKEY_PARAM_RSA_FACTOR6, OSSL_PKEY_PARAM_RSA_EXPONENT6, OSSL_PKEY_PARAM_RSA_COEFFICIENT5},
};

static BIGNUM *get_number(const EVP_PKEY *source, const char *name)
{
    BIGNUM *number = NULL;
    if (EVP_PKEY_get_bn_param(source, name, &number) != 1) {
        return NULL;
    }
    BN_set_flags(number, BN_FLG_CONSTTIME);
    return number;
}

void rsa_parts_get(const EVP_PKEY *source, struct rsa_parts *parts)
{
    *parts = (struct rsa_parts){
        .modulus = get_number(source, OSSL_PKEY_PARAM_RSA_N),
        .exponent = get_number(source, OSSL_PKEY_PARAM_RSA_E),
        .private_exponent = get_number(source, OSSL_PKEY_PARAM_RSA_D),
    };
    while (parts->prime_count <= KEY_MAX_PRIMES) {
        BIGNUM *prime = get_number(source, names[parts->prime_count].prime);
        if (prime == NULL) {
            return;
        }
        parts->primes[parts->prime_count++] = prime;
    }
}

void rsa_parts_clear(struct rsa_parts *parts)
{
    BN_free(parts->modulus);
    BN_free(parts->exponent);
    BN_clear_free(parts->private_exponent);
    for (unsigned i = 0; i < parts->prime_count; i++) {
        BN_clear_free(parts->primes[i]);
    }
    *parts = (struct rsa_parts){0};
}

/* Lives until the BN_CTX is freed. After one NULL, that gives nothing else. */
static BIGNUM *secret_number(BN_CTX *scratch)
{
    BIGNUM *number = BN_CTX_get(scratch);
    if (number != NULL) {
        BN_set_flags(number, BN_FLG_CONSTTIME);
    }
    return number;
}

/* The least one, modulo lcm(p - 1, q - 1, ...), as FIPS 186 asks. */
static BIGNUM *private_exponent(BIGNUM *const *primes, unsigned count, const BIGNUM *exponent,
                                BN_CTX *scratch)
{
    BIGNUM *lcm = secret_number(scratch);
    BIGNUM *order = secret_number(scratch);
    BIGNUM *common = secret_number(scratch);
    BIGNUM *result = secret_number(scratch);
    bool ok = result != NULL && BN_one(lcm);
    for (unsigned i = 0; ok && i < count; i++) {
        ok = BN_sub(order, primes[i], BN_value_one()) && BN_gcd(common, lcm, order, scratch) &&
             BN_mul(result, lcm, order, scratch) && BN_div(lcm, NULL, result, common, scratch);
    }
    return ok ? BN_mod_inverse(result, exponent, lcm, scratch) : NULL;
}

/* `product` is that of the primes before this one. */
static bool push_prime(OSSL_PARAM_BLD *builder, BIGNUM *const *primes, unsigned index,
                       const BIGNUM *d, const BIGNUM *product, BN_CTX *scratch)
{
    BIGNUM *prime = secret_number(scratch);
    BIGNUM *order = secret_number(scratch);
    BIGNUM *exponent = secret_number(scratch);
    BIGNUM *coefficient = secret_number(scratch);
    if (coefficient == NULL || !BN_copy(prime, primes[index]) ||
        !BN_sub(order, prime, BN_value_one()) || !BN_mod(exponent, d, order, scratch) ||
        !OSSL_PARAM_BLD_push_BN(builder, names[index].prime, prime) ||
        !OSSL_PARAM_BLD_push_BN(builder, names[index].exponent, exponent)) {
        return false;
    }
    if (index == 0) {
        return true;
    }
    /* PKCS #1 has the first coefficient the other way round from the later ones. */
    const BIGNUM *inverse = index == 1 ? BN_mod_inverse(coefficient, prime, product, scratch)
                                       : BN_mod_inverse(coefficient, product, prime, scratch);
    return inverse != NULL && OSSL_PARAM_BLD_push_BN(builder, names[index].coefficient, inverse);
}

static bool push_key(OSSL_PARAM_BLD *builder, BIGNUM *const *primes, unsigned count,
                     const BIGNUM *exponent, BN_CTX *scratch)
{
    BIGNUM *product = secret_number(scratch);
    const BIGNUM *d = private_exponent(primes, count, exponent, scratch);
    bool ok = d != NULL && BN_one(product);
    for (unsigned i = 0; ok && i < count; i++) {
        ok = push_prime(builder, primes, i, d, product, scratch) &&
             BN_mul(product, product, primes[i], scratch);
    }
    return ok && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, product) &&
           OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent) &&
           OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_D, d);
}

static EVP_PKEY *key_from_builder(OSSL_PARAM_BLD *builder)
{
    EVP_PKEY *key = NULL;
    OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL);
    if (parameters != NULL && maker != NULL && EVP_PKEY_fromdata_init(maker) == 1) {
        EVP_PKEY_fromdata(maker, &key, EVP_PKEY_KEYPAIR, parameters);
    }
    EVP_PKEY_CTX_free(maker);
    OSSL_PARAM_free(parameters);
    return key;
}

EVP_PKEY *rsa_from_primes(BIGNUM *const *primes, unsigned prime_count, const BIGNUM *exponent)
{
    EVP_PKEY *key = NULL;
    BN_CTX *scratch = BN_CTX_secure_new();
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    if (scratch != NULL && builder != NULL && prime_count <= KEY_MAX_PRIMES) {
        BN_CTX_start(scratch);
        if (push_key(builder, primes, prime_count, exponent, scratch)) {
            key = key_from_builder(builder);
        }
        BN_CTX_end(scratch);
    }
    OSSL_PARAM_BLD_free(builder);
    BN_CTX_free(scratch);
    return key;
}
