/* winograd.h on AVX2, with the fast inner product. */
#include "cpu/int8/widened.h"

#if defined(__x86_64__)

#include "cpu/int8/avx2.h"

#define TARGET WITH_AVX2
typedef int16_t halves __attribute__((vector_size(32), aligned(1), may_alias));
typedef int32_t wholes __attribute__((vector_size(32), aligned(1), may_alias));

TARGET INLINE halves widen_inputs(const uint8_t *from) { return (halves)widen_granule(from); }
TARGET INLINE halves widen_piece(const int8_t *from, int odd) { return (halves)widen_weights(from, odd); }

TARGET INLINE wholes add_excess(wholes sum, const halves pieces[2]) {
    return (wholes)_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)pieces[0], (__m256i)pieces[1]));
}

TARGET static __attribute__((noinline, nonnull)) uintptr_t multiply_point(const widened_tile *point,
                                                                          int64_t count,
                                                                          const wholes excess[2],
                                                                          wholes *products) {
    widened_tile w = *point;
    multiply_fip(2, &w, count, (__m256i[]){(__m256i)excess[0], (__m256i)excess[1]}, (__m256i *)products,
                 BLOCK_POINTS * 2);
    return w.prefetch;
}

#include "cpu/int8/winograd.h"

TARGET void lite_transform_avx2_blocks(const winograd_blocks *b) {
    transform_blocks(b);
    block_scratch s = scratch_of(b);
    /* Rows past the count give starts that nothing reads. */
    for (int64_t row = 0, depth = b->depth; row < BLOCK_POINTS * s.room; row += WIDE_ROWS) {
        __m256i own[WIDE_ROWS];
        UNROLLED_FOR (int r = 0; r < WIDE_ROWS; r++) own[r] = _mm256_setzero_si256();
        for (int64_t c = 0; c < depth; c += ROW_GRANULE) {
            const int16_t *granules = s.inputs + row * depth + WIDE_ROWS * c;
            UNROLLED_FOR (int r = 0; r < WIDE_ROWS; r++)
                own[r] = _mm256_add_epi32(own[r], own_products(load_256(granules + r * ROW_GRANULE)));
        }
        store_starts(s.starts + row, own);
    }
}

TARGET void lite_multiply_avx2_blocks(const winograd_blocks *b, const int8_t *weights) {
    multiply_blocks(b, weights);
}

#endif
