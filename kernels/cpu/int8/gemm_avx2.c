/* The int8 microkernels for AVX2, and the widened GEMM of widened.h. avx2.h explains their arithmetic. */
#include "cpu/int8/widened.h"

#if defined(__x86_64__)

#include "cpu/int8/avx2.h"

WITH_AVX2 INLINE void add_quad(int rows, int vectors, __m256i sums[INT8_ROWS][2], const int16_t *pairs,
                               int64_t stride, const int8_t *weights) {
    UNROLLED_FOR (int odd = 0; odd < 2; odd++) {
        __m256i right[2];
        UNROLLED_FOR (int v = 0; v < vectors; v++) right[v] = widen_weights(weights + 32 * v, odd);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            __m256i left = splat_pair(pairs + r * stride + 2 * odd);
            UNROLLED_FOR (int v = 0; v < vectors; v++) {
                sums[r][v] = _mm256_add_epi32(sums[r][v], _mm256_madd_epi16(left, right[v]));
                KEEP_IN_ORDER(sums[r][v]);
            }
        }
    }
}

/* The pointers that advance from one panel to the next. */
typedef struct {
    const int8_t *weights;
    __m256i *sums;
    uintptr_t prefetch;
} panel_cursor;

WITH_AVX2 INLINE void multiply_panel(int rows, int vectors, const int8_microkernel_args *s,
                                     panel_cursor *at) {
    __m256i sums[INT8_ROWS][2];
    UNROLLED_FOR (int i = 0; i < 2 * rows; i++) sums[i / 2][i % 2] = _mm256_setzero_si256();
    const int16_t *pairs = s->scratch;
    const int8_t *weights = at->weights, *end = weights + s->quads * QUAD_BYTES;
    do {
        __builtin_prefetch((void *)(at->prefetch += s->prefetch_step), 0, 2);
        add_quad(rows, vectors, sums, pairs, wide_row_length(s->quads), weights);
        pairs += QUAD;
        KEEP_STEPPING(pairs);
    } while ((weights += QUAD_BYTES) < end);
    UNROLLED_FOR (int i = 0; i < 2 * rows; i++) store_256(at->sums + i, sums[i / 2][i % 2]);
    at->weights += s->panel_bytes;
    at->sums += 2 * INT8_ROWS;
}

WITH_AVX2 INLINE void multiply_row_block(int rows, const int8_microkernel_args *given) {
    int8_microkernel_args s = *given; /* a local, which the stores cannot alias */
    int64_t length = wide_row_length(s.quads);
    for (int64_t at = 0; at < length; at += ROW_GRANULE) {
        UNROLLED_FOR (int r = 0; r < rows; r++)
            store_256((int16_t *)s.scratch + r * length + at, widen_granule(s.rows[r] + at));
    }
    panel_cursor at = {s.weights, (__m256i *)s.sums, s.prefetch};
    for (int64_t left = s.panels - s.ends_in_half; left; left--) multiply_panel(rows, 2, &s, &at);
    if (s.ends_in_half) multiply_panel(rows, 1, &s, &at);
}

/* The 16-bit sums of this many quads cannot overflow: 8 x 2 x 15 x 128 is below 2^15. */
enum { NIBBLE_QUADS = 8, QUADS_AHEAD = 24 };

WITH_AVX2 INLINE void add_nibbles(int64_t quads, __m256i sums[2], const uint8_t *low, const uint8_t *high,
                                  const int8_t *weights) {
    __m256i parts[2][2] = {0};
    UNROLLED_FOR (int64_t q = 0; q < quads; q++) {
        __builtin_prefetch((void *)((uintptr_t)weights + (uintptr_t)((q + QUADS_AHEAD) * QUAD_BYTES)));
        __m256i left[2] = {splat_pair(low + q * QUAD), splat_pair(high + q * QUAD)};
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            __m256i products =
                _mm256_maddubs_epi16(left[i % 2], load_256(weights + q * QUAD_BYTES + i / 2 * 32));
            parts[i / 2][i % 2] = _mm256_add_epi16(parts[i / 2][i % 2], products);
            KEEP_IN_ORDER(parts[i / 2][i % 2]);
        }
    }
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        __m256i worth = _mm256_set1_epi16(i % 2 ? 16 : 1);
        sums[i / 2] = _mm256_add_epi32(sums[i / 2], _mm256_madd_epi16(parts[i / 2][i % 2], worth));
    }
}

/* For a single row, widening the weights costs too much. Its bytes are split into nibbles, on which
 * vpmaddubsw cannot saturate. */
