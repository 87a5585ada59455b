/*
 * The floating-point kernel in plain C, for tests. It has the lanes of AVX-512, which Valgrind and
 * most processors cannot run. fp.h says what each name is for.
 */
#include <math.h>

#define FP_LANES 8
#define FP
#define FP_NAME(name) name##_plain
#define FP_PAIRS_TABLE true
#define FP_OPERAND "m"
#define FP_IS_PLAIN

typedef double reals __attribute__((vector_size(64), may_alias));

static inline reals fused(reals a, reals b, reals addend)
{
    for (int lane = 0; lane < FP_LANES; lane++) {
        addend[lane] = fma(a[lane], b[lane], addend[lane]);
    }
    return addend;
}

static inline reals repeat_pair(const double *pair)
{
    reals repeated = {0};
    for (int lane = 0; lane < FP_LANES; lane++) {
        repeated[lane] = pair[lane % 2];
    }
    return repeated;
}

static inline void leave_vectors(void)
{
}
