/*
 * Runs the secret path under Valgrind with every secret marked as undefined, so that Memcheck
 * reports each branch and address that depends on one. It links the objects that are released.
 *
 * With an argument, it plants a leak that Memcheck must then report: "branch" or "address".
 */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>
#include <openssl/bn.h>
#include <valgrind/memcheck.h>

#include "kernel/trial.h"
#include "rsa/batch/pass_state.h"
#include "rsa/cooperative/aided.h"
#include "rsa/cooperative/hints.h"
#include "rsa/padding/padding.h"
#include "tests/unit/crypto/pass_rig.h"

/* These replace the product's empty pair. */
void ct_classify(const void *memory, size_t size)
{
    VALGRIND_MAKE_MEM_UNDEFINED(memory, size);
}

void ct_declassify(const void *memory, size_t size)
{
    VALGRIND_MAKE_MEM_DEFINED(memory, size);
}

typedef void marker(const void *memory, size_t size);

/*
 * Valgrind is slow, most of all at fused multiply-adds. An exponentiation runs the same code for
 * every bit of the prime, so most settings put short primes on a kernel for long ones.
 */
struct setting {
    const char *name;
    const char *kernel;
    unsigned kernel_bits;
    const char *tree;
    unsigned prime_bits[KEY_MAX_PRIMES + 1];
};

enum {
    MEMBERS = 4 /* the fewest that use a sibling power */
};

static const char *planted = "";
static const struct setting *setting;
static struct batch_engine *engine;
static struct batch_worker *worker;
static gmp_randstate_t random_state;
static struct rig_pass pass;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
typeof(engine_kernel) __real_engine_kernel;
typeof(engine_kernel) __wrap_engine_kernel;
struct chosen_kernel *__wrap_engine_kernel(struct batch_engine *owner, unsigned prime_bits)
{
    assert_true(prime_bits <= setting->kernel_bits);
    return __real_engine_kernel(owner, setting->kernel_bits);
}

/* Timings take long here, and rig_fix_ways() overrules them. */
typeof(kernel_race) __wrap_kernel_race;
void __wrap_kernel_race(const struct kernel *const *kernels, size_t count, unsigned modulus_bits,
                        uint64_t *times)
{
    (void)kernels;
    (void)modulus_bits;
    memset(times, 1, count * sizeof *times);
}

typeof(openssl_race) __wrap_openssl_race;
void __wrap_openssl_race(unsigned modulus_bits, uint64_t *times)
{
    __wrap_kernel_race(NULL, 2, modulus_bits, times);
}

/* The check stops where a number goes into OpenSSL, and starts again where the power comes out. */
static bool is_in_root;

typeof(openssl_raise) __real_openssl_raise;
typeof(openssl_raise) __wrap_openssl_raise;
void __wrap_openssl_raise(struct openssl_power *powers, size_t count)
{
    is_in_root = true;
    __real_openssl_raise(powers, count);
    is_in_root = false;
}

typeof(BN_lebin2bn) __real_BN_lebin2bn;
typeof(BN_lebin2bn) __wrap_BN_lebin2bn;
BIGNUM *__wrap_BN_lebin2bn(const unsigned char *bytes, int size, BIGNUM *number)
{
    ct_declassify(bytes, size);
    return __real_BN_lebin2bn(bytes, size, number);
}

