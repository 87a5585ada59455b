/*
 * Montgomery multiplication in doubles, for one number of limbs. Read fp.h first.
 *
 * Exact sums of products. A column is a pair of accumulators. `high` starts at BIAS, where one unit
 * in the last place is X, so adding a product to it rounds away exactly the product's low half.
 * A second FMA recovers what was lost, for `low`:
 *
 *     high' = a b + high        low += a b + (high - high')
 *
 * Bounds. `high` must stay within 64 * 2^92 of BIAS, and a product of two limbs is at most 2^92.
 * A block of Karatsuba differences uses 4 BLOCK of those units, the reduction LIMBS + 1, and its
 * first strip 3 PAIRS. `low` must stay within 128 * 2^46, and each product adds at most 2^46: a
 * column of the product takes 2 LIMBS of those units and the reduction 1.5 LIMBS + 3 more. Up to 35
 * limbs that fits; beyond, the product's high half is carried before it is reduced.
 */
#include <assert.h>

#include "kernel/fp/fp.h"

#ifndef LIMBS
#define LIMBS 22
#endif

enum {
    BLOCK = LIMBS == 15 ? 5 : 11, /* limbs in a Karatsuba block */
    BLOCKS = LIMBS / BLOCK,
    FIRST = FIRST_COLUMNS(LIMBS),
    PAIRS = (LIMBS - 1) / 2,
    CARRIED = LIMBS > 35 ? 2 * LIMBS - 1 : LIMBS - 1,
};
static_assert(LIMBS % BLOCK == 0 && 4 * BLOCK < 64 && 3 * PAIRS < 64, "see Bounds");

#define BIAS (ROUNDER * RADIX)

/* Small enough to stay in the processor's cache of decoded instructions. */
#define FP_OUTLINE static FP __attribute__((noinline))

/* With 16 registers, loading an operand again is cheaper than the spills that keeping it causes. */
#define FORGET_LOADS() __asm__ volatile("" ::: "memory")

struct column {
    reals high;
    reals low;
};

/* ---- Accumulation ---- */

#if defined(__x86_64__) && !defined(FP_IS_PLAIN)

/* The assembly fixes the order of instructions, which compilers spoil. */

/* Adds a b to the high half, and returns the low half of a b. */
FP_INLINE reals add_high_half(reals *high, reals a, reals b)
{
    reals sum;
    reals rest;
    __asm__ volatile("vmovapd %[b], %[sum];"
                     "vfmadd213pd %[high], %[a], %[sum];"
                     "vsubpd %[sum], %[high], %[rest];"
                     "vfmadd231pd %[b], %[a], %[rest]"
                     : [sum] "=&v"(sum), [rest] "=&v"(rest)
                     : [high] "v"(*high), [a] "v"(a), [b] "v"(b));
    *high = sum;
    return rest;
}

FP_INLINE void add_product(struct column *column, reals a, reals b)
{
    reals rest = add_high_half(&column->high, a, b);
    __asm__ volatile("vaddpd %1, %2, %0" : "=v"(column->low) : "v"(rest), "v"(column->low));
}

/*
 * Adds (t[0] + m1)(t[1] + m0). The last addition is an FMA by one, which evens out the load on the
 * adders and the multipliers.
 */
FP_INLINE void add_pair(struct column *column, const reals *t, reals m0, reals m1, reals one)
{
    reals left;
    reals right;
    reals rest;
    __asm__ volatile(
        "vaddpd %[m1], %[t0], %[left];"
        "vaddpd %[m0], %[t1], %[right];"
        "vmovapd %[high], %[rest];"
        "vfmadd231pd %[left], %[right], %[high];"
        "vsubpd %[high], %[rest], %[rest];"
        "vfmadd231pd %[left], %[right], %[rest];"
        "vfmadd231pd %[rest], %[one], %[low]"
        : [left] "=&v"(left), [right] "=&v"(right), [rest] "=&v"(rest), [high] "+&v"(column->high),
          [low] "+v"(column->low)
        : [t0] "v"(t[0]), [t1] "v"(t[1]), [m0] "vm"(m0), [m1] "vm"(m1), [one] "v"(one));
}

