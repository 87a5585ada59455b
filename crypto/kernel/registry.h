/* Maps a kernel_kind to its name, its processor check and its constructor. */
#ifndef KERNEL_REGISTRY_H
#define KERNEL_REGISTRY_H

#include "kernel/kernel.h"

const char *kernel_name(enum kernel_kind kind);

/* Whether this processor can run it. */
bool kernel_supported(enum kernel_kind kind);

/* The smallest size of a supported kind that holds a modulus. False if it has none. */
[[nodiscard]] bool kernel_init(struct kernel *kernel, enum kernel_kind kind, unsigned modulus_bits);

#endif
