/* Trying a kernel out on made-up numbers, before it is trusted with a key. */
#ifndef KERNEL_TRIAL_H
#define KERNEL_TRIAL_H

#include "kernel/kernel.h"

/* Whether short exponentiations agree with GMP's in every lane. False too when memory is short. */
[[nodiscard]] bool kernel_trial(const struct kernel *kernel, unsigned modulus_bits);

/*
 * Times a squaring of all lanes on each of up to KERNEL_KINDS kernels. They take turns,
 * microseconds apart, so that a busy spell of the machine slows them alike. Whatever disturbs a
 * timing makes it longer, so this only ever lowers the nanoseconds that it is given: start them at
 * UINT64_MAX.
 */
void kernel_race(const struct kernel *const *kernels, size_t count, unsigned modulus_bits,
                 uint64_t *times);

/* Likewise for a whole exponentiation by OpenSSL: times[0] for one, and times[1] for two together.
 */
void openssl_race(unsigned modulus_bits, uint64_t *times);

#endif
