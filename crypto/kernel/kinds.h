/* The list of kernels. The enum, the `kernel` setting and the help texts are generated from it. */
#ifndef KERNEL_KINDS_H
#define KERNEL_KINDS_H

/* X(kind, name), in ascending order of expected speed. */
#define PRODUCT_KERNELS(X)                                                                         \
    X(KERNEL_GMP, "gmp")                                                                           \
    X(KERNEL_SCALAR, "scalar")                                                                     \
    X(KERNEL_NEON, "neon")                                                                         \
    X(KERNEL_AVX2, "avx2")                                                                         \
    X(KERNEL_AVX512, "avx512")                                                                     \
    X(KERNEL_IFMA, "ifma")

/* The IFMA and floating-point kernels in plain C, which tests can run on any processor. */
#define TEST_KERNELS(X)                                                                            \
    X(KERNEL_IFMA_C, "ifma-c")                                                                     \
    X(KERNEL_FP_C, "fp-c")

#define KERNEL_ENUMERATOR(kind, name) kind,
enum kernel_kind {
    PRODUCT_KERNELS(KERNEL_ENUMERATOR) TEST_KERNELS(KERNEL_ENUMERATOR) KERNEL_KINDS,
};

/* The values that a user may give, as one string literal: "auto|gmp|scalar|...". */
#define KERNEL_ALTERNATIVE(kind, name) "|" name
#define KERNEL_CHOICES_TEXT "auto" PRODUCT_KERNELS(KERNEL_ALTERNATIVE)

/* For an array initializer: {PRODUCT_KERNELS(KERNEL_NAME_ELEMENT)}. */
#define KERNEL_NAME_ELEMENT(kind, name) name,

#endif
