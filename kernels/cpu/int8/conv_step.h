/* What the algorithms of integer_conv share: the step, its im2col rows, and the epilogue that requantizes the
 * accumulators. */
#ifndef LITE_CPU_INT8_CONV_STEP_H
#define LITE_CPU_INT8_CONV_STEP_H

#include "cpu/gemm/gemm.h"
#include "cpu/int8/gemm.h"
#include "cpu/int8/im2col.h"
#include "cpu/int8/layer.h"

/* Each row may have a scale and a zero point of its own, which follow the operands of layer.h. */
enum { ROW_SCALES = OUT + 1, ROW_ZEROS };

typedef enum { IM2COL, WIDENED, WINOGRAD, AVX512_VNNI, GEMV } int8_algorithm;

typedef struct {
    struct {
        window window;
        int64_t groups, depth, columns, has_weight_zeros;
        layer_result result;
    } params;
    gemm_tiling tiling;
    int8_gemm gemm;
    int64_t batch_row_blocks, length, row_bytes, in_bytes, panel_bytes;
    int64_t plane_bytes; /* with AVX512_VNNI: the size of a plane of the patch, or 0 for no patch */
    bool is_pointwise, has_row_scales;
    int8_algorithm algorithm;
} integer_conv_step;

/* The constants of one panel's epilogue, computed once for each tile. */
typedef struct {
    panel_terms terms;
    vi offset[PANEL_VECTORS], zero[PANEL_VECTORS];
} panel_constants;

/* Chooses the algorithm for a step that has been checked, and plans it unless it is IM2COL. */
#define lite_plan_widened_conv PER_ISA(lite_plan_widened_conv)
int8_algorithm lite_plan_widened_conv(integer_conv_step *step, planner *plan);

#define lite_most_widened_conv_scratch PER_ISA(lite_most_widened_conv_scratch)
double lite_most_widened_conv_scratch(const integer_conv_step *step, const planner *plan);

#define lite_run_widened_conv PER_ISA(lite_run_widened_conv)
void lite_run_widened_conv(const integer_conv_step *step, const kernel_call *call, gemm_place at);

#if defined(LITE_BUILD_AVX2) || defined(LITE_BUILD_AVX512) || defined(LITE_BUILD_NEON)
#define HAS_INT8_GEMV
#define lite_suits_int8_gemv PER_ISA(lite_suits_int8_gemv)
bool lite_suits_int8_gemv(const integer_conv_step *step, const planner *plan);
#define lite_run_int8_gemv PER_ISA(lite_run_int8_gemv)
void lite_run_int8_gemv(const integer_conv_step *step, const kernel_call *call);
#endif

#define lite_total_of_row PER_ISA(lite_total_of_row)
int32_t lite_total_of_row(const uint8_t *row, int64_t length);

/* Points `rows` at what `count` output pixels of a group see. `spare` has room for a row each. */
#define lite_find_rows PER_ISA(lite_find_rows)
void lite_find_rows(const integer_conv_step *step, const kernel_call *call, int64_t group, int64_t first,
                    int64_t count, const uint8_t **rows, uint8_t *spare);

/* This is finish_row_block for a step whose rows have scales. */
#define lite_finish_scaled_rows PER_ISA(lite_finish_scaled_rows)
void lite_finish_scaled_rows(const integer_conv_step *step, const kernel_call *call,
                             const int8_microkernel_args *s, const panel_constants *constants, int64_t offset,
                             int64_t columns);

INLINE const char *packed_panel(const integer_conv_step *step, const kernel_call *call, int64_t group,
                                int64_t column) {
    int64_t panel = group * divide_up(step->params.columns, PANEL) + column / PANEL;
    return (const char *)call->operands[PACKED] + panel * step->panel_bytes;
}

INLINE void subtract_weight_zeros(int32_t sums[PANEL], const panel_constants *c, int32_t row_total) {
    FOR_PANEL(v)
    vi_store(sums + v * LANES, vi_sub(vi_load(sums + v * LANES), vi_mul(c->zero[v], vi_splat(row_total))));
}

