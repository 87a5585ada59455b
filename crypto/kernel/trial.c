#include "kernel/trial.h"

#include <string.h>
#include <sys/param.h>

#include "common/secret.h"
#include "common/units.h"
#include "kernel/lanes.h"
#include "kernel/scalar/openssl.h"

enum {
    EXPONENT_BITS = 24,
    TURNS = 3,
    TIMINGS = 3,    /* in one turn. The first warms the caches and the vector units */
    SQUARINGS = 64, /* in one timing */
};

struct trial {
    struct lanes lanes;
    cell *memory;
    cell *constants[KERNEL_MAX_LANES];
    cell *words;
    cell *exponents;
    cell *vector;
};

static void lay_out(struct trial *trial, const struct kernel *kernel, struct cell_layout *layout)
{
    lanes_init(&trial->lanes, kernel, layout);
    for (unsigned lane = 0; lane < kernel->lanes; lane++) {
        trial->constants[lane] = cells_take(layout, lanes_modulus_cells(kernel));
    }
    trial->words = cells_take(layout, trial->lanes.word_cells);
    trial->exponents = cells_take(layout, kernel->lanes);
    trial->vector = cells_take(layout, trial->lanes.vector_cells);
}

static bool trial_init(struct trial *trial, const struct kernel *kernel)
{
    struct cell_layout layout = {0};
    lay_out(trial, kernel, &layout);
    trial->memory = secret_alloc_array(0, layout.used, sizeof(cell));
    layout = (struct cell_layout){.block = trial->memory};
    lay_out(trial, kernel, &layout);
    return trial->memory != NULL;
}

/* The same every time. GMP's own generator takes longer to seed than a trial takes. */
static void make_up(mpz_t number, unsigned bits, uint64_t seed)
{
    mpz_set_ui(number, 0);
    while (mpz_sizeinbase(number, 2) < bits) {
        seed = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
        seed ^= seed >> 32;
        mpz_mul_2exp(number, number, 64);
        mpz_add_ui(number, number, seed);
    }
    mpz_tdiv_r_2exp(number, number, bits);
    mpz_setbit(number, bits - 1);
    mpz_setbit(number, 0);
}

static void make_up_modulus(mpz_t modulus, unsigned bits, unsigned which)
{
    make_up(modulus, bits, which);
}

static void make_up_base(mpz_t base, unsigned bits, unsigned lane)
{
    make_up(base, bits - 1, KERNEL_MAX_LANES + lane);
}

/* The lanes take turns at so many moduli, a power of 2. */
static void fill_lanes(struct trial *trial, unsigned bits, unsigned moduli)
{
    struct lanes *lanes = &trial->lanes;
    const struct kernel *kernel = lanes->kernel;
    const cell *constants[KERNEL_MAX_LANES];
    mpz_t number;
    mpz_init(number);
    for (unsigned lane = 0; lane < kernel->lanes; lane++) {
        if (lane < moduli) {
            make_up_modulus(number, bits, lane);
            lanes_prepare_var(kernel, trial->constants[lane], number);
        }
        constants[lane] = trial->constants[lane % moduli];
        cell base[KERNEL_MAX_WORDS];
        make_up_base(number, bits, lane);
        words_from_mpz_var(base, kernel->words, number);
        lanes_put(lanes, trial->words, lane, base, kernel->words);
        make_up(number, EXPONENT_BITS, lane);
        trial->exponents[lane] = mpz_get_ui(number);
    }
    mpz_clear(number);
    lanes_set_moduli(lanes, kernel, constants, kernel->lanes);
    lanes_load(lanes, trial->vector, trial->words, 1);
}

static bool agrees_with_gmp(struct trial *trial, unsigned bits, unsigned moduli)
{
    struct lanes *lanes = &trial->lanes;
    size_t words = lanes->kernel->words;
    fill_lanes(trial, bits, moduli);
    lanes_power(lanes, trial->vector, trial->vector, trial->exponents, EXPONENT_BITS);
    lanes_store(lanes, trial->words, trial->vector);

    bool agrees = true;
    mpz_t modulus;
    mpz_t power;
    mpz_inits(modulus, power, NULL);
    for (unsigned lane = 0; lane < lanes->in_use; lane++) {
        cell expected[KERNEL_MAX_WORDS];
        cell found[KERNEL_MAX_WORDS];
        make_up_modulus(modulus, bits, lane % moduli);
        make_up_base(power, bits, lane);
        mpz_powm_ui(power, power, trial->exponents[lane], modulus);
        words_from_mpz_var(expected, words, power);
        lanes_get(lanes, found, trial->words, lane, words);
        agrees &= memcmp(found, expected, words * sizeof(cell)) == 0;
    }
    mpz_clears(modulus, power, NULL);
    return agrees;
}

/* A kernel may have other code for when its lanes hold the two primes of one key. */
bool kernel_trial(const struct kernel *kernel, unsigned modulus_bits)
{
    struct trial trial;
    bool works = trial_init(&trial, kernel) && agrees_with_gmp(&trial, modulus_bits, 2) &&
                 (kernel->lanes <= 2 || agrees_with_gmp(&trial, modulus_bits, KERNEL_MAX_LANES));
    secret_free(trial.memory);
    return works;
}

static void time_squaring(struct trial *trial, uint64_t *best)
{
    for (int timing = 0; timing < TIMINGS; timing++) {
        uint64_t start = clock_now();
        for (int i = 0; i < SQUARINGS; i++) {
            lanes_square(&trial->lanes, trial->vector, trial->vector);
        }
        uint64_t elapsed = (clock_now() - start) / SQUARINGS + 1;
        *best = MIN(*best, elapsed);
    }
}

void kernel_race(const struct kernel *const *kernels, size_t count, unsigned modulus_bits,
                 uint64_t *times)
{
    struct trial trials[KERNEL_KINDS];
    size_t ready = 0;
    for (; ready < count && trial_init(&trials[ready], kernels[ready]); ready++) {
        fill_lanes(&trials[ready], modulus_bits, 2);
    }
    for (int turn = 0; ready == count && turn < TURNS; turn++) {
        for (size_t i = 0; i < count; i++) {
            time_squaring(&trials[i], &times[i]);
        }
    }
    for (size_t i = 0; i < ready; i++) {
        secret_free(trials[i].memory);
    }
}

void openssl_race(unsigned modulus_bits, uint64_t *times)
{
    size_t words = (modulus_bits + 63) / 64;
    struct openssl_modulus modulus = {
        .room = secret_alloc_array(0, openssl_room_cells(words), sizeof(cell))};
    if (modulus.room == NULL) {
        return;
    }
    struct openssl_power power = {.modulus = &modulus};
    mpz_t number;
    mpz_init(number);
    make_up_base(number, modulus_bits, 0);
    words_from_mpz_var(power.number, words, number);
    make_up_modulus(number, modulus_bits, 0);
    words_from_mpz_var(power.exponent, words, number);
    mpz_clear(number);

    bool is_ready = openssl_modulus_init_var(&modulus, power.exponent, words);
    for (size_t count = 1; is_ready && count <= 2; count++) {
        struct openssl_power powers[] = {power, power};
        /* This takes long enough for the thread to lose its processor. */
        uint64_t start = clock_thread_cpu();
        openssl_raise(powers, count);
        uint64_t elapsed = clock_thread_cpu() - start + 1;
        times[count - 1] = MIN(times[count - 1], elapsed);
    }
    openssl_modulus_clear(&modulus);
    secret_free(modulus.room);
}
