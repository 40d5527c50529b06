/* depthwise(in[n][y][x][channels], packed, bias?) -> out[n][y][x][channels]. The weights are packed as a
 * matrix [taps][channels].
 *
 * A span of SPAN pixels in a row is summed in registers, a vector of channels at a time. For the common
 * windows each input vector is loaded once and feeds every pixel that sees it. */
#include "ops/pack.h"
#include "ops/unary.h"
#include "ops/window.h"

enum { IN, PACKED, BIAS, OUT };

/* Seven sums, five weights and an input fit in 16 registers. */
enum { SPAN = 7, MAX_FIXED_TAPS = 5 };

/* One span, with what is needed for all its channels. */
typedef struct {
    const float *in; /* the first input row that the window sees, at x = 0 */
    int64_t rows, row_stride, origin;
    const float *packed; /* the taps for that row */
    int64_t panel_stride, channels;
    const float *bias;
    float *out;
    int64_t pixels;
    window_axis x;
    float low, high;
} span;

typedef struct {
    struct {
        window window;
        int64_t channels;
        activation activation;
    } params;
    void (*inner)(const span *), (*edge)(const span *);
    int64_t per_tile;
} depthwise_step;

INLINE void add_fixed_row(int taps, int stride, bool edge, const span *s, vf sums[SPAN], const float *row,
                          const float *packed, int64_t n) {
    vf weights[MAX_FIXED_TAPS];
    UNROLLED_FOR (int tap = 0; tap < taps; tap++) weights[tap] = vf_load(packed + tap * PANEL);
    int64_t at = s->origin * s->channels;
    UNROLLED_FOR (int i = 0; i < (SPAN - 1) * stride + taps; i++, at += s->channels) {
        if (edge && !is_inside(&s->x, s->origin + i)) continue;
        vf value = vf_load_upto(row + at, n);
        UNROLLED_FOR (int tap = 0; tap < taps; tap++) {
            int p = (i - tap) / stride;
            if (i >= tap && (i - tap) % stride == 0 && p < SPAN)
                sums[p] = vf_fma(value, weights[tap], sums[p]);
        }
    }
}

INLINE void add_any_row(const span *s, vf sums[SPAN], const float *row, const float *packed, int64_t n) {
    for (int64_t tap = 0; tap < s->x.taps; tap++) {
        vf weight = vf_load(packed + tap * PANEL);
        int64_t x = s->origin + tap * s->x.dilation;
        UNROLLED_FOR (int p = 0; p < SPAN; p++, x += s->x.stride) {
            if (is_inside(&s->x, x))
                sums[p] = vf_fma(vf_load_upto(row + x * s->channels, n), weight, sums[p]);
        }
    }
}

/* `taps` is 0 for a window of any shape. Only an `edge` span may be short or see padding. */
INLINE void convolve_vector(int taps, int stride, bool edge, const span *s, int64_t channel, int64_t n) {
    vf sums[SPAN], bias = s->bias ? vf_load_upto(s->bias + channel, n) : vf_zero();
    UNROLLED_FOR (int p = 0; p < SPAN; p++) sums[p] = bias;
    const float *packed =
        s->packed + (uint64_t)channel / PANEL * (uint64_t)s->panel_stride + (uint64_t)channel % PANEL;
    for (int64_t y = 0; y < s->rows; y++) {
        const float *row = s->in + y * s->row_stride + channel;
        if (taps) {
            add_fixed_row(taps, stride, edge, s, sums, row, packed + y * taps * PANEL, n);
        } else {
            add_any_row(s, sums, row, packed + y * s->x.taps * PANEL, n);
        }
    }
    UNROLLED_FOR (int p = 0; p < SPAN; p++) {
        if (edge && p >= s->pixels) break;
        vf_store_upto(s->out + p * s->channels + channel,
                      vf_clamp(sums[p], vf_splat(s->low), vf_splat(s->high)), n);
    }
}

/* One vector's share of the next span's output, and of the input that the span below will be first to see. */
INLINE void prefetch_ahead(int stride, const span *s, int64_t channel) {
    if (LANES == 1 || !stride) return;
    prefetch_floats(s->out, SPAN * (s->channels + channel), SPAN * LANES);
    UNROLLED_FOR (int y = 0; y < stride; y++) {
        int64_t start = (s->rows + y) * s->row_stride + s->origin * s->channels;
        prefetch_floats(s->in, start + SPAN * stride * channel, SPAN * stride * LANES);
    }
}

