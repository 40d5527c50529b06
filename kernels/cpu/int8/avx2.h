/* The arithmetic of int8 GEMM on AVX2. vpmaddubsw saturates, so both sides are widened to 16 bits: the rows
 * once, into scratch, and the weights by shifts, which give the even and the odd ones of each quad.
 *
 * Fewer ports multiply than add. So larger GEMMs use Winograd's fast inner product (FIP), which halves the
 * multiplications:
 *
 *     (a0 + w1) (a1 + w0) = a0 w0 + a1 w1 + a0 a1 + w0 w1.
 *
 * The sum of a0 a1 is computed once for each row, and that of w0 w1, called the excess, once for each
 * column. */
#ifndef LITE_CPU_INT8_AVX2_H
#define LITE_CPU_INT8_AVX2_H

#include <immintrin.h>

#include "cpu/int8/widened.h"

#define WITH_AVX2 __attribute__((target("avx2")))
/* Without this, GCC reassociates the additions, and spills. */
#define KEEP_IN_ORDER(sum) __asm__ volatile("" : "+x"(sum))

enum { GRANULE_QUADS = ROW_GRANULE / QUAD, BLOCK_GRANULE = WIDE_ROWS * ROW_GRANULE };

WITH_AVX2 void lite_transform_avx2_blocks(const winograd_blocks *blocks);
WITH_AVX2 void lite_multiply_avx2_blocks(const winograd_blocks *blocks, const int8_t *weights);
WITH_AVX2 const widened_gemm *lite_choose_split_gemm(widened_tile *wide, const uint8_t *const *rows,
                                                     int64_t count, const int8_t *weights);

WITH_AVX2 INLINE __m256i load_256(const void *from) { return _mm256_loadu_si256(from); }
WITH_AVX2 INLINE void store_256(void *to, __m256i value) { _mm256_storeu_si256(to, value); }
WITH_AVX2 INLINE __m256i splat_pair(const void *from) {
    return _mm256_castps_si256(_mm256_broadcast_ss(from));
}

/* Widens 16 bytes to 16 bits, with each quad's in the order 0, 2, 1, 3. */
WITH_AVX2 INLINE __m256i widen_granule(const uint8_t *from) {
    const __m256i order = _mm256_setr_epi8(0, -1, 2, -1, 1, -1, 3, -1, 4, -1, 6, -1, 5, -1, 7, -1, 8, -1, 10,
                                           -1, 9, -1, 11, -1, 12, -1, 14, -1, 13, -1, 15, -1);
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)from)), order);
}

/* Returns a0 a1 + a2 a3 in the lower half of each quad. */
WITH_AVX2 INLINE __m256i own_products(__m256i quads) {
    return _mm256_madd_epi16(quads, _mm256_srli_epi64(quads, 32));
}

/* Stores the negated sums of a0 a1 for four rows, from which their accumulators start. */
WITH_AVX2 INLINE void store_starts(int32_t *to, const __m256i own[WIDE_ROWS]) {
    __m256i low = _mm256_or_si256(own[0], _mm256_slli_epi64(own[1], 32)),
            high = _mm256_or_si256(own[2], _mm256_slli_epi64(own[3], 32));
    __m256i all = _mm256_add_epi32(_mm256_unpacklo_epi64(low, high), _mm256_unpackhi_epi64(low, high));
    __m128i totals = _mm_add_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
    _mm_storeu_si128((__m128i *)to, _mm_sub_epi32(_mm_setzero_si128(), totals));
}

/* Loading from one byte earlier puts the even bytes in the upper halves. That is safe because a panel's
 * header comes before its weights. */
WITH_AVX2 INLINE __m256i widen_weights(const int8_t *weights, int odd) {
    return _mm256_srai_epi16(load_256(weights - !odd), 8);
}

/* It holds four vectors of weights and needs four more to work in, which leaves room for WIDE_ROWS rows. */
WITH_AVX2 INLINE void add_fip_quad(int rows, int vectors, __m256i sums[WIDE_ROWS][2], const int16_t *pairs,
                                   const __m256i *weights) {
    __m256i right[2][2]; /* the even and the odd weights of each vector of columns */
    UNROLLED_FOR (int i = 0; i < 2 * vectors; i++) {
        right[i / 2][i % 2] = load_256(weights + i);
        KEEP_IN_ORDER(right[i / 2][i % 2]);
    }
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        __m256i left[2] = {splat_pair(pairs + r * ROW_GRANULE), splat_pair(pairs + r * ROW_GRANULE + 2)},
                terms[2][2];
        UNROLLED_FOR (int i = 0; i < 2 * vectors; i++) {
            terms[i / 2][i % 2] = _mm256_add_epi16(left[i % 2], right[i / 2][1 - i % 2]);
            KEEP_IN_ORDER(terms[i / 2][i % 2]);
        }
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            terms[v][0] = _mm256_madd_epi16(terms[v][0], terms[v][1]);
            KEEP_IN_ORDER(terms[v][0]);
        }
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            sums[r][v] = _mm256_add_epi32(sums[r][v], terms[v][0]);
            KEEP_IN_ORDER(sums[r][v]);
        }
    }
}

WITH_AVX2 INLINE void fip_microkernel(int rows, int vectors, widened_tile *w, const __m256i *excess,
                                      __m256i *to, int64_t apart) {
    prefetch_next_panel(w);
    __m256i sums[WIDE_ROWS][2];
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        __m256i start = splat_pair(w->starts + r);
        UNROLLED_FOR (int v = 0; v < 2; v++) sums[r][v] = excess ? _mm256_sub_epi32(start, excess[v]) : start;
    }
    const int16_t *pairs = w->rows;
    const __m256i *weights = (__m256i *)w->weights;
    for (int64_t left = w->quads; left >= GRANULE_QUADS; left -= GRANULE_QUADS) {
        UNROLLED_FOR (int q = 0; q < GRANULE_QUADS; q++)
            add_fip_quad(rows, vectors, sums, pairs + q * QUAD, weights + q * 4);
        pairs += BLOCK_GRANULE;
        weights += GRANULE_QUADS * 4;
        KEEP_STEPPING(pairs);
        KEEP_STEPPING(weights);
    }
    for (int64_t q = 0; q < (w->quads & (GRANULE_QUADS - 1)); q++)
        add_fip_quad(rows, vectors, sums, pairs + q * QUAD, weights + q * 4);
    UNROLLED_FOR (int i = 0; i < 2 * rows; i++) store_256(to + i / 2 * apart + i % 2, sums[i / 2][i % 2]);
    w->rows += WIDE_ROWS * wide_row_length(w->quads);
    w->starts += rows;
}

/* Multiplies the first `count` rows of `w`, and advances it past them. Their sums are stored `apart` vectors
 * from each other. */
WITH_AVX2 INLINE void multiply_fip(int vectors, widened_tile *w, int64_t count, const __m256i *excess,
                                   __m256i *to, int64_t apart) {
    for (; count >= WIDE_ROWS; count -= WIDE_ROWS, to += WIDE_ROWS * apart)
        fip_microkernel(WIDE_ROWS, vectors, w, excess, to, apart);
    UNROLLED_FOR (int rows = 1; rows < WIDE_ROWS; rows++) {
        if (count == rows) fip_microkernel(rows, vectors, w, excess, to, apart);
    }
}

#endif
