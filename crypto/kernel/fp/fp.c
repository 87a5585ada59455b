/* The floating-point kernel's sizes, its modulus constants, and the ways in and out of limbs. */
#include "kernel/fp/fp.h"

#include <math.h>
#include <string.h>

#define LIMB_MASK ((INT64_C(1) << LIMB_BITS) - 1)

/* ---- The modulus constants ---- */

static void set_cell(cell *constants, unsigned at, double value)
{
    memcpy(constants + at, &value, sizeof value);
}

/* The remainder modulo X that is nearest to 0. */
static int64_t balanced(uint64_t value)
{
    int64_t half = INT64_C(1) << (LIMB_BITS - 1);
    return (int64_t)((value + half) & LIMB_MASK) - half;
}

static void split_var(int64_t *limbs, unsigned count, const mpz_t number)
{
    mpz_t rest;
    mpz_init(rest);
    mpz_abs(rest, number);
    for (unsigned i = 0; i < count; i++) {
        int64_t limb = balanced(mpz_getlimbn(rest, 0));
        mpz_tdiv_q_2exp(rest, rest, LIMB_BITS);
        mpz_add_ui(rest, rest, limb < 0);
        limbs[i] = mpz_sgn(number) * limb;
    }
    mpz_clear(rest);
}

/* Each row is the one below it divided by X, and is taken as near to 0 as can be. */
static void make_rows_var(int64_t rows[][FP_MAX_LIMBS], unsigned n, const mpz_t modulus)
{
    uint64_t inverse = negated_inverse(mpz_getlimbn(modulus, 0));
    mpz_t power;
    mpz_t negative;
    mpz_init_set_ui(power, 1);
    mpz_init(negative);
    split_var(rows[n - 1], n, modulus);
    for (unsigned row = n - 1; row-- > 0;) {
        mpz_addmul_ui(power, modulus, (mpz_getlimbn(power, 0) * inverse) & LIMB_MASK);
        mpz_tdiv_q_2exp(power, power, LIMB_BITS);
        mpz_sub(negative, power, modulus);
        split_var(rows[row], n, mpz_cmpabs(negative, power) < 0 ? negative : power);
    }
    mpz_clears(power, negative, NULL);
}

static unsigned table_position(unsigned n, unsigned row, unsigned column)
{
    unsigned first = FIRST_COLUMNS(n);
    if (column < first) {
        return row * first + column;
    }
    unsigned in_strip = (column - first) % COLUMNS;
    return (column - in_strip) * n + row * COLUMNS + in_strip;
}

/* X^limb / modulus. Where that is too small to matter, or meets only zero limbs, it is 0. */
static double weight_var(unsigned limb, const mpz_t modulus)
{
    long modulus_exponent;
    double fraction = mpz_get_d_2exp(&modulus_exponent, modulus);
    long exponent = (long)limb * LIMB_BITS - modulus_exponent;
    return exponent < -2 * LIMB_BITS || exponent > LIMB_BITS ? 0
                                                             : ldexp(1 / fraction, (int)exponent);
}

static void prepare_var(const struct kernel *kernel, cell *constants, const mpz_t modulus)
{
    unsigned n = kernel->limbs;
    int64_t rows[FP_MAX_LIMBS][FP_MAX_LIMBS] = {{0}};
    make_rows_var(rows, n, modulus);
    for (unsigned column = 0; column < n; column++) {
        __int128 pair_sum = 0;
        for (unsigned row = 0; row + 2 < n; row += 2) {
            pair_sum += (__int128)rows[row][column] * rows[row + 1][column];
        }
        for (unsigned row = 0; row < n; row++) {
            set_cell(constants, table_position(n, row, column), (double)rows[row][column]);
        }
        int64_t low = balanced((uint64_t)pair_sum);
        set_cell(constants, AT_PAIR_SUM_LOW(n) + column, (double)low);
        set_cell(constants, AT_PAIR_SUM_HIGH(n) + column, (double)(pair_sum - low));
        set_cell(constants, AT_MODULUS(n) + column, (double)rows[n - 1][column]);
        set_cell(constants, AT_WEIGHTS(n) + column, weight_var(column, modulus));
    }
    set_cell(constants, AT_INVERSE(n), (double)balanced(negated_inverse(mpz_getlimbn(modulus, 0))));
    explicit_bzero(rows, sizeof rows);
}

