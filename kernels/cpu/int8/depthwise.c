/* integer_depthwise(in[n][y][x][channels], packed, bias?, residual?, scale, zero?) -> out[n][y][x][channels]
 *
 * The quantized depthwise convolution, on uint8 inputs. The weights, less their zero points, are packed as
 * floats, as for `depthwise`. A float holds the sum of so few products of bytes exactly, and floats multiply
 * as fast as 16-bit integers do.
 *
 * A band of rows is done a panel of channels at a time. Each input row is widened once, with its padding,
 * into a ring buffer that stays in the level 1 cache. */
#include "cpu/common/window.h"
#include "cpu/int8/depthwise_quads.h"
#include "cpu/int8/layer.h"

enum { SPAN = LANES == 1 ? 1 : 7 };
/* The taps are limited so that sums are exact: 256 x 255 x 255 is below 2^24. The other limits bound the
 * ring buffer. */
enum { MAX_AREA = 256, MAX_TAPS = 64, LONGEST_STRIDE = 8, LONGEST_DILATION = 32 };

typedef struct {
    struct {
        window window;
        int64_t channels;
        layer_result result;
    } params;
    int64_t width, band, bands, panels, panels_per_tile, panel_tiles;
    bool gives_one_pixel;
} integer_depthwise_step;

static void plan_integer_depthwise(void *self, planner *plan) {
    integer_depthwise_step *step = self;
    const window *w = &step->params.window;
    int64_t channels = step->params.channels;
    window_counts counts = plan_window(plan, w);
    lite_require(plan,
                 counts.taps <= MAX_AREA && w->y.taps <= MAX_TAPS && w->x.taps <= MAX_TAPS &&
                     w->x.stride <= LONGEST_STRIDE && w->x.dilation <= LONGEST_DILATION,
                 "the window is too large");
    lite_require(plan, step->params.result.kind != RESULT_SUMS, "it gives no sums");
    lite_reads(plan, IN, PRODUCT(plan, counts.in_pixels, channels), 1);
    lite_reads(plan, PACKED, plan_packed_size(plan, counts.taps, channels), sizeof(float));
    plan_layer_result(plan, &step->params.result, channels, PRODUCT(plan, counts.out_pixels, channels));
    if (plan->refusal) return;
    step->gives_one_pixel = w->y.out == 1 && w->x.out == 1 && step->params.result.kind == RESULT_BYTES;
    plan->tiles = w->batch;
    if (step->gives_one_pixel) return;
    step->width = (round_up(w->x.out, SPAN) - 1) * w->x.stride + (w->x.taps - 1) * w->x.dilation + 1;
    plan->scratch_bytes = PRODUCT(plan, w->y.taps, step->width, PANEL, sizeof(float));
    /* A band's bytes should stay in the level 2 cache from one panel to the next. */
    int64_t row_bytes = PRODUCT(plan, w->y.stride, w->x.in, channels) + w->x.out * channels;
    step->bands = divide_up(w->y.out, max_i64(plan->l2_bytes / 2 / row_bytes, 4));
    step->panels = divide_up(channels, PANEL);
    lite_share_out(plan, counts.out_pixels * step->panels, PANEL * (1 + counts.taps / 4), 1);
    int64_t wanted = divide_up(plan->tiles, w->batch);
    /* Threads share out whole cache lines of channels, and then more bands, whose edges are widened twice. */
    int64_t lines = divide_up(channels, CACHE_LINE), groups = min_i64(lines, divide_up(wanted, step->bands));
    step->panels_per_tile = divide_up(lines, max_i64(groups, 1)) * (CACHE_LINE / PANEL);
    step->panel_tiles = divide_up(step->panels, step->panels_per_tile);
    step->band = divide_up(w->y.out, max_i64(step->bands, min_i64(wanted / step->panel_tiles, w->y.out / 7)));
    step->bands = divide_up(w->y.out, step->band);
    plan->tiles = PRODUCT(plan, w->batch, step->bands, step->panel_tiles);
}

static double most_scratch_integer_depthwise(const void *self, const planner *plan) {
    (void)plan;
    const integer_depthwise_step *step = self;
    const window *w = &step->params.window;
    double width =
        ((double)w->x.out + SPAN) * (double)w->x.stride + (double)w->x.taps * (double)w->x.dilation;
    return (double)w->y.taps * width * PANEL * sizeof(float);
}

