#include "kernel/kernel.h"

#include <string.h>

bool kernel_init_narrow(struct kernel *narrow, const struct kernel *wide)
{
    if (wide->make_narrow == NULL) {
        return false;
    }
    *narrow = *wide;
    narrow->lanes = KERNEL_NARROW_LANES;
    narrow->make_narrow = NULL;
    wide->make_narrow(narrow);
    return true;
}

void interleave_moduli(const struct kernel *kernel, cell *modulus, const cell *const *constants,
                       unsigned in_use)
{
    (void)in_use;
    size_t lanes = kernel->lanes;
    size_t count = kernel->modulus_cells;
    for (size_t lane = 0; lane < lanes; lane++) {
        const cell *from = constants[lane];
        for (size_t i = 0; i < count; i++) {
            modulus[i * lanes + lane] = from[i];
        }
    }
    memset(modulus + count * lanes, 0, KERNEL_MODULUS_EXTRA * sizeof(cell));
}

void words_from_mpz_var(cell *words, size_t count, const mpz_t number)
{
    for (size_t i = 0; i < count; i++) {
        words[i] = mpz_getlimbn(number, (mp_size_t)i);
    }
}

uint64_t negated_inverse(uint64_t odd)
{
    /* Newton's iteration doubles the correct bits, and an odd number is its own inverse to 3. */
    uint64_t inverse = odd;
    for (int correct_bits = 3; correct_bits < 64; correct_bits *= 2) {
        inverse *= 2 - odd * inverse;
    }
    return 0 - inverse;
}
