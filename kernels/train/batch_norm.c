/* The passes of batch norm that go over the whole batch. */
#include "train/batch_norm.h"

#include <string.h>

#include "ops/rows.h"
#include "ops/unary.h"

enum { IN, GRADIENT, STATISTICS };

typedef struct {
    int64_t rows, channels, parts;
    activation clip;
} batch_params;

static int64_t plan_batch(planner *plan, const batch_params *p) {
    int64_t count = PRODUCT(plan, p->rows, p->channels);
    lite_require(plan, p->clip.function == UNARY_IDENTITY || p->clip.function == UNARY_CLIP,
                 "the activation is not a clip");
    lite_reads(plan, IN, count, sizeof(float));
    if (plan->given[GRADIENT]) {
        lite_reads(plan, GRADIENT, count, sizeof(float));
        lite_reads(plan, STATISTICS, PRODUCT(plan, STATISTIC_COUNT, p->channels), sizeof(float));
    }
    return count;
}

/* The gradient, where the clip let `x` through. */
INLINE vf unclipped(vf gradient, vf x, const float *statistics, int64_t channels, int64_t n, vf low,
                    vf high) {
    vf y = vf_fma(x, vf_load_upto(statistics + SCALE * channels, n),
                  vf_load_upto(statistics + SHIFT * channels, n));
    return vf_if_between(gradient, y, low, high);
}

/* batch_sums(in, gradient?, statistics?) -> sums[parts][SUM_COUNT][channels]
 *
 * The term is the gradient. Without one it is the input itself, less its rough mean. */

enum { SUMS = STATISTICS + 1 };
enum { ROWS_AT_ONCE = 4, PREFETCH_DISTANCE = 512 };

typedef struct {
    batch_params params;
} batch_sums_step;

static void plan_batch_sums(void *self, planner *plan) {
    const batch_params *p = &((batch_sums_step *)self)->params;
    plan_batch(plan, p);
    plan->tiles = plan_parts(plan, p->parts, p->rows);
    lite_writes(plan, SUMS, PRODUCT(plan, p->parts, SUM_COUNT, p->channels), sizeof(float));
    plan->scratch_bytes = PRODUCT(plan, p->channels, sizeof(float));
}

INLINE void add_rows(bool backward, int rows, const batch_params *p, const kernel_call *call, int64_t row,
                     float *sums) {
    int64_t channels = p->channels;
    const float *in = call->operands[IN], *gradient = call->operands[GRADIENT],
                *statistics = call->operands[STATISTICS];
    const float *centres = backward ? statistics + MEAN * channels : call->scratch;
    vf low = vf_splat(activation_low(&p->clip)), high = vf_splat(activation_high(&p->clip));
    FOR_EACH_VECTOR(i, n, channels, {
        vf centre = vf_load_upto(centres + i, n), plain = vf_zero(), weighted = vf_zero();
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            int64_t at = (row + r) * channels + i;
            if (r * LANES % (CACHE_LINE / sizeof(float)) == 0) {
                int64_t ahead = (row + rows) * channels + i * rows + r * LANES + PREFETCH_DISTANCE;
                prefetch_floats(in, ahead, 1);
                if (backward) prefetch_floats(gradient, ahead, 1);
            }
            vf x = vf_load_upto(in + at, n), centred = vf_sub(x, centre);
            vf term = backward ? unclipped(vf_load_upto(gradient + at, n), x, statistics + i, channels, n,
                                           low, high)
                               : centred;
            plain = vf_add(plain, term);
            weighted = vf_fma(term, centred, weighted);
        }
        float *plains = sums + PLAIN_SUM * channels + i, *weighteds = sums + WEIGHTED_SUM * channels + i;
        vf_store_upto(plains, vf_add(vf_load_upto(plains, n), plain), n);
        vf_store_upto(weighteds, vf_add(vf_load_upto(weighteds, n), weighted), n);
    });
}