INLINE void widen_row(const integer_depthwise_step *step, const uint8_t *row, int64_t n, vi zero, float *to) {
    const window_axis *x = &step->params.window.x;
    int64_t channels = step->params.channels, pad = x->pad, end = min_i64(step->width, x->in + pad);
    for (int64_t i = max_i64(pad, 0); i < end; i++) {
        vf steps[PANEL_VECTORS];
        load_steps(row + (i - pad) * channels, n, zero, steps);
        store_floats(to + i * PANEL, PANEL, steps);
    }
}

/* The rows of the ring that one output row sees. */
typedef struct {
    const float *rows[MAX_TAPS], *weights;
    int64_t count;
} seen_rows;

/* `stride` is 0, or the window's as a constant. */
INLINE void convolve_row(int stride, const integer_depthwise_step *step, const kernel_call *call,
                         const seen_rows *seen, const panel_terms *terms, int64_t offset, int64_t n) {
    window_axis x = step->params.window.x;
    const layer_result *result = &step->params.result;
    int64_t channels = step->params.channels, apart = (stride ? stride : x.stride) * PANEL;
    requantizer quant = requantizer_of(&result->quant);
    uint8_t *bytes = result->kind == RESULT_BYTES ? call->operands[OUT] : NULL;
    for (int64_t first = 0; first < x.out; first += SPAN) {
        vf sums[SPAN][PANEL_VECTORS];
        UNROLLED_FOR (int p = 0; p < SPAN; p++) {
            FOR_PANEL(v) sums[p][v] = vf_zero();
        }
        const float *weights = seen->weights;
        for (int64_t i = 0; i < seen->count; i++) {
            const float *in = seen->rows[i] + first * apart;
            for (int64_t tap = 0; tap < x.taps; tap++, weights += PANEL, in += x.dilation * PANEL) {
                FOR_PANEL(v) {
                    vf weight = vf_load(weights + v * LANES);
                    UNROLLED_FOR (int p = 0; p < SPAN; p++)
                        sums[p][v] = vf_fma(vf_load(in + p * apart + v * LANES), weight, sums[p][v]);
                }
            }
        }
        UNROLLED_FOR (int p = 0; p < SPAN; p++) {
            if (first + p >= x.out) break;
            vf reals[PANEL_VECTORS];
            FOR_PANEL(v) reals[v] = vf_fused(sums[p][v], terms->scale[v], terms->bias[v]);
            if (bytes) {
                store_steps(bytes + offset + (first + p) * channels, n, &quant, reals);
            } else {
                finish_floats(&result->activation, call, offset + (first + p) * channels, n, reals);
            }
        }
    }
}

INLINE void convolve_band(int stride, const integer_depthwise_step *step, const kernel_call *call,
                          int64_t image, int64_t band, int64_t channel, int64_t n) {
    const window *w = &step->params.window;
    int64_t channels = step->params.channels, held[MAX_TAPS];
    const uint8_t *in = (uint8_t *)call->operands[IN] + image * w->y.in * w->x.in * channels + channel;
    const float *weights = (float *)call->operands[PACKED] + channel * w->y.taps * w->x.taps;
    panel_terms terms = terms_of_panel(&step->params.result, call, channel, n);
    vi zero = vi_splat(input_zero(call));
    for (int64_t slot = 0; slot < w->y.taps; slot++) held[slot] = -1;
    for (int64_t row = band * step->band, end = min_i64(row + step->band, w->y.out); row < end; row++) {
        tap_range down = taps_inside(&w->y, row);
        seen_rows seen;
        seen.count = down.end - down.first;
        seen.weights = weights + (seen.count ? down.first : 0) * w->x.taps * PANEL;
        int64_t y = down.origin + down.first * w->y.dilation,
                slot = seen.count ? y / w->y.dilation % w->y.taps : 0;
        for (int64_t i = 0; i < seen.count;
             i++, y += w->y.dilation, slot = slot + 1 < w->y.taps ? slot + 1 : 0) {
            float *wide = (float *)call->scratch + slot * step->width * PANEL;
            if (held[slot] != y) widen_row(step, in + y * w->x.in * channels, n, zero, wide);
            held[slot] = y;
            seen.rows[i] = wide;
        }
        convolve_row(stride, step, call, &seen, &terms,
                     (image * w->y.out + row) * w->x.out * channels + channel, n);
    }
}

