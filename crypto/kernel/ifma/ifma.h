/*
 * The IFMA kernel's representation, and the primitives that it is written in.
 *
 * A number is n unsigned limbs of 52 bits, in each of eight lanes, and R = 2^(52 n). A modulus p is
 * below R / 4, so the product of two values below 2 p is one again, and nothing is subtracted
 * between multiplications. A limb is the low 52 bits of its cell: the multiplier ignores the rest,
 * so carries are left there. The modulus constants are -1 / p mod 2^52, then p's limbs.
 *
 * Additions, shifts and logic are the compiler's vector operators, which work anywhere. The rest
 * has two forms: AVX-512, and with IFMA_IN_C plain C, by which any processor can test the kernel
 * and Valgrind can run it.
 */
#ifndef KERNEL_IFMA_IFMA_H
#define KERNEL_IFMA_IFMA_H

#include "common/ct.h"
#include "kernel/kernel.h"

typedef uint64_t limb8 __attribute__((vector_size(64), may_alias));
typedef int64_t signed_limb8 __attribute__((vector_size(64)));

enum {
    LIMB_BITS = 52,
    IFMA_LANES = 8,
    IFMA_MAX_LIMBS = 80,
    MAX_BLOCK = 20, /* registers' worth of limbs that are worked on at once */
    AT_INVERSE = 0,
    AT_MODULUS = 1,
};

#define LIMB_MASK ((UINT64_C(1) << LIMB_BITS) - 1)

#ifdef IFMA_IN_C

#define IFMA
#define IFMA_INLINE static inline
#define IFMA_NAME(name) name##_c
#undef UNROLLED
#define UNROLLED

static inline unsigned __int128 limb_product(uint64_t a, uint64_t b)
{
    return (unsigned __int128)(a & LIMB_MASK) * (b & LIMB_MASK);
}

static inline limb8 add_low(limb8 sum, limb8 a, limb8 b)
{
    for (int lane = 0; lane < IFMA_LANES; lane++) {
        sum[lane] += (uint64_t)limb_product(a[lane], b[lane]) & LIMB_MASK;
    }
    return sum;
}

static inline limb8 add_high(limb8 sum, limb8 a, limb8 b)
{
    for (int lane = 0; lane < IFMA_LANES; lane++) {
        sum[lane] += (uint64_t)(limb_product(a[lane], b[lane]) >> LIMB_BITS);
    }
    return sum;
}

static inline limb8 load_limb(const limb8 *from)
{
    return *from;
}

static inline limb8 opaque(limb8 value)
{
    __asm__("" : "+m"(value));
    return value;
}

static inline limb8 select_bits(limb8 mask, limb8 a, limb8 b)
{
    return (mask & a) | (~mask & b);
}

static inline limb8 repeat_pair(const cell *pair)
{
    return (limb8){pair[0], pair[1], pair[0], pair[1], pair[0], pair[1], pair[0], pair[1]};
}

static inline uint8_t cells_above_mask(limb8 value)
{
    unsigned bits = 0;
    for (int i = 0; i < IFMA_LANES; i++) {
        bits |= (ct_less(LIMB_MASK, value[i]) & 1) << i;
    }
    return bits;
}

static inline uint8_t cells_equal_to_mask(limb8 value)
{
    unsigned bits = 0;
    for (int i = 0; i < IFMA_LANES; i++) {
        bits |= (ct_equal(LIMB_MASK, value[i]) & 1) << i;
    }
    return bits;
}

static inline limb8 add_one_where(limb8 value, uint8_t bits)
{
    for (int i = 0; i < IFMA_LANES; i++) {
        value[i] += bits >> i & 1;
    }
    return value;
}

#elif defined(__x86_64__)

#include <immintrin.h>

#define IFMA __attribute__((target("avx512f,avx512ifma")))
#define IFMA_INLINE static inline IFMA __attribute__((always_inline))
#define IFMA_NAME(name) name

