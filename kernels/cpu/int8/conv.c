/* integer_conv(in[n][y][x][groups][depth], packed, bias?, residual?, scale, zero?)
 *     -> out[n][y][x][groups][columns], and then the inputs row_scales[n][y][x]?, row_zeros[n][y][x]?
 *
 * The quantized convolution, on uint8 inputs and the packed weights of gemm.h. A matrix multiplication is a
 * convolution of one tap. This file chooses the algorithm, and has the general one: im2col and a GEMM. The
 * microkernel takes a block of output pixels through the whole depth. Their inputs are read in place where
 * they are contiguous, and gathered otherwise. With zero points a and w,
 *
 *     sum (x - a) (k - w) = sum x k - w sum x - a sum (k - w).
 *
 * The last sum is packed with the weights, and the second is needed only where some w is not 0. In dynamic
 * quantization each row has its own a, and a scale that multiplies the column's. */
#include <math.h>

#include "cpu/int8/avx512vnni.h"
#include "cpu/int8/conv_step.h"

/* Rows are gathered a batch ahead, since a load from several recent stores defeats store forwarding. */
enum { BATCH_ROW_BLOCKS = 8, BATCH_BYTES = 8192 };
/* Work is counted in quads. Rounding a sum costs as much as a few. */
enum { MIN_TILE_QUADS = 65536, ROUNDING_QUADS = 3, MIN_TILE_ROWS = 24, TILES_PER_THREAD = 2 };
enum { SUMS_BYTES = INT8_ROWS * PANEL * sizeof(int32_t) };

static bool is_pointwise(const window_axis *axis) {
    return axis->taps == 1 && axis->stride == 1 && axis->pad == 0 && axis->in == axis->out;
}

/* Threads share out rows where they can, so that each reads what it wrote in the layer before, and no row is
 * widened twice. */
static gemm_tiling plan_tiles(planner *plan, int64_t groups, int64_t rows, int64_t columns, int64_t quads) {
    int threads = plan->threads;
    plan->threads = 1;
    gemm_tiling t = lite_plan_gemm(plan, groups, rows, columns, quads);
    plan->threads = threads;
    if (plan->refusal || threads == 1) return t;
    double work = (double)(groups * rows * columns) * (double)(quads + ROUNDING_QUADS);
    int64_t wanted = (int64_t)fmin(work / MIN_TILE_QUADS, threads * TILES_PER_THREAD);
    while (wanted > 1 && (plan->tiles < wanted || (plan->tiles % threads && plan->tiles < 4 * wanted))) {
        if (rows / (t.row_tiles + 1) >= MIN_TILE_ROWS) {
            t.row_tiles++;
        } else if (columns / (t.column_tiles + 1) >= PANEL) {
            t.column_tiles++;
        } else {
            break;
        }
        plan->tiles = groups * t.row_tiles * t.column_tiles;
    }
    t.rows_first = rows < 4 * MIN_TILE_ROWS;
    cut_into_tiles(plan, groups, 1, &t);
    return t;
}

static void plan_row_scales(integer_conv_step *step, planner *plan, int64_t rows) {
    step->has_row_scales = plan->given[ROW_SCALES];
    if (!step->has_row_scales) return;
    lite_require(plan,
                 step->is_pointwise && step->params.groups == 1 && step->params.result.kind == RESULT_FLOATS,
                 "only a matrix multiplication that gives floats takes scales for its rows");
    lite_reads(plan, ROW_SCALES, rows, sizeof(float));
    lite_reads(plan, ROW_ZEROS, rows, 1);
}

static void plan_integer_conv(void *self, planner *plan) {
    integer_conv_step *step = self;
    const window *w = &step->params.window;
    int64_t groups = step->params.groups, columns = step->params.columns;
    window_counts counts = plan_window(plan, w);
    step->length = PRODUCT(plan, counts.taps, step->params.depth);
    step->in_bytes = PRODUCT(plan, counts.in_pixels, groups, step->params.depth);
    step->panel_bytes = plan_panel_bytes(plan, step->length);
    lite_reads(plan, IN, step->in_bytes, 1);
    lite_reads(plan, PACKED,
               PRODUCT(plan, groups, divide_up(PRODUCT(plan, columns), PANEL), step->panel_bytes / 4),
               sizeof(int32_t));
    plan_layer_result(plan, &step->params.result, PRODUCT(plan, groups, columns),
                      PRODUCT(plan, counts.out_pixels, groups, columns));
    step->is_pointwise = is_pointwise(&w->y) && is_pointwise(&w->x);
    plan_row_scales(step, plan, counts.out_pixels);
    step->tiling = plan_tiles(plan, groups, counts.out_pixels, columns, divide_up(step->length, QUAD));
    if (plan->refusal) return;
    step->gemm = lite_choose_int8_gemm(plan->isa);
    step->row_bytes = round_up(step->length + PIECE, PIECE);
#if defined(HAS_INT8_GEMV)
    step->algorithm = GEMV;
    if (lite_suits_int8_gemv(step, plan)) return;
#endif
#if defined(VNNI_TARGET)
    if (lite_plan_vnni_conv(step, plan)) return;
#endif
    step->algorithm = lite_plan_widened_conv(step, plan);
    if (step->algorithm != IM2COL) return;
    step->batch_row_blocks = min_i64(divide_up(BATCH_BYTES, INT8_ROWS * step->row_bytes), BATCH_ROW_BLOCKS);
    plan->scratch_bytes =
        step->tiling.tile_columns / PANEL * (int64_t)(sizeof(panel_constants) + SUMS_BYTES) +
        (step->batch_row_blocks + 2) * INT8_ROWS * step->row_bytes;
}

