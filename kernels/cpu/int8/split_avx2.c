/* The int8 GEMM on vpmaddubsw, with the operands split so that it is exact.
 *
 * That instruction adds two products in 16 bits. Here two of its results are added too before they are
 * widened, so an octet of the depth takes five instructions, where the fast inner product takes eight. Four
 * products fit in 16 bits if their positive weights add up to at most a limit, and their negative ones too.
 * Weights that are quantized with one scale for a tensor mostly do. For the others, the limit is doubled by
 * taking the top bit off the activations, which is seldom set after a ReLU.
 *
 * The weights and the top bits that are split off are listed as outliers, and multiplied one by one. */
#include "cpu/int8/widened.h"

#if defined(__x86_64__)

#include "cpu/int8/avx2.h"

enum { LIMIT_FOR_8_BITS = INT16_MAX / 255, LIMIT_FOR_7_BITS = INT16_MAX / 127 };
enum { VECTOR_BYTES = QUAD_BYTES / 2, OCTET = 2 * QUAD };
/* An outlier among the weights, or in a row, takes the time that this many quads save. */
enum { QUADS_FOR_OUTLIER = 3, QUADS_FOR_TOP_BIT = 12, MIN_QUADS = 8 };

/* Whether the pairs of two vectors of quads, each added to its like, are within the limit. */
WITH_AVX2 INLINE bool are_within(__m256i first, __m256i second, int64_t limit) {
    __m256i ones = _mm256_set1_epi8(1), zero = _mm256_setzero_si256();
    __m256i above = _mm256_add_epi16(_mm256_maddubs_epi16(ones, _mm256_max_epi8(first, zero)),
                                     _mm256_maddubs_epi16(ones, _mm256_max_epi8(second, zero)));
    __m256i below = _mm256_add_epi16(_mm256_maddubs_epi16(ones, _mm256_min_epi8(first, zero)),
                                     _mm256_maddubs_epi16(ones, _mm256_min_epi8(second, zero)));
    __m256i most = _mm256_max_epi16(above, _mm256_abs_epi16(below));
    return !_mm256_movemask_epi8(_mm256_cmpgt_epi16(most, _mm256_set1_epi16((int16_t)limit)));
}

/* Returns a bit for each byte of a row's granule that has its top bit set. */
WITH_AVX2 INLINE uint32_t top_bits(const uint8_t *row, int64_t at, int64_t quads) {
    uint32_t bits = (uint32_t)_mm_movemask_epi8(_mm_loadu_si128((const __m128i *)(row + at)));
    return at + ROW_GRANULE > quads * QUAD ? bits & ((1u << (quads * QUAD - at)) - 1) : bits;
}

/* A batch of rows takes half of its room. The other half lists its outliers, each in 32 bits. */
INLINE uint8_t *batch_at(const widened_tile *wide, int64_t first) {
    return (uint8_t *)(wide->rows + first * wide_row_length(wide->quads));
}

INLINE uint32_t *row_outliers(const widened_tile *wide, int64_t first, int64_t count) {
    return (uint32_t *)(batch_at(wide, first) + round_up(count, WIDE_ROWS) * wide_row_length(wide->quads));
}

/* So do a panel's weights. Their outliers are the numbers of vectors. */
INLINE int32_t *weight_outliers(const widened_tile *wide) {
    return (int32_t *)((int8_t *)wide->weights + (wide->quads + 1) * QUAD_BYTES);
}

WITH_AVX2 static void split_rows(const widened_tile *wide, const uint8_t *const *rows, int64_t first,
                                 int64_t count) {
    int64_t quads = wide->quads;
    bool has_7_bits = wide->limit == LIMIT_FOR_7_BITS;
    __m128i kept = _mm_set1_epi8(has_7_bits ? 127 : -1), *to = (__m128i *)batch_at(wide, first);
    uint32_t *start = row_outliers(wide, first, count), *outliers = start;
    for (int64_t row = 0; row < count; row += WIDE_ROWS) {
        for (int64_t at = 0; at < quads * QUAD; at += ROW_GRANULE) {
            __m128i any = _mm_setzero_si128();
            UNROLLED_FOR (int r = 0; r < WIDE_ROWS; r++) {
                __m128i bytes = _mm_loadu_si128((const __m128i *)(rows[row + r] + at));
                _mm_storeu_si128(to++, _mm_and_si128(bytes, kept));
                any = _mm_or_si128(any, bytes);
            }
            if (!has_7_bits || !_mm_movemask_epi8(any)) continue;
            for (int64_t r = row; r < min_i64(row + WIDE_ROWS, count); r++) {
                uint32_t place = (uint32_t)(at / QUAD * WIDE_BATCH + r);
                for (uint32_t bits = top_bits(rows[r], at, quads); bits; bits >>= QUAD, place += WIDE_BATCH) {
                    if (bits % 16) *outliers++ = place * 16 + bits % 16;
                }
            }
        }
    }
    wide->starts[first] = (int32_t)(outliers - start);
}

