/* Whole passes against OpenSSL, on every kernel. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <openssl/bn.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>

#include "kernel/registry.h"
#include "rsa/batch/choice.h"
#include "rsa/batch/prepared.h"
#include "rsa/key/parts.h"
#include "tests/unit/crypto/pass_rig.h"

struct setting {
    const char *kernel;
    const char *tree;
    struct batch_engine *engine;
    struct batch_worker *worker;
    gmp_randstate_t random;
    /* Plain C lanes and emulators are slow, so they get the smaller cases. */
    bool is_slow;
};

static struct rig_pass pass;

static int set_up(void **state)
{
    struct setting *setting = *state;
    setting->engine = rig_engine(setting->kernel, setting->tree);
    setting->worker = batch_worker_new();
    setting->is_slow = strstr(setting->kernel, "-c") != NULL || getenv("TEST_EMULATED") != NULL;
    gmp_randinit_default(setting->random);
    gmp_randseed_ui(setting->random, 2);
    pass.count = 0;
    return 0;
}

static int tear_down(void **state)
{
    struct setting *setting = *state;
    gmp_randclear(setting->random);
    batch_worker_free(setting->worker);
    batch_engine_free(setting->engine);
    return 0;
}

static struct setting *usable(void **state)
{
    struct setting *setting = *state;
    if (setting->engine == NULL) {
        skip();
    }
    return setting;
}

/* No result may need its second chance, which would hide a wrong tree. */
static void run_and_verify(struct setting *setting, uint64_t members)
{
    assert_int_equal(batch_run(setting->worker, pass.items, pass.count, members), 0);
    for (size_t i = 0; i < pass.count; i++) {
        rig_assert_root(&pass, i);
    }
    pass.count = 0;
}

static void run_full_pass(struct setting *setting, const struct rig_keys *keys,
                          struct prepared *family, uint64_t members)
{
    for (unsigned batch = 0; batch < prepared_shape(family)->width; batch++) {
        for (unsigned member = 0; member < keys->count; member++) {
            if (members >> member & 1) {
                rig_add_random(&pass, keys, family, member, batch, setting->random);
            }
        }
    }
    run_and_verify(setting, 0);
}

static void every_batch_size(void **state)
{
    struct setting *setting = usable(state);
    unsigned bits = setting->is_slow ? 256 : 1024;
    const struct rig_keys *keys = rig_keys(PRIME_BITS(bits, bits), small_exponents, 16);
    struct prepared *family = prepared_new(setting->engine, keys->family);
    for (unsigned size = 1; size <= 16; size += setting->is_slow ? 5 : 1) {
        run_full_pass(setting, keys, family, (UINT64_C(1) << size) - 1);
    }
    prepared_free(family);
}

/* More sets than a family keeps root exponents for, each with gaps and with leaves to spare. */
static void ragged_passes_over_any_members(void **state)
{
    struct setting *setting = usable(state);
    const struct rig_keys *keys = rig_keys(PRIME_BITS(256, 256), default_exponents, 16);
    struct prepared *family = prepared_new(setting->engine, keys->family);
    for (int round = 0; round < (setting->is_slow ? 2 : 36); round++) {
        uint64_t members = gmp_urandomb_ui(setting->random, 16) | 0x100;
        unsigned batches = 1 + gmp_urandomm_ui(setting->random, prepared_shape(family)->width);
        for (unsigned batch = 0; batch < batches; batch++) {
            uint64_t present = (members & gmp_urandomb_ui(setting->random, 16)) | 0x100;
            for (; present != 0; present &= present - 1) {
                rig_add_random(&pass, keys, family, __builtin_ctzll(present), batch,
                               setting->random);
            }
        }
        run_and_verify(setting, round % 2 == 0 ? members : 0);
    }
    prepared_free(family);
}

static void sizes_and_numbers_of_primes(void **state)
{
    struct setting *setting = usable(state);
    static const unsigned shapes[][KEY_MAX_PRIMES + 1] = {
        {257, 256},
        {683, 683, 682},
        {1025, 1024},
        {1024, 1023},
        {1400, 650},
        {1536, 1536},
        {2048, 2048},
        {1024, 1024, 1024},
        {1366, 1365, 1365},
        {695, 641},
        {2112, 1984},
        {512, 512, 512, 512},
        {1639, 1639, 1638, 1638, 1638},
    };
    for (size_t i = 0; i < (setting->is_slow ? 2 : sizeof shapes / sizeof shapes[0]); i++) {
        const struct rig_keys *keys = rig_keys(shapes[i], small_exponents, 3);
        struct prepared *family = prepared_new(setting->engine, keys->family);
        run_full_pass(setting, keys, family, 7);
        rig_add_random(&pass, keys, family, 1, 0, setting->random);
        run_and_verify(setting, 0);
        prepared_free(family);
    }
}