static FP void set_moduli(const struct kernel *kernel, cell *modulus, const cell *const *constants,
                          unsigned in_use)
{
    (void)in_use;
    bool is_paired = FP_PAIRS_TABLE;
    for (unsigned lane = 2; lane < FP_LANES; lane++) {
        is_paired &= constants[lane] == constants[lane - 2];
    }
    size_t paired_cells = is_paired ? AT_PAIR_SUM_HIGH(kernel->limbs) : 0;
    for (size_t i = 0; i < paired_cells; i++) {
        modulus[2 * i] = constants[0][i];
        modulus[2 * i + 1] = constants[1][i];
    }
    for (size_t lane = 0; lane < FP_LANES; lane++) {
        for (size_t i = paired_cells; i < kernel->modulus_cells; i++) {
            modulus[i * FP_LANES + lane] = constants[lane][i];
        }
    }
    modulus[AT_IS_PAIRED(kernel->limbs) * FP_LANES] = is_paired;
}

/* ---- In and out. Few units convert 64-bit integers, but next to ROUNDER the bits are one ---- */

FP_INLINE reals to_double(bits integer)
{
    return (reals)(integer + (bits)splat(ROUNDER)) - splat(ROUNDER);
}

FP_INLINE integers to_integer(reals whole)
{
    return (integers)(whole + splat(ROUNDER)) - (integers)splat(ROUNDER);
}

FP_INLINE bits limb_of_words(const bits *words, unsigned count, unsigned limb)
{
    unsigned word = limb * LIMB_BITS / 64;
    unsigned shift = limb * LIMB_BITS % 64;
    bits low = word < count ? words[word] >> shift : (bits){0};
    bits high = word + 1 < count ? words[word + 1] << 1 << (63 - shift) : (bits){0};
    return (low | high) & LIMB_MASK;
}

/* The words are below R / 2, so the top limb is at most 1% above its usual bound. */
static FP void absorb(const struct kernel *kernel, cell *vector, const cell *words,
                      const cell *modulus)
{
    (void)modulus;
    reals *limbs = (reals *)vector;
    reals carry = splat(0);
    for (unsigned i = 0; i < kernel->limbs; i++) {
        reals sum = limbs[i] + to_double(limb_of_words((const bits *)words, kernel->words, i));
        if (i + 1 < kernel->limbs) {
            limbs[i] = carry_step(sum, &carry);
        } else {
            limbs[i] = sum + carry;
        }
    }
}

static FP void extract(const struct kernel *kernel, cell *words, const cell *vector,
                       const cell *modulus)
{
    unsigned n = kernel->limbs;
    const reals *limbs = (const reals *)vector;
    const reals *modulus_limbs = (const reals *)modulus + AT_MODULUS(n);
    const reals *weights = (const reals *)modulus + AT_WEIGHTS(n);

    /* Taking out the nearest multiple of the modulus leaves little more than half of it. */
    reals quotient = splat(0);
    for (unsigned i = 0; i < n; i++) {
        quotient += limbs[i] * weights[i];
    }
    quotient = (quotient + splat(ROUNDER)) - splat(ROUNDER);
    integers rest[FP_MAX_LIMBS];
    integers is_negative = {0};
    for (unsigned i = 0; i < n; i++) {
        rest[i] = to_integer(fused(-quotient, modulus_limbs[i], limbs[i]));
        is_negative = (rest[i] + is_negative) >> LIMB_BITS;
    }

    bits *next_word = (bits *)words;
    bits *end = next_word + kernel->words;
    bits pending = {0};
    integers carry = {0};
    for (unsigned i = 0; i < n && next_word < end; i++) {
        integers sum = rest[i] + (to_integer(modulus_limbs[i]) & is_negative) + carry;
        carry = sum >> LIMB_BITS;
        bits limb = (bits)(sum & LIMB_MASK);
        unsigned shift = i * LIMB_BITS % 64;
        pending |= limb << shift;
        if (shift + LIMB_BITS >= 64) {
            *next_word++ = pending;
            pending = limb >> (64 - shift);
        }
    }
}

bool FP_NAME(kernel_init)(struct kernel *kernel, unsigned modulus_bits)
{
    static const struct {
        unsigned modulus_bits;
        fp_init_size *init;
    } sizes[] = {
        {695, FP_NAME(fp_init_15)},
        {1024, FP_NAME(fp_init_22)},
        {1536, FP_NAME(fp_init_33)},
        {2048, FP_NAME(fp_init_44)},
    };
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        if (modulus_bits <= sizes[i].modulus_bits) {
            sizes[i].init(kernel);
            kernel->lanes = FP_LANES;
            kernel->words = (sizes[i].modulus_bits + 63) / 64;
            kernel->radix_bits = kernel->limbs * LIMB_BITS;
            kernel->modulus_cells = AT_INVERSE(kernel->limbs) + 1;
            kernel->prepare_var = prepare_var;
            kernel->set_moduli = set_moduli;
            kernel->absorb = absorb;
            kernel->extract = extract;
            return true;
        }
    }
    return false;
}
