/* Products of many rows that are each one run. A few columns' weights stay in the level 1 cache, and sweep
 * down all the rows. That leaves so little to do between two strips that even a depth of 16 runs near the
 * peak. */
#include "ops/sweep.h"

/* Where two vectors fill the registers, a third that is left over would have too few sums to keep the CPU
 * busy. It joins the two before it, with fewer rows. */
enum { MOST_VECTORS = GEMM_VECTORS == 2 ? 3 : GEMM_VECTORS, WIDTH = GEMM_VECTORS * LANES };
enum { SHALLOW = 64, MOST_ROWS = 8, SUMS = GEMM_ROWS * GEMM_VECTORS };

#define HEIGHT_FOR(vectors) (SUMS / (vectors) < MOST_ROWS ? SUMS / (vectors) : MOST_ROWS)

/* Some columns of a product, and how far down they have come. */
typedef struct {
    vf bias[MOST_VECTORS];
    const float *const *pointers;
    const int64_t *offsets;
    const float *packed, *initial;
    float *out;
    int64_t start, depth, panel_stride, out_stride, last_lanes;
    uintptr_t prefetch; /* only an address, since it may lie past the buffer */
    int64_t prefetch_lines;
    bool clip, fetches_out;
    float low, high;
} sweep;

INLINE void add_products(int rows, int vectors, bool gathers, vf sums[MOST_ROWS][MOST_VECTORS],
                         const sweep *s, const float *const *pointers) {
    const float *left[MOST_ROWS], *packed = s->packed;
    UNROLLED_FOR (int r = 0; r < rows; r++) left[r] = pointers[r];
    int64_t k = s->start, end = k + s->depth, panel_stride = s->panel_stride;
#if defined(MULTIPLIES_BY_LANE)
    for (; !gathers && rows <= GEMM_ROWS && k + LANES <= end; k += LANES, packed += LANES * PANEL) {
        vf a[MOST_ROWS];
        UNROLLED_FOR (int r = 0; r < rows; r++) a[r] = vf_load(left[r] + k);
        UNROLLED_FOR (int u = 0; u < LANES; u++) {
            UNROLLED_FOR (int v = 0; v < vectors; v++) {
                vf right = load_packed(packed + u * PANEL, v, panel_stride);
                UNROLLED_FOR (int r = 0; r < rows; r++) sums[r][v] = vf_fma_lane(a[r], u, right, sums[r][v]);
            }
        }
    }
    if (k == end) return;
#endif
    do {
        int64_t at = gathers ? s->offsets[k] : k;
        vf right[MOST_VECTORS];
        UNROLLED_FOR (int v = 0; v < vectors; v++) right[v] = load_packed(packed, v, panel_stride);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            vf a = vf_splat(left[r][at]);
            UNROLLED_FOR (int v = 0; v < vectors; v++) sums[r][v] = vf_fma(a, right[v], sums[r][v]);
        }
        packed += PANEL;
    } while (++k < end);
}

INLINE void store_sums(int rows, int vectors, vf sums[MOST_ROWS][MOST_VECTORS], float *out, int64_t stride,
                       int64_t last_lanes) {
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        if (r) out += stride;
        KEEP_STEPPING(out);
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            vf_store_upto(out + v * LANES, sums[r][v], v == vectors - 1 ? last_lanes : LANES);
    }
}

/* `count` strips from `row` on. The first three arguments are constants wherever this is inlined. */
INLINE void multiply_strips(int rows, int vectors, bool gathers, sweep *s, int64_t row, int64_t count) {
    const float *const *pointers = s->pointers + row, *const *end = pointers + count * rows;
    for (int64_t at = row * s->out_stride; pointers < end; pointers += rows, at += rows * s->out_stride) {
        vf sums[MOST_ROWS][MOST_VECTORS];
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
        for (int r = rows; __builtin_expect(s->fetches_out, 0) && r < 2 * rows; r++)
            prefetch_to_write(s->out, at + r * s->out_stride, vectors * LANES);

        add_products(rows, vectors, gathers, sums, s, pointers);

        if (s->clip) {
            vf low = vf_splat(s->low), high = vf_splat(s->high);
            UNROLLED_FOR (int r = 0; r < rows; r++) {
                UNROLLED_FOR (int v = 0; v < vectors; v++) sums[r][v] = vf_clamp(sums[r][v], low, high);
            }
        }
        if (__builtin_expect(s->last_lanes == LANES, 1)) {
            store_sums(rows, vectors, sums, s->out + at, s->out_stride, LANES);
        } else {
            store_sums(rows, vectors, sums, s->out + at, s->out_stride, s->last_lanes % LANES);
        }
    }
}

