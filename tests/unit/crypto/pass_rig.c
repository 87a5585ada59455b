#include "tests/unit/crypto/pass_rig.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "tests/unit/crypto/lasting.h"
#include <openssl/bn.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "kernel/registry.h"
#include "rsa/batch/prepared.h"

const struct rig_keys *rig_keys(const unsigned *prime_bits, const uint64_t *exponents, size_t count)
{
    static struct rig_keys made[32];
    struct rig_keys wanted = {.count = count, .exponents = exponents};
    unsigned primes = 0;
    for (; prime_bits[primes] != 0; primes++) {
        wanted.prime_bits[primes] = prime_bits[primes];
    }
    struct rig_keys *keys = made;
    for (; keys->count != 0; keys++) {
        if (keys->count == count && keys->exponents == exponents &&
            memcmp(keys->prime_bits, wanted.prime_bits, sizeof wanted.prime_bits) == 0) {
            return keys;
        }
    }
    assert_true(keys - made + 1 < (ptrdiff_t)(sizeof made / sizeof *made));
    *keys = wanted;
    make_uneven_test_keys(prime_bits[0], prime_bits, primes, exponents, count, keys->keys);
    LASTING(keys->family = make_test_family(keys->keys, count));
    return keys;
}

const struct rig_aided *rig_aided(void)
{
    static struct rig_aided aided;
    struct rig_keys *keys = &aided.keys;
    if (keys->count == 0) {
        keys->keys[keys->count++] = split_generate(KEY_FLOOR_BITS, 65537, &aided.split);
        LASTING(keys->family = make_test_family(keys->keys, 1));
        assert_null(split_attach(&aided.split, keys->family->members[0]));
    }
    return &aided;
}

struct batch_engine *rig_engine(const char *kernel, const char *tree)
{
    for (enum kernel_kind kind = 0; kind < KERNEL_KINDS; kind++) {
        if (strcmp(kernel, kernel_name(kind)) == 0 && !kernel_supported(kind)) {
            return NULL;
        }
    }
    if (strcmp(kernel, "fp-c") == 0 && getenv("TEST_EMULATED") != NULL) {
        return NULL; /* an emulated fma() would take minutes */
    }
    const char *error = NULL;
    struct batch_engine *engine = batch_engine_new(kernel, tree, &error);
    if (engine == NULL) {
        fail_msg("%s: %s", kernel, error);
    }
    return engine;
}

void rig_fix_ways(const struct prepared *family)
{
    struct chosen_kernel *chosen = family->chosen;
    struct ways ways = chosen->ways;
    ways.narrow = chosen->narrow.lanes > 0 ? (2 << chosen->kernel.lanes / 2) - 1 : 0;
    chosen->ways = ways;
    chosen->next_review = UINT64_MAX;
}

void rig_add(struct rig_pass *pass, const struct rig_keys *keys, struct prepared *family,
             unsigned member, unsigned batch, const mpz_t input)
{
    size_t at = pass->count++;
    size_t bytes = rsa_member(keys->family, 0)->bytes;
    memset(pass->inputs[at], 0, bytes);
    mpz_export(pass->inputs[at] + bytes - mpz_sizeinbase(input, 256), NULL, 1, 1, 1, 0, input);
    pass->keys[at] = keys;
    pass->items[at] = (struct batch_request){
        .prepared = family,
        .member = member,
        .batch = batch,
        .input = pass->inputs[at],
        .output = pass->outputs[at],
    };
}

void rig_add_random(struct rig_pass *pass, const struct rig_keys *keys, struct prepared *family,
                    unsigned member, unsigned batch, gmp_randstate_t random)
{
    const struct rsa_key *key = rsa_member(keys->family, 0);
    mpz_t modulus;
    mpz_t input;
    mpz_init(input);
    mpz_urandomm(input, random, mpz_roinit_n(modulus, key->modulus, (mp_size_t)key->words));
    rig_add(pass, keys, family, member, batch, input);
    mpz_clear(input);
}

/* Raising to e is one to one below N, so only the right root passes. */
void rig_assert_root(const struct rig_pass *pass, size_t item)
{
    const struct rsa_key *key = rsa_member(pass->keys[item]->family, pass->items[item].member);
    assert_true(pass->items[item].ok);
    BIGNUM *modulus = NULL;
    assert_true(EVP_PKEY_get_bn_param(pass->keys[item]->keys[0], OSSL_PKEY_PARAM_RSA_N, &modulus));
    BIGNUM *exponent = BN_lebin2bn((const uint8_t *)key->exponent, (int)key->bytes, NULL);
    BIGNUM *number = BN_bin2bn(pass->outputs[item], (int)key->bytes, NULL);
    BN_CTX *context = BN_CTX_new();
    assert_true(BN_cmp(number, modulus) < 0);
    assert_true(BN_mod_exp(number, number, exponent, modulus, context));
    uint8_t power[KEY_MAX_BYTES];
    assert_int_equal(BN_bn2binpad(number, power, (int)key->bytes), key->bytes);
    assert_memory_equal(power, pass->inputs[item], key->bytes);
    BN_CTX_free(context);
    BN_free(number);
    BN_free(exponent);
    BN_free(modulus);
}