#else

FP_INLINE reals add_high_half(reals *high, reals a, reals b)
{
    reals sum = fused(a, b, *high);
    reals rest = fused(a, b, *high - sum);
    *high = sum;
    return rest;
}

FP_INLINE void add_product(struct column *column, reals a, reals b)
{
    column->low += add_high_half(&column->high, a, b);
}

FP_INLINE void add_pair(struct column *column, const reals *t, reals m0, reals m1, reals one)
{
    (void)one;
    add_product(column, t[0] + m1, t[1] + m0);
}

#endif

/* ---- The product ---- */

/* Returns a column's limb, given what the one below hands up, and hands up its own high half. */
FP_INLINE reals finish_column(const struct column *column, reals *handed_up, bool is_lowest)
{
    reals limb = column->low;
    if (!is_lowest) {
        limb += *handed_up;
    }
    *handed_up = fused(column->high, splat(1 / RADIX), splat(-ROUNDER));
    return limb;
}

/*
 * product = a b, BLOCK by BLOCK limbs, column by column. An accumulator sums column k and then
 * column k + BLOCK, which together always have BLOCK terms, so that none of them idles. For a
 * square, b is 2 a, and only the terms on and above the diagonal count.
 */
FP_INLINE void block_product(reals *product, const reals *a, const reals *b, bool is_square)
{
    reals up_in_low_half = splat(0);
    reals up_in_high_half = splat(0);
    UNROLLED
    for (int first = 0; first < BLOCK; first += COLUMNS) {
        struct column columns[COLUMNS];
        bool is_empty[COLUMNS];
        UNROLLED
        for (int c = 0; c < COLUMNS; c++) {
            columns[c] = (struct column){splat(BIAS), splat(0)};
            is_empty[c] = true;
        }
        FORGET_LOADS();
        UNROLLED
        for (int i = 0; i < BLOCK; i++) {
            UNROLLED
            for (int c = 0; c < COLUMNS; c++) {
                int k = first + c;
                int j = (k - i + BLOCK) % BLOCK;
                if (k < BLOCK && (!is_square || j >= i)) {
                    reals factor = is_square && i == j ? a[j] : b[j];
                    if (is_empty[c]) {
                        columns[c].low = add_high_half(&columns[c].high, a[i], factor);
                    } else {
                        add_product(&columns[c], a[i], factor);
                    }
                    is_empty[c] = false;
                }
                if (i == k) {
                    product[k] = finish_column(&columns[c], &up_in_low_half, k == 0);
                    columns[c].high = splat(BIAS);
                    is_empty[c] = true;
                }
            }
        }
        UNROLLED
        for (int c = 0; c < COLUMNS; c++) {
            int k = first + c;
            if (k < BLOCK - 1) {
                product[BLOCK + k] = finish_column(&columns[c], &up_in_high_half, k == 0);
            }
        }
    }
    product[BLOCK] += up_in_low_half;
    product[2 * BLOCK - 1] = up_in_high_half;
}

FP_OUTLINE void block_multiply(reals *product, const reals *a, const reals *b)
{
    block_product(product, a, b, false);
}

FP_OUTLINE void block_square(reals *product, const reals *a)
{
    reals twice[BLOCK];
    UNROLLED
    for (int i = 1; i < BLOCK; i++) {
        twice[i] = a[i] + a[i];
    }
    block_product(product, a, twice, true);
}

FP_INLINE void block_either(reals *product, const reals *a, const reals *b, bool is_square)
{
    if (is_square) {
        block_square(product, a);
    } else {
        block_multiply(product, a, b);
    }
}

/* Karatsuba's parts: A_i B_j + A_j B_i = A_i B_i + A_j B_j - (A_i - A_j)(B_i - B_j). */
struct block_products {
    reals diagonal[BLOCKS][2 * BLOCK];
    reals difference[BLOCKS * (BLOCKS - 1) / 2][2 * BLOCK];
};