typeof(BN_bn2lebinpad) __real_BN_bn2lebinpad;
typeof(BN_bn2lebinpad) __wrap_BN_bn2lebinpad;
int __wrap_BN_bn2lebinpad(const BIGNUM *number, unsigned char *bytes, int size)
{
    int written = __real_BN_bn2lebinpad(number, bytes, size);
    if (is_in_root) {
        ct_classify(bytes, size);
    }
    return written;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void mark_keys(const struct family *family, marker *mark)
{
    for (size_t i = 0; i < family->size; i++) {
        const struct rsa_key *key = rsa_member(family, i);
        mark(key->rejection_key, sizeof key->rejection_key);
        if (split_factors(&key->base) != NULL) {
            mark(split_factors(&key->base), 2 * AIDED_POWERS * sizeof(uint64_t));
        }
        for (unsigned j = 0; j < key->prime_count; j++) {
            mark(key->primes[j].value, key->words * sizeof(cell));
            mark(key->primes[j].crt_exponent, key->words * sizeof(cell));
        }
    }
}

static void classify_prepared(const struct prepared *family)
{
    for (unsigned i = 0; i < family->shape.parts; i++) {
        const struct prepared_prime *prime = &family->primes[i];
        ct_classify(prime->constants, lanes_modulus_cells(&family->chosen->kernel) * sizeof(cell));
        ct_classify(prime->cofactor, prime->cofactor_words * sizeof(cell));
        ct_classify(prime->cofactor_inverse, prime->words * sizeof(cell));
        ct_classify(prime->unblinding, prime->words * sizeof(cell));
        ct_classify(prime->order, prime->words * sizeof(cell));
        ct_classify(prime->order_reciprocal, (prime->words + 1) * sizeof(cell));
    }
}

/* If Memcheck had lost track of the secrets on the way, its silence would mean nothing. */
static void assert_still_secret(const uint8_t *bytes)
{
    uint8_t undefined_bits = 0;
    assert_int_equal(VALGRIND_GET_VBITS(bytes, &undefined_bits, 1), 1);
    assert_int_not_equal(undefined_bits, 0);
}

static void lookup_with_a_branch(const struct kernel *kernel, cell *result, const cell *table,
                                 unsigned entries, const cell *index)
{
    for (size_t entry = 0; entry < entries; entry++) {
        if (ct_barrier(entry) == index[0]) {
            mpn_copyi(result, table + entry * kernel->limbs, kernel->limbs);
        }
    }
}

static void lookup_by_address(const struct kernel *kernel, cell *result, const cell *table,
                              unsigned entries, const cell *index)
{
    (void)entries;
    mpn_copyi(result, table + index[0] * kernel->limbs, kernel->limbs);
}

static void plant_leak(const struct prepared *family)
{
    struct kernel *kernel = &family->chosen->kernel;
    if (strcmp(planted, "branch") == 0) {
        kernel->lookup = lookup_with_a_branch;
    } else if (strcmp(planted, "address") == 0) {
        kernel->lookup = lookup_by_address;
    }
}

static void assert_secret_roots(size_t count)
{
    ct_declassify(pass.inputs, sizeof pass.inputs);
    for (size_t i = 0; i < count; i++) {
        assert_still_secret(pass.outputs[i] + 1);
        ct_declassify(pass.outputs[i], KEY_MAX_BYTES);
        rig_assert_root(&pass, i);
    }
}

static void run_secret_pass(size_t count)
{
    ct_classify(pass.inputs, sizeof pass.inputs);
    assert_int_equal(batch_run(worker, pass.items, count, 0), 0);
    assert_secret_roots(count);
}

/* Writes the input of the pass's last item, raised to a power, as its number-th piece of help. */
static void add_help(size_t number, const mpz_t exponent)
{
    const struct rsa_key *key = rsa_member(pass.keys[pass.count - 1]->family, 0);
    uint8_t *input = pass.inputs[pass.count - 1];
    mpz_t modulus;
    mpz_t power;
    mpz_init(power);
    mpz_import(power, key->bytes, 1, 1, 1, 0, input);
    mpz_powm(power, power, exponent, mpz_roinit_n(modulus, key->modulus, (mp_size_t)key->words));
    uint8_t *end = input + (2 + number) * key->bytes;
    memset(end - key->bytes, 0, key->bytes);
    mpz_export(end - mpz_sizeinbase(power, 256), NULL, 1, 1, 1, 0, power);
    mpz_clear(power);
}

/* A tree draws its blinding pairs. Then sibling powers and a lone request use them. */
static void check_family(void)
{
    const struct rig_keys *keys = rig_keys(setting->prime_bits, small_exponents, MEMBERS);
    struct prepared *family = prepared_new(engine, keys->family);
    rig_fix_ways(family);
    assert_string_equal(family->shape.kernel, setting->kernel);
    assert_true(64 * family->chosen->kernel.words >= setting->kernel_bits);
    pass.count = 0;
    /* As many batches as fit one round. */
    for (unsigned batch = 0; batch == 0 || (batch + 1) * family->shape.parts <= family->shape.lanes;
         batch++) {
        for (unsigned member = 0; member < MEMBERS; member++) {
            mpz_t sibling;
            rig_add_random(&pass, keys, family, member, batch, random_state);
            add_help(0, mpz_roinit_n(sibling, &small_exponents[sibling_of(member, MEMBERS)], 1));
        }
    }
    plant_leak(family);
    mark_keys(keys->family, ct_classify);
    classify_prepared(family);

    run_secret_pass(pass.count);
    ct_classify(pass.inputs, sizeof pass.inputs);
    struct plan hinted;
    assert_true(hints_plan(&hinted, engine, keys->family));
    assert_true(hints_run(worker, &hinted, pass.items, pass.count));
    plan_clear(&hinted);
    assert_secret_roots(pass.count);
    run_secret_pass(1);

    mark_keys(keys->family, ct_declassify);
    prepared_free(family);
}

/* Memcheck cannot tell right powers from wrong ones, so the right ones stand for both. */
static void check_client_aided(void)
{
    const struct rig_aided *aided = rig_aided();
    struct prepared *family = aided_prepare(engine, aided->keys.family);
    pass.count = 0;
    rig_add_random(&pass, &aided->keys, family, 0, 0, random_state);
    for (size_t i = 0; i < AIDED_POWERS; i++) {
        char *digits = BN_bn2hex(aided->split.shares[i]);
        mpz_t share;
        mpz_init_set_str(share, digits, 16);
        add_help(i, share);
        mpz_clear(share);
        OPENSSL_free(digits);
    }
    mark_keys(aided->keys.family, ct_classify);
    classify_prepared(family);
    ct_classify(pass.inputs, sizeof pass.inputs);
    aided_run(worker, pass.items, 1);
    aided_disguise_failure(family->key, pass.inputs[0], pass.outputs[0]);
    assert_secret_roots(1);

    mark_keys(aided->keys.family, ct_declassify);
    prepared_free(family);
}

static void passes(void **state)
{
    setting = *state;
    engine = rig_engine(setting->kernel, setting->tree);
    if (engine == NULL) {
        skip();
    }
    check_family();
    check_client_aided();
    batch_engine_free(engine);
}

/* Memcheck follows where the bits go and not what they are, so one block stands for all. */
static void check_unpadding(const struct rsa_key *key, struct padding padding)
{
    uint8_t ciphertext[KEY_MAX_BYTES] = {1};
    uint8_t block[KEY_MAX_BYTES] = {0, 2, 3};
    size_t size = 0;
    ct_classify(block, sizeof block);
    bool ok = padding_decode(&padding, key, ciphertext, block, &size);
    assert_int_equal(ok, padding.scheme != PADDING_DECRYPT_OAEP);
    if (ok && size > 0) {
        assert_still_secret(block);
    }
}

/* A digest is as private as its signature, which may never be published. */
static void check_signature_padding(const struct rsa_key *key, struct padding padding)
{
    struct padding_context *context = padding_context_new();
    uint8_t digest[HASH_MAX_BYTES] = {1};
    uint8_t block[KEY_MAX_BYTES] = {0};
    ct_classify(digest, sizeof digest);
    assert_true(padding_encode(context, &padding, key, digest, block));
    assert_still_secret(block + key->bytes - 2);
    padding_context_free(context);
}

static void check_paddings(const struct family *family)
{
    const struct rsa_key *key = rsa_member(family, 0);
    mark_keys(family, ct_classify);
    check_unpadding(key, (struct padding){.scheme = PADDING_DECRYPT_PKCS1});
    check_unpadding(key, (struct padding){.scheme = PADDING_DECRYPT_PREMASTER,
                                          .client_version = 0x303,
                                          .alternate_version = 0x301});
    for (const struct hash *hash = hashes; hash < hashes + HASH_COUNT; hash++) {
        if (hash == HASH(MD5_SHA1)) {
            continue;
        }
        struct padding padding = {
            .hash = hash, .mgf1_hash = hash, .salt_length = PADDING_SALT_DIGEST};
        padding.scheme = PADDING_DECRYPT_OAEP;
        check_unpadding(key, padding);
        padding.scheme = PADDING_SIGN_PSS;
        check_signature_padding(key, padding);
        padding.scheme = PADDING_SIGN_PKCS1;
        check_signature_padding(key, padding);
    }
    mark_keys(family, ct_declassify);
}

/* The second key's length is no whole number of words or of hashes. */
static void paddings(void **state)
{
    (void)state;
    check_paddings(rig_keys(PRIME_BITS(1024, 1024), small_exponents, MEMBERS)->family);
    check_paddings(rig_keys(PRIME_BITS(355, 355, 355), small_exponents, MEMBERS)->family);
}

static int set_up(void **state)
{
    (void)state;
    worker = batch_worker_new();
    gmp_randinit_default(random_state);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    gmp_randclear(random_state);
    batch_worker_free(worker);
    return 0;
}

int main(int argc, char **argv)
{
    /* Every size that has code of its own, and RSA-2048 in full on two kernels. */
    static struct setting settings[] = {
        {"gmp, RSA-2048", "gmp", 1024, "inversion-free", {1024, 1024}},
        {"gmp, delayed division", "gmp", 320, "delayed-division", {192, 320}},
        {"scalar", "scalar", 384, "inversion-free", {355, 355, 355}},
        {"avx2, 15 limbs", "avx2", 695, "delayed-division", {355, 355, 355}},
        {"avx2, RSA-2048", "avx2", 1024, "inversion-free", {1024, 1024}},
        {"avx2, 33 limbs", "avx2", 1536, "inversion-free", {128, 128, 128, 128}},
        {"avx2, 44 limbs", "avx2", 2048, "inversion-free", {128, 128, 128, 128}},
        {"fp in C, 15 limbs", "fp-c", 695, "inversion-free", {128, 128, 128, 128}},
        {"fp in C, 22 limbs", "fp-c", 1024, "inversion-free", {256, 256}},
        {"ifma in C, 14 limbs", "ifma-c", 695, "delayed-division", {355, 355, 355}},
        {"ifma in C, 20 limbs", "ifma-c", 1024, "inversion-free", {128, 128, 128, 128}},
        {"ifma in C, 30 limbs", "ifma-c", 1536, "inversion-free", {128, 128, 128, 128}},
        {"ifma in C, 40 limbs", "ifma-c", 2048, "inversion-free", {128, 128, 128, 128}},
    };
    enum {
        SETTINGS = sizeof settings / sizeof settings[0]
    };
    struct CMUnitTest tests[1 + SETTINGS] = {cmocka_unit_test(paddings)};
    for (size_t i = 0; i < SETTINGS; i++) {
        tests[1 + i] = (struct CMUnitTest){
            .name = settings[i].name, .test_func = passes, .initial_state = &settings[i]};
    }
    if (argc > 1) {
        planted = argv[1];
        cmocka_set_test_filter("gmp, delayed division");
    }
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