WITH_AVX2 static void multiply_one_row(const int8_microkernel_args *given) {
    int8_microkernel_args s = *given;
    int64_t length = wide_row_length(s.quads);
    uint8_t *low = s.scratch, *high = low + length;
    for (int64_t at = 0; at < length; at += ROW_GRANULE) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(s.rows[0] + at)), mask = _mm_set1_epi8(15);
        _mm_storeu_si128((__m128i *)(low + at), _mm_and_si128(bytes, mask));
        _mm_storeu_si128((__m128i *)(high + at), _mm_and_si128(_mm_srli_epi16(bytes, 4), mask));
    }
    for (int64_t panel = 0; panel < s.panels; panel++, s.weights += s.panel_bytes) {
        __m256i sums[2] = {0};
        int64_t q = 0;
        for (; q + NIBBLE_QUADS <= s.quads; q += NIBBLE_QUADS)
            add_nibbles(NIBBLE_QUADS, sums, low + q * QUAD, high + q * QUAD, s.weights + q * QUAD_BYTES);
        for (; q < s.quads; q++)
            add_nibbles(1, sums, low + q * QUAD, high + q * QUAD, s.weights + q * QUAD_BYTES);
        UNROLLED_FOR (int v = 0; v < 2; v++) store_256(s.sums + panel * INT8_ROWS * PANEL + 8 * v, sums[v]);
    }
}

WITH_AVX2 static void microkernel_avx2(const int8_microkernel_args *s) {
    s->row_count == 1 ? multiply_one_row(s) : WITH_ROW_COUNT(s->row_count, multiply_row_block, s);
}

WITH_AVX2 static void widen_rows(const widened_tile *wide, const uint8_t *const *rows, int64_t first,
                                 int64_t count) {
    int64_t length = wide_row_length(wide->quads), last = length - ROW_GRANULE;
    __m256i is_used =
        _mm256_cmpgt_epi64(_mm256_set1_epi64x(wide->quads * QUAD - last), _mm256_setr_epi64x(0, 4, 8, 12));
    int16_t *to = wide->rows + first * length;
    int32_t *starts = wide->starts + first;
    for (int64_t row = 0; row < count; row += WIDE_ROWS, to += WIDE_ROWS * length) {
        const uint8_t *from[WIDE_ROWS];
        __m256i own[WIDE_ROWS];
        UNROLLED_FOR (int r = 0; r < WIDE_ROWS; r++) {
            from[r] = rows[row + r];
            __m256i quads = _mm256_and_si256(widen_granule(from[r] + last), is_used);
            store_256(to + WIDE_ROWS * last + r * ROW_GRANULE, quads);
            own[r] = own_products(quads);
        }
        for (int64_t at = 0; at < last; at += ROW_GRANULE) {
            UNROLLED_FOR (int r = 0; r < WIDE_ROWS; r++) {
                __m256i quads = widen_granule(from[r] + at);
                store_256(to + WIDE_ROWS * at + r * ROW_GRANULE, quads);
                own[r] = _mm256_add_epi32(own[r], own_products(quads));
            }
        }
        store_starts(starts + row, own);
    }
}

WITH_AVX2 static void widen_panel(widened_tile *wide, const int8_t *weights, int32_t excess[PANEL]) {
    __m256i *to = (__m256i *)wide->weights, totals[2] = {_mm256_setzero_si256(), _mm256_setzero_si256()};
    for (int64_t left = wide->quads; left; left--, weights += QUAD_BYTES, to += 4) {
        UNROLLED_FOR (int v = 0; v < 2; v++) {
            __m256i even = widen_weights(weights + 32 * v, 0), odd = widen_weights(weights + 32 * v, 1);
            store_256(to + 2 * v, even);
            store_256(to + 2 * v + 1, odd);
            totals[v] = _mm256_add_epi32(totals[v], _mm256_madd_epi16(even, odd));
        }
    }
    UNROLLED_FOR (int v = 0; v < 2; v++) store_256(excess + 8 * v, totals[v]);
}

WITH_AVX2 static void multiply_rows(widened_tile *wide, int64_t first, int64_t count, int32_t *sums) {
    widened_tile w = *wide;
    w.rows += first * wide_row_length(w.quads);
    w.starts += first;
    if (w.is_half) {
        multiply_fip(1, &w, count, NULL, (__m256i *)sums, 2);
    } else {
        multiply_fip(2, &w, count, NULL, (__m256i *)sums, 2);
    }
    wide->prefetch = w.prefetch;
}

static const widened_gemm wide_avx2 = {widen_rows,
                                       widen_panel,
                                       multiply_rows,
                                       lite_transform_avx2_blocks,
                                       lite_multiply_avx2_blocks,
                                       lite_choose_split_gemm};

int8_gemm lite_avx2_int8_gemm(void) { return (int8_gemm){microkernel_avx2, &wide_avx2}; }

#endif
