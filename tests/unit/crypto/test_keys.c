/* Checking, ordering and generating keys. Key files are tested through the daemon. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <openssl/x509.h>

#include "keys/key.h"
#include "rsa/key/generate.h"
#include "rsa/key/parts.h"
#include "tests/unit/crypto/key_maker.h"

static struct rsa_key *convert(const EVP_PKEY *source, const char *path)
{
    char error[KEY_ERROR_BYTES];
    struct rsa_key *key = rsa_key_new(source, path, error);
    assert_non_null(key);
    return key;
}

static void assert_openssl_accepts(EVP_PKEY *key)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
    assert_int_equal(EVP_PKEY_pairwise_check(context), 1);
    EVP_PKEY_CTX_free(context);
}

static void assert_numbers_agree(const struct rsa_key *key)
{
    mpz_t views[4];
    mpz_t product;
    mpz_t order;
    mpz_t one;
    mpz_init_set_ui(product, 1);
    mpz_inits(order, one, NULL);
    mp_size_t words = (mp_size_t)key->words;
    for (unsigned i = 0; i < key->prime_count; i++) {
        mpz_srcptr prime = mpz_roinit_n(views[0], key->primes[i].value, words);
        assert_int_equal(mpz_sizeinbase(prime, 2), key->primes[i].bits);
        assert_true(i == 0 || mpn_cmp(key->primes[i - 1].value, key->primes[i].value, words) < 0);
        mpz_mul(product, product, prime);
        mpz_sub_ui(order, prime, 1);
        mpz_mul(one, mpz_roinit_n(views[1], key->primes[i].crt_exponent, words),
                mpz_roinit_n(views[2], key->exponent, words));
        mpz_mod(one, one, order);
        assert_int_equal(mpz_cmp_ui(one, 1), 0);
    }
    assert_int_equal(mpz_cmp(product, mpz_roinit_n(views[3], key->modulus, words)), 0);
    mpz_clears(product, order, one, NULL);
}

static void a_key_has_its_numbers_and_id(void **state)
{
    (void)state;
    for (unsigned primes = 2; primes <= KEY_MAX_PRIMES; primes++) {
        EVP_PKEY *source = NULL;
        make_test_keys(primes, 1022 + primes, primes, default_exponents, 1, &source);
        struct rsa_key *key = convert(source, "a path");
        assert_int_equal(key->base.bits, 1022 + primes);
        assert_int_equal(key->bytes, EVP_PKEY_get_size(source));
        assert_int_equal(key->prime_count, primes);
        assert_int_equal(rsa_small_exponent(key), 65537);
        assert_string_equal(key->base.path, "a path");
        assert_numbers_agree(key);

        uint8_t *der = NULL;
        uint8_t id[KEY_ID_BYTES];
        int size = i2d_PUBKEY(source, &der);
        assert_memory_equal(SHA256(der, (size_t)size, id), key->base.id, sizeof id);
        OPENSSL_free(der);
        key_release(&key->base);
        EVP_PKEY_free(source);
    }
}

static void expect_refusal(EVP_PKEY *source, const char *cause)
{
    char error[KEY_ERROR_BYTES];
    assert_non_null(source);
    assert_null(rsa_key_new(source, "a path", error));
    if (strstr(error, cause) == NULL) {
        fail_msg("'%s' does not say '%s'", error, cause);
    }
    EVP_PKEY_free(source);
}

static EVP_PKEY *with_bits_flipped(const EVP_PKEY *source, const char *number, uint8_t bits)
{
    OSSL_PARAM *parameters = NULL;
    assert_int_equal(EVP_PKEY_todata(source, EVP_PKEY_KEYPAIR, &parameters), 1);
    *(uint8_t *)OSSL_PARAM_locate(parameters, number)->data ^= bits;
    EVP_PKEY *changed = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL);
    assert_int_equal(EVP_PKEY_fromdata_init(context), 1);
    assert_int_equal(EVP_PKEY_fromdata(context, &changed, EVP_PKEY_KEYPAIR, parameters), 1);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    return changed;
}

static void damaged_keys_are_refused_with_their_cause(void **state)
{
    (void)state;
    EVP_PKEY *good = NULL;
    make_test_keys(1, 768, 3, default_exponents, 1, &good);
    expect_refusal(with_bits_flipped(good, OSSL_PKEY_PARAM_RSA_N, 2), "do not multiply");
    expect_refusal(with_bits_flipped(good, OSSL_PKEY_PARAM_RSA_FACTOR2, 2), "do not multiply");
    expect_refusal(with_bits_flipped(good, OSSL_PKEY_PARAM_RSA_D, 2), "does not match");
    expect_refusal(with_bits_flipped(good, OSSL_PKEY_PARAM_RSA_E, 2), "does not match");
    expect_refusal(with_bits_flipped(good, OSSL_PKEY_PARAM_RSA_E, 1), "not an odd number");

    struct rsa_parts parts;
    rsa_parts_get(good, &parts);
    expect_refusal(rsa_from_primes(parts.primes, 3, BN_value_one()), "not an odd number");
    assert_true(BN_mul_word(parts.primes[1], 3));
    expect_refusal(rsa_from_primes(parts.primes, 3, parts.exponent), "not an odd prime");
    assert_true(BN_set_word(parts.primes[1], 3));
    expect_refusal(rsa_from_primes(parts.primes, 3, parts.exponent), "fewer than 128 bits");
    rsa_parts_clear(&parts);
    EVP_PKEY_free(good);

    make_test_keys(1, KEY_FLOOR_BITS - 1, 2, default_exponents, 1, &good);
    expect_refusal(good, "fewer than 512 bits");
    expect_refusal(EVP_EC_gen("P-256"), "not an RSA private key");
}

static void only_small_coprime_exponents_share_batches(void **state)
{
    (void)state;
    const uint64_t given[] = {15, UINT64_C(4294967311), 7, 9, 4294967291, 3, 25};
    const uint64_t ordered[] = {3, 7, 25, 4294967291, 9, 15, UINT64_C(4294967311)};
    enum {
        COUNT = sizeof given / sizeof given[0]
    };
    EVP_PKEY *keys[COUNT];
    make_test_keys(2, 512, 2, given, COUNT, keys);
    struct family *family = make_test_family(keys, COUNT);
    assert_int_equal(family->size, COUNT);
    assert_int_equal(family->batchable, 4);
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(rsa_small_exponent(rsa_member(family, i)), ordered[i]);
    }
    family_free(family);
    free_test_keys(keys, COUNT);
}

static void generated_families_have_the_size_and_exponents_asked_for(void **state)
{
    (void)state;
    for (unsigned bits = 1024; bits < 1030; bits++) {
        EVP_PKEY *keys[4];
        bool small = bits % 3 == 0;
        assert_true(generate_family(bits, 2 + bits % 2, small ? 3 : 65536, 4, keys));
        struct family *family = make_test_family(keys, 4);
        for (size_t i = 0; i < 4; i++) {
            assert_int_equal(rsa_member(family, i)->base.bits, bits);
            assert_int_equal(rsa_member(family, i)->prime_count, 2 + bits % 2);
            assert_int_equal(rsa_small_exponent(rsa_member(family, i)),
                             (small ? small_exponents : default_exponents)[i]);
        }
        assert_openssl_accepts(keys[3]);
        family_free(family);
        free_test_keys(keys, 4);
    }
}

static void siblings_pass_over_exponents_that_do_not_fit(void **state)
{
    (void)state;
    const uint64_t composite = 5 * 7;
    for (uint64_t seed = 0; seed < 8; seed++) {
        EVP_PKEY *keys[8];
        make_test_keys(seed, 512, 2, &composite, 1, keys);
        assert_true(generate_siblings(keys[0], 3, 7, keys + 1));
        struct family *family = make_test_family(keys, 8);
        assert_int_equal(family->batchable, 8);
        assert_int_equal(mpn_cmp(rsa_member(family, 0)->modulus, rsa_member(family, 7)->modulus, 8),
                         0);
        family_free(family);
        free_test_keys(keys, 8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_has_its_numbers_and_id),
        cmocka_unit_test(damaged_keys_are_refused_with_their_cause),
        cmocka_unit_test(only_small_coprime_exponents_share_batches),
        cmocka_unit_test(generated_families_have_the_size_and_exponents_asked_for),
        cmocka_unit_test(siblings_pass_over_exponents_that_do_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