/* Sizes the tiles, of which `t` says how many are wanted along each axis. */
INLINE void cut_into_tiles(planner *plan, int64_t groups, int64_t row_granule, gemm_tiling *t) {
    t->tile_rows = round_up(divide_up(t->rows, t->row_tiles), row_granule);
    t->tile_columns = round_up(divide_up(t->columns, t->column_tiles), PANEL);
    t->row_tiles = divide_up(t->rows, t->tile_rows);
    t->column_tiles = divide_up(t->columns, t->tile_columns);
    plan->tiles = groups * t->row_tiles * t->column_tiles;
}

INLINE void store_two_rows(const panel_constants *c, const requantizer *quant, const int32_t *sums,
                           uint8_t *to, int64_t stride, int64_t n) {
    enum { COUNT = 2 * PANEL_VECTORS };
    vi whole[COUNT];
    vf steps[COUNT];
    UNROLLED_FOR (int v = 0; v < COUNT; v++)
        whole[v] = vi_add(vi_load(sums + v * LANES), c->offset[v % PANEL_VECTORS]);
    UNROLLED_FOR (int v = 0; v < COUNT; v++) steps[v] = vf_from_integers(whole[v]);
    UNROLLED_FOR (int v = 0; v < COUNT; v++)
        steps[v] = vf_fused(steps[v], c->terms.scale[v % PANEL_VECTORS], c->terms.bias[v % PANEL_VECTORS]);
    store_two_panels(to, to + stride, n, quant, steps);
}

/* `kind` is a constant wherever this is inlined. `offset` is that of the row block's first result. */
INLINE void finish_row_block(int kind, const integer_conv_step *step, const kernel_call *call,
                             const int8_microkernel_args *s, const panel_constants *constants,
                             const requantizer *bytes, int64_t offset, int64_t columns) {
    if (kind == RESULT_FLOATS && step->has_row_scales) {
        lite_finish_scaled_rows(step, call, s, constants, offset, columns);
        return;
    }
    activation f = step->params.result.activation;
    requantizer quant = *bytes;
    int64_t stride = step->params.groups * step->params.columns, rows = s->row_count;
    const int32_t *all_sums = s->sums;
    void *out = call->operands[OUT];
    FOR_EACH_PANEL(column, n, 0, columns, {
        panel_constants c = constants[(uint64_t)column / PANEL];
        const int32_t *sums = all_sums + column * INT8_ROWS;
        int64_t row = 0, at = offset + column;
        for (; kind == RESULT_BYTES && row + 2 <= rows; row += 2, at += 2 * stride, sums += 2 * PANEL)
            store_two_rows(&c, &quant, sums, (uint8_t *)out + at, stride, n);
        for (; row < rows; row++, at += stride, sums += PANEL) {
            vi exact[PANEL_VECTORS];
            vf reals[PANEL_VECTORS];
            FOR_PANEL(v) exact[v] = vi_add(vi_load(sums + v * LANES), c.offset[v]);
            FOR_PANEL(v) reals[v] = vf_fused(vf_from_integers(exact[v]), c.terms.scale[v], c.terms.bias[v]);
            if (kind == RESULT_BYTES) store_steps((uint8_t *)out + at, n, &quant, reals);
            if (kind == RESULT_FLOATS) finish_floats(&f, call, at, n, reals);
            if (kind == RESULT_SUMS) memcpy((int32_t *)out + at, exact, (size_t)n * sizeof(int32_t));
        }
    });
    if (kind == RESULT_FLOATS) activate_rows(&f, (float *)out + offset, rows, columns, stride);
}

INLINE void prepare_panels(const integer_conv_step *step, const kernel_call *call, const char *packed,
                           gemm_place at, panel_constants *constants) {
    vi less_zero = vi_splat(-input_zero(call));
    for (int64_t column = 0; column < at.columns; column += PANEL, constants++, packed += step->panel_bytes) {
        const panel_header *header = (const panel_header *)packed;
        int64_t channel = at.batch_index * step->params.columns + at.column + column;
        constants->terms = terms_of_panel(&step->params.result, call, channel, at.columns - column);
        FOR_PANEL(v) constants->offset[v] = vi_mul(vi_load(header->total + v * LANES), less_zero);
        FOR_PANEL(v) constants->zero[v] = vi_load(header->zero + v * LANES);
    }
}

#endif
