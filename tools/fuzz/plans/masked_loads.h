/* Clang's ASan checks each lane of AVX-512's masked loads and stores, but does not see AVX2's masked load.
 * Included before each vector file, this reads its two ends in the open too. */
#include <immintrin.h>

static inline __m256 load_masked_visibly(const float *from, __m256i mask) {
    const volatile float *lanes = from;
    int count = __builtin_popcount((unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(mask)));
    if (count) (void)lanes[0], (void)lanes[count - 1];
    return _mm256_maskload_ps(from, mask);
}

#define _mm256_maskload_ps load_masked_visibly