static double most_scratch_integer_conv(const void *self, const planner *plan) {
    const integer_conv_step *step = self;
    const window *w = &step->params.window;
    double length = most_taps(w) * (double)step->params.depth, row_bytes = length + 2 * PIECE;
    gemm_tile_bound tile =
        lite_largest_gemm_tile(plan, most_out_pixels(w), (double)step->params.columns, length);
    double most = tile.columns / PANEL * (sizeof(panel_constants) + SUMS_BYTES) + BATCH_BYTES +
                  3 * INT8_ROWS * row_bytes;
#if defined(VNNI_TARGET)
    most = fmax(most, lite_most_vnni_conv_scratch(w, row_bytes, tile));
#endif
    return fmax(most, lite_most_widened_conv_scratch(step, plan));
}

static void correct_for_weight_zeros(const int8_microkernel_args *s, const panel_constants *constants) {
    for (int64_t row = 0; row < s->row_count; row++) {
        int32_t total = lite_total_of_row(s->rows[row], s->depth);
        for (int64_t panel = 0; panel < s->panels; panel++)
            subtract_weight_zeros(s->sums + (panel * INT8_ROWS + row) * PANEL, constants + panel, total);
    }
}

/* `kind` is a constant wherever this is inlined. */
INLINE void convolve_tile(int kind, const integer_conv_step *step, const kernel_call *call, gemm_place at,
                          int8_microkernel_args *s, const panel_constants *constants, uint8_t *spare,
                          int64_t row_blocks) {
    int64_t groups = step->params.groups;
    const uint8_t *rows[(BATCH_ROW_BLOCKS + 1) * INT8_ROWS];
    requantizer quant = requantizer_of(&step->params.result.quant);
    int64_t height = at.rows / row_blocks, taller = at.rows % row_blocks, row = at.row;
    for (int64_t first = 0; first < row_blocks; first += step->batch_row_blocks) {
        int64_t end = min_i64(first + step->batch_row_blocks, row_blocks);
        int64_t count = (end - first) * height + min_i64(end, taller) - min_i64(first, taller);
        lite_find_rows(step, call, at.batch_index, row, count, rows, spare);
        const uint8_t **next = rows;
        for (int64_t index = first; index < end; index++, row += s->row_count, next += s->row_count) {
            memcpy(s->rows, next, sizeof s->rows);
            s->row_count = height + (index < taller);
            step->gemm.multiply(s);
            s->prefetch += s->prefetch_step * (uintptr_t)(s->panels * s->quads);
            if (step->params.has_weight_zeros) correct_for_weight_zeros(s, constants);
            finish_row_block(kind, step, call, s, constants, &quant,
                             (row * groups + at.batch_index) * step->params.columns + at.column, at.columns);
        }
    }
}

static void run_integer_conv(const void *self, const kernel_call *call, int64_t tile) {
    const integer_conv_step *step = self;
#if defined(HAS_INT8_GEMV)
    if (step->algorithm == GEMV) {
        lite_run_int8_gemv(step, call);
        return;
    }
#endif
    gemm_place at = locate_gemm_tile(&step->tiling, tile);
#if defined(VNNI_TARGET)
    if (step->algorithm == AVX512_VNNI) {
        lite_run_vnni_conv(step, call, at);
        return;
    }
#endif
    if (step->algorithm != IM2COL) {
        lite_run_widened_conv(step, call, at);
        return;
    }
    int64_t panels = divide_up(at.columns, PANEL), row_blocks = divide_up(at.rows, INT8_ROWS);
    const char *packed = packed_panel(step, call, at.batch_index, at.column);
    panel_constants *constants = call->scratch;
    uint8_t *spare = (uint8_t *)(constants + panels) + panels * SUMS_BYTES;
    prepare_panels(step, call, packed, at, constants);
    /* The microkernel's calls each prefetch a share of the next tile's weights. */
    int8_microkernel_args s = {
        .depth = step->length,
        .quads = divide_up(step->length, QUAD),
        .weights = (const int8_t *)packed + sizeof(panel_header),
        .panel_bytes = step->panel_bytes,
        .panels = panels,
        .ends_in_half = panels * PANEL - at.columns >= PANEL / 2,
        .sums = (int32_t *)(constants + panels),
        .scratch = spare + step->batch_row_blocks * INT8_ROWS * step->row_bytes,
        .prefetch = (uintptr_t)packed + (uintptr_t)(panels * step->panel_bytes),
        .prefetch_step = (uintptr_t)(row_blocks > 1 ? divide_up(QUAD_BYTES, row_blocks) : 0),
    };
    WITH_RESULT_KIND(step->params.result.kind, convolve_tile, step, call, at, &s, constants, spare,
                     row_blocks);
}

DEFINE_VECTOR_KERNEL_WITH_SCRATCH(56, integer_conv);
