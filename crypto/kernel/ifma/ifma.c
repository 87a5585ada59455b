/* The IFMA kernel's modulus constants, and the ways in and out of its limbs. */
#include "kernel/ifma/ifma.h"

#include <string.h>

#ifdef IFMA

static void prepare_var(const struct kernel *kernel, cell *constants, const mpz_t modulus)
{
    mpz_t rest;
    mpz_init_set(rest, modulus);
    constants[AT_INVERSE] = negated_inverse(mpz_getlimbn(modulus, 0)) & LIMB_MASK;
    for (unsigned i = 0; AT_MODULUS + i < kernel->modulus_cells; i++) {
        constants[AT_MODULUS + i] = mpz_getlimbn(rest, 0) & LIMB_MASK;
        mpz_tdiv_q_2exp(rest, rest, LIMB_BITS);
    }
    mpz_clear(rest);
}

/* Cell i of every lane, in either form. */
IFMA_INLINE limb8 load(const cell *cells, size_t i, size_t lanes)
{
    return lanes == IFMA_LANES ? ((const limb8 *)cells)[i] : repeat_pair(cells + i * lanes);
}

IFMA_INLINE limb8 limb_at(const cell *vector, size_t i, size_t lanes)
{
    return load(vector, i, lanes) & LIMB_MASK;
}

IFMA_INLINE void store(cell *cells, size_t i, size_t lanes, limb8 value)
{
    if (lanes == IFMA_LANES) {
        ((limb8 *)cells)[i] = value;
    } else {
        memcpy(cells + i * lanes, &value, KERNEL_NARROW_LANES * sizeof(cell));
    }
}

/* The words are below R / 4 and the vector below R / 2, so nothing is carried out of the top. */
static IFMA void absorb(const struct kernel *kernel, cell *vector, const cell *words,
                        const cell *modulus)
{
    (void)modulus;
    size_t lanes = kernel->lanes;
    limb8 carry = {0};
    for (unsigned i = 0; i < kernel->limbs; i++) {
        unsigned word = i * LIMB_BITS / 64;
        unsigned shift = i * LIMB_BITS % 64;
        limb8 low = word < kernel->words ? load(words, word, lanes) >> shift : (limb8){0};
        limb8 high = word + 1 < kernel->words ? load(words, word + 1, lanes) << 1 << (63 - shift)
                                              : (limb8){0};
        limb8 sum = limb_at(vector, i, lanes) + ((low | high) & LIMB_MASK) + carry;
        store(vector, i, lanes, sum & LIMB_MASK);
        carry = sum >> LIMB_BITS;
    }
}

static IFMA void extract(const struct kernel *kernel, cell *words, const cell *vector,
                         const cell *modulus)
{
    size_t lanes = kernel->lanes;
    limb8 borrow = {0};
    for (unsigned i = 0; i < kernel->limbs; i++) {
        borrow = (limb_at(vector, i, lanes) - load(modulus, AT_MODULUS + i, lanes) - borrow) >> 63;
    }
    limb8 is_too_large = mask_of_zero(borrow);

    limb8 pending = {0};
    borrow = (limb8){0};
    for (unsigned i = 0, word = 0; word < kernel->words; i++) {
        limb8 excess = load(modulus, AT_MODULUS + i, lanes) & is_too_large;
        limb8 difference = limb_at(vector, i, lanes) - excess - borrow;
        borrow = difference >> 63;
        limb8 limb = difference & LIMB_MASK;
        unsigned shift = i * LIMB_BITS % 64;
        pending |= limb << shift;
        if (shift + LIMB_BITS >= 64) {
            store(words, word++, lanes, pending);
            pending = limb >> (64 - shift);
        }
    }
}

bool IFMA_NAME(kernel_init_ifma)(struct kernel *kernel, unsigned modulus_bits)
{
    if (!IFMA_NAME(ifma_init_multiply)(kernel, modulus_bits)) {
        return false;
    }
    kernel->lanes = IFMA_LANES;
    kernel->radix_bits = kernel->limbs * LIMB_BITS;
    kernel->words = (kernel->radix_bits - 2) / 64;
    kernel->modulus_cells = AT_MODULUS + kernel->limbs;
    kernel->prepare_var = prepare_var;
    kernel->absorb = absorb;
    kernel->extract = extract;
    IFMA_NAME(ifma_offer_narrow)(kernel);
    return true;
}

#endif
