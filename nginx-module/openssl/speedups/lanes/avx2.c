/*
 * The field of 2^255 - 19 on AVX2, whose multiplier takes 32 bits. A number is ten limbs, of 26 and
 * 25 bits in turn.
 *
 * With w for a limb's width, a product's limbs are below 2^w + 2^18, and those of a sum or a
 * difference below 3.01 * 2^w. Nineteen times that fits 32 bits, and a column of a product 63.
 */
#include "lanes.h"

#if defined(__x86_64__)

#define TARGET "avx2"
#include "vector.h"

enum {
    LIMBS = 10
};

#define WIDTH(i) (26 - (i) % 2)

typedef limb number[LIMBS];
typedef uint32_t table_limb;

INLINE limb widen(limb a, limb b)
{
    check_width(a | b, 32);
    return (limb)_mm256_mul_epu32((__m256i)a, (__m256i)b);
}

/* Two chains, side by side. */
INLINE void carry(number out, number columns)
{
    static const int order[] = {0, 5, 1, 6, 2, 7, 3, 8, 4, 9, 5, 0};
    EACH(step, 12)
    {
        int i = order[step];
        limb up = columns[i] >> WIDTH(i);
        columns[i] &= (1U << WIDTH(i)) - 1;
        columns[(i + 1) % LIMBS] += i < LIMBS - 1 ? up : up + (up << 1) + (up << 4);
    }
    EACH(i, LIMBS)
    {
        out[i] = columns[i];
    }
}

/* The columns take ten of the sixteen registers, so the compiler must leave this in memory. */
#define IN_MEMORY(array) __asm__ volatile("" : : "r"(array) : "memory")

/* Two odd limbs meet one bit above their column, and 2^255 is 19. */
OUTLINE void multiply(number out, const number a, const number b)
{
    number columns = {0};
    number wrapped;
    EACH(j, LIMBS)
    {
        wrapped[j] = widen(b[j], splat(19));
    }
    EACH(i, LIMBS)
    {
        IN_MEMORY(wrapped);
        limb once = a[i];
        limb twice = once + once;
        EACH(j, LIMBS)
        {
            int column = (i + j) % LIMBS;
            columns[column] += widen(i & j & 1 ? twice : once, i + j < LIMBS ? b[j] : wrapped[j]);
            PIN(columns[column]);
        }
    }
    carry(out, columns);
}

OUTLINE void square(number out, const number a)
{
    number columns = {0};
    number wrapped;
    EACH(j, LIMBS / 2)
    {
        wrapped[LIMBS / 2 + j] = widen(a[LIMBS / 2 + j], splat(19));
    }
    EACH(i, LIMBS)
    {
        IN_MEMORY(wrapped);
        limb once = a[i];
        EACH(j, LIMBS)
        {
            if (j >= i) {
                int column = (i + j) % LIMBS;
                limb scaled = once << ((i & j & 1) + (i != j));
                columns[column] += widen(scaled, i + j < LIMBS ? a[j] : wrapped[j]);
                PIN(columns[column]);
            }
        }
    }
    carry(out, columns);
}

INLINE void multiply_add_small(number out, const number a, uint32_t small, const number b)
{
    number columns;
    EACH(i, LIMBS)
    {
        columns[i] = b[i] + widen(a[i], splat(small));
    }
    carry(out, columns);
}

/* A product is a factor already. */
INLINE void tighten(number a)
{
    (void)a;
}

INLINE void add(number out, const number a, const number b)
{
    EACH(i, LIMBS)
    {
        out[i] = a[i] + b[i];
    }
}

/* Twice the prime keeps each limb above zero. */
INLINE void subtract(number out, const number a, const number b)
{
    EACH(i, LIMBS)
    {
        out[i] = a[i] + ((2U << WIDTH(i)) - (i == 0 ? 38 : 2)) - b[i];
    }
}

/* All eight are loaded, and chosen among in a register. */
INLINE limb choose(const table_limb choices[CHOICES], limb index)
{
    __m256i all = _mm256_loadu_si256((const __m256i *)choices);
    return (limb)_mm256_permutevar8x32_epi32(all, (__m256i)index) & UINT32_MAX;
}

#include "curve.h"

static bool usable(void)
{
    return __builtin_cpu_supports("avx2");
}

const struct x25519_kernel x25519_avx2 = {"avx2", 3, usable, prepare, public_keys, agree};

#endif
