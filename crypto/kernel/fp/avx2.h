/* The floating-point kernel on AVX2 and FMA. fp.h says what each name is for. */
#include <immintrin.h>

#define FP_LANES 4
#define FP __attribute__((target("avx2,fma")))
#define FP_NAME(name) name##_avx2
#define FP_PAIRS_TABLE false /* on Zen 3 the broadcasts cost more than the cache misses */
#define FP_OPERAND "x"

typedef double reals __attribute__((vector_size(32), may_alias));

FP_INLINE reals fused(reals a, reals b, reals addend)
{
    return _mm256_fmadd_pd(a, b, addend);
}

FP_INLINE reals repeat_pair(const double *pair)
{
    return _mm256_broadcast_pd((const __m128d *)pair);
}

FP_INLINE void leave_vectors(void)
{
    _mm256_zeroupper();
}