/* Whatever the measurements say, and though they change: the ways share a family's blinding. */
static void every_way_to_run_a_round(void **state)
{
    struct setting *setting = usable(state);
    const struct rig_keys *keys = rig_keys(PRIME_BITS(683, 683, 682), small_exponents, 3);
    struct prepared *family = prepared_new(setting->engine, keys->family);
    struct chosen_kernel *chosen = family->chosen;
    chosen->next_review = UINT64_MAX;
    for (unsigned way = 0; way < 4; way++) {
        struct ways ways = {.narrow = way & 1 ? UINT16_MAX : 0,
                            .openssl = way & 2 ? UINT16_MAX : 0};
        if ((ways.narrow && chosen->narrow.lanes == 0) ||
            (ways.openssl && !chosen->may_use_openssl)) {
            continue;
        }
        chosen->ways = ways;
        for (unsigned batches = 1; batches <= family->shape.width && batches <= 3; batches++) {
            for (unsigned i = 0; i < 3 * batches; i++) {
                rig_add_random(&pass, keys, family, i % 3, i / 3, setting->random);
            }
            run_and_verify(setting, 0);
        }
    }
    prepared_free(family);
}

enum {
    EDGE_VALUES = 10
};

static void edge_value(mpz_t value, const struct rsa_key *key, unsigned which)
{
    mpz_t modulus;
    mpz_t p;
    mpz_t q;
    mpz_roinit_n(modulus, key->modulus, (mp_size_t)key->words);
    mpz_roinit_n(p, key->primes[0].value, (mp_size_t)key->words);
    mpz_roinit_n(q, key->primes[1].value, (mp_size_t)key->words);
    if (which < 3) {
        mpz_set_ui(value, which);
    } else if (which < 5) {
        mpz_sub_ui(value, modulus, which - 2);
    } else if (which < 7) {
        mpz_set(value, which == 5 ? p : q);
    } else if (which == 7) {
        mpz_sub(value, modulus, q);
    } else if (which == 8) {
        mpz_add_ui(value, p, 1);
    } else {
        mpz_ui_pow_ui(value, 2, key->base.bits - 1);
        mpz_sub_ui(value, value, 1);
    }
}

static void assert_same_as_openssl(EVP_PKEY *key, const uint8_t *input, const uint8_t *output,
                                   size_t bytes)
{
    uint8_t expected[KEY_MAX_BYTES];
    size_t length = sizeof expected;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
    assert_int_equal(EVP_PKEY_decrypt_init(context), 1);
    assert_int_equal(EVP_PKEY_CTX_set_rsa_padding(context, RSA_NO_PADDING), 1);
    assert_int_equal(EVP_PKEY_decrypt(context, expected, &length, input, bytes), 1);
    assert_memory_equal(output, expected, bytes);
    EVP_PKEY_CTX_free(context);
}

/* 0 and multiples of a prime among them, in every place of a batch and alone. */
static void edge_values_spoil_nothing(void **state)
{
    struct setting *setting = usable(state);
    unsigned bits = setting->is_slow ? 256 : 1024;
    const struct rig_keys *keys = rig_keys(PRIME_BITS(bits, bits), small_exponents, 16);
    struct prepared *family = prepared_new(setting->engine, keys->family);
    const struct rsa_key *key = rsa_member(keys->family, 0);
    mpz_t value;
    mpz_init(value);
    for (unsigned which = 0; which < EDGE_VALUES; which++) {
        edge_value(value, key, which);
        for (unsigned place = 0; place < 3; place++) {
            rig_add(&pass, keys, family, place, 0, value);
            rig_add_random(&pass, keys, family, (place + 1) % 3, 0, setting->random);
            rig_add_random(&pass, keys, family, (place + 2) % 3, 0, setting->random);
            run_and_verify(setting, 0);
        }
        rig_add(&pass, keys, family, 0, 0, value);
        run_and_verify(setting, 0);
        /* Later versions of OpenSSL may refuse to decrypt 0, 1 and N - 1. */
        if (which == 2 || which > 3) {
            assert_same_as_openssl(keys->keys[0], pass.inputs[0], pass.outputs[0], key->bytes);
        }
    }
    mpz_clear(value);
    prepared_free(family);
}

