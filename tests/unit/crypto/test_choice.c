/* The choice of a kernel and of its ways, on made-up timings, and what OpenSSL is handed. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include <cmocka.h>
#include <openssl/bn.h>

#include "common/secret.h"
#include "common/units.h"
#include "kernel/registry.h"
#include "kernel/trial.h"
#include "rsa/batch/prepared.h"
#include "tests/unit/crypto/pass_rig.h"

static struct {
    uint64_t lane[KERNEL_KINDS]; /* a squaring, for each lane */
    uint64_t narrow;
    uint64_t openssl;
    unsigned races;
} timings;

static unsigned powers_seen;

static void assert_fills_every_word(const BIGNUM *exponent, const BIGNUM *modulus)
{
    assert_int_equal((BN_num_bits(exponent) + 63) / 64, (BN_num_bits(modulus) + 63) / 64);
    powers_seen++;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
typeof(kernel_race) __wrap_kernel_race;
void __wrap_kernel_race(const struct kernel *const *kernels, size_t count, unsigned modulus_bits,
                        uint64_t *times)
{
    (void)modulus_bits;
    timings.races++;
    for (size_t i = 0; i < count; i++) {
        bool is_narrow = i > 0 && kernels[i]->kind == kernels[0]->kind;
        times[i] = MIN(times[i], is_narrow ? timings.narrow
                                           : timings.lane[kernels[i]->kind] * kernels[i]->lanes);
    }
}

typeof(openssl_race) __wrap_openssl_race;
void __wrap_openssl_race(unsigned modulus_bits, uint64_t *times)
{
    (void)modulus_bits;
    times[0] = MIN(times[0], timings.openssl);
    times[1] = MIN(times[1], 2 * timings.openssl);
}

typeof(BN_mod_exp_mont_consttime_x2) __real_BN_mod_exp_mont_consttime_x2;
typeof(BN_mod_exp_mont_consttime_x2) __wrap_BN_mod_exp_mont_consttime_x2;
int __wrap_BN_mod_exp_mont_consttime_x2(BIGNUM *r1, const BIGNUM *a1, const BIGNUM *p1,
                                        const BIGNUM *m1, BN_MONT_CTX *c1, BIGNUM *r2,
                                        const BIGNUM *a2, const BIGNUM *p2, const BIGNUM *m2,
                                        BN_MONT_CTX *c2, BN_CTX *scratch)
{
    assert_fills_every_word(p1, m1);
    assert_fills_every_word(p2, m2);
    return __real_BN_mod_exp_mont_consttime_x2(r1, a1, p1, m1, c1, r2, a2, p2, m2, c2, scratch);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int set_up(void **state)
{
    (void)state;
    for (enum kernel_kind kind = 0; kind < KERNEL_KINDS; kind++) {
        timings.lane[kind] = 100;
    }
    timings.narrow = 1000;
    timings.openssl = SECOND;
    return 0;
}

static enum kernel_kind choose(struct chosen_kernel *chosen, enum kernel_kind wanted, unsigned bits)
{
    enum kernel_kind faulty;
    assert_true(choice_init(chosen, wanted, bits, &faulty));
    return chosen->kernel.kind;
}

static void only_a_clear_gap_overrules_the_usual_order(void **state)
{
    (void)state;
    enum kernel_kind usual = KERNEL_IFMA;
    while (!kernel_supported(usual)) {
        usual--;
    }
    struct chosen_kernel chosen;
    timings.lane[KERNEL_SCALAR] = 85;
    assert_int_equal(choose(&chosen, KERNEL_AUTO, 1024), usual);
    timings.lane[KERNEL_SCALAR] = 60;
    timings.lane[KERNEL_GMP] = 1;
    assert_int_equal(choose(&chosen, KERNEL_AUTO, 1024), KERNEL_SCALAR);
    assert_true(choice_is_openssl(&chosen, 1) && choice_is_openssl(&chosen, 2));
}

static void a_named_kernel_leaves_to_openssl_only_the_sizes_that_it_lacks(void **state)
{
    (void)state;
    struct chosen_kernel chosen;
    timings.openssl = 1;
    assert_int_equal(choose(&chosen, KERNEL_IFMA_C, 256), KERNEL_IFMA_C);
    assert_false(chosen.may_use_openssl || choice_is_openssl(&chosen, 2));
    assert_int_equal(choose(&chosen, KERNEL_IFMA_C, 4200), KERNEL_SCALAR);
    assert_int_equal(choose(&chosen, KERNEL_GMP, 4200), KERNEL_GMP);
    assert_false(chosen.may_use_openssl || choice_is_openssl(&chosen, 1));
}

static void a_noisy_start_is_mended_and_later_noise_is_ignored(void **state)
{
    (void)state;
    struct chosen_kernel chosen;
    timings.openssl = 200 * MICROSECOND; /* a root in one of the lanes takes 136 */
    if (choose(&chosen, KERNEL_AUTO, 1024) == KERNEL_SCALAR || chosen.narrow.lanes == 0) {
        skip();
    }
    unsigned full = chosen.kernel.lanes;
    assert_true(choice_is_openssl(&chosen, 2));
    assert_ptr_equal(choice_form(&chosen, 2), &chosen.kernel);

    timings.narrow = 250;
    uint64_t now = chosen.next_review;
    choice_review(&chosen, now - 1);
    assert_true(choice_is_openssl(&chosen, 2));
    timings.races = 0;
    for (int minutes = 0; minutes < 60; minutes++) {
        choice_review(&chosen, now + 60 * SECOND * minutes);
        assert_false(choice_is_openssl(&chosen, 2) || choice_is_openssl(&chosen, full));
        assert_ptr_equal(choice_form(&chosen, 2), &chosen.narrow);
        assert_ptr_equal(choice_form(&chosen, full + 1), &chosen.kernel);
        timings.narrow = 1000;
    }
    assert_int_equal(timings.races, 4);
}

static void openssl_gets_the_roots_once_it_is_seen_to_be_quicker(void **state)
{
    (void)state;
    struct chosen_kernel chosen;
    timings.openssl = SECOND;
    if (choose(&chosen, KERNEL_AUTO, 1024) == KERNEL_SCALAR) {
        skip();
    }
    assert_false(choice_is_openssl(&chosen, 2));
    timings.openssl = MICROSECOND;
    choice_review(&chosen, chosen.next_review);
    assert_true(choice_is_openssl(&chosen, 2));
}

/* With one bit in their top words, about half of these primes' exponents would lack that word. */
static void openssl_gets_exponents_of_one_length_and_keeps_primes_in_secret_memory(void **state)
{
    (void)state;
    static struct rig_pass pass;
    const struct rig_keys *keys = rig_keys(PRIME_BITS(257, 257), default_exponents, 8);
    struct batch_engine *engine = rig_engine("scalar", "inversion-free");
    struct batch_worker *worker = batch_worker_new();
    struct prepared *family = prepared_new(engine, keys->family);
    gmp_randstate_t random;
    gmp_randinit_default(random);
    for (unsigned member = 0; member < 8; member++) {
        pass.count = 0;
        rig_add_random(&pass, keys, family, member, 0, random);
        assert_int_equal(batch_run(worker, pass.items, 1, 0), 0);
        rig_assert_root(&pass, 0);
    }
    assert_true(powers_seen >= 16);

    /* The prime is there twice: as a number, and in its context. */
    const struct openssl_modulus *modulus = &family->primes[0].for_openssl;
    unsigned copies = 0;
    for (size_t at = 0; at + modulus->words <= openssl_room_cells(modulus->words); at++) {
        copies += memcmp(modulus->room + at, family->key->primes[0].value,
                         modulus->words * sizeof(cell)) == 0;
    }
    assert_int_equal(copies, 2);

    gmp_randclear(random);
    prepared_free(family);
    batch_worker_free(worker);
    batch_engine_free(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(only_a_clear_gap_overrules_the_usual_order, set_up),
        cmocka_unit_test_setup(a_named_kernel_leaves_to_openssl_only_the_sizes_that_it_lacks,
                               set_up),
        cmocka_unit_test_setup(a_noisy_start_is_mended_and_later_noise_is_ignored, set_up),
        cmocka_unit_test_setup(openssl_gets_the_roots_once_it_is_seen_to_be_quicker, set_up),
        cmocka_unit_test_setup(
            openssl_gets_exponents_of_one_length_and_keeps_primes_in_secret_memory, set_up),
    };
    return !secret_wipe_library_memory() || cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
