/*
 * The kernel around OpenSSL's exponentiation: the gmp kernel's arithmetic, one lane after the
 * other. It has two, because OpenSSL can be quicker at two powers together.
 *
 * A modulus is the number of lanes in use, then each lane's constants. An idle lane costs nothing.
 */
#include <string.h>

#include "common/ct.h"
#include "kernel/gmp/gmp.h"

enum {
    LANES = 2,
    AT_IN_USE = 0,
    AT_CONSTANTS = 1,
};

static void set_moduli(const struct kernel *kernel, cell *modulus, const cell *const *constants,
                       unsigned in_use)
{
    size_t count = kernel->modulus_cells;
    modulus[AT_IN_USE] = in_use;
    for (size_t lane = 0; lane < LANES; lane++) {
        memcpy(modulus + AT_CONSTANTS + lane * count, constants[lane], count * sizeof(cell));
    }
}

static bool is_in_use(const cell *modulus, size_t lane)
{
    return lane < LANES && lane < modulus[AT_IN_USE];
}

static const cell *constants_of(const struct kernel *kernel, const cell *modulus, size_t lane)
{
    return modulus + AT_CONSTANTS + lane * kernel->modulus_cells;
}

static void get(cell *number, const cell *vector, size_t lane, size_t words)
{
    for (size_t i = 0; i < words; i++) {
        number[i] = vector[i * LANES + lane];
    }
}

static void put(cell *vector, const cell *number, size_t lane, size_t words)
{
    for (size_t i = 0; i < words; i++) {
        vector[i * LANES + lane] = number[i];
    }
}

static void multiply(const struct kernel *kernel, cell *result, const cell *a, const cell *b,
                     const cell *modulus)
{
    cell number[KERNEL_MAX_WORDS];
    cell factor[KERNEL_MAX_WORDS];
    for (size_t lane = 0; is_in_use(modulus, lane); lane++) {
        get(number, a, lane, kernel->words);
        get(factor, b, lane, kernel->words);
        one_multiply(kernel, number, number, factor, constants_of(kernel, modulus, lane));
        put(result, number, lane, kernel->words);
    }
}

static void square(const struct kernel *kernel, cell *result, const cell *a, const cell *modulus)
{
    cell number[KERNEL_MAX_WORDS];
    for (size_t lane = 0; is_in_use(modulus, lane); lane++) {
        get(number, a, lane, kernel->words);
        one_square(kernel, number, number, constants_of(kernel, modulus, lane));
        put(result, number, lane, kernel->words);
    }
}

static void absorb(const struct kernel *kernel, cell *vector, const cell *words,
                   const cell *modulus)
{
    cell sum[KERNEL_MAX_WORDS];
    cell addend[KERNEL_MAX_WORDS];
    for (size_t lane = 0; is_in_use(modulus, lane); lane++) {
        get(sum, vector, lane, kernel->words);
        get(addend, words, lane, kernel->words);
        one_absorb(kernel, sum, addend, constants_of(kernel, modulus, lane));
        put(vector, sum, lane, kernel->words);
    }
}

static void extract(const struct kernel *kernel, cell *words, const cell *vector,
                    const cell *modulus)
{
    (void)modulus;
    memcpy(words, vector, sizeof(cell) * kernel->words * LANES);
}

static void lookup(const struct kernel *kernel, cell *result, const cell *table, unsigned entries,
                   const cell *index)
{
    size_t size = (size_t)kernel->words * LANES;
    memset(result, 0, size * sizeof(cell));
    for (size_t entry = 0; entry < entries; entry++) {
        for (size_t lane = 0; lane < LANES; lane++) {
            ct_mask is_wanted = ct_equal(entry, index[lane]);
            for (size_t i = lane; i < size; i += LANES) {
                result[i] |= table[entry * size + i] & is_wanted;
            }
        }
    }
}

bool kernel_init_scalar(struct kernel *kernel, unsigned modulus_bits)
{
    if (!kernel_init_gmp(kernel, modulus_bits)) {
        return false;
    }
    kernel->lanes = LANES;
    kernel->set_moduli = set_moduli;
    kernel->multiply = multiply;
    kernel->square = square;
    kernel->absorb = absorb;
    kernel->extract = extract;
    kernel->lookup = lookup;
    return true;
}