INLINE void add_part(bool backward, const batch_params *p, const kernel_call *call, int64_t part) {
    float *sums = (float *)call->operands[SUMS] + part * SUM_COUNT * p->channels;
    memset(sums, 0, (size_t)(SUM_COUNT * p->channels) * sizeof(float));
    for (int64_t c = 0; c < p->channels && !backward; c++) {
        ((float *)call->scratch)[c] = rough_mean(call->operands[IN], p->rows, p->channels, c);
    }
    part_range rows = part_of(p->rows, p->parts, part);
    int64_t row = rows.first;
    for (; row + ROWS_AT_ONCE <= rows.end; row += ROWS_AT_ONCE)
        add_rows(backward, ROWS_AT_ONCE, p, call, row, sums);
    for (; row < rows.end; row++) add_rows(backward, 1, p, call, row, sums);
}

static void run_batch_sums(const void *self, const kernel_call *call, int64_t tile) {
    batch_params p = ((const batch_sums_step *)self)->params;
    if (call->operands[GRADIENT]) {
        add_part(true, &p, call, tile);
    } else {
        add_part(false, &p, call, tile);
    }
}

DEFINE_VECTOR_KERNEL(batch_sums);

/* batch_norm_grad(in, gradient, statistics, scale_gradient, bias_gradient) -> out */

enum { SCALE_GRADIENT = STATISTICS + 1, BIAS_GRADIENT, OUT };

typedef struct {
    batch_params params;
    int64_t per_tile;
} batch_norm_grad_step;

static void plan_batch_norm_grad(void *self, planner *plan) {
    batch_norm_grad_step *step = self;
    const batch_params *p = &step->params;
    lite_require(plan, plan->given[GRADIENT], "an operand is missing");
    lite_writes(plan, OUT, plan_batch(plan, p), sizeof(float));
    lite_reads(plan, SCALE_GRADIENT, p->channels, sizeof(float));
    lite_reads(plan, BIAS_GRADIENT, p->channels, sizeof(float));
    step->per_tile = lite_share_out(plan, p->rows, PRODUCT(plan, p->channels, 2), 1);
    plan->scratch_bytes = PRODUCT(plan, 2, p->channels, sizeof(float));
}

static void run_batch_norm_grad(const void *self, const kernel_call *call, int64_t tile) {
    const batch_norm_grad_step *step = self;
    int64_t rows = step->params.rows, channels = step->params.channels;
    const float *statistics = call->operands[STATISTICS];
    float *slopes = call->scratch, *offsets = slopes + channels;
    for (int64_t c = 0; c < channels; c++) {
        slopes[c] = ((float *)call->operands[SCALE_GRADIENT])[c] *
                    statistics[INVERSE_DEVIATION * channels + c] / (float)rows;
        offsets[c] = ((float *)call->operands[BIAS_GRADIENT])[c] / (float)rows;
    }
    vf low = vf_splat(activation_low(&step->params.clip)),
       high = vf_splat(activation_high(&step->params.clip));
    for (int64_t row = tile * step->per_tile, end = min_i64(row + step->per_tile, rows); row < end; row++) {
        const float *in = (float *)call->operands[IN] + row * channels;
        const float *gradient = (float *)call->operands[GRADIENT] + row * channels;
        float *out = (float *)call->operands[OUT] + row * channels;
        FOR_EACH_VECTOR(i, n, channels, {
            vf x = vf_load_upto(in + i, n),
               centred = vf_sub(x, vf_load_upto(statistics + MEAN * channels + i, n));
            vf g = unclipped(vf_load_upto(gradient + i, n), x, statistics + i, channels, n, low, high);
            g = vf_sub(g, vf_fma(centred, vf_load_upto(slopes + i, n), vf_load_upto(offsets + i, n)));
            vf_store_upto(out + i, vf_mul(g, vf_load_upto(statistics + SCALE * channels + i, n)), n);
        });
    }
}

DEFINE_VECTOR_KERNEL(batch_norm_grad);
