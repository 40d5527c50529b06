/* A block of the packed matrix stays in the level 2 cache while strips of GEMM_ROWS rows, each in level 1,
 * pass over it. Meanwhile the strips prefetch the next block between them, since weights come from main
 * memory and small layers have too few rows to hide that otherwise. */
#include "ops/gemm.h"

enum {
    WIDTH = GEMM_VECTORS * LANES,
    WIDTH_PANELS = (WIDTH + PANEL - 1) / PANEL,
    COLUMN_GRANULE = WIDTH_PANELS * PANEL
};
/* Unrolled further, gcc spills sums and the AVX2 loop loses a fifth of its speed. */
enum { DEPTH_UNROLL = 2 };
/* So much of each of the next strip's rows is prefetched; from there the hardware has found the stream. */
enum { ROW_HEAD = 128 };
enum { MAX_TILE_ROWS = 32 * GEMM_ROWS };

/* A strip of rows against one depth block. */
typedef struct {
    const float *const *pointers;
    int64_t pointer_stride, runs, run_start, run_length;
    const float *packed;
    int64_t panel_stride;
    uintptr_t prefetch; /* for the first panel; only an address, since it may lie past the buffer */
    uintptr_t prefetch_step, prefetch_panel_stride;
    const float *bias, *initial;
    float *out;
    int64_t out_stride;
    bool clip;
    float low, high;
} strip;

/* Only a row's last vector can be short. */
INLINE int64_t lanes_in_use(int vector, int vectors, int64_t last_lanes) {
    return vector == vectors - 1 ? last_lanes : LANES;
}

INLINE void multiply_add(int rows, int vectors, vf sums[GEMM_ROWS][GEMM_VECTORS],
                         const float *const left[GEMM_ROWS], int64_t k, const float *packed,
                         int64_t panel_stride) {
    vf right[GEMM_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        right[v] = vf_load(packed + v * LANES / PANEL * panel_stride + v * LANES % PANEL);
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        vf a = vf_splat(left[r][k]);
        UNROLLED_FOR (int v = 0; v < vectors; v++) sums[r][v] = vf_fma(a, right[v], sums[r][v]);
    }
}

/* `rows` x `vectors` sums, held in registers: both are constants wherever this is inlined. */
INLINE void multiply_registers(int rows, int vectors, const strip *s, int64_t column, int64_t last_lanes) {
    vf sums[GEMM_ROWS][GEMM_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        vf bias = s->bias ? vf_load_upto(s->bias + column + v * LANES, lanes_in_use(v, vectors, last_lanes))
                          : vf_zero();
        UNROLLED_FOR (int r = 0; r < rows; r++) sums[r][v] = bias;
    }
    if (s->initial) {
        const float *initial = s->initial + column;
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            UNROLLED_FOR (int v = 0; v < vectors; v++) {
                vf before = vf_load_upto(initial + r * s->out_stride + v * LANES,
                                         lanes_in_use(v, vectors, last_lanes));
                sums[r][v] = vf_add(sums[r][v], before);
            }
        }
    }

    /* The next strip's. */
    UNROLLED_FOR (int r = 0; r < rows; r++)
        prefetch_floats(s->out, (rows + r) * s->out_stride + column, vectors * LANES);

    int64_t panel_stride = s->panel_stride, panel = (int64_t)((uint64_t)column / PANEL);
    const float *packed = s->packed + panel * panel_stride + (uint64_t)column % PANEL;
    uintptr_t prefetch = s->prefetch + (uintptr_t)panel * s->prefetch_panel_stride;
    for (int64_t run = 0; run < s->runs; run++) {
        const float *left[GEMM_ROWS];
        UNROLLED_FOR (int r = 0; r < rows; r++) left[r] = s->pointers[run * s->pointer_stride + r];
        int64_t k = s->run_start, end = k + s->run_length;
        for (; k + DEPTH_UNROLL <= end;
             k += DEPTH_UNROLL, packed += DEPTH_UNROLL * PANEL, prefetch += s->prefetch_step) {
            UNROLLED_FOR (int p = 0; p * PANEL < vectors * LANES; p++) {
                __builtin_prefetch((void *)(prefetch + (uintptr_t)p * s->prefetch_panel_stride), 0, 2);
            }
            UNROLLED_FOR (int u = 0; u < DEPTH_UNROLL; u++)
                multiply_add(rows, vectors, sums, left, k + u, packed + u * PANEL, panel_stride);
        }
        for (; k < end; k++, packed += PANEL)
            multiply_add(rows, vectors, sums, left, k, packed, panel_stride);
    }

    if (s->clip) {
        vf low = vf_splat(s->low), high = vf_splat(s->high);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            UNROLLED_FOR (int v = 0; v < vectors; v++) sums[r][v] = vf_clamp(sums[r][v], low, high);
        }
    }
    float *out = s->out + column;
    int64_t out_stride = s->out_stride;
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            vf_store_upto(out + r * out_stride + v * LANES, sums[r][v], lanes_in_use(v, vectors, last_lanes));
        }
    }
}

