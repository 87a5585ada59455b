/* The gmp kernel's arithmetic on one number. Of the kernel, it reads only `words`. */
#ifndef KERNEL_GMP_GMP_H
#define KERNEL_GMP_GMP_H

#include "kernel/kernel.h"

void one_multiply(const struct kernel *kernel, cell *result, const cell *a, const cell *b,
                  const cell *modulus);
void one_square(const struct kernel *kernel, cell *result, const cell *a, const cell *modulus);
void one_absorb(const struct kernel *kernel, cell *vector, const cell *words, const cell *modulus);

#endif
