/* AVX2's product of bytes saturates, so both sides are widened to 16 bits: the rows once, into scratch, and
 * the weights by shifts, which give the even and the odd ones of each quad.
 *
 * Fewer ports multiply than add. So larger products are crossed, by Winograd's identity for inner products:
 *
 *     (a0 + w1) (a1 + w0) = a0 w0 + a1 w1 + a0 a1 + w0 w1.
 *
 * The sum of a0 a1 is found once a row, and that of w0 w1, the excess, once a column. */
#ifndef LITE_OPS_DOT_AVX2_H
#define LITE_OPS_DOT_AVX2_H

#include <immintrin.h>

#include "ops/dot.h"

#define WITH_AVX2 __attribute__((target("avx2")))
#define UNROLLED(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)
/* Or gcc regroups the additions, and spills. */
#define KEEP_IN_ORDER(sum) __asm__ volatile("" : "+x"(sum))

/* Crossing holds four vectors of weights, and needs four more to work in. */
enum { CROSSED_ROWS = 4 };

WITH_AVX2 INLINE __m256i load_256(const void *from) { return _mm256_loadu_si256(from); }
WITH_AVX2 INLINE __m256i splat_pair(const void *from) {
    return _mm256_castps_si256(_mm256_broadcast_ss(from));
}

/* Each quad becomes its bytes 0, 2, 1 and 3. */
WITH_AVX2 INLINE __m256i widen_granule(const uint8_t *from) {
    const __m256i order = _mm256_setr_epi8(0, -1, 2, -1, 1, -1, 3, -1, 4, -1, 6, -1, 5, -1, 7, -1, 8, -1, 10,
                                           -1, 9, -1, 11, -1, 12, -1, 14, -1, 13, -1, 15, -1);
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)from)), order);
}

/* a0 a1 + a2 a3, in the lower half of each quad. */
WITH_AVX2 INLINE __m256i own_products(__m256i quads) {
    return _mm256_madd_epi16(quads, _mm256_srli_epi64(quads, 32));
}

/* The totals of four rows' own products. */
WITH_AVX2 INLINE void store_totals(int32_t *to, const __m256i own[CROSSED_ROWS]) {
    __m256i low = _mm256_or_si256(own[0], _mm256_slli_epi64(own[1], 32)),
            high = _mm256_or_si256(own[2], _mm256_slli_epi64(own[3], 32));
    __m256i all = _mm256_add_epi32(_mm256_unpacklo_epi64(low, high), _mm256_unpackhi_epi64(low, high));
    _mm_storeu_si128((__m128i *)to,
                     _mm_add_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1)));
}

/* Read from a byte earlier, the even bytes are the upper halves. A panel's header comes before them. */
WITH_AVX2 INLINE __m256i widen_weights(const int8_t *weights, int odd) {
    return _mm256_srai_epi16(load_256(weights - !odd), 8);
}

/* `right` has the even and the odd weights of each vector of columns. */
WITH_AVX2 INLINE void add_crossed_quad(int rows, int vectors, __m256i sums[DOT_ROWS][2], const char *pairs,
                                       int64_t stride, __m256i right[2][2]) {
    UNROLLED(int r = 0; r < rows; r++) {
        __m256i even = splat_pair(pairs + r * stride), odd = splat_pair(pairs + r * stride + 4);
        UNROLLED(int v = 0; v < vectors; v++) {
            __m256i products =
                _mm256_madd_epi16(_mm256_add_epi16(even, right[v][1]), _mm256_add_epi16(odd, right[v][0]));
            sums[r][v] = _mm256_add_epi32(sums[r][v], products);
            KEEP_IN_ORDER(sums[r][v]);
        }
    }
}

#endif