INLINE void multiply_strip(int rows, const strip *s, int64_t columns) {
    int64_t column = 0;
    for (; column + WIDTH <= columns; column += WIDTH)
        multiply_registers(rows, GEMM_VECTORS, s, column, LANES);
    int64_t vectors = divide_up(columns - column, LANES),
            last_lanes = columns - column - (vectors - 1) * LANES;
    UNROLLED_FOR (int v = 1; v <= GEMM_VECTORS; v++) {
        if (vectors == v) multiply_registers(rows, v, s, column, last_lanes);
    }
}

#define STRIP_FUNCTION(rows)                                              \
    static void multiply_##rows##_rows(const strip *s, int64_t columns) { \
        multiply_strip(rows < GEMM_ROWS ? rows : GEMM_ROWS, s, columns);  \
    }
STRIP_FUNCTION(1)
STRIP_FUNCTION(2)
STRIP_FUNCTION(3)
STRIP_FUNCTION(4)
STRIP_FUNCTION(5)
STRIP_FUNCTION(6)

static void (*const strip_functions[])(const strip *, int64_t) = {
    NULL,
    multiply_1_rows,
    multiply_2_rows,
    multiply_3_rows,
    multiply_4_rows,
    multiply_5_rows,
    multiply_6_rows,
};
_Static_assert(GEMM_ROWS < sizeof strip_functions / sizeof *strip_functions,
               "a strip function for each height");

/* Shares out what to prefetch among the panels, and a panel's share among the strips. `done` is the depth
 * before this block. */
static void aim_prefetch(strip *s, const gemm_tile *tile, int64_t strips, int64_t done, int64_t block) {
    int64_t depth = tile->runs * tile->run_length, panels = divide_up(tile->columns, PANEL);
    int64_t share = block * PANEL, panel_stride = depth * PANEL, start = done * PANEL;
    if (tile->upcoming) {
        share = panel_stride = divide_up(tile->upcoming_floats, panels);
        start = 0;
    } else if (done + block < depth) {
        start += share;
    } else if (tile->prefetch) {
        start = panels * panel_stride;
    }
    s->prefetch =
        (uintptr_t)(tile->upcoming ? tile->upcoming : tile->packed) + (uintptr_t)start * sizeof(float);
    s->prefetch_panel_stride = (uintptr_t)panel_stride * sizeof(float);
    s->prefetch_step = (uintptr_t)min_i64(
        CACHE_LINE, divide_up(share * DEPTH_UNROLL * (int64_t)sizeof(float), strips * block));
}

