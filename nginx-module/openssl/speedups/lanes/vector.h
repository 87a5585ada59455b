/* What the two fields share. The including file has defined TARGET, its instruction sets. */
#ifndef HANDSHAKE_VECTOR_H
#define HANDSHAKE_VECTOR_H

#include <immintrin.h>
#include <stdlib.h>

#include "lanes.h"

typedef uint64_t limb __attribute__((vector_size(8 * X25519_LANES)));

/* The multiples of a point that a row of the table holds. */
enum {
    CHOICES = 8
};

#define INLINE static inline __attribute__((always_inline, target(TARGET)))
#define OUTLINE static __attribute__((noinline, target(TARGET)))

/* Unrolled, so that every index is a constant and the limbs stay in registers. */
#define EACH(i, count) _Pragma("GCC unroll 12") for (int(i) = 0; (i) < (count); (i)++)

INLINE limb splat(uint64_t value)
{
    return (limb){value, value, value, value};
}

/* Hides a value from the optimiser. */
#define PIN(value) __asm__ volatile("" : "+v"(value))

/* The sanitized build checks that no multiplication drops a bit of its input. */
INLINE void check_width(limb value, int bits)
{
#ifdef LANES_CHECK_BOUNDS
    if (!_mm256_testz_si256((__m256i)value, (__m256i)splat(UINT64_MAX << bits))) {
        abort();
    }
#else
    (void)value;
    (void)bits;
#endif
}

#endif