/* Limb k of every block of the product. The sums of diagonal terms grow from both ends. */
FP_INLINE void assemble(reals *product, const struct block_products *parts, int k)
{
    reals overlap[BLOCKS];
    reals sum[2 * BLOCKS];
    sum[0] = parts->diagonal[0][k];
    sum[2 * BLOCKS - 1] = parts->diagonal[BLOCKS - 1][BLOCK + k];
    UNROLLED
    for (int i = 1; i < BLOCKS; i++) {
        overlap[i] = parts->diagonal[i][k] + parts->diagonal[i - 1][BLOCK + k];
    }
    UNROLLED
    for (int i = 1; i < BLOCKS; i++) {
        sum[i] = sum[i - 1] + overlap[i];
        sum[2 * BLOCKS - 1 - i] = sum[2 * BLOCKS - i] + overlap[BLOCKS - i];
    }
    int pair = 0;
    UNROLLED
    for (int i = 0; i < BLOCKS; i++) {
        UNROLLED
        for (int j = i + 1; j < BLOCKS; j++) {
            sum[i + j] -= parts->difference[pair][k];
            sum[i + j + 1] -= parts->difference[pair][BLOCK + k];
            pair++;
        }
    }
    UNROLLED
    for (int i = 0; i < 2 * BLOCKS; i++) {
        product[i * BLOCK + k] = sum[i];
    }
}

FP_INLINE void full_product(reals *product, const reals *a, const reals *b, bool is_square)
{
    struct block_products parts;
    reals a_difference[BLOCK];
    reals b_difference[BLOCK];
    int pair = 0;
    UNROLLED
    for (int i = 0; i < BLOCKS; i++) {
        UNROLLED
        for (int j = i + 1; j < BLOCKS; j++) {
            UNROLLED
            for (int k = 0; k < BLOCK; k++) {
                a_difference[k] = a[i * BLOCK + k] - a[j * BLOCK + k];
                if (!is_square) {
                    b_difference[k] = b[i * BLOCK + k] - b[j * BLOCK + k];
                }
            }
            block_either(parts.difference[pair], a_difference, b_difference, is_square);
            pair++;
        }
        block_either(parts.diagonal[i], a + i * BLOCK, b + i * BLOCK, is_square);
    }
    UNROLLED
    for (int k = 0; k < BLOCK; k++) {
        assemble(product, &parts, k);
    }
}

/*
 * ---- The reduction ----
 *
 * The textbook reduction is one long chain of quotients. Instead, the low LIMBS - 1 limbs t_i are
 * replaced by the sum of t_i M_i, where M_i = X^(i - LIMBS + 1) mod p is a row of the modulus's
 * table; one ordinary Montgomery step then removes the last limb. Winograd's identity does two rows
 * with one product:
 *
 *     t M + t' M' = (t + M')(t' + M) - t t' - M M'
 *
 * The sum of t t' is the same in every column, and the sums of M M' are among the constants.
 */

/* What the first strip of columns works out for the others. */
struct reduction {
    reals high_start; /* BIAS less the high half of the sum of t t' */
    reals pair_low;   /* its low half */
    reals unbias;     /* takes BIAS and pair_low out of what a column hands up */
    reals quotient;
    reals handed_up;
    reals carry;
};

/* Some columns of the table, row by row. */
struct strip {
    const double *start;
    int width;
    int lanes; /* that it holds */
};

FP_INLINE struct strip strip_at(const reals *constants, int first, int width, bool is_paired)
{
    int lanes = is_paired ? 2 : FP_LANES;
    return (struct strip){(const double *)constants + first * LIMBS * lanes, width, lanes};
}

FP_INLINE reals table_at(struct strip strip, int row, int column)
{
    const double *entry = strip.start + (ptrdiff_t)(row * strip.width + column) * strip.lanes;
    return strip.lanes == FP_LANES ? *(const reals *)entry : repeat_pair(entry);
}

FP_INLINE struct column start_column(const reals *t, const reals *constants, reals high, int k)
{
    return (struct column){
        .high = high - constants[AT_PAIR_SUM_HIGH(LIMBS) + k],
        .low = t[LIMBS - 1 + k] - constants[AT_PAIR_SUM_LOW(LIMBS) + k],
    };
}

