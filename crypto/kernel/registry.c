#include "kernel/registry.h"

const char *kernel_name(enum kernel_kind kind)
{
    static const char *const names[KERNEL_KINDS] = {PRODUCT_KERNELS(KERNEL_NAME_ELEMENT)
                                                        TEST_KERNELS(KERNEL_NAME_ELEMENT)};
    return names[kind];
}

bool kernel_supported(enum kernel_kind kind)
{
    switch (kind) {
#ifdef __x86_64__
    /* These also ask whether the operating system saves the registers. */
    case KERNEL_AVX2:
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case KERNEL_AVX512:
        return __builtin_cpu_supports("avx512f");
    case KERNEL_IFMA:
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512ifma");
#elif defined(__aarch64__)
    case KERNEL_NEON:
#endif
    case KERNEL_GMP:
    case KERNEL_SCALAR:
    case KERNEL_IFMA_C:
    case KERNEL_FP_C:
        return true;
    default:
        return false;
    }
}

bool kernel_init(struct kernel *kernel, enum kernel_kind kind, unsigned modulus_bits)
{
    static bool (*const init[KERNEL_KINDS])(struct kernel *, unsigned) = {
        [KERNEL_GMP] = kernel_init_gmp,       [KERNEL_SCALAR] = kernel_init_scalar,
        [KERNEL_IFMA_C] = kernel_init_ifma_c, [KERNEL_FP_C] = kernel_init_plain,
#ifdef __x86_64__
        [KERNEL_AVX2] = kernel_init_avx2,     [KERNEL_IFMA] = kernel_init_ifma,
        [KERNEL_AVX512] = kernel_init_avx512,
#elif defined(__aarch64__)
        [KERNEL_NEON] = kernel_init_neon,
#endif
    };
    *kernel = (struct kernel){.kind = kind, .set_moduli = interleave_moduli};
    return kernel_supported(kind) && init[kind](kernel, modulus_bits);
}
