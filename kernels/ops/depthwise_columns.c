/* 3 x 3 depthwise layers where there are registers for all nine taps and for two rows of sums. A span of
 * pixels goes down the image, so each input is loaded once, and the stores are spread among the products. The
 * sums are in the order of depthwise.c's. */
#include "ops/depthwise.h"
#include "ops/pack.h"
#include "ops/rows.h"

#if defined(LITE_BUILD_AVX512)

enum { TAPS = 3, SPAN = 7 };
/* The rows of taps that an input row meets. */
enum { TOP = 1, MIDDLE = 2, BOTTOM = 4 };

static const _Alignas(CACHE_LINE) float padding[LANES];

/* A span of one vector of channels, on its way down. */
typedef struct {
    vf weights[TAPS][TAPS], bias, low, high;
    vf older[SPAN], newer[SPAN]; /* the sums that lack the bottom row of taps, and the middle one too */
    const float *in;             /* the second pixel that it sees, in the ring's first row */
    float *out;
    int64_t y, height, at, channels, row_floats, ring_floats, out_stride, out_row_stride;
    bool pads_left, pads_right;
} descent;

INLINE vf add_taps(vf sum, const vf inputs[TAPS], const vf weights[TAPS]) {
    UNROLLED_FOR (int x = 0; x < TAPS; x++) sum = vf_fma(inputs[x], weights[x], sum);
    return sum;
}

/* `stride` and `taps` are constants wherever this is inlined. `n` lanes are in use. */
INLINE void take_row(int stride, int taps, descent *d, int64_t n) {
    bool is_seen = (uint64_t)d->y++ < (uint64_t)d->height;
    const float *from = is_seen ? d->in + d->at : padding;
    int64_t step = is_seen ? d->channels : 0;
    if (is_seen && (d->at += d->row_floats) == d->ring_floats) d->at = 0;
    float *out = d->out;
    vf inputs[TAPS] = {vf_load_upto(d->pads_left ? padding : from - step, n), vf_load_upto(from, n)};
    UNROLLED_FOR (int p = 0; p < SPAN; p++) {
        UNROLLED_FOR (int x = p ? 0 : TAPS - 1; x < TAPS; x++) {
            if (x + stride < TAPS) {
                inputs[x] = inputs[x + stride];
                continue;
            }
            from = p == SPAN - 1 && x == TAPS - 1 && d->pads_right ? padding : from + step;
            KEEP_STEPPING(from);
            inputs[x] = vf_load_upto(from, n);
        }
        if (taps & BOTTOM) {
            vf_store_upto(out, vf_clamp(add_taps(d->older[p], inputs, d->weights[2]), d->low, d->high), n);
            if (p + 1 < SPAN) out += d->out_stride;
            KEEP_STEPPING(out);
        }
        if (taps & MIDDLE) d->older[p] = add_taps(d->newer[p], inputs, d->weights[1]);
        if (taps & TOP) d->newer[p] = add_taps(d->bias, inputs, d->weights[0]);
    }
    if (taps & BOTTOM && taps != BOTTOM) d->out += d->out_row_stride;
}

INLINE void descend(int stride, descent *d, int64_t rows, int64_t n) {
    take_row(stride, TOP, d, n);
    if (stride == 1) {
        take_row(stride, TOP | MIDDLE, d, n);
        for (int64_t row = 2; row < rows; row++) take_row(stride, TOP | MIDDLE | BOTTOM, d, n);
        take_row(stride, MIDDLE | BOTTOM, d, n);
    } else {
        for (;; take_row(stride, TOP | BOTTOM, d, n)) {
            take_row(stride, MIDDLE, d, n);
            if (--rows == 0) break;
        }
    }
    take_row(stride, BOTTOM, d, n);
}

INLINE void convolve_columns(int stride, const depthwise_plan *layer, const depthwise_slice *slice, int64_t y,
                             int64_t rows, float *out) {
    const window *w = &layer->window;
    int64_t top = window_origin(&w->y, y);
    descent d;
    d.low = vf_splat(activation_low(&layer->activation));
    d.high = vf_splat(activation_high(&layer->activation));
    d.height = w->y.in;
    d.channels = slice->channels;
    d.row_floats = w->x.in * d.channels;
    d.ring_floats = slice->held_rows * d.row_floats;
    d.out_stride = slice->out_stride;
    d.out_row_stride = w->x.out * d.out_stride;
    int64_t first_row = max_i64(top, 0) % slice->held_rows * d.row_floats;
    for (int64_t next = 0; next < w->x.out; next += SPAN) {
        /* The last span overlaps the one before it. */
        int64_t x = min_i64(next, w->x.out - SPAN), left = window_origin(&w->x, x);
        d.pads_left = left < 0;
        d.pads_right = left + (SPAN - 1) * stride + TAPS > w->x.in;
        FOR_EACH_VECTOR(channel, n, d.channels, {
            const float *packed = slice->packed + channel * TAPS * TAPS;
            UNROLLED_FOR (int tap = 0; tap < TAPS * TAPS; tap++)
                d.weights[tap / TAPS][tap % TAPS] = vf_load(packed + tap * PANEL);
            if (next == 0) prefetch_floats(packed, 2 * TAPS * TAPS * PANEL, TAPS * TAPS * PANEL);
            d.bias = slice->bias ? vf_load_upto(slice->bias + channel, n) : vf_zero();
            d.in = slice->in + (left + 1) * d.channels + channel;
            d.out = out + x * d.out_stride + channel;
            d.y = top;
            d.at = first_row;
            descend(stride, &d, rows, n);
        });
    }
}

bool lite_suits_columns(const window *w) {
    bool is_square = w->y.taps == TAPS && w->x.taps == TAPS && w->y.stride == w->x.stride;
    bool is_dense = w->x.stride <= 2 && w->y.dilation == 1 && w->x.dilation == 1;
    bool pads_little = w->x.pad <= 1 && window_origin(&w->x, w->x.out - 1) + TAPS <= w->x.in + 1;
    bool wastes_little = w->x.out >= SPAN && 8 * round_up(w->x.out, SPAN) <= 11 * w->x.out;
    return is_square && is_dense && pads_little && wastes_little;
}

void lite_depthwise_columns(const depthwise_plan *layer, const depthwise_slice *slice, int64_t y,
                            int64_t rows, float *out) {
    if (layer->window.x.stride == 1) {
        convolve_columns(1, layer, slice, y, rows, out);
    } else {
        convolve_columns(2, layer, slice, y, rows, out);
    }
}

#endif