/* An image that gives one pixel, as in a streaming model, has no use for the ring buffer. */
INLINE void convolve_pixel(const integer_depthwise_step *step, const kernel_call *call, int64_t image,
                           int64_t channel, int64_t n) {
    const window *w = &step->params.window;
    const layer_result *result = &step->params.result;
    int64_t channels = step->params.channels;
    const uint8_t *in = (uint8_t *)call->operands[IN] + image * w->y.in * w->x.in * channels + channel;
    const float *weights = (float *)call->operands[PACKED] + channel * w->y.taps * w->x.taps;
    tap_range down = taps_inside(&w->y, 0), across = taps_inside(&w->x, 0);
    vi zero = vi_splat(input_zero(call));
    vf sums[PANEL_VECTORS], steps[PANEL_VECTORS];
    FOR_PANEL(v) sums[v] = vf_zero();
    for (int64_t j = across.first; j < across.end; j++) {
        for (int64_t i = down.first; i < down.end; i++) {
            int64_t pixel = (down.origin + i * w->y.dilation) * w->x.in + across.origin + j * w->x.dilation;
            load_steps(in + pixel * channels, n, zero, steps);
            FOR_PANEL(v)
            sums[v] = vf_fma(steps[v], vf_load(weights + (i * w->x.taps + j) * PANEL + v * LANES), sums[v]);
        }
    }
    panel_terms terms = terms_of_panel(result, call, channel, n);
    requantizer quant = requantizer_of(&result->quant);
    FOR_PANEL(v) sums[v] = vf_fused(sums[v], terms.scale[v], terms.bias[v]);
    store_steps((uint8_t *)call->operands[OUT] + image * channels + channel, n, &quant, sums);
}

static void run_integer_depthwise(const void *self, const kernel_call *call, int64_t tile) {
    const integer_depthwise_step *step = self;
    const window *w = &step->params.window;
    const layer_result *result = &step->params.result;
    if (step->gives_one_pixel) {
        FOR_EACH_PANEL(channel, n, 0, step->params.channels, convolve_pixel(step, call, tile, channel, n););
        return;
    }
    int64_t channels = step->params.channels,
            first = tile % step->panel_tiles * step->panels_per_tile * PANEL;
    int64_t band = tile / step->panel_tiles % step->bands, image = tile / step->panel_tiles / step->bands;
    int64_t end = min_i64(first + step->panels_per_tile * PANEL, channels);
#if defined(QUADS_TARGET)
    if (has_quads() && result->kind == RESULT_BYTES && suits_quads(w)) {
        int64_t top = band * step->band;
        byte_band rows = {w, result, channels, image, top, min_i64(top + step->band, w->y.out)};
        while (first < end && lite_depthwise_by_quads(&rows, call, first)) first += BYTE_LANES;
        if (first >= end) return;
    }
#endif
    memset(call->scratch, 0, (size_t)(w->y.taps * step->width * PANEL) * sizeof(float)); /* for the padding */
    for (int64_t channel = first; channel < end; channel += PANEL) {
        if (end - channel >= PANEL && w->x.stride == 1) {
            convolve_band(1, step, call, image, band, channel, PANEL);
        } else if (end - channel >= PANEL && w->x.stride == 2) {
            convolve_band(2, step, call, image, band, channel, PANEL);
        } else {
            convolve_band(0, step, call, image, band, channel, min_i64(end - channel, PANEL));
        }
    }
    if (result->kind != RESULT_FLOATS || !needs_own_pass(&result->activation)) return;
    int64_t row = image * w->y.out + band * step->band,
            rows = min_i64(step->band, w->y.out - band * step->band);
    for (int64_t at = row * w->x.out; at < (row + rows) * w->x.out; at++) {
        float *out = (float *)call->operands[OUT] + at * channels + first;
        lite_activate(&result->activation, out, out, end - first);
    }
}

DEFINE_VECTOR_KERNEL_WITH_SCRATCH(57, integer_depthwise);