WITH_AVX2 static void split_panel(widened_tile *wide, const int8_t *weights, int32_t excess[PANEL]) {
    __m256i *to = (__m256i *)wide->weights, zero = _mm256_setzero_si256();
    int32_t *outliers = weight_outliers(wide);
    int64_t vectors = 2 * wide->quads, limit = wide->limit;
    for (int32_t octet = 0; octet < vectors; octet += 4) {
        UNROLLED_FOR (int32_t v = octet; v < octet + 2; v++) {
            __m256i first = load_256(weights + v * VECTOR_BYTES);
            __m256i second = v + 2 < vectors ? load_256(weights + (v + 2) * VECTOR_BYTES) : zero;
            if (__builtin_expect(!are_within(first, second, limit), 0)) {
                if (v + 2 < vectors) *outliers++ = v + 2, second = zero;
                if (!are_within(first, zero, limit)) *outliers++ = v, first = zero;
            }
            store_256(to + v, first);
            store_256(to + v + 2, second);
        }
    }
    wide->panel = weights;
    wide->outliers = outliers - weight_outliers(wide);
    memset(excess, 0, PANEL * sizeof *excess);
}

WITH_AVX2 INLINE __m256i add_pairs(__m256i sum, __m256i pairs) {
    return _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

WITH_AVX2 INLINE void add_octet(int rows, __m256i sums[WIDE_ROWS][2], const uint8_t *bytes,
                                const __m256i *weights) {
    __m256i right[4];
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        right[i] = load_256(weights + i);
        KEEP_IN_ORDER(right[i]);
    }
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        __m256i pairs[2], left = splat_pair(bytes + r * ROW_GRANULE);
        UNROLLED_FOR (int v = 0; v < 2; v++) {
            pairs[v] = _mm256_maddubs_epi16(left, right[v]);
            KEEP_IN_ORDER(pairs[v]);
        }
        left = splat_pair(bytes + r * ROW_GRANULE + QUAD);
        UNROLLED_FOR (int v = 0; v < 2; v++) {
            pairs[v] = _mm256_add_epi16(pairs[v], _mm256_maddubs_epi16(left, right[2 + v]));
            KEEP_IN_ORDER(pairs[v]);
        }
        UNROLLED_FOR (int v = 0; v < 2; v++) {
            sums[r][v] = add_pairs(sums[r][v], pairs[v]);
            KEEP_IN_ORDER(sums[r][v]);
        }
    }
}

WITH_AVX2 INLINE void multiply_row_block(int rows, const widened_tile *w, const uint8_t *bytes, __m256i *to) {
    __m256i sums[WIDE_ROWS][2];
    UNROLLED_FOR (int i = 0; i < 2 * rows; i++) sums[i / 2][i % 2] = _mm256_setzero_si256();
    const __m256i *weights = (__m256i *)w->weights;
    int64_t left = w->quads;
    for (; left > 2; left -= GRANULE_QUADS, bytes += BLOCK_GRANULE, weights += 2 * GRANULE_QUADS) {
        add_octet(rows, sums, bytes, weights);
        add_octet(rows, sums, bytes + OCTET, weights + 4);
    }
    if (left > 0) add_octet(rows, sums, bytes, weights);
    UNROLLED_FOR (int i = 0; i < 2 * rows; i++) store_256(to + i, sums[i / 2][i % 2]);
}

WITH_AVX2 INLINE void add_outlier(__m256i *sum, __m256i left, __m256i right) {
    store_256(sum, add_pairs(load_256(sum), _mm256_maddubs_epi16(left, right)));
}

/* Adds the products of one vector of weights, whose pairs are within the limit, to each row's sums. */
WITH_AVX2 INLINE void add_to_rows(const uint8_t *bytes, int64_t length, int64_t count, __m256i right,
                                  __m256i *sums) {
    for (; count > 0; count -= WIDE_ROWS, bytes += WIDE_ROWS * length, sums += 2 * WIDE_ROWS) {
        UNROLLED_FOR (int r = 0; r < WIDE_ROWS; r++)
            add_outlier(sums + 2 * r, splat_pair(bytes + r * ROW_GRANULE), right);
    }
}

