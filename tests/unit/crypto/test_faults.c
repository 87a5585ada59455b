/*
 * Flips bits inside real passes. The kernel's operations are swapped for ones that can strike, and
 * the linker wraps each stage so that a fault can be aimed at it.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <openssl/bn.h>

#include "kernel/trial.h"
#include "rsa/batch/crt.h"
#include "rsa/batch/result_check.h"
#include "rsa/batch/root.h"
#include "rsa/cooperative/aided.h"
#include "rsa/cooperative/hints.h"
#include "tests/unit/crypto/pass_rig.h"

enum stage {
    IDLE,
    CRT_IN,
    TREE,
    ROOT,
    CRT_OUT,
    WRITING,
    CHECK,
    STAGES
};
enum {
    SIZE = 4
};

static struct {
    const struct rig_keys *keys;
    struct batch_engine *engine;
    struct prepared *family;
    struct batch_worker *worker;
    struct kernel sound_kernel;
    struct kernel sound_narrow;
    struct rig_pass pass;
    gmp_randstate_t random;
    int trials;

    enum stage stage;
    unsigned chances[STAGES]; /* to strike, so far in this pass */
    enum stage target;
    unsigned target_chance;
    bool strikes_every_time;
    struct {
        unsigned rounds_to_go; /* the flips come when this reaches 0 */
        unsigned primes;
        unsigned chunks;
    } count_flips;
    cell root_input[KERNEL_MAX_LANES * KERNEL_MAX_WORDS];
    bool forbids_zero_roots;
    bool fails_trials;
} rig;

static void maybe_strike(void *memory, size_t bytes)
{
    unsigned chance = rig.chances[rig.stage]++;
    if (rig.stage == rig.target && (chance == rig.target_chance || rig.strikes_every_time)) {
        size_t bit = gmp_urandomm_ui(rig.random, 8 * bytes);
        ((uint8_t *)memory)[bit / 8] ^= 1 << bit % 8;
    }
}

static size_t vector_bytes(const struct kernel *kernel)
{
    return sizeof(cell) * kernel->limbs * kernel->lanes;
}

static const struct kernel *sound(const struct kernel *form)
{
    return form == &rig.family->chosen->narrow ? &rig.sound_narrow : &rig.sound_kernel;
}

static void multiply(const struct kernel *kernel, cell *result, const cell *a, const cell *b,
                     const cell *modulus)
{
    sound(kernel)->multiply(kernel, result, a, b, modulus);
    maybe_strike(result, vector_bytes(kernel));
}

static void square(const struct kernel *kernel, cell *result, const cell *a, const cell *modulus)
{
    sound(kernel)->square(kernel, result, a, modulus);
    maybe_strike(result, vector_bytes(kernel));
}

static void absorb(const struct kernel *kernel, cell *vector, const cell *words,
                   const cell *modulus)
{
    sound(kernel)->absorb(kernel, vector, words, modulus);
    maybe_strike(vector, vector_bytes(kernel));
}

static void extract(const struct kernel *kernel, cell *words, const cell *vector,
                    const cell *modulus)
{
    sound(kernel)->extract(kernel, words, vector, modulus);
    maybe_strike(words, sizeof(cell) * kernel->words * kernel->lanes);
}

static void maybe_strike_counts(struct pass *pass)
{
    if (rig.count_flips.rounds_to_go > 0 && --rig.count_flips.rounds_to_go == 0) {
        pass->primes ^= rig.count_flips.primes;
        pass->chunks ^= rig.count_flips.chunks;
    }
}

