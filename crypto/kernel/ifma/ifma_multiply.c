/*
 * Montgomery multiplication on IFMA. Read ifma.h first.
 *
 * Numbers are cut into blocks of up to 20 limbs. A block is multiplied a row at a time: the row's
 * sums stay in registers, with as many of the other factor's limbs as fit beside them. Every
 * vector instruction takes a multiplier's turn, so additions and shifts are counted like products.
 *
 * Bounds. Carries wait until the end: a column collects at most 4 n halves of 52 bits, and 63 bits
 * hold 2048 of them.
 */
#include "kernel/ifma/ifma.h"

#ifdef IFMA

#define IFMA_OUTLINE static IFMA __attribute__((noinline))

enum {
    REGISTERS_FOR_LIMBS = 26, /* of 32: the rest are for a carry, factors and a passing limb */
};

/* One factor's block. Its top limbs, which a square uses most, are held in registers. */
struct row {
    int block;
    int first_held;
    const limb8 *limbs;
    limb8 held[MAX_BLOCK];
};

IFMA_INLINE void hold(struct row *row, const limb8 *limbs, int block)
{
    row->block = block;
    row->first_held = 2 * block > REGISTERS_FOR_LIMBS ? 2 * block - REGISTERS_FOR_LIMBS : 0;
    row->limbs = limbs;
    UNROLLED
    for (int j = 0; j < block; j++) {
        if (j >= row->first_held) {
            row->held[j] = load_limb(limbs + j);
        }
    }
}

IFMA_INLINE limb8 limb_of(const struct row *row, int j)
{
    return j >= row->first_held ? row->held[j] : load_limb(row->limbs + j);
}

/* sums += factor * the row's limbs from `first` to before `end`, each product at its place. */
IFMA_INLINE void add_row(limb8 *sums, limb8 factor, const struct row *row, int first, int end)
{
    UNROLLED
    for (int j = 0; j < row->block; j++) {
        if (j >= first && j < end) {
            limb8 limb = limb_of(row, j);
            sums[j] = add_low(sums[j], factor, limb);
            sums[j + 1] = add_high(sums[j + 1], factor, limb);
        }
    }
}

/* Where a number is a single block, nothing has been added to the columns before. */
IFMA_INLINE limb8 column_so_far(const limb8 *column, bool is_single)
{
    return is_single ? opaque((limb8){0}) : load_limb(column);
}

/* columns += a b, for one block of each. */
IFMA_INLINE void add_block_product(limb8 *columns, const limb8 *a, const limb8 *b, int block,
                                   bool is_single)
{
    struct row row;
    limb8 sums[2 * MAX_BLOCK];
    hold(&row, a, block);
    UNROLLED
    for (int i = 0; i < block; i++) {
        sums[i] = column_so_far(columns + i, is_single);
    }
    UNROLLED
    for (int i = 0; i < block; i++) {
        sums[block + i] = column_so_far(columns + block + i, is_single);
        add_row(sums + i, load_limb(b + i), &row, 0, block);
        columns[i] = sums[i];
    }
    UNROLLED
    for (int i = block; i < 2 * block; i++) {
        columns[i] = opaque(sums[i]);
    }
}

/* columns = 2 columns + a a, for one block. The columns held products of two different blocks. */
IFMA_INLINE void add_block_square(limb8 *columns, const limb8 *a, int block, bool is_single)
{
    struct row row;
    limb8 sums[2 * MAX_BLOCK];
    hold(&row, a, block);
    UNROLLED
    for (int i = 0; i < block; i++) {
        sums[i] = column_so_far(columns + i, is_single);
    }
    UNROLLED
    for (int i = 0; i < block; i++) {
        limb8 factor = limb_of(&row, i);
        sums[block + i] = column_so_far(columns + block + i, is_single);
        add_row(sums + i, factor, &row, i + 1, block);
        columns[2 * i] = add_low(sums[2 * i] + sums[2 * i], factor, factor);
        columns[2 * i + 1] = add_high(sums[2 * i + 1] + sums[2 * i + 1], factor, factor);
    }
}

/*
 * Adds to the sums the multiple of the modulus's lowest block that makes their lowest block all
 * ones, and gives its limbs unless `quotients` is NULL. reduce() says why ones.
 */
IFMA_INLINE void fill_block(limb8 *sums, limb8 *quotients, const limb8 *columns,
                            const limb8 *constants, int block)
{
    struct row row;
    hold(&row, constants + AT_MODULUS, block);
    limb8 inverse = load_limb(constants + AT_INVERSE);
    limb8 next_quotient = add_low(inverse, sums[0], inverse);
    UNROLLED
    for (int i = 0; i < block; i++) {
        limb8 quotient = next_quotient;
        if (quotients != NULL) {
            quotients[i] = quotient;
        }
        sums[block + i] = load_limb(columns + block + i);
        limb8 carry = add_high(signed_carry(sums[i]), quotient, limb_of(&row, 0));
        add_row(sums + i, quotient, &row, 1, 2);
        sums[i + 1] = opaque(sums[i + 1] + carry);
        /* The next quotient is begun half a row early, so that it is ready in time. */
        add_row(sums + i, quotient, &row, 2, block / 2);
        if (i + 1 < block) {
            next_quotient = add_low(inverse, sums[i + 1], inverse);
        }
        add_row(sums + i, quotient, &row, block / 2, block);
    }
}

