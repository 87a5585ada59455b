/* The floating-point kernel on AVX-512F. fp.h says what each name is for. */
#include <immintrin.h>

#define FP_LANES 8
#define FP __attribute__((target("avx512f")))
#define FP_NAME(name) name##_avx512
#define FP_PAIRS_TABLE true
#define FP_OPERAND "v"

typedef double reals __attribute__((vector_size(64), may_alias));

FP_INLINE reals fused(reals a, reals b, reals addend)
{
    return _mm512_fmadd_pd(a, b, addend);
}

/* The same 16 bytes as four floats, since the form for two doubles needs AVX-512DQ. */
FP_INLINE reals repeat_pair(const double *pair)
{
    return (reals)_mm512_broadcast_f32x4(_mm_load_ps((const float *)pair));
}

FP_INLINE void leave_vectors(void)
{
    _mm256_zeroupper();
}
