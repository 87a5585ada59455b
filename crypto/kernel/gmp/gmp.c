/*
 * The kernel for any size and any processor: one lane, on GMP's side-channel silent functions.
 *
 * A vector is plain words. Every product is fully reduced; a sum from absorb() is only below R.
 * The modulus constants are the modulus's words, then -1 / modulus mod 2^64.
 */
#include "kernel/gmp/gmp.h"

static void prepare_var(const struct kernel *kernel, cell *constants, const mpz_t modulus)
{
    words_from_mpz_var(constants, kernel->words, modulus);
    constants[kernel->words] = negated_inverse(constants[0]);
}

/* result = product / R. Destroys the product. */
static void reduce(mp_size_t words, cell *result, cell *product, const cell *modulus)
{
    /*
     * mpn_addmul_1() is the loop inside mpn_sec_mul(). Each row clears one word, whose place then
     * keeps that row's carry.
     */
    for (mp_size_t i = 0; i < words; i++) {
        product[i] = mpn_addmul_1(product + i, modulus, words, product[i] * modulus[words]);
    }
    cell carry = mpn_add_n(result, product + words, product, words);
    cell borrow = mpn_sub_n(result, result, modulus, words);
    mpn_cnd_add_n(borrow ^ carry, result, result, modulus, words);
}

void one_multiply(const struct kernel *kernel, cell *result, const cell *a, const cell *b,
                  const cell *modulus)
{
    cell product[2 * KERNEL_MAX_WORDS];
    cell scratch[KERNEL_MULTIPLY_SCRATCH];
    mpn_sec_mul(product, a, kernel->words, b, kernel->words, scratch);
    reduce(kernel->words, result, product, modulus);
}

void one_square(const struct kernel *kernel, cell *result, const cell *a, const cell *modulus)
{
    cell product[2 * KERNEL_MAX_WORDS];
    cell scratch[KERNEL_MULTIPLY_SCRATCH];
    mpn_sec_sqr(product, a, kernel->words, scratch);
    reduce(kernel->words, result, product, modulus);
}

void one_absorb(const struct kernel *kernel, cell *vector, const cell *words, const cell *modulus)
{
    cell carry = mpn_add_n(vector, vector, words, kernel->words);
    mpn_cnd_sub_n(carry, vector, vector, modulus, kernel->words);
}

static void extract(const struct kernel *kernel, cell *words, const cell *vector,
                    const cell *modulus)
{
    (void)modulus;
    mpn_copyi(words, vector, kernel->words);
}

static void lookup(const struct kernel *kernel, cell *result, const cell *table, unsigned entries,
                   const cell *index)
{
    mpn_sec_tabselect(result, table, kernel->words, entries, (mp_size_t)index[0]);
}

bool kernel_init_gmp(struct kernel *kernel, unsigned modulus_bits)
{
    unsigned words = (modulus_bits + 63) / 64;
    kernel->lanes = 1;
    kernel->limbs = words;
    kernel->words = words;
    kernel->radix_bits = 64 * words;
    kernel->modulus_cells = words + 1;
    kernel->prepare_var = prepare_var;
    kernel->multiply = one_multiply;
    kernel->square = one_square;
    kernel->absorb = one_absorb;
    kernel->extract = extract;
    kernel->lookup = lookup;
    return words <= KERNEL_MAX_WORDS && mpn_sec_mul_itch(words, words) <= KERNEL_MULTIPLY_SCRATCH &&
           mpn_sec_sqr_itch(words) <= KERNEL_MULTIPLY_SCRATCH;
}