/*
 * sum + the low 52 bits of a b. Only the low 52 bits of a and b count. This and the next two are
 * volatile so that they stay in the order written: compilers' own orders run out of registers.
 */
IFMA_INLINE limb8 add_low(limb8 sum, limb8 a, limb8 b)
{
    __asm__ volatile("vpmadd52luq %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

/* sum + the high 52 bits of a b. */
IFMA_INLINE limb8 add_high(limb8 sum, limb8 a, limb8 b)
{
    __asm__ volatile("vpmadd52huq %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

IFMA_INLINE limb8 load_limb(const limb8 *from)
{
    limb8 value;
    __asm__ volatile("vmovdqa64 %1, %0" : "=v"(value) : "m"(*from));
    return value;
}

/* Hides a value from the optimiser: a mask cannot become a masked load, nor a load be repeated. */
IFMA_INLINE limb8 opaque(limb8 value)
{
    __asm__ volatile("" : "+v"(value));
    return value;
}

/* a's bits where the mask has ones, and b's elsewhere. */
IFMA_INLINE limb8 select_bits(limb8 mask, limb8 a, limb8 b)
{
    return (limb8)_mm512_ternarylogic_epi64((__m512i)a, (__m512i)mask, (__m512i)b, 0xe2);
}

/* Two cells, four times over. */
IFMA_INLINE limb8 repeat_pair(const cell *pair)
{
    return (limb8)_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)pair));
}

/* A bit for each cell that is above LIMB_MASK. Cells are below 2^63. */
IFMA_INLINE uint8_t cells_above_mask(limb8 value)
{
    return _mm512_cmpgt_epu64_mask((__m512i)value, _mm512_set1_epi64(LIMB_MASK));
}

IFMA_INLINE uint8_t cells_equal_to_mask(limb8 value)
{
    return _mm512_cmpeq_epu64_mask((__m512i)value, _mm512_set1_epi64(LIMB_MASK));
}

IFMA_INLINE limb8 add_one_where(limb8 value, uint8_t bits)
{
    __m512i cells = (__m512i)opaque(value);
    return (limb8)_mm512_mask_add_epi64(cells, bits, cells, _mm512_set1_epi64(1));
}

#endif

/* Not defined where neither form is being compiled. */
#ifdef IFMA

IFMA_INLINE limb8 signed_carry(limb8 sum)
{
    return (limb8)((signed_limb8)sum >> LIMB_BITS);
}

/* All ones in the lanes that are 0. Values are below 2^63. */
IFMA_INLINE limb8 mask_of_zero(limb8 value)
{
    return opaque(0 - ((value - 1) >> 63));
}

/*
 * Some limbs of table[index], which stay in registers while the whole table goes by. Every entry up
 * to the index replaces the one before.
 */
IFMA_INLINE void lookup_block(int block, size_t entry_size, limb8 *result, const limb8 *table,
                              unsigned entries, limb8 index)
{
    limb8 found[MAX_BLOCK];
    UNROLLED
    for (int i = 0; i < block; i++) {
        found[i] = table[i];
    }
    for (unsigned entry = 1; entry < entries; entry++) {
        index -= 1;
        limb8 is_past = opaque((limb8)((signed_limb8)index >> 63));
        UNROLLED
        for (int i = 0; i < block; i++) {
            found[i] = select_bits(is_past, found[i], table[entry * entry_size + i]);
        }
    }
    UNROLLED
    for (int i = 0; i < block; i++) {
        result[i] = opaque(found[i]);
    }
}

/* Sets make_narrow, if the size has a narrow form. */
void IFMA_NAME(ifma_offer_narrow)(struct kernel *kernel);

/* Sets the size and the multiplication. False if the modulus is too large. */
[[nodiscard]] bool IFMA_NAME(ifma_init_multiply)(struct kernel *kernel, unsigned modulus_bits);

#endif
#endif