/* Of unequal lengths and exponents, one too large to batch. */
static void different_keys_share_plain_lanes(void **state)
{
    struct setting *setting = usable(state);
    static const uint64_t exponents[] = {65537, 3, UINT64_C(0xf000000000000001), 17};
    const struct rig_keys *keys[4];
    struct prepared *families[4];
    for (unsigned i = 0; i < 4; i++) {
        keys[i] = rig_keys(PRIME_BITS(512 - i, 512 - 30 * i), &exponents[i], 1);
        families[i] = prepared_new(setting->engine, keys[i]->family);
    }
    for (unsigned round = 0; round < 4; round++) {
        for (unsigned batch = 0; batch < prepared_shape(families[0])->width; batch++) {
            unsigned i = (round + batch) % 4;
            rig_add_random(&pass, keys[i], families[i], 0, batch, setting->random);
        }
        run_and_verify(setting, 0);
    }
    for (unsigned i = 0; i < 4; i++) {
        prepared_free(families[i]);
    }
}

static void exponents_up_to_32_bits_and_composite(void **state)
{
    struct setting *setting = usable(state);
    static const uint64_t exponents[] = {9, 35, 65537, 4294967291, 4294967279, 11 * 13 * 17, 19};
    const struct rig_keys *keys = rig_keys(PRIME_BITS(256, 256), exponents, 7);
    assert_int_equal(keys->family->batchable, 7);
    struct prepared *family = prepared_new(setting->engine, keys->family);
    run_full_pass(setting, keys, family, 0x7f);
    run_full_pass(setting, keys, family, 0x41);
    prepared_free(family);
}

/* The shortest prime that a key may have, and an exponent longer than either prime. */
static void a_lopsided_key_with_a_huge_exponent(void **state)
{
    struct setting *setting = usable(state);
    struct rig_keys keys = *rig_keys(PRIME_BITS(128, 512), default_exponents, 2);
    struct rsa_parts parts;
    rsa_parts_get(keys.keys[0], &parts);
    BN_zero(parts.exponent);
    assert_true(BN_set_bit(parts.exponent, 607) && BN_sub_word(parts.exponent, 1)); /* a prime */
    keys.keys[keys.count++] = rsa_from_primes(parts.primes, 2, parts.exponent);
    keys.family = make_test_family(keys.keys, keys.count);
    struct prepared *family = prepared_new(setting->engine, keys.family);

    run_full_pass(setting, &keys, family, 3);
    for (unsigned batch = 0; batch < prepared_shape(family)->width; batch++) {
        rig_add_random(&pass, &keys, family, 2 - batch % 3, batch, setting->random);
    }
    run_and_verify(setting, 0);

    prepared_free(family);
    family_free(keys.family);
    EVP_PKEY_free(keys.keys[2]);
    rsa_parts_clear(&parts);
}

static void unknown_names_are_refused(void **state)
{
    (void)state;
    const char *error = NULL;
    assert_null(batch_engine_new("sse", "inversion-free", &error));
    assert_non_null(strstr(error, "auto|gmp|scalar|"));
    assert_null(batch_engine_new("auto", "oak", &error));
    assert_non_null(strstr(error, "inversion-free or delayed-division"));
}

#define CASE(function)                                                                             \
    cmocka_unit_test_prestate_setup_teardown(function, set_up, tear_down, &setting)

int main(void)
{
    const struct CMUnitTest general[] = {cmocka_unit_test(unknown_names_are_refused)};
    int failed = cmocka_run_group_tests(general, NULL, NULL);
    for (enum kernel_kind kind = 0; kind <= KERNEL_AUTO; kind++) {
        /* Plans are the same on every kernel, so two kernels suffice for the second tree method. */
        struct setting setting = {
            .kernel = kind == KERNEL_AUTO ? "auto" : kernel_name(kind),
            .tree =
                kind == KERNEL_GMP || kind == KERNEL_AUTO ? "delayed-division" : "inversion-free",
        };
        const struct CMUnitTest tests[] = {
            CASE(every_batch_size),
            CASE(ragged_passes_over_any_members),
            CASE(sizes_and_numbers_of_primes),
            CASE(every_way_to_run_a_round),
            CASE(edge_values_spoil_nothing),
            CASE(different_keys_share_plain_lanes),
            CASE(exponents_up_to_32_bits_and_composite),
            CASE(a_lopsided_key_with_a_huge_exponent),
        };
        print_message("%s, %s\n", setting.kernel, setting.tree);
        failed += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failed != 0;
}