/* Returns the carry. It is left in the limb too, as ifma.h allows. */
IFMA_INLINE limb8 carry_block(limb8 *result, const limb8 *sums, limb8 carry, int block)
{
    UNROLLED
    for (int i = 0; i < block; i++) {
        limb8 sum = sums[i] + carry;
        result[i] = sum;
        carry = sum >> LIMB_BITS;
    }
    return carry;
}

IFMA_INLINE void load_block(limb8 *sums, const limb8 *columns, int block)
{
    UNROLLED
    for (int i = 0; i < block; i++) {
        sums[i] = load_limb(columns + i);
    }
}

/* ---- Numbers of a single block ---- */

IFMA_INLINE void reduce_single(limb8 *result, const limb8 *columns, const limb8 *constants,
                               int block)
{
    limb8 sums[2 * MAX_BLOCK];
    load_block(sums, columns, block);
    sums[0] -= 1;
    fill_block(sums, NULL, columns, constants, block);
    carry_block(result, sums + block, (limb8){0} + 1, block);
}

/* The compiler must know the block size to keep a block in registers: one copy for each. */
#define DEFINE_SINGLE(size)                                                                        \
    IFMA_OUTLINE void reduce_single_##size(cell *result, const limb8 *columns,                     \
                                           const cell *modulus)                                    \
    {                                                                                              \
        reduce_single((limb8 *)result, columns, (const limb8 *)modulus, size);                     \
    }                                                                                              \
    static IFMA void multiply_single_##size(const struct kernel *kernel, cell *result,             \
                                            const cell *a, const cell *b, const cell *modulus)     \
    {                                                                                              \
        (void)kernel;                                                                              \
        limb8 columns[2 * (size)];                                                                 \
        add_block_product(columns, (const limb8 *)a, (const limb8 *)b, size, true);                \
        reduce_single_##size(result, columns, modulus);                                            \
    }                                                                                              \
    static IFMA void square_single_##size(const struct kernel *kernel, cell *result,               \
                                          const cell *a, const cell *modulus)                      \
    {                                                                                              \
        (void)kernel;                                                                              \
        limb8 columns[2 * (size)];                                                                 \
        add_block_square(columns, (const limb8 *)a, size, true);                                   \
        reduce_single_##size(result, columns, modulus);                                            \
    }

/* ---- Numbers of several blocks ---- */

struct block_code {
    int block;
    void (*add_product)(limb8 *columns, const limb8 *a, const limb8 *b);
    void (*add_square)(limb8 *columns, const limb8 *a);
    void (*fill)(limb8 *columns, limb8 *quotients, const limb8 *constants);
};

IFMA_INLINE void fill_columns(limb8 *columns, limb8 *quotients, const limb8 *constants, int block)
{
    limb8 sums[2 * MAX_BLOCK];
    load_block(sums, columns, block);
    fill_block(sums, quotients, columns, constants, block);
    UNROLLED
    for (int i = block; i < 2 * block; i++) {
        columns[i] = opaque(sums[i]);
    }
}

/*
 * result = columns / R. Montgomery adds the multiple of the modulus that makes the low half 0. With
 * 1 taken away first, and given back above, it makes the low half all ones instead. No column then
 * overflows in being filled, so its carry is known before its quotient, and without a product.
 */
IFMA_INLINE void reduce(struct block_code code, int limbs, limb8 *result, limb8 *columns,
                        const limb8 *constants)
{
    columns[0] -= 1;
    for (int i = 0; i < limbs; i += code.block) {
        limb8 quotients[MAX_BLOCK];
        code.fill(columns + i, quotients, constants);
        for (int j = code.block; j < limbs; j += code.block) {
            code.add_product(columns + i + j, constants + AT_MODULUS + j, quotients);
        }
    }
    limb8 carry = (limb8){0} + 1;
    for (int i = 0; i < limbs; i += code.block) {
        carry = carry_block(result + i, columns + limbs + i, carry, code.block);
    }
}

IFMA_INLINE void clear_columns(limb8 *columns, int limbs, int block)
{
    for (int first = 0; first < 2 * limbs; first += block) {
        UNROLLED
        for (int i = 0; i < block; i++) {
            columns[first + i] = opaque((limb8){0});
        }
    }
}

IFMA_INLINE void multiply(struct block_code code, int limbs, limb8 *result, const limb8 *a,
                          const limb8 *b, const limb8 *constants)
{
    limb8 columns[2 * IFMA_MAX_LIMBS];
    clear_columns(columns, limbs, code.block);
    for (int i = 0; i < limbs; i += code.block) {
        for (int j = 0; j < limbs; j += code.block) {
            code.add_product(columns + i + j, a + i, b + j);
        }
    }
    reduce(code, limbs, result, columns, constants);
}

