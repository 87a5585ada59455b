/*
 * The field of 2^255 - 19 on AVX-512 IFMA, whose multiplier takes 52 bits. A number is five limbs
 * of 51 bits. The vectors are of 256 bits: four lanes fill sooner than eight, cost little more
 * each, and do not lower the clock under the rest of nginx.
 *
 * A product's limbs are below 2^60. Those of a sum, a difference or a tightened product are below
 * 2^51 + 2^16.
 */
#include "lanes.h"

#if defined(__x86_64__)

#ifdef IFMA_IN_C
#define TARGET "avx2"
#else
#define TARGET "avx2,avx512f,avx512vl,avx512ifma"
#endif
#include "vector.h"

enum {
    LIMBS = 5
};

#define WIDTH(i) 51
#define LIMB_MASK ((UINT64_C(1) << 51) - 1)

typedef limb number[LIMBS];
typedef uint64_t table_limb;

#ifdef IFMA_IN_C

#define MASK_52 ((UINT64_C(1) << 52) - 1)

OUTLINE limb add_half(limb sum, limb a, limb b, int shift)
{
    check_width(a | b, 52);
    for (int lane = 0; lane < X25519_LANES; lane++) {
        unsigned __int128 product = (unsigned __int128)(a[lane] & MASK_52) * (b[lane] & MASK_52);
        sum[lane] += (uint64_t)(product >> shift) & MASK_52;
    }
    return sum;
}

#define add_low(sum, a, b) add_half(sum, a, b, 0)
#define add_high(sum, a, b) add_half(sum, a, b, 52)

OUTLINE limb choose(const table_limb choices[CHOICES], limb index)
{
    limb chosen = {0};
    for (int i = 0; i < CHOICES; i++) {
        chosen |= (limb)(index == splat(i)) & choices[i];
    }
    return chosen;
}

#else

INLINE limb add_low(limb sum, limb a, limb b)
{
    return (limb)_mm256_madd52lo_epu64((__m256i)sum, (__m256i)a, (__m256i)b);
}

INLINE limb add_high(limb sum, limb a, limb b)
{
    return (limb)_mm256_madd52hi_epu64((__m256i)sum, (__m256i)a, (__m256i)b);
}

/* All eight are loaded, and chosen among in registers. */
INLINE limb choose(const table_limb choices[CHOICES], limb index)
{
    __m256i first = _mm256_loadu_si256((const __m256i *)choices);
    __m256i second = _mm256_loadu_si256((const __m256i *)(choices + CHOICES / 2));
    return (limb)_mm256_permutex2var_epi64(first, (__m256i)index, second);
}

#endif

#if defined(IFMA_IN_C) || defined(LANES_CHECK_BOUNDS)
#define ARITHMETIC OUTLINE /* or the compiler takes minutes */
#else
#define ARITHMETIC INLINE
#endif

/* 2^255 is 19. */
INLINE void fold(number out, const limb columns[2 * LIMBS])
{
    EACH(i, LIMBS)
    {
        limb upper = columns[LIMBS + i];
        out[i] = columns[i] + upper + (upper << 1) + (upper << 4);
    }
}

/* A high half starts at bit 52, so it counts twice in the next column. */
ARITHMETIC void multiply(number out, const number a, const number b)
{
    limb columns[2 * LIMBS] = {0};
    EACH(i, LIMBS)
    {
        EACH(j, LIMBS)
        {
            columns[i + j + 1] = add_high(columns[i + j + 1], a[i], b[j]);
        }
    }
    EACH(i, 2 * LIMBS)
    {
        columns[i] += columns[i];
    }
    EACH(i, LIMBS)
    {
        EACH(j, LIMBS)
        {
            columns[i + j] = add_low(columns[i + j], a[i], b[j]);
        }
    }
    fold(out, columns);
}

/* The halves that count four times come first, then those that count twice, then once. */
ARITHMETIC void square(number out, const number a)
{
    limb columns[2 * LIMBS] = {0};
    EACH(i, LIMBS)
    {
        EACH(j, i)
        {
            columns[i + j + 1] = add_high(columns[i + j + 1], a[i], a[j]);
        }
    }
    EACH(i, 2 * LIMBS)
    {
        columns[i] += columns[i];
    }
    EACH(i, LIMBS)
    {
        columns[2 * i + 1] = add_high(columns[2 * i + 1], a[i], a[i]);
        EACH(j, i)
        {
            columns[i + j] = add_low(columns[i + j], a[i], a[j]);
        }
    }
    EACH(i, 2 * LIMBS)
    {
        columns[i] += columns[i];
    }
    EACH(i, LIMBS)
    {
        columns[2 * i] = add_low(columns[2 * i], a[i], a[i]);
    }
    fold(out, columns);
}

INLINE void multiply_add_small(number out, const number a, uint32_t small, const number b)
{
    number high;
    EACH(i, LIMBS)
    {
        high[i] = add_high(splat(0), a[i], splat(small));
    }
    EACH(i, LIMBS)
    {
        limb sum = add_low(b[i], a[i], splat(small));
        out[i] = i == 0 ? add_low(sum, high[LIMBS - 1], splat(38)) : sum + (high[i - 1] << 1);
    }
}

/* Each limb passes its carry up at once. The limbs are below 2^62. */
INLINE void tighten(number a)
{
    number up;
    EACH(i, LIMBS)
    {
        up[i] = a[i] >> 51;
    }
    EACH(i, LIMBS)
    {
        limb kept = a[i] & LIMB_MASK;
        a[i] = i == 0 ? add_low(kept, up[LIMBS - 1], splat(19)) : kept + up[i - 1];
    }
}

INLINE void add(number out, const number a, const number b)
{
    EACH(i, LIMBS)
    {
        out[i] = a[i] + b[i];
    }
    tighten(out);
}

/* 2^10 times the prime keeps each limb above zero. */
INLINE void subtract(number out, const number a, const number b)
{
    EACH(i, LIMBS)
    {
        check_width(b[i], 60);
        out[i] = a[i] + ((LIMB_MASK - (i == 0 ? 18 : 0)) << 10) - b[i];
    }
    tighten(out);
}

#include "curve.h"

#ifdef IFMA_IN_C

static bool usable(void)
{
    return __builtin_cpu_supports("avx2");
}

const struct x25519_kernel x25519_ifma_in_c = {"ifma in C", 2, usable, prepare, public_keys, agree};

#else

static bool usable(void)
{
    return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512ifma");
}

const struct x25519_kernel x25519_ifma = {"ifma", 2, usable, prepare, public_keys, agree};

#endif

#endif
