/* The floating-point kernel on 64-bit ARM. fp.h says what each name is for. */
#include <arm_neon.h>

#define FP_LANES 2
#define FP
#define FP_NAME(name) name##_neon
#define FP_PAIRS_TABLE false /* it has no more than two */
#define FP_OPERAND "w"

typedef double reals __attribute__((vector_size(16), may_alias));

FP_INLINE reals fused(reals a, reals b, reals addend)
{
    return vfmaq_f64(addend, a, b);
}

FP_INLINE reals repeat_pair(const double *pair)
{
    return *(const reals *)pair;
}

FP_INLINE void leave_vectors(void)
{
}
