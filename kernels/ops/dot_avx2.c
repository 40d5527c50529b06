/* The strips of dot.h, on AVX2. */
#include "ops/dot_blocks.h"

#if defined(__x86_64__)

#include "ops/dot_avx2.h"

/* Into scratch, `stride` bytes apart. `starts` gets what each row's sums start from, if they are crossed. */
WITH_AVX2 INLINE void widen_rows(int rows, bool crossed, const dot_strip *s, int64_t stride,
                                 int32_t *starts) {
    __m256i own[DOT_ROWS];
    UNROLLED(int r = 0; r < DOT_ROWS; r++) own[r] = _mm256_setzero_si256();
    int64_t last = stride / 2 - ROW_GRANULE;
    for (int64_t at = 0; at < last; at += ROW_GRANULE) {
        UNROLLED(int r = 0; r < rows; r++) {
            __m256i quads = widen_granule(s->rows[r] + at);
            _mm256_storeu_si256((__m256i *)((char *)s->scratch + r * stride + 2 * at), quads);
            if (crossed) own[r] = _mm256_sub_epi32(own[r], own_products(quads));
        }
    }
    __m256i is_used =
        _mm256_cmpgt_epi64(_mm256_set1_epi64x(s->quads * QUAD - last), _mm256_setr_epi64x(0, 4, 8, 12));
    UNROLLED(int r = 0; r < rows; r++) {
        __m256i quads = widen_granule(s->rows[r] + last);
        _mm256_storeu_si256((__m256i *)((char *)s->scratch + r * stride + 2 * last), quads);
        if (crossed) own[r] = _mm256_sub_epi32(own[r], own_products(_mm256_and_si256(quads, is_used)));
    }
    if (crossed) store_totals(starts, own);
}

WITH_AVX2 INLINE void add_quad(int rows, int vectors, __m256i sums[DOT_ROWS][2], const char *pairs,
                               int64_t stride, const int8_t *weights) {
    UNROLLED(int odd = 0; odd < 2; odd++) {
        __m256i right[2];
        UNROLLED(int v = 0; v < vectors; v++) right[v] = widen_weights(weights + 32 * v, odd);
        UNROLLED(int r = 0; r < rows; r++) {
            __m256i left = splat_pair(pairs + r * stride + 4 * odd);
            UNROLLED(int v = 0; v < vectors; v++) {
                sums[r][v] = _mm256_add_epi32(sums[r][v], _mm256_madd_epi16(left, right[v]));
                KEEP_IN_ORDER(sums[r][v]);
            }
        }
    }
}

/* What steps from one panel to the next. */
typedef struct {
    const int8_t *weights;
    __m256i *sums;
    uintptr_t prefetch;
} panel_cursor;

WITH_AVX2 INLINE void multiply_panel(int rows, bool crossed, int vectors, const dot_strip *s, int64_t stride,
                                     const int32_t *starts, panel_cursor *at) {
    __m256i sums[DOT_ROWS][2];
    UNROLLED(int i = 0; i < 2 * rows; i++)
    sums[i / 2][i % 2] = crossed ? splat_pair(starts + i / 2) : _mm256_setzero_si256();
    const char *pairs = s->scratch;
    const int8_t *weights = at->weights, *end = weights + s->quads * QUAD_BYTES;
    do {
        if (rows > 1) __builtin_prefetch((void *)(at->prefetch += s->prefetch_step), 0, 2);
        if (crossed) {
            __m256i right[2][2];
            UNROLLED(int i = 0; i < 2 * vectors; i++)
            right[i / 2][i % 2] = widen_weights(weights + i / 2 * 32, i % 2);
            add_crossed_quad(rows, vectors, sums, pairs, stride, right);
        } else {
            add_quad(rows, vectors, sums, pairs, stride, weights);
        }
        pairs += 2 * QUAD;
        KEEP_STEPPING(pairs);
    } while ((weights += QUAD_BYTES) < end);
    UNROLLED(int i = 0; i < 2 * rows; i++) _mm256_storeu_si256(at->sums + i, sums[i / 2][i % 2]);
    at->weights += s->panel_bytes;
    at->sums += 2 * DOT_ROWS;
}

WITH_AVX2 INLINE void multiply(int rows, bool crossed, const dot_strip *given) {
    if (crossed && rows > CROSSED_ROWS) return;
    dot_strip s = *given; /* which the stores cannot alias */
    int64_t stride = 2 * ((s.quads * QUAD + ROW_GRANULE - 1) & -ROW_GRANULE);
    int32_t starts[CROSSED_ROWS];
    widen_rows(rows, crossed, &s, stride, starts);
    panel_cursor at = {s.weights, (__m256i *)s.sums, s.prefetch};
    for (int64_t left = s.panels - s.ends_in_half; left; left--)
        multiply_panel(rows, crossed, 2, &s, stride, starts, &at);
    if (s.ends_in_half) multiply_panel(rows, crossed, 1, &s, stride, starts, &at);
}

WITH_AVX2 static void dot_straight(const dot_strip *s) { WITH_ROW_COUNT(s->row_count, multiply, false, s); }
WITH_AVX2 static void dot_crossed(const dot_strip *s) { WITH_ROW_COUNT(s->row_count, multiply, true, s); }

dot_method lite_choose_avx2_dot(int64_t rows, int64_t columns, int64_t depth) {
    /* The excess is paid for once a tile, and a row's own products once a strip. */
    if (rows >= 16 && depth >= (columns >= 4 * PANEL ? 24 : 64))
        return (dot_method){dot_crossed, CROSSED_ROWS, true, &lite_avx2_blocks};
    return (dot_method){dot_straight, DOT_ROWS, false, &lite_avx2_blocks};
}

#endif
