/*
 * IFMA multiplication in two lanes only, for a request that comes alone. A register holds four
 * limbs of both numbers instead of one limb of eight, so no multiplier idles. Read ifma.h first.
 */
#include "kernel/ifma/ifma.h"

#include <string.h>

#ifdef IFMA

enum {
    LANES = KERNEL_NARROW_LANES,
    LIMBS_PER_REGISTER = IFMA_LANES / LANES,
};

typedef unsigned __int128 cell_set; /* a bit for each cell of a vector */

/* The compiler's shuffles, which take any constant pattern. Cells 8 to 15 are those of `high`. */
#ifdef __clang__
#define SHUFFLE(low, high, ...) __builtin_shufflevector(low, high, __VA_ARGS__)
#else
#define SHUFFLE(low, high, ...) __builtin_shuffle(low, high, (limb8){__VA_ARGS__})
#endif

IFMA_INLINE limb8 repeat_first_pair(limb8 value)
{
    return SHUFFLE(value, value, 0, 1, 0, 1, 0, 1, 0, 1);
}

IFMA_INLINE limb8 repeat_second_pair(limb8 value)
{
    return SHUFFLE(value, value, 2, 3, 2, 3, 2, 3, 2, 3);
}

IFMA_INLINE limb8 shift_pairs_down(limb8 above, limb8 value)
{
    return SHUFFLE(value, above, 2, 3, 4, 5, 6, 7, 8, 9);
}

IFMA_INLINE limb8 shift_pairs_up(limb8 value, limb8 below)
{
    return SHUFFLE(below, value, 6, 7, 8, 9, 10, 11, 12, 13);
}

/*
 * Carries every limb down to 52 bits. After one step of carrying, a limb can only hand on a 1, and
 * the processor's adder works out how far each of those travels.
 */
IFMA_INLINE void normalise(limb8 *result, limb8 *sums, int registers)
{
    limb8 carries_below = {0};
    cell_set overflowing = 0;
    cell_set full = 0;
    UNROLLED
    for (int r = 0; r < registers; r++) {
        limb8 carries = sums[r] >> LIMB_BITS;
        sums[r] = (sums[r] & LIMB_MASK) + shift_pairs_up(carries, carries_below);
        carries_below = carries;
        overflowing |= (cell_set)cells_above_mask(sums[r]) << IFMA_LANES * r;
        full |= (cell_set)cells_equal_to_mask(sums[r]) << IFMA_LANES * r;
    }
    cell_set receiving = 0;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        cell_set own = ~(cell_set)0 / 3 << lane;
        cell_set passing = full | ~own; /* a carry skips the other lane's cells */
        receiving |= ((((overflowing & own) << LANES) + passing) ^ passing) & own;
    }
    UNROLLED
    for (int r = 0; r < registers; r++) {
        result[r] = add_one_where(sums[r], (uint8_t)(receiving >> IFMA_LANES * r)) & LIMB_MASK;
    }
}

/*
 * One limb of b at a time, with the sums moving down a limb after each. The next quotient waits for
 * the lowest limb, so that limb is also worked out on its own, where it needs no shuffle.
 */
IFMA_INLINE void multiply(int registers, unsigned limbs, limb8 *result, const limb8 *a,
                          const cell *b, const cell *constants)
{
    const cell *modulus_cells = constants + AT_MODULUS * LANES;
    limb8 inverse = repeat_pair(constants + AT_INVERSE * LANES);
    limb8 modulus_0 = repeat_pair(modulus_cells);
    limb8 modulus_1 = repeat_pair(modulus_cells + LANES);
    limb8 modulus[MAX_BLOCK];
    limb8 sums[MAX_BLOCK + 1];
    limb8 factor = repeat_pair(b);
    UNROLLED
    for (int r = 0; r < registers; r++) {
        memcpy(&modulus[r], modulus_cells + r * IFMA_LANES, sizeof(limb8));
        sums[r] = add_low((limb8){0}, a[r], factor);
    }
    sums[registers] = (limb8){0};
    limb8 lowest = repeat_first_pair(sums[0]);

    for (unsigned i = 1; i <= limbs; i++) {
        static const cell nothing[LANES];
        limb8 next_factor = repeat_pair(i < limbs ? b + i * LANES : nothing);
        limb8 quotient = add_low((limb8){0}, lowest, inverse);
        limb8 incoming[MAX_BLOCK];
        UNROLLED
        for (int r = 0; r < registers; r++) {
            incoming[r] = add_low(add_high((limb8){0}, a[r], factor), a[r], next_factor);
        }
        limb8 carry = (lowest + LIMB_MASK) >> LIMB_BITS;
        lowest = opaque(add_low(repeat_first_pair(incoming[0]), quotient, modulus_1) +
                        add_high(carry, quotient, modulus_0)) +
                 repeat_second_pair(sums[0]);
        UNROLLED
        for (int r = 0; r < registers; r++) {
            sums[r] = add_low(sums[r], quotient, modulus[r]);
        }
        UNROLLED
        for (int r = 0; r < registers; r++) {
            sums[r] = shift_pairs_down(sums[r + 1], sums[r]) +
                      add_high(incoming[r], quotient, modulus[r]);
        }
        factor = next_factor;
    }
    /* Only the separate copy has had the carries. */
    const limb8 first_pair = {UINT64_MAX, UINT64_MAX};
    sums[0] = (lowest & first_pair) | (sums[0] & ~first_pair);
    normalise(result, sums, registers);
}

/* `count` limbs, padded with zeros to fill `registers`. */
#define DEFINE_SIZE(count, registers)                                                              \
    static IFMA void multiply_##count(const struct kernel *kernel, cell *result, const cell *a,    \
                                      const cell *b, const cell *modulus)                          \
    {                                                                                              \
        (void)kernel;                                                                              \
        multiply(registers, count, (limb8 *)result, (const limb8 *)a, b, modulus);                 \
    }                                                                                              \
    static void square_##count(const struct kernel *kernel, cell *result, const cell *a,           \
                               const cell *modulus)                                                \
    {                                                                                              \
        multiply_##count(kernel, result, a, a, modulus);                                           \
    }                                                                                              \
    static IFMA void lookup_##count(const struct kernel *kernel, cell *result, const cell *table,  \
                                    unsigned entries, const cell *index)                           \
    {                                                                                              \
        (void)kernel;                                                                              \
        lookup_block(registers, registers, (limb8 *)result, (const limb8 *)table, entries,         \
                     repeat_pair(index));                                                          \
    }                                                                                              \
    static void make_narrow_##count(struct kernel *kernel)                                         \
    {                                                                                              \
        kernel->limbs = (registers) * LIMBS_PER_REGISTER;                                          \
        kernel->multiply = multiply_##count;                                                       \
        kernel->square = square_##count;                                                           \
        kernel->lookup = lookup_##count;                                                           \
    }

DEFINE_SIZE(14, 4)
DEFINE_SIZE(20, 5)
DEFINE_SIZE(30, 8)
DEFINE_SIZE(40, 10)

void IFMA_NAME(ifma_offer_narrow)(struct kernel *kernel)
{
    static void (*const by_limbs[IFMA_MAX_LIMBS + 1])(struct kernel *) = {
        [14] = make_narrow_14,
        [20] = make_narrow_20,
        [30] = make_narrow_30,
        [40] = make_narrow_40,
    };
    kernel->make_narrow = by_limbs[kernel->limbs];
}

#endif
