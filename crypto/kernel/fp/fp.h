/*
 * The floating-point kernel's representation: lanes of exact integer arithmetic in doubles.
 *
 * Most vector units have no wide integer multiplier, but two fused multiply-adds give both halves
 * of the exact product of two 47-bit numbers. A number is n signed limbs in radix X = 2^47, and
 * R = X^n.
 *
 *   |limb|  <= 2^46 + 2^7
 *   |value| <  ((n + 1) / 4 + 1) p
 *
 * With 10 bits of R to spare above the modulus p, a product of two such values is one again, so
 * nothing is ever subtracted between multiplications. No value is subnormal, so no instruction's
 * time varies. It all depends on rounding to nearest and on the compiler leaving each operation as
 * it is written.
 *
 * The kernel is compiled once for each instruction set, whose header FP_HEADER names. That gives:
 *
 *   FP_LANES, reals   the lanes, and a vector of so many doubles
 *   FP, FP_NAME()     the attribute of its functions, and the suffix of those that are exported
 *   FP_OPERAND        the constraint of a vector in inline assembly
 *   FP_PAIRS_TABLE    whether it gains from a table of two lanes (see below)
 *   fused()           a b + c, rounded once
 *   repeat_pair()     two doubles from memory, in all even and odd lanes
 *   leave_vectors()   what is due before scalar code runs again
 */
#ifndef KERNEL_FP_FP_H
#define KERNEL_FP_FP_H

#include "kernel/kernel.h"

#ifdef __FAST_MATH__
#error "-ffast-math breaks this kernel's exact arithmetic"
#endif

#define FP_INLINE static inline FP __attribute__((always_inline))

#ifndef FP_HEADER
#define FP_HEADER "kernel/fp/plain.h"
#endif
#include FP_HEADER

typedef uint64_t bits __attribute__((vector_size(8 * FP_LANES), may_alias));
typedef int64_t integers __attribute__((vector_size(8 * FP_LANES)));

enum {
    LIMB_BITS = 47,
    FP_MAX_LIMBS = 44,
    COLUMNS = 4, /* columns summed side by side: enough to cover the latency of an FMA */
};

#define RADIX 0x1p47
#define ROUNDER 0x1.8p52 /* adding it rounds to a whole number */

/*
 * Where the modulus constants lie, for n limbs. The reduction's table has n rows: row i is
 * X^(i - n + 1) mod p, but the last is p itself. It is stored in the order of use: first a narrow
 * strip of columns, row by row, then strips of COLUMNS. fp_multiply.c explains the rest.
 *
 * If the lanes are paired, which is to say that all even ones have one modulus and all odd ones
 * another, the table holds only two lanes. That leaves far more of the L1 cache to the rest.
 */
#define FIRST_COLUMNS(n) (((n) - 1) % COLUMNS + 1)
#define AT_PAIR_SUM_HIGH(n) ((n) * (n))
#define AT_PAIR_SUM_LOW(n) (AT_PAIR_SUM_HIGH(n) + (n))
#define AT_MODULUS(n) (AT_PAIR_SUM_LOW(n) + (n))
#define AT_WEIGHTS(n) (AT_MODULUS(n) + (n)) /* X^i / p, roughly */
#define AT_INVERSE(n) (AT_WEIGHTS(n) + (n)) /* -1 / p mod X */
#define AT_IS_PAIRED(n) (AT_INVERSE(n) + 1)

FP_INLINE reals splat(double value)
{
    return value - (reals){0};
}

/*
 * Returns the balanced remainder of a value plus the carry that comes in. The carry that goes out
 * depends on the value alone, so a row of these has no chain to wait for.
 */
FP_INLINE reals carry_step(reals value, reals *carry)
{
    reals quotient = fused(value, splat(1 / RADIX), splat(ROUNDER)) - splat(ROUNDER);
    reals limb = fused(quotient, splat(-RADIX), value) + *carry;
    *carry = quotient;
    return limb;
}

/* fp_multiply.c is compiled once for each number of limbs. */
typedef void fp_init_size(struct kernel *kernel);
fp_init_size FP_NAME(fp_init_15);
fp_init_size FP_NAME(fp_init_22);
fp_init_size FP_NAME(fp_init_33);
fp_init_size FP_NAME(fp_init_44);

#endif
