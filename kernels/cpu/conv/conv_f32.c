/* conv(in[n][y][x][groups][depth], packed, bias?, residual?) -> out[n][y][x][groups][columns]
 *
 * With `is_planar` the input is [n][depth][y][x]. Compressed weights have their scales and zeros after `out`.
 *
 * Unless Winograd or direct convolution suits it, it is an indirect GEMM (Dukhan's indirect convolution):
 * each output pixel has a pointer into the input for each tap, and padding points at zeros. With few channels
 * such runs would be too short, so a whole row of taps is then one run, and only the rows that cross a side
 * of the image are copied. */
#include <string.h>

#include "cpu/conv/direct.h"
#include "cpu/conv/winograd.h"
#include "cpu/gemm/layer.h"
#include "runtime/choice.h"

enum { SHORT_RUN = 32 };

typedef struct {
    struct {
        window window;
        int64_t groups, depth, columns;
        activation activation;
        weight_form form;
        int64_t is_planar;
    } params;
    layer_plan layer;
    enum { INDIRECT, WINOGRAD, DIRECT } algorithm;
    union {
        winograd_plan winograd;
        direct_plan direct;
    };
    bool runs_are_rows;
    int64_t runs, run_length;
} conv_step;

static void plan_conv(void *self, planner *plan) {
    conv_step *step = self;
    const window *w = &step->params.window;
    int64_t groups = step->params.groups, depth = step->params.depth, columns = step->params.columns;
    window_counts counts = plan_window(plan, w);
    int64_t row_length = PRODUCT(plan, counts.taps, depth),
            outputs = PRODUCT(plan, counts.out_pixels, groups, columns);
    plan_activation(plan, &step->params.activation);
    lite_reads(plan, IN, PRODUCT(plan, counts.in_pixels, groups, depth), sizeof(float));
    lite_may_read(plan, BIAS, PRODUCT(plan, groups, columns), sizeof(float));
    lite_may_read(plan, RESIDUAL, outputs, sizeof(float));
    lite_writes(plan, OUT, outputs, sizeof(float));
    step->layer =
        lite_plan_layer(plan, step->params.form, groups, counts.out_pixels, columns, counts.taps, depth);
    if (plan->refusal) return;

    bool is_planar = step->params.is_planar;
    if (step->params.form.format == WEIGHTS_FLOAT32 && (groups == 1 || !is_planar)) {
        step->winograd = (winograd_plan){*w, groups, depth, columns, .activation = step->params.activation};
        if (!is_planar && lite_plan_winograd(plan, &step->winograd)) {
            lite_require(plan, HAS_WINOGRAD, LACKS("Winograd convolution"));
            step->algorithm = WINOGRAD;
            return;
        }
        step->direct =
            (direct_plan){*w, groups, depth, columns, step->params.activation, .is_planar = is_planar};
        if (lite_plan_direct(plan, &step->direct)) {
            step->algorithm = DIRECT;
            return;
        }
    }
    lite_require(plan, !is_planar, "a planar input needs a small, dense window of float32 weights");

    step->runs_are_rows = depth < SHORT_RUN && groups == 1 && w->x.dilation == 1 && w->x.taps > 1;
    step->runs = step->runs_are_rows ? w->y.taps : counts.taps;
    step->run_length = row_length / step->runs;
    int64_t pointers = PRODUCT(plan, step->runs, step->layer.tiling.tile_rows);
    int64_t floats = PRODUCT(plan, step->run_length, step->runs_are_rows ? 1 + pointers : 1);
    plan->scratch_bytes =
        step->layer.scratch_bytes + pointers * (int64_t)sizeof(float *) + floats * (int64_t)sizeof(float);
}

static double most_scratch_conv(const void *self, const planner *plan) {
    const conv_step *step = self;
    const window *w = &step->params.window;
    double taps = most_taps(w), depth = (double)step->params.depth;
    gemm_tile_bound tile =
        lite_largest_gemm_tile(plan, most_out_pixels(w), (double)step->params.columns, taps * depth);
    double floats = taps * (depth + fmin(depth, SHORT_RUN) * tile.rows);
    double indirect = most_layer_scratch(step->params.form, tile) + taps * tile.rows * sizeof(float *) +
                      floats * sizeof(float);
    return fmax(indirect, fmax(lite_most_winograd_scratch(w, step->params.depth),
                               lite_most_direct_scratch(w, step->params.depth)));
}

