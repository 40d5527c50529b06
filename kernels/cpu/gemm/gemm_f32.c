/* The cache-blocked GEMM, after Goto and van de Geijn. A block of packed weights stays in the level 2 cache,
 * and the microkernel multiplies it by GEMM_ROWS rows at a time, which stay in level 1. Each call also
 * prefetches a share of the next block of weights: they come from main memory, and small layers have too few
 * rows to hide that latency otherwise.
 *
 * lite_gemm hands a single row to the GEMV, and shallow or narrow matrices to the small-K GEMM. */
#include "cpu/gemm/gemm.h"

#include "cpu/gemm/compressed.h"
#include "cpu/gemm/gemv.h"
#include "cpu/gemm/microkernel.h"
#include "cpu/gemm/small_k.h"
#include "runtime/choice.h"
#include "simd/narrow.h"

enum { WIDTH_PANELS = (WIDTH + PANEL - 1) / PANEL, COLUMN_GRANULE = WIDTH_PANELS * PANEL };
/* This many floats of each upcoming row are prefetched. The hardware prefetcher then follows the stream. */
enum { ROW_HEAD = 128 };
enum { MAX_TILE_ROWS = 36 * GEMM_ROWS };

DEFINE_MICROKERNELS;

/* Spreads the prefetching over the panels, and each panel's over the row blocks. `done` is the depth before
 * this depth block, and `steps` the number of the microkernel's iterations through it. */
static void aim_prefetch(microkernel_args *s, const gemm_tile *tile, int64_t row_blocks, int64_t done,
                         int64_t block, int64_t steps) {
    int64_t depth = tile->runs * tile->run_length, panels = divide_up(tile->columns, PANEL);
    int64_t share = block * PANEL, panel_stride = panel_stride_of(tile), start = done * PANEL;
    if (tile->compressed) {
        int shift = log_per_word(tile->compressed->form.format);
        share >>= shift;
        start >>= shift;
        panel_stride = tile->compressed->words * PANEL;
    }
    if (tile->upcoming) {
        share = panel_stride = divide_up(tile->upcoming_floats, panels);
        start = 0;
    } else if (done + block < depth || (tile->packed_depth && tile->prefetch)) {
        start += share;
    } else if (tile->prefetch) {
        start = panels * panel_stride;
    }
    s->prefetch =
        (uintptr_t)(tile->upcoming ? tile->upcoming : tile->packed) + (uintptr_t)start * sizeof(float);
    s->prefetch_panel_stride = (uintptr_t)panel_stride * sizeof(float);
    s->prefetch_step = (uintptr_t)min_i64(
        CACHE_LINE, divide_up(share * DEPTH_UNROLL * (int64_t)sizeof(float), row_blocks * steps));
}

/* Points the microkernel at a compressed depth block, dequantized unless the CPU multiplies it natively.
 * Returns the number of iterations that the microkernel takes through it. */
static int64_t take_compressed(microkernel_args *s, const gemm_tile *tile, int64_t done, int64_t block) {
    const compressed_matrix *matrix = tile->compressed;
    if (matrix->is_native) {
        /* A row of float16 is half a row of words. */
        s->packed =
            tile->packed + (matrix->form.format == WEIGHTS_FLOAT16 ? done * (PANEL / 2) : done / 2 * PANEL);
        s->panel_stride = matrix->words * PANEL;
        return divide_up(block, 2);
    }
    lite_dequantize_block(matrix, done, block, tile->columns);
    s->packed = matrix->expanded;
    s->panel_stride = block * PANEL;
    return block;
}

static void multiply_in_16_bits(const microkernel_args *s, const gemm_tile *tile, int64_t rows,
                                int64_t done) {
#if defined(BF16_TARGET)
    if (tile->compressed->is_native && tile->compressed->form.format == WEIGHTS_BFLOAT16) {
        lite_microkernel_bf16(s, rows, tile->columns, done % 2);
        return;
    }
#endif
#if defined(FP16_ISA)
    if (tile->compressed->is_native) {
        lite_microkernel_f16(s, rows, tile->columns);
        return;
    }
#endif
    (void)done;
    lite_microkernel_rounded(s, rows, tile->columns, tile->compressed->form.format, microkernels[rows]);
}