IFMA_INLINE void square(struct block_code code, int limbs, limb8 *result, const limb8 *a,
                        const limb8 *constants)
{
    limb8 columns[2 * IFMA_MAX_LIMBS];
    clear_columns(columns, limbs, code.block);
    for (int i = 0; i < limbs; i += code.block) {
        for (int j = i + code.block; j < limbs; j += code.block) {
            code.add_product(columns + i + j, a + i, a + j);
        }
        /* No later product reaches down to these columns. */
        code.add_square(columns + 2 * i, a + i);
    }
    reduce(code, limbs, result, columns, constants);
}

#define DEFINE_SEVERAL(size)                                                                       \
    IFMA_OUTLINE void add_product_##size(limb8 *columns, const limb8 *a, const limb8 *b)           \
    {                                                                                              \
        add_block_product(columns, a, b, size, false);                                             \
    }                                                                                              \
    IFMA_OUTLINE void add_square_##size(limb8 *columns, const limb8 *a)                            \
    {                                                                                              \
        add_block_square(columns, a, size, false);                                                 \
    }                                                                                              \
    IFMA_OUTLINE __attribute__((nonnull)) void fill_##size(limb8 *columns, limb8 *quotients,       \
                                                           const limb8 *constants)                 \
    {                                                                                              \
        fill_columns(columns, quotients, constants, size);                                         \
    }                                                                                              \
    static const struct block_code code_##size = {size, add_product_##size, add_square_##size,     \
                                                  fill_##size};                                    \
    static IFMA void multiply_##size(const struct kernel *kernel, cell *result, const cell *a,     \
                                     const cell *b, const cell *modulus)                           \
    {                                                                                              \
        multiply(code_##size, (int)kernel->limbs, (limb8 *)result, (const limb8 *)a,               \
                 (const limb8 *)b, (const limb8 *)modulus);                                        \
    }                                                                                              \
    static IFMA void square_##size(const struct kernel *kernel, cell *result, const cell *a,       \
                                   const cell *modulus)                                            \
    {                                                                                              \
        square(code_##size, (int)kernel->limbs, (limb8 *)result, (const limb8 *)a,                 \
               (const limb8 *)modulus);                                                            \
    }

#define DEFINE_LOOKUP(size)                                                                        \
    static IFMA void lookup_##size(const struct kernel *kernel, cell *result, const cell *table,   \
                                   unsigned entries, const cell *index)                            \
    {                                                                                              \
        for (unsigned first = 0; first < kernel->limbs; first += (size)) {                         \
            lookup_block(size, kernel->limbs, (limb8 *)result + first,                             \
                         (const limb8 *)table + first, entries, *(const limb8 *)index);            \
        }                                                                                          \
    }

DEFINE_SINGLE(14)
DEFINE_SINGLE(20)
DEFINE_SEVERAL(10)
DEFINE_SEVERAL(14)
DEFINE_SEVERAL(15)
DEFINE_SEVERAL(20)
DEFINE_LOOKUP(10)
DEFINE_LOOKUP(14)
DEFINE_LOOKUP(15)
DEFINE_LOOKUP(20)

/* With no division, which the checks forbid in this file. */
static bool is_in_blocks(unsigned limbs, unsigned block, unsigned most_blocks)
{
    for (unsigned blocks = 1; blocks <= most_blocks; blocks++) {
        if (blocks * block == limbs) {
            return true;
        }
    }
    return false;
}

bool IFMA_NAME(ifma_init_multiply)(struct kernel *kernel, unsigned modulus_bits)
{
    /* The first whose length fits is taken, so the quickest come first. */
    static const struct {
        unsigned block;
        unsigned most_blocks;
        struct kernel code;
    } forms[] = {
        {20, 1, {.multiply = multiply_single_20, .square = square_single_20, .lookup = lookup_20}},
        {14, 1, {.multiply = multiply_single_14, .square = square_single_14, .lookup = lookup_14}},
        {20, 4, {.multiply = multiply_20, .square = square_20, .lookup = lookup_20}},
        {15, 5, {.multiply = multiply_15, .square = square_15, .lookup = lookup_15}},
        {14, 5, {.multiply = multiply_14, .square = square_14, .lookup = lookup_14}},
        {10, 5, {.multiply = multiply_10, .square = square_10, .lookup = lookup_10}},
    };
    /* Room for the modulus's whole words, and two bits more. */
    unsigned bits = (modulus_bits + 63) / 64 * 64 + 2;
    for (unsigned limbs = (bits + LIMB_BITS - 1) / LIMB_BITS; limbs <= IFMA_MAX_LIMBS; limbs++) {
        for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
            if (is_in_blocks(limbs, forms[i].block, forms[i].most_blocks)) {
                kernel->limbs = limbs;
                kernel->multiply = forms[i].code.multiply;
                kernel->square = forms[i].code.square;
                kernel->lookup = forms[i].code.lookup;
                return true;
            }
        }
    }
    return false;
}

#endif
