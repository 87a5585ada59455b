/*
 * OpenSSL's constant-time exponentiation, which our own checks cannot follow. Its time shows how
 * many words an exponent has, and a little about the base: so the base must be blinded.
 */
#ifndef KERNEL_SCALAR_OPENSSL_H
#define KERNEL_SCALAR_OPENSSL_H

#include <openssl/types.h>

#include "kernel/kernel.h"

/* Any number of threads may use it at once. */
struct openssl_modulus {
    BIGNUM *value;
    BN_MONT_CTX *context;
    size_t words;
    cell *room; /* secret memory, in which those two lie */
};

size_t openssl_room_cells(size_t words);

/* `room` is set beforehand. False when memory is short. It must be cleared either way. */
[[nodiscard]] bool openssl_modulus_init_var(struct openssl_modulus *modulus, const cell *value,
                                            size_t words);
void openssl_modulus_clear(struct openssl_modulus *modulus);

/* Both numbers have as many words as the modulus. */
struct openssl_power {
    const struct openssl_modulus *modulus;
    cell number[KERNEL_MAX_WORDS]; /* below the modulus. The power replaces it */
    cell exponent[KERNEL_MAX_WORDS];
};

/* One power, or two. They are 0 when memory is short. */
void openssl_raise(struct openssl_power *powers, size_t count);

#endif