INLINE void sweep_down(int vectors, bool gathers, sweep *s, int64_t rows) {
    const int height = HEIGHT_FOR(vectors);
    strip_counts counts = count_strips(rows, height);
    multiply_strips(height, vectors, gathers, s, 0, counts.full);
    multiply_strips(height - 1, vectors, gathers, s, counts.full * height, counts.shorter);
    multiply_strips(1, vectors, gathers, s, rows - counts.lone, counts.lone);
}

#define SWEEP_FUNCTION(name, vectors, gathers)                               \
    static void name(sweep *s, int64_t rows) {                               \
        sweep_down(vectors <= MOST_VECTORS ? vectors : 1, gathers, s, rows); \
    }
#define SWEEP_FUNCTIONS(vectors) \
    SWEEP_FUNCTION(plain_##vectors, vectors, false) SWEEP_FUNCTION(gathering_##vectors, vectors, true)
SWEEP_FUNCTIONS(1)
SWEEP_FUNCTIONS(2)
SWEEP_FUNCTIONS(3)
SWEEP_FUNCTIONS(4)
static void (*const sweep_functions[2][4])(sweep *, int64_t) = {
    {plain_1, plain_2, plain_3, plain_4}, {gathering_1, gathering_2, gathering_3, gathering_4}};

bool lite_suits_sweep(int64_t rows, int64_t depth, int64_t columns) {
    int64_t vectors = divide_up(columns, LANES);
    bool is_narrow = vectors % GEMM_VECTORS && vectors < 6 * GEMM_VECTORS;
    return rows >= 4 * GEMM_ROWS && (depth <= SHALLOW || is_narrow);
}

void lite_sweep(const gemm_tile *tile, const int64_t *offsets, int64_t start, int64_t depth) {
    bool is_first = start == 0, is_last = start + depth == tile->run_length;
    sweep s = {
        .pointers = tile->pointers,
        .offsets = offsets,
        .start = start,
        .depth = depth,
        .panel_stride = panel_stride_of(tile),
        .out_stride = tile->out_stride,
        .clip = is_last && tile->activation.function == UNARY_CLIP,
        .fetches_out = tile->fetches_out,
        .low = activation_low(&tile->activation),
        .high = activation_high(&tile->activation),
    };
    for (int64_t column = 0, count; column < tile->columns; column += count) {
        count = tile->columns - column <= MOST_VECTORS * LANES ? tile->columns - column : WIDTH;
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
        /* The next columns' weights. */
        s.prefetch =
            (uintptr_t)s.packed + (uintptr_t)(divide_up(count, PANEL) * s.panel_stride) * sizeof(float);
        s.prefetch_lines = tile->prefetch && !tile->packed_depth
                               ? divide_up(depth * divide_up(WIDTH, PANEL) * GEMM_ROWS, tile->rows)
                               : 0;
        if (tile->fetches_rows) {
            int64_t floats = tile->rows * tile->run_length, height = HEIGHT_FOR(vectors);
            int64_t next = floats + tile->rows * start + tile->rows * depth * column / tile->columns;
            s.prefetch = (uintptr_t)tile->pointers[0] + (uintptr_t)next * sizeof(float);
            s.prefetch_lines = divide_up(height * depth * count, tile->columns * PANEL);
        }
        sweep_functions[offsets != NULL][vectors - 1](&s, tile->rows);
    }
    if (is_last) activate_rows(&tile->activation, tile->out, tile->rows, tile->columns, tile->out_stride);
}
