/* The small-K GEMM is weight-stationary: the weights of a few columns stay in the level 1 cache, while the
 * microkernel loops over all the rows. There is so little overhead between two register tiles that even a
 * depth of 16 runs near the peak. */
#include "cpu/gemm/small_k.h"

#include "cpu/gemm/stepping.h"

/* Where the register tile is two vectors wide, a single leftover vector would have too few accumulators to
 * keep the CPU busy. It joins the two before it, in a tile of fewer rows. */
#if defined(STEPS_POINTERS) /* there such tiles would spill */
enum { MAX_VECTORS = GEMM_VECTORS, MAX_ROWS = GEMM_ROWS };
#else
enum { MAX_VECTORS = GEMM_VECTORS == 2 ? 3 : GEMM_VECTORS, MAX_ROWS = 8 };
#endif
enum { WIDTH = GEMM_VECTORS * LANES, SHALLOW = 64, SUMS = GEMM_ROWS * GEMM_VECTORS };

/* AVX-512 uses fewer accumulators than it has registers, so that their stores overlap with the next register
 * tile. */
INLINE int height_for(int vectors) {
    return (int)min_i64(LANES == 16 ? 8 - vectors + (vectors == 1) : SUMS / vectors, MAX_ROWS);
}

/* All are constants where this is used. With `halves`, the last vector is at most half full. */
typedef struct {
    int vectors;
    bool gathers, halves;
} microkernel_shape;

/* The state of the multiplication of one group of columns. */
typedef struct {
    vf bias[MAX_VECTORS];
    const float *const *pointers;
    const int64_t *offsets;
    const float *packed, *initial;
    float *out;
    int64_t start, depth, panel_stride, out_stride, last_lanes;
    uintptr_t prefetch; /* only an address, since it may lie past the buffer */
    int64_t prefetch_lines;
    bool clip, prefetches_out;
    float low, high;
} small_k_state;

INLINE void add_products(int rows, microkernel_shape shape, vf sums[MAX_ROWS][MAX_VECTORS],
                         const small_k_state *s, const float *const *pointers) {
    const int vectors = shape.vectors;
    const float *left[MAX_ROWS], *packed = s->packed;
    UNROLLED_FOR (int r = 0; r < rows; r++) left[r] = pointers[r];
    int64_t k = s->start, end = k + s->depth, panel_stride = s->panel_stride;
#if defined(MULTIPLIES_BY_LANE)
    for (; !shape.gathers && rows <= GEMM_ROWS && k + LANES <= end; k += LANES, packed += LANES * PANEL)
        multiply_add_by_lanes(rows, vectors, 1, sums, left, k, packed, panel_stride);
    if (k == end) return;
#elif defined(STEPS_POINTERS)
    if (!shape.gathers) {
        multiply_stepping(rows, vectors, sums, left, packed, k, s->depth);
        return;
    }
#endif
    do {
        int64_t at = shape.gathers ? s->offsets[k] : k;
        vf right[MAX_VECTORS];
        UNROLLED_FOR (int v = 0; v < vectors; v++) right[v] = load_packed(packed, v, panel_stride);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            vf a = vf_splat(left[r][at]);
            UNROLLED_FOR (int v = 0; v < vectors; v++) {
                bool is_half = shape.halves && v == vectors - 1;
                sums[r][v] =
                    is_half ? vf_fma_lower(a, right[v], sums[r][v]) : vf_fma(a, right[v], sums[r][v]);
            }
        }
        packed += PANEL;
    } while (++k < end);
}

INLINE void store_sums(int rows, int vectors, vf sums[MAX_ROWS][MAX_VECTORS], float *out, int64_t stride,
                       int64_t last_lanes) {
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        if (r) out += stride;
        KEEP_STEPPING(out);
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            vf_store_upto(out + v * LANES, sums[r][v], v == vectors - 1 ? last_lanes : LANES);
    }
}

/* Computes `count` register tiles from `row` on. `rows` is a constant wherever this is inlined. */
INLINE void multiply_row_blocks(int rows, microkernel_shape shape, small_k_state *s, int64_t row,
                                int64_t count) {
    const int vectors = shape.vectors;
    const float *const *pointers = s->pointers + row, *const *end = pointers + count * rows;
    for (int64_t at = row * s->out_stride; pointers < end; pointers += rows, at += rows * s->out_stride) {
        vf sums[MAX_ROWS][MAX_VECTORS];
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            UNROLLED_FOR (int v = 0; v < vectors; v++) sums[r][v] = s->bias[v];
        }
        if (__builtin_expect(s->initial != NULL, 0)) {
            const float *initial = s->initial + at;
            UNROLLED_FOR (int r = 0; r < rows; r++) {
                if (r) initial += s->out_stride;
                KEEP_STEPPING(initial);
                UNROLLED_FOR (int v = 0; v < vectors; v++) {
                    vf before = vf_load_upto(initial + v * LANES, v == vectors - 1 ? s->last_lanes : LANES);
                    sums[r][v] = vf_add(sums[r][v], before);
                }
            }
        }
        for (int64_t line = 0; line < s->prefetch_lines; line++, s->prefetch += CACHE_LINE)
            __builtin_prefetch((void *)s->prefetch, 0, 2);
        for (int r = rows; __builtin_expect(s->prefetches_out, 0) && r < 2 * rows; r++)
            prefetch_to_write(s->out, at + r * s->out_stride, vectors * LANES);

        add_products(rows, shape, sums, s, pointers);

        if (s->clip) {
            vf low = vf_splat(s->low), high = vf_splat(s->high);
            UNROLLED_FOR (int r = 0; r < rows; r++) {
                UNROLLED_FOR (int v = 0; v < vectors; v++) sums[r][v] = vf_clamp(sums[r][v], low, high);
            }
        }
        if (!shape.halves && __builtin_expect(s->last_lanes == LANES, 1)) {
            store_sums(rows, vectors, sums, s->out + at, s->out_stride, LANES);
        } else {
            store_sums(rows, vectors, sums, s->out + at, s->out_stride, s->last_lanes % LANES);
        }
    }
}

