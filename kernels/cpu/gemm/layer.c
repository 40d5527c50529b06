/* Plans and runs the GEMM of linear and conv. With compressed weights, many rows share the cost of
 * dequantizing a depth block into scratch. A few rows are bound by memory, so a GEMV dequantizes the weights
 * in registers instead. */
#include "cpu/gemm/layer.h"

#include "cpu/gemm/compressed_loads.h"
#include "runtime/choice.h"

/* Each number of rows has its own GEMV loops. The scalar build has only one, to stay small. */
enum { FEW_ROWS = LANES == 1 ? 1 : 4, MAX_VECTORS = 4 };

layer_plan lite_plan_layer(planner *plan, weight_form form, int64_t groups, int64_t rows, int64_t columns,
                           int64_t taps, int64_t depth) {
    layer_plan layer = {.matrix.form = form};
    compressed_matrix *m = &layer.matrix;
    int64_t length = PRODUCT(plan, taps, depth);
    m->words = plan_words(plan, form.format, length);
    lite_require(plan, form.block >= 0 && form.block <= depth, "the block size is out of range");
    lite_require(plan, form.offset >= -255 && form.offset <= 255, "the offset is out of range");
    lite_require(plan,
                 form.across >= 0 && form.across <= SIZE_LIMIT && form.across % PANEL == 0 &&
                     (!form.across || form.format >= WEIGHTS_8_BIT),
                 "blocks across rows must be whole panels of integers");
    lite_require(plan, !form.in_fp16 || form.format == WEIGHTS_FLOAT16,
                 "float16 products need float16 weights");
    lite_require(plan, HAS_COMPRESSED_WEIGHTS || form.format == WEIGHTS_FLOAT32,
                 LACKS("weights of 4 to 16 bits"));
    if (plan->refusal) return layer;

    if (form.format == WEIGHTS_FLOAT32) plan->row_floats = columns;
    m->span = form.block ? depth : length;
    m->form.block = form.block ? form.block : length;
    m->blocks = length / m->span * divide_up(m->span, m->form.block);
    m->zero_words = plan_words(plan, WEIGHTS_8_BIT, m->blocks);
    int64_t width = PRODUCT(plan, groups, plan_packed_size(plan, 1, columns));
    lite_reads(plan, PACKED, PRODUCT(plan, m->words, width), sizeof(int32_t));
    if (form.across) {
        m->blocks = divide_up(width, form.across);
        lite_reads(plan, SCALES, PRODUCT(plan, length, m->blocks), sizeof(float));
        lite_may_read(plan, ZEROS, PRODUCT(plan, length, m->blocks), sizeof(float));
    } else if (form.format >= WEIGHTS_FLOAT16 && !form.in_fp16) {
        lite_reads(plan, SCALES, PRODUCT(plan, m->blocks, width), sizeof(float));
        if (form.format >= WEIGHTS_8_BIT)
            lite_may_read(plan, ZEROS, PRODUCT(plan, m->zero_words, width), sizeof(int32_t));
    }

#if defined(BF16_TARGET)
    m->is_native = form.format == WEIGHTS_BFLOAT16 && lite_has_bf16(BF16_ISA);
#endif
#if defined(FP16_ISA)
    m->is_native |= form.in_fp16 && lite_has_fp16(FP16_ISA);
#endif
    layer.tiling =
        lite_plan_sized_gemm(plan, groups, rows, columns, length, m->is_native ? 2 : sizeof(float));
    if (form.format != WEIGHTS_FLOAT32 && !m->is_native)
        layer.scratch_bytes =
            PRODUCT(plan, min_i64(length, GEMM_DEPTH), layer.tiling.tile_columns, sizeof(float));
    return layer;
}

/* Where vector `v` from `column` on lies in its panel. It is a constant if the vectors fill whole panels. */
INLINE int64_t lane_of(int vectors, int64_t column, int v) {
    return ((vectors * LANES % PANEL ? column : 0) + v * LANES) & (PANEL - 1);
}

typedef vf few_sums[FEW_ROWS][MAX_VECTORS];