/* The q that makes lowest + q p a multiple of X. */
FP_INLINE reals montgomery_quotient(reals lowest, reals inverse)
{
    reals excess = fused(lowest, splat(1 / RADIX), splat(ROUNDER)) - splat(ROUNDER);
    reals remainder = fused(excess, splat(-RADIX), lowest);
    return fused(remainder, inverse, splat(BIAS) - fused(remainder, inverse, splat(BIAS)));
}

FP_INLINE struct reduction reduce_first_strip(reals *result, const reals *t, const reals *constants,
                                              reals one, bool is_paired)
{
    struct strip rows = strip_at(constants, 0, FIRST, is_paired);
    struct column pairs = {splat(BIAS), splat(0)};
    struct column columns[FIRST];
    UNROLLED
    for (int c = 0; c < FIRST; c++) {
        columns[c] = start_column(t, constants, splat(BIAS), c);
    }
#pragma GCC unroll 2
    for (int i = 0; i < 2 * PAIRS; i += 2) {
        add_product(&pairs, t[i], t[i + 1]);
        UNROLLED
        for (int c = 0; c < FIRST; c++) {
            add_pair(&columns[c], t + i, table_at(rows, i, c), table_at(rows, i + 1, c), one);
        }
    }
    pairs.high -= splat(BIAS);
    columns[0].low -= pairs.low;
    UNROLLED
    for (int c = 0; c < FIRST; c++) {
        columns[c].high -= pairs.high;
        if (LIMBS % 2 == 0) {
            add_product(&columns[c], t[LIMBS - 2], table_at(rows, LIMBS - 2, c));
        }
    }
    struct reduction state = {
        .high_start = splat(BIAS) - pairs.high,
        .pair_low = pairs.low,
        .unbias = splat(-ROUNDER) - pairs.low,
        .quotient = montgomery_quotient(columns[0].low, constants[AT_INVERSE(LIMBS)]),
    };
    UNROLLED
    for (int c = 0; c < FIRST; c++) {
        add_product(&columns[c], state.quotient, table_at(rows, LIMBS - 1, c));
        if (c == 0) {
            state.carry = columns[c].low * splat(1 / RADIX);
        } else {
            result[c - 1] = carry_step(columns[c].low + state.handed_up, &state.carry);
        }
        state.handed_up = fused(columns[c].high, splat(1 / RADIX), state.unbias);
    }
    return state;
}

FP_INLINE void reduce_strip(reals *result, const reals *t, const reals *constants, reals one,
                            struct reduction *state, int first, bool is_paired)
{
    struct strip rows = strip_at(constants, first, COLUMNS, is_paired);
    struct column columns[COLUMNS];
    FORGET_LOADS();
    UNROLLED
    for (int c = 0; c < COLUMNS; c++) {
        columns[c] = start_column(t, constants, state->high_start, first + c);
    }
    ROLLED
    for (int i = 0; i < 2 * PAIRS; i += 2) {
        UNROLLED
        for (int c = 0; c < COLUMNS; c++) {
            add_pair(&columns[c], t + i, table_at(rows, i, c), table_at(rows, i + 1, c), one);
        }
    }
    if (LIMBS % 2 == 0) {
        UNROLLED
        for (int c = 0; c < COLUMNS; c++) {
            add_product(&columns[c], t[LIMBS - 2], table_at(rows, LIMBS - 2, c));
        }
    }
    FORGET_LOADS();
    UNROLLED
    for (int c = 0; c < COLUMNS; c++) {
        add_product(&columns[c], state->quotient, table_at(rows, LIMBS - 1, c));
    }
    reals handed_up = state->handed_up;
    reals carry = state->carry;
    UNROLLED
    for (int c = 0; c < COLUMNS; c++) {
        result[first + c - 1] = carry_step(columns[c].low + handed_up, &carry);
        handed_up = fused(columns[c].high, splat(1 / RADIX), state->unbias);
    }
    state->handed_up = handed_up;
    state->carry = carry;
}

