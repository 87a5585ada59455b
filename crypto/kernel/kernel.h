/*
 * Montgomery arithmetic on lanes: the few operations that each kind of processor supplies. Every
 * lane has an odd modulus of its own. lanes.h builds all the rest on these.
 *
 * Whatever belongs to lanes is an interleaved array of 64-bit cells, aligned to 64 bytes: cell i of
 * lane l is at [i * lanes + l]. There are two sorts of them:
 *
 *   words     plain numbers, least significant word first
 *   vector    `limbs` cells a lane, in the kernel's own form, not always fully reduced
 *
 * A `modulus` is the constants of all lanes, in whatever order set_moduli() gives them.
 *
 * A vector of zero bytes is the number 0. Sizes are public and all else is secret: only functions
 * named _var may branch on it.
 */
#ifndef KERNEL_KERNEL_H
#define KERNEL_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#include <gmp.h>

#include "kernel/kinds.h"

typedef mp_limb_t cell;
static_assert(GMP_NUMB_BITS == 64, "batchrsa needs a 64-bit processor");

enum {
    KERNEL_MAX_LANES = 8,
    KERNEL_NARROW_LANES = 2,
    KERNEL_MAX_WORDS = 128,
    KERNEL_MAX_PADDING = 3,    /* the limbs that a narrow form may add */
    KERNEL_MODULUS_EXTRA = 16, /* cells that a modulus has beyond `modulus_cells` a lane */
    /* mpn_sec_mul() and mpn_sec_sqr() ask for none today. kernel_init_gmp() makes sure. */
    KERNEL_MULTIPLY_SCRATCH = 16,
};

struct kernel {
    enum kernel_kind kind;
    unsigned lanes;
    unsigned limbs;
    unsigned words;      /* what absorb() reads and extract() writes; a modulus fits in them */
    unsigned radix_bits; /* Montgomery's R is 2^radix_bits */
    unsigned modulus_cells;

    /* Writes the constants of one lane, not interleaved. */
    void (*prepare_var)(const struct kernel *kernel, cell *constants, const mpz_t modulus);

    /*
     * Takes those constants for every lane. Which of the pointers are equal is public. Only the
     * first in_use lanes need give results from now on.
     */
    void (*set_moduli)(const struct kernel *kernel, cell *modulus, const cell *const *constants,
                       unsigned in_use);

    /* result = a b / R. The result may be one of the operands. */
    void (*multiply)(const struct kernel *kernel, cell *result, const cell *a, const cell *b,
                     const cell *modulus);
    void (*square)(const struct kernel *kernel, cell *result, const cell *a, const cell *modulus);

    /*
     * vector += words. If the vector was 0 and the words are below the modulus, the sum serves
     * anywhere. Any other sum may only be multiplied by such a number.
     */
    void (*absorb)(const struct kernel *kernel, cell *vector, const cell *words,
                   const cell *modulus);

    /* words = vector, fully reduced. */
    void (*extract)(const struct kernel *kernel, cell *words, const cell *vector,
                    const cell *modulus);

    /* result = table[index], with an index for each lane. Reads the whole table. */
    void (*lookup)(const struct kernel *kernel, cell *result, const cell *table, unsigned entries,
                   const cell *index);

    /* NULL, or what gives a copy the limbs and functions of its narrow form. */
    void (*make_narrow)(struct kernel *kernel);
};

/*
 * A form of the kernel that spreads two numbers over all of a register, and so is quicker when
 * there are no more. It has the same words, R and constants. False if there is none.
 */
[[nodiscard]] bool kernel_init_narrow(struct kernel *narrow, const struct kernel *wide);

/* Each kernel defines one of these constructors. kernel_init() in registry.h selects among them. */
[[nodiscard]] bool kernel_init_gmp(struct kernel *kernel, unsigned modulus_bits);
[[nodiscard]] bool kernel_init_scalar(struct kernel *kernel, unsigned modulus_bits);
[[nodiscard]] bool kernel_init_neon(struct kernel *kernel, unsigned modulus_bits);
[[nodiscard]] bool kernel_init_avx2(struct kernel *kernel, unsigned modulus_bits);
[[nodiscard]] bool kernel_init_avx512(struct kernel *kernel, unsigned modulus_bits);
[[nodiscard]] bool kernel_init_plain(struct kernel *kernel, unsigned modulus_bits);
[[nodiscard]] bool kernel_init_ifma(struct kernel *kernel, unsigned modulus_bits);
[[nodiscard]] bool kernel_init_ifma_c(struct kernel *kernel, unsigned modulus_bits);

/* The usual set_moduli(): it interleaves the constants, and follows them with zeros. */
void interleave_moduli(const struct kernel *kernel, cell *modulus, const cell *const *constants,
                       unsigned in_use);

/* The low words of a number that is not negative, not interleaved. */
void words_from_mpz_var(cell *words, size_t count, const mpz_t number);

/* -1 / odd, modulo 2^64. */
uint64_t negated_inverse(uint64_t odd);

/*
 * The vector kernels' speed depends on their loops being unrolled just so. With a sanitizer's check
 * at every access, unrolled loops take minutes to compile.
 */
#if defined(KERNEL_ROLLED)
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 128")
#endif
#define ROLLED _Pragma("GCC unroll 1")

#endif