/* Multiplies all rows by `runs` whole runs from `run` on, or by a part of one. */
static void multiply_depth_block(const gemm_tile *tile, int64_t run, int64_t runs, int64_t start,
                                 int64_t length) {
    int64_t depth = tile->runs * tile->run_length, done = run * tile->run_length + start,
            block = runs * length;
    bool first = done == 0, last = done + block == depth;
    microkernel_args s = {
        .pointers = tile->pointers + run * tile->rows,
        .pointer_stride = tile->rows,
        .runs = runs,
        .run_start = start,
        .run_length = length,
        .packed = tile->compressed ? NULL : tile->packed + done * PANEL,
        .panel_stride = panel_stride_of(tile),
        .bias = first ? tile->bias : NULL,
        .out_stride = tile->out_stride,
        .prefetches_out = tile->prefetches_out,
        .clip = last && tile->activation.function == UNARY_CLIP,
        .low = activation_low(&tile->activation),
        .high = activation_high(&tile->activation),
    };
    int64_t row_blocks = divide_up(tile->rows, GEMM_ROWS);
    bool is_compressed = HAS_COMPRESSED_WEIGHTS && tile->compressed;
    int64_t steps = is_compressed ? take_compressed(&s, tile, done, block) : block;
    bool in_16_bits = is_compressed && rounds_rows(&tile->compressed->form);
    aim_prefetch(&s, tile, row_blocks, done, block, steps);

    /* The row blocks have even heights, since a last block of one row would take nearly as long as a full
     * one. */
    int64_t height = tile->rows / row_blocks, taller = tile->rows % row_blocks;
    for (int64_t index = 0, row = 0; index < row_blocks; index++) {
        int64_t rows = height + (index < taller);
        s.out = tile->out + row * tile->out_stride;
        s.initial = first ? optional_at(tile->initial, row * tile->out_stride) : s.out;
        for (int64_t r = rows; r < min_i64(2 * rows, tile->rows - row); r++) {
            prefetch_floats(s.pointers[r], start, min_i64(length, ROW_HEAD));
        }
        if (in_16_bits) {
            multiply_in_16_bits(&s, tile, rows, done);
        } else {
            microkernels[rows](&s, tile->columns);
        }
        if (last) activate_rows(&tile->activation, s.out, rows, tile->columns, s.out_stride);
        s.pointers += rows;
        s.prefetch += s.prefetch_step * (uintptr_t)(steps / DEPTH_UNROLL);
        row += rows;
    }
}

/* The size of the parts when `total` is cut evenly into as few as fit in `limit`. */
static int64_t even_part(int64_t total, int64_t limit, int64_t granule) {
    return round_up(divide_up(total, divide_up(total, max_i64(limit, granule))), granule);
}

void lite_gemm(const gemm_tile *tile) {
    if (tile->rows == 1 && tile->runs == 1 && !tile->compressed) {
        lite_gemv_packed(tile);
        return;
    }
    int64_t length = min_i64(even_part(tile->run_length, GEMM_DEPTH, 2 * PANEL), tile->run_length);
    int64_t runs = length < tile->run_length ? 1 : even_part(tile->runs, GEMM_DEPTH / length, 1);
    bool is_small_k = tile->runs == 1 && !tile->compressed && !tile->upcoming &&
                      lite_suits_small_k(tile->rows, tile->run_length, tile->columns);
    for (int64_t run = 0; run < tile->runs; run += runs) {
        for (int64_t start = 0; start < tile->run_length; start += length) {
            int64_t part = min_i64(length, tile->run_length - start);
            if (is_small_k) {
                lite_gemm_small_k(tile, NULL, start, part);
            } else {
                multiply_depth_block(tile, run, min_i64(runs, tile->runs - run), start, part);
            }
        }
    }
}

gemm_tiling lite_plan_gemm(planner *plan, int64_t batch_size, int64_t rows, int64_t columns, int64_t depth) {
    return lite_plan_sized_gemm(plan, batch_size, rows, columns, depth, sizeof(float));
}

gemm_tiling lite_plan_sized_gemm(planner *plan, int64_t batch_size, int64_t rows, int64_t columns,
                                 int64_t depth, int64_t weight_size) {
    gemm_tiling t = {rows, columns, 1, COLUMN_GRANULE, 1, 1, columns > rows, false};
    PRODUCT(plan, batch_size, rows, columns);
    PRODUCT(plan, depth);
    if (plan->refusal) return t;

    t.prefetches_out = is_far(plan, batch_size * rows * columns);
    /* A quarter of the cache is for the block in use, and another for the one being prefetched. */
    int64_t block_columns = plan->l2_bytes / 4 / (min_i64(depth, GEMM_DEPTH) * weight_size);
    int64_t row_tiles = divide_up(rows, MAX_TILE_ROWS);
    int64_t column_tiles = divide_up(columns, max_i64(block_columns / COLUMN_GRANULE, 1) * COLUMN_GRANULE);

    /* Cut further, along the larger operand, until every thread has several tiles. A GEMM of very few rows is
     * bound by reading the weights, and costs as much as one of GEMM_ROWS. */
    double work = (double)batch_size * (double)max_i64(rows, GEMM_ROWS) * (double)columns * (double)depth;
    int64_t wanted = lite_tiles_for(plan, work / LANES);
    while (batch_size * row_tiles * column_tiles < wanted ||
           (wanted > 1 && batch_size * row_tiles * column_tiles % plan->threads &&
            batch_size * row_tiles * column_tiles < 4 * wanted)) {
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
    plan->tiles = batch_size * t.row_tiles * t.column_tiles;
    return t;
}

gemm_tile_bound lite_largest_gemm_tile(const planner *plan, double rows, double columns, double depth) {
    double room = (double)plan->l2_bytes / 4 / sizeof(float), block_depth = fmin(depth, GEMM_DEPTH);
    double widest = fmin(columns + COLUMN_GRANULE, fmax(room, COLUMN_GRANULE));
    return (gemm_tile_bound){fmin(rows, MAX_TILE_ROWS), widest,
                             fmin(widest * block_depth, fmax(room, COLUMN_GRANULE * block_depth))};
}