INLINE void convolve_span(int taps, int stride, bool edge, const span *given) {
    span s = *given; /* a local, which stores to the output cannot alias */
    int64_t channel = 0;
    for (; channel + LANES <= s.channels; channel += LANES) {
        prefetch_ahead(stride, &s, channel);
        convolve_vector(taps, stride, edge, &s, channel, LANES);
    }
    if (channel < s.channels) convolve_vector(0, 0, true, &s, channel, s.channels - channel);
}

#define FIXED_WINDOWS(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2)
#define SPAN_FUNCTIONS(taps, stride)                                                              \
    static void inner_##taps##_##stride(const span *s) { convolve_span(taps, stride, false, s); } \
    static void edge_##taps##_##stride(const span *s) { convolve_span(taps, stride, true, s); }
FIXED_WINDOWS(SPAN_FUNCTIONS)

static void any_span(const span *s) { convolve_span(0, 0, true, s); }

static void plan_depthwise(void *self, planner *plan) {
    depthwise_step *step = self;
    const window *w = &step->params.window;
    int64_t channels = step->params.channels;
    window_counts counts = plan_window(plan, w);
    plan_activation(plan, &step->params.activation);
    lite_reads(plan, IN, PRODUCT(plan, counts.in_pixels, channels), sizeof(float));
    lite_reads(plan, PACKED, plan_packed_size(plan, counts.taps, channels), sizeof(float));
    lite_may_read(plan, BIAS, channels, sizeof(float));
    lite_writes(plan, OUT, PRODUCT(plan, counts.out_pixels, channels), sizeof(float));
    /* Offsets of rows and spans are worked out before they are known to be inside. */
    PRODUCT(plan, w->y.dilation, w->x.in, channels);
    PRODUCT(plan, w->x.out, w->x.stride, channels);
    if (w->x.pad && !plan->refusal) PRODUCT(plan, w->x.pad < 0 ? -w->x.pad : w->x.pad, channels);
    if (plan->refusal) return;
    step->per_tile =
        lite_share_out(plan, w->batch * w->y.out, PRODUCT(plan, w->x.out, channels, 1 + counts.taps / 4), 1);

    step->inner = step->edge = any_span;
#define CHOOSE(taps_, stride_)                                                \
    if (w->x.taps == taps_ && w->x.stride == stride_ && w->x.dilation == 1) { \
        step->inner = inner_##taps_##_##stride_;                              \
        step->edge = edge_##taps_##_##stride_;                                \
    }
    FIXED_WINDOWS(CHOOSE)
}

static void convolve_row(const depthwise_step *step, const kernel_call *call, int64_t out_row) {
    const window *w = &step->params.window;
    const activation *f = &step->params.activation;
    int64_t channels = step->params.channels;
    tap_range down = taps_inside(&w->y, out_row % w->y.out);
    int64_t rows = down.end - down.first, first_y = rows ? down.origin + down.first * w->y.dilation : 0;
    span s = {
        .in = (float *)call->operands[IN] + (out_row / w->y.out * w->y.in + first_y) * w->x.in * channels,
        .rows = rows,
        .row_stride = w->y.dilation * w->x.in * channels,
        .packed = (float *)call->operands[PACKED] + (rows ? down.first : 0) * w->x.taps * PANEL,
        .panel_stride = w->y.taps * w->x.taps * PANEL,
        .channels = channels,
        .bias = call->operands[BIAS],
        .x = w->x,
        .low = activation_low(f),
        .high = activation_high(f),
    };
    for (int64_t x = 0; x < w->x.out; x += SPAN) {
        s.origin = window_origin(&w->x, x);
        s.pixels = min_i64(SPAN, w->x.out - x);
        s.out = (float *)call->operands[OUT] + (out_row * w->x.out + x) * channels;
        int64_t last = window_origin(&w->x, x + SPAN - 1) + (w->x.taps - 1) * w->x.dilation;
        (s.pixels == SPAN && s.origin >= 0 && last < w->x.in ? step->inner : step->edge)(&s);
        if (needs_own_pass(f)) lite_activate(f, s.out, s.out, s.pixels * channels);
    }
}

static void run_depthwise(const void *self, const kernel_call *call, int64_t tile) {
    const depthwise_step *step = self;
    int64_t end = min_i64((tile + 1) * step->per_tile, step->params.window.batch * step->params.window.y.out);
    for (int64_t row = tile * step->per_tile; row < end; row++) convolve_row(step, call, row);
}

DEFINE_VECTOR_KERNEL(depthwise);