static FP void check_bounds(const reals *number)
{
#ifdef KERNEL_CHECK_BOUNDS
    for (int i = 0; i < LIMBS * FP_LANES; i++) {
        double limb = number[i / FP_LANES][i % FP_LANES];
        assert(limb == (double)(int64_t)limb && __builtin_fabs(limb) <= 0x1p46 + 0x1p7);
    }
#else
    (void)number;
#endif
}

/* result = t / R. Destroys t. */
FP_INLINE void reduce_with(reals *result, reals *t, const reals *constants, bool is_paired)
{
    reals one = splat(1);
    __asm__("" : "+" FP_OPERAND(one)); /* keeps it in a register */
    reals carry = splat(0);
    UNROLLED
    for (int i = 0; i < CARRIED; i++) {
        t[i] = carry_step(t[i], &carry);
    }
    t[CARRIED] += carry;
    FORGET_LOADS();

    struct reduction state = reduce_first_strip(result, t, constants, one, is_paired);
    __asm__("" ::"r"(&state) : "memory"); /* keeps it in memory: a strip needs 14 registers */
    ROLLED
    for (int first = FIRST; first < LIMBS; first += COLUMNS) {
        reduce_strip(result, t, constants, one, &state, first, is_paired);
    }
    result[LIMBS - 1] = t[2 * LIMBS - 1] + (state.handed_up + state.pair_low) + state.carry;
    check_bounds(result);
}

FP_OUTLINE void reduce_paired(reals *result, reals *t, const reals *constants)
{
    reduce_with(result, t, constants, true);
}

FP_OUTLINE void reduce_mixed(reals *result, reals *t, const reals *constants)
{
    reduce_with(result, t, constants, false);
}

FP_INLINE void reduce(cell *result, reals *t, const cell *modulus)
{
    if (FP_PAIRS_TABLE && modulus[AT_IS_PAIRED(LIMBS) * FP_LANES]) {
        reduce_paired((reals *)result, t, (const reals *)modulus);
    } else {
        reduce_mixed((reals *)result, t, (const reals *)modulus);
    }
}

static FP void multiply(const struct kernel *kernel, cell *result, const cell *a, const cell *b,
                        const cell *modulus)
{
    (void)kernel;
    reals product[2 * LIMBS];
    full_product(product, (const reals *)a, (const reals *)b, false);
    reduce(result, product, modulus);
    leave_vectors();
}

static FP void square(const struct kernel *kernel, cell *result, const cell *a, const cell *modulus)
{
    (void)kernel;
    reals product[2 * LIMBS];
    full_product(product, (const reals *)a, (const reals *)a, true);
    reduce(result, product, modulus);
    leave_vectors();
}

/* A block of limbs at a time, which stays in registers while the table goes by. */
static FP void lookup(const struct kernel *kernel, cell *result, const cell *table,
                      unsigned entries, const cell *index)
{
    (void)kernel;
    for (int first = 0; first < LIMBS; first += BLOCK) {
        const bits *entry = (const bits *)table + first;
        bits distance = *(const bits *)index;
        bits found[BLOCK];
        UNROLLED
        for (int i = 0; i < BLOCK; i++) {
            found[i] = (bits){0};
        }
        ROLLED
        for (unsigned left = entries; left > 0; left--) {
            bits mask = (bits)(distance == 0);
            __asm__("" : "+" FP_OPERAND(mask)); /* or it could become a masked load */
            UNROLLED
            for (int i = 0; i < BLOCK; i++) {
                found[i] |= mask & entry[i];
            }
            distance -= 1;
            entry += LIMBS;
        }
        UNROLLED
        for (int i = 0; i < BLOCK; i++) {
            ((bits *)result)[first + i] = found[i];
        }
    }
    leave_vectors();
}

#define NAMED(name) FP_NAME(name)
#define PASTE(prefix, limbs) NAMED(prefix##limbs)
#define INIT_SIZE(limbs) PASTE(fp_init_, limbs)

void INIT_SIZE(LIMBS)(struct kernel *kernel)
{
    kernel->limbs = LIMBS;
    kernel->multiply = multiply;
    kernel->square = square;
    kernel->lookup = lookup;
}