/* Multiplies all rows by `runs` whole runs from `run` on, or by a part of one. */
static void multiply_depth_block(const gemm_tile *tile, int64_t run, int64_t runs, int64_t start,
                                 int64_t length) {
    int64_t depth = tile->runs * tile->run_length, done = run * tile->run_length + start,
            block = runs * length;
    bool first = done == 0, last = done + block == depth;
    strip s = {
        .pointers = tile->pointers + run * tile->rows,
        .pointer_stride = tile->rows,
        .runs = runs,
        .run_start = start,
        .run_length = length,
        .packed = tile->packed + done * PANEL,
        .panel_stride = depth * PANEL,
        .bias = first ? tile->bias : NULL,
        .out_stride = tile->out_stride,
        .clip = last && tile->activation.function == UNARY_CLIP,
        .low = activation_low(&tile->activation),
        .high = activation_high(&tile->activation),
    };
    int64_t strips = divide_up(tile->rows, GEMM_ROWS);
    aim_prefetch(&s, tile, strips, done, block);

    /* Strips of even height: a last strip of one row would take nearly as long as a full one. */
    int64_t height = tile->rows / strips, taller = tile->rows % strips;
    for (int64_t index = 0, row = 0; index < strips; index++) {
        int64_t rows = height + (index < taller);
        s.out = tile->out + row * tile->out_stride;
        s.initial = first ? optional_at(tile->initial, row * tile->out_stride) : s.out;
        for (int64_t r = rows; r < min_i64(2 * rows, tile->rows - row); r++) {
            prefetch_floats(s.pointers[r], start, min_i64(length, ROW_HEAD));
        }
        strip_functions[rows](&s, tile->columns);
        for (int64_t r = 0; r < rows && last && needs_own_pass(&tile->activation); r++) {
            lite_activate(&tile->activation, s.out + r * s.out_stride, s.out + r * s.out_stride,
                          tile->columns);
        }
        s.pointers += rows;
        s.prefetch += s.prefetch_step * (uintptr_t)(block / DEPTH_UNROLL);
        row += rows;
    }
}

/* The size of the parts when `total` is cut evenly into as few as fit in `limit`. */
static int64_t even_part(int64_t total, int64_t limit, int64_t granule) {
    return round_up(divide_up(total, divide_up(total, max_i64(limit, granule))), granule);
}

void lite_gemm(const gemm_tile *tile) {
    int64_t length = min_i64(even_part(tile->run_length, GEMM_DEPTH, PANEL), tile->run_length);
    int64_t runs = length < tile->run_length ? 1 : even_part(tile->runs, GEMM_DEPTH / length, 1);
    for (int64_t run = 0; run < tile->runs; run += runs) {
        for (int64_t start = 0; start < tile->run_length; start += length) {
            multiply_depth_block(tile, run, min_i64(runs, tile->runs - run), start,
                                 min_i64(length, tile->run_length - start));
        }
    }
}

/* Fewer multiply-adds than this are not worth a tile of their own. */
enum { MIN_TILE_WORK = 8192 * LANES, TILES_PER_THREAD = 4 };

gemm_tiling lite_plan_gemm(planner *plan, int64_t products, int64_t rows, int64_t columns, int64_t depth) {
    gemm_tiling t = {rows, columns, 1, COLUMN_GRANULE, 1, 1, columns > rows};
    PRODUCT(plan, products, rows, columns);
    PRODUCT(plan, depth);
    if (plan->refusal) return t;

    /* A quarter of the cache for the block in use, and as much for the one on its way. */
    int64_t block_columns = plan->l2_bytes / 4 / (min_i64(depth, GEMM_DEPTH) * (int64_t)sizeof(float));
    int64_t row_tiles = divide_up(rows, MAX_TILE_ROWS);
    int64_t column_tiles = divide_up(columns, max_i64(block_columns / COLUMN_GRANULE, 1) * COLUMN_GRANULE);

    /* Cut further, along the larger operand, until every thread has several tiles. A product of very few
     * rows is bound by reading the matrix, and counts as a full strip. */
    double work = (double)products * (double)max_i64(rows, GEMM_ROWS) * (double)columns * (double)depth;
    int64_t wanted =
        plan->threads == 1 ? 1 : (int64_t)fmin(work / MIN_TILE_WORK, plan->threads * TILES_PER_THREAD);
    while (products * row_tiles * column_tiles < wanted ||
           (wanted > 1 && products * row_tiles * column_tiles % plan->threads &&
            products * row_tiles * column_tiles < 4 * wanted)) {
        bool rows_divide = rows / (row_tiles + 1) >= GEMM_ROWS,
             columns_divide = columns / (column_tiles + 1) >= COLUMN_GRANULE;
        if (!rows_divide && !columns_divide) break;
        if (rows_divide && (!columns_divide || rows / row_tiles > columns / column_tiles)) {
            row_tiles++;
        } else {
            column_tiles++;
        }
    }
    t.tile_rows = divide_up(rows, row_tiles);
    t.tile_columns = round_up(divide_up(columns, column_tiles), COLUMN_GRANULE);
    t.row_tiles = divide_up(rows, t.tile_rows);
    t.column_tiles = divide_up(columns, t.tile_columns);
    plan->tiles = products * t.row_tiles * t.column_tiles;
    return t;
}