static void assert_no_zero_root(struct pass *pass)
{
    ct_mask is_zero[KERNEL_MAX_LANES];
    lanes_is_zero(&pass->lanes, is_zero, pass_register(pass, pass->plan->outputs[0]));
    for (unsigned lane = 0; lane < pass->job_count; lane++) {
        assert_false(is_zero[lane]);
    }
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void __real_crt_in(struct pass *pass);
void __wrap_crt_in(struct pass *pass);
void __wrap_crt_in(struct pass *pass)
{
    maybe_strike_counts(pass);
    rig.stage = CRT_IN;
    __real_crt_in(pass);
    rig.stage = TREE;
}

void __real_crt_out(struct pass *pass);
void __wrap_crt_out(struct pass *pass);
void __wrap_crt_out(struct pass *pass)
{
    if (rig.forbids_zero_roots) {
        assert_no_zero_root(pass);
    }
    rig.stage = CRT_OUT;
    __real_crt_out(pass);
    rig.stage = IDLE;
}

void __real_check_outputs(struct pass *pass);
void __wrap_check_outputs(struct pass *pass);
void __wrap_check_outputs(struct pass *pass)
{
    rig.stage = WRITING;
    struct batch_request *first = pass->batches[0].leaves[0].request;
    maybe_strike(first->output, rig.family->key->bytes);
    rig.stage = CHECK;
    __real_check_outputs(pass);
    rig.stage = IDLE;
}

typeof(raise_to_secret_exponent) __real_raise_to_secret_exponent;
typeof(raise_to_secret_exponent) __wrap_raise_to_secret_exponent;
void __wrap_raise_to_secret_exponent(struct pass *pass, cell *result, const cell *base)
{
    struct lanes *lanes = &pass->lanes;
    enum stage before = rig.stage;
    lanes_store_raw(lanes, lanes->spare_words[0], base);
    memcpy(rig.root_input, lanes->spare_words[0], lanes->word_cells * sizeof(cell));
    rig.stage = before == IDLE ? IDLE : ROOT;
    __real_raise_to_secret_exponent(pass, result, base);
    rig.stage = before;
}

typeof(kernel_trial) __real_kernel_trial;
typeof(kernel_trial) __wrap_kernel_trial;
bool __wrap_kernel_trial(const struct kernel *kernel, unsigned modulus_bits)
{
    bool fails = rig.fails_trials && kernel->kind == rig.sound_kernel.kind;
    return !fails && __real_kernel_trial(kernel, modulus_bits);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void let_strike(struct kernel *form, struct kernel *sound_copy)
{
    *sound_copy = *form;
    form->multiply = multiply;
    form->square = square;
    form->absorb = absorb;
    form->extract = extract;
}

static int set_up(void **state)
{
    memset(&rig, 0, sizeof rig);
    rig.target = STAGES;
    rig.trials = strcmp(*state, "fp-c") == 0 ? 1 : getenv("TEST_EMULATED") != NULL ? 4 : 20;
    rig.engine = rig_engine(*state, "inversion-free");
    if (rig.engine == NULL) {
        return 0;
    }
    gmp_randinit_default(rig.random);
    rig.keys = rig_keys(PRIME_BITS(683, 683, 682), small_exponents, SIZE);
    rig.family = prepared_new(rig.engine, rig.keys->family);
    rig_fix_ways(rig.family);
    rig.worker = batch_worker_new();
    for (unsigned i = 0; i < SIZE * rig.family->shape.width; i++) {
        rig_add_random(&rig.pass, rig.keys, rig.family, i % SIZE, i / SIZE, rig.random);
    }
    let_strike(&rig.family->chosen->kernel, &rig.sound_kernel);
    let_strike(&rig.family->chosen->narrow, &rig.sound_narrow);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    if (rig.engine != NULL) {
        gmp_randclear(rig.random);
        batch_worker_free(rig.worker);
        prepared_free(rig.family);
        batch_engine_free(rig.engine);
    }
    return 0;
}

static void need_engine(bool damages_limbs)
{
#ifdef KERNEL_CHECK_BOUNDS
    /* That build stops at the first limb out of bounds. */
    enum kernel_kind kind = rig.sound_kernel.kind;
    bool is_floating = (kind >= KERNEL_NEON && kind <= KERNEL_AVX512) || kind == KERNEL_FP_C;
    if (rig.engine != NULL && damages_limbs && is_floating) {
        skip();
    }
#endif
    (void)damages_limbs;
    if (rig.engine == NULL) {
        skip();
    }
}

static size_t run(size_t count)
{
    memset(rig.chances, 0, sizeof rig.chances);
    return batch_run(rig.worker, rig.pass.items, count, 0);
}

/* Returns how many items were refused. */
static size_t assert_nothing_wrong_left(size_t count)
{
    static const uint8_t zeros[KEY_MAX_BYTES];
    size_t refused = 0;
    for (size_t i = 0; i < count; i++) {
        if (rig.pass.items[i].ok) {
            rig_assert_root(&rig.pass, i);
        } else {
            assert_memory_equal(rig.pass.outputs[i], zeros, rig.family->key->bytes);
            refused++;
        }
    }
    return refused;
}

static void flip_once_at_each_stage(size_t count)
{
    unsigned chances[STAGES];
    rig.target = STAGES;
    run(count);
    assert_int_equal(run(count), 0);
    memcpy(chances, rig.chances, sizeof chances);
    for (enum stage stage = CRT_IN; stage < STAGES; stage++) {
        size_t caught = 0;
        /* Some flips are harmless, such as those in a limb's unused bits or in an idle lane. */
        for (int trial = 0; trial < rig.trials || caught == 0; trial++) {
            assert_in_range(trial, 0, 100);
            rig.target = stage;
            rig.target_chance = gmp_urandomm_ui(rig.random, chances[stage]);
            caught += run(count);
            assert_int_equal(assert_nothing_wrong_left(count), 0);
        }
    }
}

static void after_one_flip_at_any_stage_every_request_is_answered(void **state)
{
    (void)state;
    need_engine(true);
    flip_once_at_each_stage(rig.pass.count);
    /* With three primes, these end on the narrow form. */
    if (rig.sound_narrow.lanes > 0) {
        flip_once_at_each_stage(rig.sound_kernel.lanes == 4 ? 2 * SIZE : SIZE);
    }
}

static void a_lasting_fault_gives_errors_and_zeros(void **state)
{
    (void)state;
    need_engine(true);
    rig.target = ROOT;
    rig.strikes_every_time = true;
    assert_int_equal(run(rig.pass.count), rig.pass.count);
    assert_int_equal(assert_nothing_wrong_left(rig.pass.count), rig.pass.count);
    rig.target = STAGES;
    assert_int_equal(run(rig.pass.count), 0);
}

/* The check uses the same constants. The top bits are a double's exponent on AVX2. */
static void damaged_constants_let_nothing_wrong_out(void **state)
{
    (void)state;
    need_engine(true);
    size_t cells = lanes_modulus_cells(&rig.sound_kernel);
    size_t refused = 0;
    for (size_t at = 0; at < cells; at += 1 + 40 / rig.trials * (at % 2)) {
        cell flip = (cell)1 << (at % 3 == 0 ? gmp_urandomm_ui(rig.random, 64) : 58 + at % 5);
        rig.family->primes[0].constants[at] ^= flip;
        run(1);
        refused += assert_nothing_wrong_left(1);
        rig.family->primes[0].constants[at] ^= flip;
    }
    assert_int_not_equal(refused, 0);
}

/* One flip makes a fraction among the doubles huge. Numbers could then fall into a few classes. */
static void overflowing_constants_let_nothing_wrong_out(void **state)
{
    (void)state;
    need_engine(true);
    const cell top_of_exponent = (cell)1 << 62;
    cell *constants = rig.family->primes[0].constants;
    for (size_t at = 0; at < rig.sound_kernel.modulus_cells; at++) {
        double value;
        memcpy(&value, &constants[at], sizeof value);
        if (value > 0x1p-100 && value < 1) {
            constants[at] ^= top_of_exponent;
            for (int trial = 0; trial < rig.trials; trial++) {
                size_t count = trial % 2 == 0 ? 1 : rig.pass.count;
                run(count);
                assert_nothing_wrong_left(count);
            }
            constants[at] ^= top_of_exponent;
        }
    }
}

/* Then every number reduces to 0, and a result that is 0 modulo one prime factors N. */
static void cleared_constants_let_nothing_wrong_out(void **state)
{
    (void)state;
    need_engine(true);
    cell *constants = rig.family->primes[0].constants;
    size_t words = rig.sound_kernel.words;
    for (size_t end = lanes_modulus_cells(&rig.sound_kernel); end > 0;) {
        size_t count = end < words ? end : words;
        end -= count;
        memset(constants + end, 0, count * sizeof(cell));
        run(1);
        assert_int_equal(assert_nothing_wrong_left(1), 1);
    }
}

/* The computation and the check would both leave out a prime, or both read no input. */
static void damaged_counts_let_nothing_wrong_out(void **state)
{
    (void)state;
    need_engine(false);
    for (unsigned round = 1; round <= 3; round++) {
        /* Both counts are 3, so these make them smaller. */
        for (unsigned flip = 1; flip <= 3; flip++) {
            for (int which = 0; which < 2; which++) {
                rig.count_flips.rounds_to_go = round;
                rig.count_flips.primes = which == 0 ? flip : 0;
                rig.count_flips.chunks = which == 1 ? flip : 0;
                assert_int_not_equal(run(rig.pass.count), 0);
                assert_int_equal(assert_nothing_wrong_left(rig.pass.count), 0);
            }
        }
    }
}

static void damaged_caches_mend_themselves(void **state)
{
    (void)state;
    need_engine(false);
    assert_int_equal(run(rig.pass.count), 0);
    cell *caches[] = {rig.family->root_exponents, rig.family->blinding_pairs + 1};
    for (size_t i = 0; i < 2; i++) {
        *caches[i] ^= 4;
        assert_int_not_equal(run(rig.pass.count), 0);
        assert_int_equal(assert_nothing_wrong_left(rig.pass.count), 0);
        assert_int_equal(run(rig.pass.count), 0);
    }
}

/* The same requests again, and the same input in every batch. */
static void the_root_never_sees_an_input_twice(void **state)
{
    (void)state;
    need_engine(false);
    unsigned lanes = rig.sound_kernel.lanes;
    for (size_t i = SIZE; i < rig.pass.count; i++) {
        rig.pass.items[i].input = rig.pass.inputs[i % SIZE];
    }
    cell seen[6 * KERNEL_MAX_LANES];
    size_t count = 0;
    for (int turn = 0; turn < 6; turn++) {
        assert_int_equal(run(turn < 3 ? rig.pass.count : 1), 0);
        for (unsigned lane = 0; lane < (turn < 3 ? lanes : 1); lane++) {
            for (size_t i = 0; i < count; i++) {
                assert_int_not_equal(seen[i], rig.root_input[lane]);
            }
            seen[count++] = rig.root_input[lane];
        }
    }
}

/* No factor blinds 0. In these two, the bytes after each input are zeros. */
static void a_sibling_power_of_zero_does_not_undo_the_blinding(void **state)
{
    (void)state;
    need_engine(false);
    rig.forbids_zero_roots = true;
    struct plan plan;
    assert_true(hints_plan(&plan, rig.engine, rig.keys->family));
    assert_false(hints_run(rig.worker, &plan, rig.pass.items, rig.pass.count));
    plan_clear(&plan);
    assert_nothing_wrong_left(rig.pass.count);
}

static void aided_powers_of_zero_do_not_undo_the_blinding(void **state)
{
    (void)state;
    need_engine(false);
    static const uint8_t zeros[KEY_MAX_BYTES];
    const struct rig_keys *keys = &rig_aided()->keys;
    struct prepared *family = aided_prepare(rig.engine, keys->family);
    memset(&rig.pass, 0, sizeof rig.pass);
    rig_add_random(&rig.pass, keys, family, 0, 0, rig.random);

    rig.forbids_zero_roots = true;
    aided_run(rig.worker, rig.pass.items, 1);
    assert_memory_equal(rig.pass.outputs[0], zeros, family->key->bytes);

    prepared_free(family);
}

/* One request with true powers. */
static struct prepared *set_up_aided(void)
{
    const struct rig_aided *aided = rig_aided();
    struct prepared *family = aided_prepare(rig.engine, aided->keys.family);
    memset(&rig.pass, 0, sizeof rig.pass);
    rig_add_random(&rig.pass, &aided->keys, family, 0, 0, rig.random);
    size_t size = family->key->bytes;
    uint8_t bytes[KEY_MAX_BYTES];
    rsa_export_public(family->key, family->key->modulus, bytes);
    BIGNUM *modulus = BN_bin2bn(bytes, (int)size, NULL);
    BIGNUM *input = BN_bin2bn(rig.pass.inputs[0], (int)size, NULL);
    BIGNUM *power = BN_new();
    BN_CTX *context = BN_CTX_new();
    for (size_t i = 0; i < AIDED_POWERS; i++) {
        assert_true(BN_mod_exp(power, input, aided->split.shares[i], modulus, context));
        BN_bn2binpad(power, rig.pass.inputs[0] + (1 + i) * size, (int)size);
    }
    BN_CTX_free(context);
    BN_free(power);
    BN_free(input);
    BN_free(modulus);
    return family;
}

static void damaged_aided_blinding_is_counted_and_spoils_no_request(void **state)
{
    (void)state;
    need_engine(false);
    struct prepared *family = set_up_aided();
    size_t words = family->chosen->kernel.words;
    assert_int_equal(aided_run(rig.worker, rig.pass.items, 1), 0);
    for (size_t number = 0; number < 3; number++) {
        family->blinding_pairs[1 + number * words] ^= 4;
        for (int pass = 0; pass < 2; pass++) {
            assert_int_equal(aided_run(rig.worker, rig.pass.items, 1), pass == 0);
            rig_assert_root(&rig.pass, 0);
        }
    }

    /* Every pair is now drawn wrong. */
    family->primes[0].unblinding[0] ^= 4;
    family->blinding_pairs[0] = 0;
    assert_int_equal(aided_run(rig.worker, rig.pass.items, 1), 1);
    assert_false(rig.pass.items[0].ok);
    prepared_free(family);
}

static void a_kernel_that_fails_its_test_for_one_size_is_reported(void **state)
{
    need_engine(false);
    const char *names[] = {*state, "auto"};
    /* `auto` has `scalar` in the place of `gmp`. */
    for (size_t i = 0; i < (rig.sound_kernel.kind == KERNEL_GMP ? 1 : 2); i++) {
        struct batch_engine *engine = rig_engine(names[i], "inversion-free");
        assert_null(batch_engine_fault(engine));
        rig.fails_trials = true;
        assert_null(prepared_new(engine, rig.keys->family));
        rig.fails_trials = false;
        assert_non_null(strstr(batch_engine_fault(engine), *state));
        assert_non_null(strstr(batch_engine_fault(engine), "683-bit"));
        batch_engine_free(engine);
    }
}

#define CASE(function)                                                                             \
    cmocka_unit_test_prestate_setup_teardown(function, set_up, tear_down, kernels[i])

int main(void)
{
    static char *const kernels[] = {PRODUCT_KERNELS(KERNEL_NAME_ELEMENT) "fp-c"};
    int failed = 0;
    for (size_t i = 0; i < sizeof kernels / sizeof kernels[0]; i++) {
        const struct CMUnitTest tests[] = {
            CASE(after_one_flip_at_any_stage_every_request_is_answered),
            CASE(a_lasting_fault_gives_errors_and_zeros),
            CASE(damaged_constants_let_nothing_wrong_out),
            CASE(overflowing_constants_let_nothing_wrong_out),
            CASE(cleared_constants_let_nothing_wrong_out),
            CASE(damaged_counts_let_nothing_wrong_out),
            CASE(damaged_caches_mend_themselves),
            CASE(the_root_never_sees_an_input_twice),
            CASE(a_sibling_power_of_zero_does_not_undo_the_blinding),
            CASE(aided_powers_of_zero_do_not_undo_the_blinding),
            CASE(damaged_aided_blinding_is_counted_and_spoils_no_request),
            CASE(a_kernel_that_fails_its_test_for_one_size_is_reported),
        };
        /* The plain C form is slow, and differs from the others only in its lanes. */
        cmocka_set_test_filter(strcmp(kernels[i], "fp-c") == 0 ? "after_one_flip*" : "*");
        print_message("%s\n", kernels[i]);
        failed += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failed != 0;
}