/* Adds to `totals` the products of `vectors` vectors of columns. Those past the tile take its last panel. */
INLINE void multiply_words(int format, int rows, int vectors, const gemm_tile *tile, int64_t column,
                           few_sums totals) {
    const compressed_matrix *m = tile->compressed;
    int64_t places[MAX_VECTORS], depth = tile->run_length;
    const int32_t *panels[MAX_VECTORS];
    const float *left[FEW_ROWS];
    UNROLLED_FOR (int r = 0; r < rows; r++) left[r] = tile->pointers[r];
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        places[v] = min_i64((column + v * LANES) & -PANEL, (tile->columns - 1) & -PANEL);
        panels[v] = panel_of(m, places[v]);
        places[v] += lane_of(vectors, column, v);
    }
    /* Each panel prefetches the one that the next iteration uses in its place. */
    uintptr_t ahead = (uintptr_t)(divide_up(vectors * LANES, PANEL) * m->words * PANEL) * sizeof(int32_t);

    for (int64_t start = 0, block = 0; start < depth; start += m->form.block, block++) {
        int64_t end = min_i64(depth, start + m->form.block);
        few_sums sums;
        vi zeros[MAX_VECTORS];
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            zeros[v] = zero_of(m, block, places[v]);
            UNROLLED_FOR (int r = 0; r < rows; r++) sums[r][v] = vf_zero();
        }
        FOR_EACH_NUMBER(k, at, index, format, start, end, {
            UNROLLED_FOR (int v = 0; v < vectors; v++) {
                if (index == 0 && v * LANES % PANEL == 0)
                    __builtin_prefetch((void *)((uintptr_t)(panels[v] + at) + ahead), 0, 2);
                vf number = unscaled(format, panels[v] + at, lane_of(vectors, column, v), index, zeros[v]);
                UNROLLED_FOR (int r = 0; r < rows; r++)
                    sums[r][v] = vf_fma(vf_splat(left[r][k]), number, sums[r][v]);
            }
        });
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            vf scale = scale_of(m, block, places[v]);
            UNROLLED_FOR (int r = 0; r < rows; r++) totals[r][v] = vf_fma(sums[r][v], scale, totals[r][v]);
        }
    }
}

static void store_totals(const gemm_tile *tile, int vectors, int64_t first, few_sums totals) {
    vf low = vf_splat(activation_low(&tile->activation)), high = vf_splat(activation_high(&tile->activation));
    for (int64_t r = 0; r < tile->rows; r++) {
        for (int64_t v = 0, column = first; v < vectors && column < tile->columns; v++, column += LANES) {
            int64_t n = tile->columns - column, at = r * tile->out_stride + column;
            vf sum = totals[r][v];
            if (tile->bias) sum = vf_add(sum, vf_load_upto(tile->bias + column, n));
            if (tile->initial) sum = vf_add(sum, vf_load_upto(tile->initial + at, n));
            vf_store_upto(tile->out + at, vf_clamp(sum, low, high), n);
        }
    }
}

INLINE void multiply_rows(int format, int rows, const gemm_tile *tile) {
    /* A single row needs more accumulators to hide the latency of a multiply-add. On NEON each row's element
     * takes a register too, so many rows would spill. */
    const int vectors = rows == 1 ? MAX_VECTORS : LANES == 4 && rows > 2 ? 2 : GEMM_VECTORS;
    for (int64_t column = 0; column < tile->columns; column += vectors * LANES) {
        few_sums totals;
        memset(totals, 0, (size_t)rows * sizeof *totals);
        multiply_words(format, rows, vectors, tile, column, totals);
        store_totals(tile, vectors, column, totals);
    }
}
_Static_assert((int)GEMM_VECTORS <= MAX_VECTORS, "room for a row's sums");

static void multiply_few_rows(const gemm_tile *tile) {
    UNROLLED_FOR (int format = WEIGHTS_FLOAT16; format < WEIGHTS_COUNT; format++) {
        UNROLLED_FOR (int rows = 1; rows <= FEW_ROWS; rows++) {
            if (tile->compressed->form.format == format && tile->rows == rows)
                multiply_rows(format, rows, tile);
        }
    }
    for (int64_t r = 0; r < tile->rows && needs_own_pass(&tile->activation); r++) {
        float *row = tile->out + r * tile->out_stride;
        lite_activate(&tile->activation, row, row, tile->columns);
    }
}

void lite_multiply_layer(const layer_plan *layer, const kernel_call *call, int64_t column, gemm_tile *tile) {
    tile->packed = (float *)call->operands[PACKED] + column * layer->matrix.words;
    tile->prefetch = layer->tiling.column_tiles > 1;
    tile->prefetches_out = layer->tiling.prefetches_out;
    if (!HAS_COMPRESSED_WEIGHTS || layer->matrix.form.format == WEIGHTS_FLOAT32) {
        lite_gemm(tile);
        return;
    }
    compressed_matrix m = layer->matrix;
    m.numbers = (const int32_t *)tile->packed;
    m.column = column;
    int64_t skipped = m.form.across ? 0 : column;
    m.scales = optional_at(call->operands[SCALES], skipped * m.blocks);
    m.zeros = (const int32_t *)optional_at(call->operands[ZEROS], skipped * m.zero_words);
    m.expanded = call->scratch;
    gemm_tile own = *tile;
    own.compressed = &m;
    /* The GEMV and the GEMM round differently, so the choice depends on the layer's rows and not on the
     * tile's. */
    if (layer->tiling.rows <= FEW_ROWS && m.span == tile->run_length && tile->runs == 1 && m.scales &&
        !m.form.across) {
        multiply_few_rows(&own);
    } else {
        lite_gemm(&own);
    }
}