WITH_AVX2 INLINE void add_weight_outliers(const widened_tile *w, const uint8_t *bytes, int64_t count,
                                          __m256i *sums) {
    int64_t length = wide_row_length(w->quads);
    for (int64_t i = 0; i < w->outliers; i++) {
        uint32_t v = (uint32_t)weight_outliers(w)[i], quad = v / 2;
        const uint8_t *left = bytes + quad / GRANULE_QUADS * BLOCK_GRANULE + quad % GRANULE_QUADS * QUAD;
        __m256i right = load_256(w->panel + v * VECTOR_BYTES);
        if (!are_within(right, _mm256_setzero_si256(), w->limit)) {
            __m256i part = _mm256_min_epi8(_mm256_max_epi8(right, _mm256_set1_epi8(-LIMIT_FOR_8_BITS / 2)),
                                           _mm256_set1_epi8(LIMIT_FOR_8_BITS / 2));
            add_to_rows(left, length, count, part, sums + v % 2);
            right = _mm256_sub_epi8(right, part);
        }
        add_to_rows(left, length, count, right, sums + v % 2);
    }
}

/* Two products of 128 fit in 16 bits, whatever the weights. */
WITH_AVX2 INLINE void add_row_outliers(const widened_tile *w, int64_t first, int64_t count, __m256i *sums) {
    const uint32_t *outliers = row_outliers(w, first, count);
    for (int64_t i = 0, end = w->starts[first]; i < end; i++) {
        uint32_t place = outliers[i] / 16, spread = outliers[i] % 16 * 0x10204080u & 0x80808080u;
        const int8_t *weights = w->panel + place / WIDE_BATCH * QUAD_BYTES;
        UNROLLED_FOR (int v = 0; v < 2; v++)
            add_outlier(sums + place % WIDE_BATCH * 2 + v, _mm256_set1_epi32((int32_t)spread),
                        load_256(weights + v * VECTOR_BYTES));
    }
}

WITH_AVX2 static void multiply_split_rows(widened_tile *wide, int64_t first, int64_t count, int32_t *to) {
    widened_tile w = *wide; /* a local, which the stores cannot alias */
    const uint8_t *bytes = batch_at(&w, first);
    __m256i *sums = (__m256i *)to;
    for (int64_t row = 0; row < count; row += WIDE_ROWS) {
        prefetch_next_panel(&w);
        const uint8_t *block = bytes + row * wide_row_length(w.quads);
        if (count - row == 1) {
            multiply_row_block(1, &w, block, sums + 2 * row);
        } else {
            multiply_row_block(WIDE_ROWS, &w, block, sums + 2 * row);
        }
    }
    add_weight_outliers(&w, bytes, count, sums);
    add_row_outliers(&w, first, count, sums);
    wide->prefetch = w.prefetch;
}

WITH_AVX2 static int64_t count_weight_outliers(const int8_t *weights, int64_t quads, int64_t limit) {
    int64_t count = 0;
    for (int64_t v = 0; v < quads / 2 * 2; v++) {
        const int8_t *first = weights + (v / 2 * 4 + v % 2) * VECTOR_BYTES;
        count += !are_within(load_256(first), load_256(first + QUAD_BYTES), limit);
    }
    return count;
}

WITH_AVX2 const widened_gemm *lite_choose_split_gemm(widened_tile *wide, const uint8_t *const *rows,
                                                     int64_t count, const int8_t *weights) {
    static const widened_gemm split = {
        .widen_rows = split_rows, .widen_panel = split_panel, .multiply_rows = multiply_split_rows};
    int64_t quads = wide->quads;
    if (quads < MIN_QUADS) return NULL;
    /* With more outliers than this, seven bits are likely to be the faster. */
    wide->limit = LIMIT_FOR_8_BITS;
    if (count_weight_outliers(weights, quads, wide->limit) * 3 * QUADS_FOR_OUTLIER <= quads) return &split;

    wide->limit = LIMIT_FOR_7_BITS;
    int64_t saved = quads - count_weight_outliers(weights, quads, wide->limit) * QUADS_FOR_OUTLIER;
    saved *= divide_up(count, WIDE_ROWS);
    for (int64_t row = 0; row < count && saved > 0; row += WIDE_ROWS) {
        for (int64_t at = 0; at < quads * QUAD; at += ROW_GRANULE) {
            for (uint32_t bits = top_bits(rows[row], at, quads); bits; bits &= bits - 1)
                saved -= QUADS_FOR_TOP_BIT;
        }
    }
    return saved > 0 ? &split : NULL;
}

#endif
