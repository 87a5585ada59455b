/*
 * Constant-time primitives. No branch or address in them depends on an argument's value.
 *
 * A mask is all ones for true and zero for false.
 */
#ifndef BASE_CT_H
#define BASE_CT_H

#include <stddef.h>
#include <stdint.h>

typedef uint64_t ct_mask;

/* Hides a value from the optimiser, which could otherwise turn a mask back into a branch. */
static inline uint64_t ct_barrier(uint64_t value)
{
    __asm__("" : "+r"(value));
    return value;
}

/* bit is 0 or 1. */
static inline ct_mask ct_from_bit(uint64_t bit)
{
    return ct_barrier(0 - bit);
}

static inline ct_mask ct_is_zero(uint64_t value)
{
    return ct_from_bit((~value & (value - 1)) >> 63);
}

static inline ct_mask ct_equal(uint64_t a, uint64_t b)
{
    return ct_is_zero(a ^ b);
}

/* Both are below 2^63. */
static inline ct_mask ct_less(uint64_t a, uint64_t b)
{
    return ct_from_bit((a - b) >> 63);
}

static inline uint64_t ct_select(ct_mask mask, uint64_t if_set, uint64_t if_clear)
{
    return if_clear ^ (ct_barrier(mask) & (if_set ^ if_clear));
}

/*
 * Declares that a value computed from secrets is public from here on, and may be branched on.
 * Every call has a comment that says why. It changes nothing, except that the constant-time check
 * under Valgrind stops following the value.
 */
void ct_declassify(const void *memory, size_t size);

/* The reverse, for secrets that are born inside the daemon, such as random blinding factors. */
void ct_classify(const void *memory, size_t size);

#endif