static void point_at_taps(const conv_step *step, const float *in, gemm_place at, const float **pointers,
                          const float *zeros) {
    window w = step->params.window;
    int64_t channels = step->params.groups * step->params.depth;
    pixel p = pixel_at(&w, at.row);
    for (int64_t row = 0; row < at.rows; row++, next_pixel(&w, &p)) {
        const float **pointer = pointers + row;
        for (int64_t i = 0, y = window_origin(&w.y, p.y); i < w.y.taps; i++, y += w.y.dilation) {
            for (int64_t j = 0, x = window_origin(&w.x, p.x); j < w.x.taps;
                 j++, x += w.x.dilation, pointer += at.rows) {
                bool inside = is_inside(&w.y, y) && is_inside(&w.x, x);
                *pointer = inside ? in + ((p.image * w.y.in + y) * w.x.in + x) * channels : zeros;
            }
        }
    }
}

static void point_at_rows(const conv_step *step, const float *in, gemm_place at, const float **pointers,
                          float *zeros) {
    window w = step->params.window;
    int64_t channels = step->params.depth;
    float *spare = zeros;
    pixel p = pixel_at(&w, at.row);
    for (int64_t row = 0; row < at.rows; row++, next_pixel(&w, &p)) {
        tap_range across = taps_inside(&w.x, p.x);
        int64_t taps = across.end - across.first;
        const float **pointer = pointers + row;
        for (int64_t i = 0, y = window_origin(&w.y, p.y); i < w.y.taps;
             i++, y += w.y.dilation, pointer += at.rows) {
            *pointer = zeros;
            if (!is_inside(&w.y, y) || taps == 0) continue;
            *pointer = in + ((p.image * w.y.in + y) * w.x.in + across.origin + across.first) * channels;
            if (taps == w.x.taps) continue;
            spare += step->run_length;
            memset(spare, 0, (size_t)step->run_length * sizeof(float));
            memcpy(spare + across.first * channels, *pointer, (size_t)(taps * channels) * sizeof(float));
            *pointer = spare;
        }
    }
}

static void run_indirect(const conv_step *step, const kernel_call *call, int64_t tile) {
    gemm_place at = locate_gemm_tile(&step->layer.tiling, tile);
    const float **pointers = (void *)((char *)call->scratch + step->layer.scratch_bytes);
    float *zeros = memset(pointers + step->runs * at.rows, 0, (size_t)step->run_length * sizeof(float));
    const float *in = (float *)call->operands[IN] + at.batch_index * step->params.depth;
    if (step->runs_are_rows) {
        point_at_rows(step, in, at, pointers, zeros);
    } else {
        point_at_taps(step, in, at, pointers, zeros);
    }

    int64_t columns = step->params.columns, channels = step->params.groups * columns;
    int64_t channel = at.batch_index * columns + at.column, offset = at.row * channels + channel;
    gemm_tile gemm = {
        .pointers = pointers,
        .rows = at.rows,
        .runs = step->runs,
        .run_length = step->run_length,
        .columns = at.columns,
        .bias = optional_at(call->operands[BIAS], channel),
        .initial = optional_at(call->operands[RESIDUAL], offset),
        .out = (float *)call->operands[OUT] + offset,
        .out_stride = channels,
        .activation = step->params.activation,
    };
    lite_multiply_layer(&step->layer, call, at.batch_index * round_up(columns, PANEL) + at.column, &gemm);
}

static void run_conv(const void *self, const kernel_call *call, int64_t tile) {
    const conv_step *step = self;
    if (HAS_WINOGRAD && step->algorithm == WINOGRAD) lite_run_winograd(&step->winograd, call, tile);
    if (step->algorithm == DIRECT) lite_run_direct(&step->direct, call, tile);
    if (step->algorithm == INDIRECT) run_indirect(step, call, tile);
}

DEFINE_VECTOR_KERNEL_WITH_SCRATCH(15, conv);
