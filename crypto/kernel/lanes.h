/*
 * Modular arithmetic in every lane at once, on any kernel. kernel.h describes words and vectors.
 * Vectors here are in Montgomery form unless they are called raw.
 */
#ifndef KERNEL_LANES_H
#define KERNEL_LANES_H

#include "common/ct.h"
#include "kernel/kernel.h"

/* Hands out zeroed, aligned cells from one block. With no block it only counts them. */
struct cell_layout {
    cell *block;
    size_t used;
};

cell *cells_take(struct cell_layout *layout, size_t count);

struct lanes {
    const struct kernel *kernel;
    unsigned in_use;
    unsigned window_bits;
    size_t vector_cells;
    size_t word_cells; /* of kernel->words words in every lane */
    cell *modulus;
    cell *constants; /* our own, as words */
    cell *one;
    cell *radix; /* R, and so the factor that takes a raw number into Montgomery form */
    cell *chunk; /* 2^(64 words), the weight of the next chunk of a long number */
    cell *spare;
    cell *table;
    cell *spare_words[2];
};

/* One lane's constants for an odd modulus, not interleaved. Made once, when a key is loaded. */
size_t lanes_modulus_cells(const struct kernel *kernel);
void lanes_prepare_var(const struct kernel *kernel, cell *constants, const mpz_t modulus);

/* The memory serves the kernel's narrow form too. */
void lanes_init(struct lanes *lanes, const struct kernel *kernel, struct cell_layout *layout);

/*
 * Takes either form of the kernel, and the result of lanes_prepare_var() for each of its lanes.
 * Only the first in_use give results. No vector outlasts this.
 */
void lanes_set_moduli(struct lanes *lanes, const struct kernel *form, const cell *const *constants,
                      unsigned in_use);

/* ---- Between one lane of interleaved words and a plain array ---- */

void lanes_put(const struct lanes *lanes, cell *words, unsigned lane, const cell *from,
               size_t count);
void lanes_get(const struct lanes *lanes, cell *to, const cell *words, unsigned lane, size_t count);

/* ---- Between words and vectors ---- */

/* Reduces a number of chunks * kernel->words words. */
void lanes_load(struct lanes *lanes, cell *vector, const cell *words, size_t chunks);

/* These keep the value as it is, in or out of Montgomery form. The words are below the modulus. */
void lanes_load_raw(const struct lanes *lanes, cell *vector, const cell *words);
void lanes_store_raw(const struct lanes *lanes, cell *words, const cell *vector);

/* Takes a vector out of Montgomery form. */
void lanes_store(struct lanes *lanes, cell *words, const cell *vector);

/* ---- Arithmetic. A result may be an operand ---- */

static inline void lanes_multiply(const struct lanes *lanes, cell *result, const cell *a,
                                  const cell *b)
{
    lanes->kernel->multiply(lanes->kernel, result, a, b, lanes->modulus);
}

static inline void lanes_square(const struct lanes *lanes, cell *result, const cell *a)
{
    lanes->kernel->square(lanes->kernel, result, a, lanes->modulus);
}

void lanes_copy(const struct lanes *lanes, cell *result, const cell *a);

/* The exponents are secret words, below 2^bits. */
void lanes_power(struct lanes *lanes, cell *result, const cell *base, const cell *exponents,
                 unsigned bits);

/* The exponents are public, and the time depends on them alone. */
void lanes_power_var(struct lanes *lanes, cell *result, const cell *base, const cell *exponents,
                     unsigned bits);

/* Lane by lane, on GMP. */
void lanes_invert(struct lanes *lanes, cell *result, const cell *a);

/* ---- Masks, one for each lane ---- */

void lanes_is_zero(struct lanes *lanes, ct_mask *masks, const cell *a);
/* It compares with the words that were prepared, and so also shows that extract() works. */
void lanes_is_one(struct lanes *lanes, ct_mask *masks, const cell *a);
void lanes_equal(struct lanes *lanes, ct_mask *masks, const cell *a, const cell *b);

/* Copies a into the result in the lanes whose mask is set. */
void lanes_copy_where(const struct lanes *lanes, cell *result, const cell *a, const ct_mask *masks);

#endif
