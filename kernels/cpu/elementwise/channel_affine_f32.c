/* channel_affine(in[rows][channels], scale[channels], shift[channels]) -> out = f(in * scale + shift) */
#include "cpu/common/rows.h"
#include "cpu/elementwise/unary.h"

enum { IN, SCALE, SHIFT, OUT };
/* An activation takes about this many floats at a time, while they are in the level 1 cache. */
enum { ACTIVATED = 2048 };

typedef struct {
    struct {
        int64_t rows, channels;
        activation activation;
    } params;
    int64_t per_tile;
} channel_affine_step;

static void plan_channel_affine(void *self, planner *plan) {
    channel_affine_step *step = self;
    int64_t channels = step->params.channels, count = PRODUCT(plan, step->params.rows, channels);
    plan_activation(plan, &step->params.activation);
    lite_reads(plan, IN, count, sizeof(float));
    lite_reads(plan, SCALE, channels, sizeof(float));
    lite_reads(plan, SHIFT, channels, sizeof(float));
    lite_writes(plan, OUT, count, sizeof(float));
    step->per_tile = lite_share_out(plan, step->params.rows, channels, 1);
}

static void run_channel_affine(const void *self, const kernel_call *call, int64_t tile) {
    const channel_affine_step *step = self;
    const activation *f = &step->params.activation;
    const float *scale = call->operands[SCALE], *shift = call->operands[SHIFT];
    vf low = vf_splat(activation_low(f)), high = vf_splat(activation_high(f));
    int64_t channels = step->params.channels, end = min_i64((tile + 1) * step->per_tile, step->params.rows);
    for (int64_t row = tile * step->per_tile, waiting = 0; row < end; row++) {
        const float *in = (float *)call->operands[IN] + row * channels;
        float *out = (float *)call->operands[OUT] + row * channels;
        FOR_EACH_VECTOR(i, n, channels, {
            vf y = vf_fma(vf_load_upto(in + i, n), vf_load_upto(scale + i, n), vf_load_upto(shift + i, n));
            vf_store_upto(out + i, vf_clamp(y, low, high), n);
        });
        if (!needs_own_pass(f) || ((waiting += channels) < ACTIVATED && row + 1 < end)) continue;
        lite_activate(f, out + channels - waiting, out + channels - waiting, waiting);
        waiting = 0;
    }
}

DEFINE_VECTOR_KERNEL(18, channel_affine);