INLINE void multiply_all_rows(microkernel_shape shape, small_k_state *s, int64_t rows) {
    const int height = height_for(shape.vectors);
    row_block_counts counts = count_row_blocks(rows, height);
    multiply_row_blocks(height, shape, s, 0, counts.full);
    multiply_row_blocks(height - 1, shape, s, counts.full * height, counts.shorter);
    multiply_row_blocks(1, shape, s, rows - counts.single, counts.single);
}

typedef void small_k_microkernel(small_k_state *s, int64_t rows);

#define MICROKERNEL(name, vectors, gathers, halves)                                                      \
    static void name(small_k_state *s, int64_t rows) {                                                   \
        multiply_all_rows((microkernel_shape){vectors <= MAX_VECTORS ? vectors : 1, gathers, halves}, s, \
                          rows);                                                                         \
    }
#define MICROKERNELS(name, vectors, halves)           \
    MICROKERNEL(plain_##name, vectors, false, halves) \
    MICROKERNEL(gathering_##name, vectors, true, halves)
MICROKERNELS(1, 1, false)
MICROKERNELS(2, 2, false)
MICROKERNELS(3, 3, false)
MICROKERNELS(4, 4, false)
#if defined(MULTIPLIES_HALVES)
MICROKERNELS(1_and_half, 2, true)
MICROKERNELS(2_and_half, 3, true)
#endif

static small_k_microkernel *function_for(int64_t columns, bool gathers) {
    static small_k_microkernel *const whole[2][4] = {
        {plain_1, plain_2, MAX_VECTORS > 2 ? plain_3 : NULL, MAX_VECTORS > 3 ? plain_4 : NULL},
        {gathering_1, gathering_2, MAX_VECTORS > 2 ? gathering_3 : NULL,
         MAX_VECTORS > 3 ? gathering_4 : NULL}};
#if defined(MULTIPLIES_HALVES)
    if (divide_up(columns, LANES / 2) == 3) return gathers ? gathering_1_and_half : plain_1_and_half;
    if (divide_up(columns, LANES / 2) == 5) return gathers ? gathering_2_and_half : plain_2_and_half;
#endif
    return whole[gathers][divide_up(columns, LANES) - 1];
}

/* Returns how many of the remaining columns to take next. It avoids leaving a single vector, which would be
 * bound by its loads. */
static int64_t next_columns(int64_t left) {
    if (left <= MAX_VECTORS * LANES) return left;
    return (int)LANES == PANEL && left <= WIDTH + LANES ? WIDTH - LANES : WIDTH;
}

bool lite_suits_small_k(int64_t rows, int64_t depth, int64_t columns) {
    int64_t vectors = divide_up(columns, LANES);
    bool is_narrow = vectors % GEMM_VECTORS && vectors < 6 * GEMM_VECTORS;
    return rows >= 4 * GEMM_ROWS && (depth <= SHALLOW || is_narrow);
}

void lite_gemm_small_k(const gemm_tile *tile, const int64_t *offsets, int64_t start, int64_t depth) {
    bool is_first = start == 0, is_last = start + depth == tile->run_length;
    small_k_state s = {
        .pointers = tile->pointers,
        .offsets = offsets,
        .start = start,
        .depth = depth,
        .panel_stride = panel_stride_of(tile),
        .out_stride = tile->out_stride,
        .clip = is_last && tile->activation.function == UNARY_CLIP,
        .prefetches_out = tile->prefetches_out,
        .low = activation_low(&tile->activation),
        .high = activation_high(&tile->activation),
    };
    for (int64_t column = 0, count; column < tile->columns; column += count) {
        count = next_columns(tile->columns - column);
        int64_t vectors = divide_up(count, LANES);
        for (int64_t v = 0; v < vectors; v++) {
            s.bias[v] = is_first && tile->bias
                            ? vf_load_upto(tile->bias + column + v * LANES, count - v * LANES)
                            : vf_zero();
        }
        s.packed = tile->packed + column / PANEL * s.panel_stride + start * PANEL + column % PANEL;
        s.out = tile->out + column;
        s.initial = is_first ? optional_at(tile->initial, column) : s.out;
        s.last_lanes = count - (vectors - 1) * LANES;
        /* Prefetches the next columns' weights. */
        s.prefetch =
            (uintptr_t)s.packed + (uintptr_t)(divide_up(count, PANEL) * s.panel_stride) * sizeof(float);
        s.prefetch_lines = tile->prefetch && !tile->packed_depth
                               ? divide_up(depth * divide_up(WIDTH, PANEL) * GEMM_ROWS, tile->rows)
                               : 0;
        if (tile->prefetches_rows) {
            int64_t floats = tile->rows * tile->run_length, height = height_for((int)vectors);
            int64_t next = floats + tile->rows * start + tile->rows * depth * column / tile->columns;
            s.prefetch = (uintptr_t)tile->pointers[0] + (uintptr_t)next * sizeof(float);
            s.prefetch_lines = divide_up(height * depth * count, tile->columns * PANEL);
        }
        function_for(count, offsets != NULL)(&s, tile->rows);
    }
    if (is_last) activate_rows(&tile->activation, tile->out, tile->rows, tile->columns, tile->out_stride);
}
