/* The steps of batch norm that finish the parts' sums, in double precision, a channel at a time. */
#include <math.h>

#include "train/batch_norm.h"

typedef struct {
    int64_t rows, channels, parts;
    double epsilon;
} finish_params;

enum { SUMS };

static void plan_finish(planner *plan, const finish_params *p) {
    lite_reads(plan, SUMS, PRODUCT(plan, plan_parts(plan, p->parts, p->rows), SUM_COUNT, p->channels),
               sizeof(float));
    plan->scratch_bytes = PRODUCT(plan, SUM_COUNT, p->channels, sizeof(double));
}

/* totals[SUM_COUNT][channels], in scratch. */
static const double *add_parts(const finish_params *p, const kernel_call *call) {
    const float *sums = call->operands[SUMS];
    double *totals = call->scratch;
    int64_t count = SUM_COUNT * p->channels;
    for (int64_t i = 0; i < count; i++) totals[i] = 0;
    for (int64_t part = 0; part < p->parts; part++) {
        for (int64_t i = 0; i < count; i++) totals[i] += sums[part * count + i];
    }
    return totals;
}

/* batch_statistics(sums, in, gamma, beta, mean, variance, momentum[1]) -> statistics, new_mean, new_variance
 *
 * The running variance takes in the unbiased estimate, as in PyTorch. */

enum { IN = SUMS + 1, GAMMA, BETA, OLD_MEAN, OLD_VARIANCE, MOMENTUM, STATISTICS, NEW_MEAN, NEW_VARIANCE };

typedef struct {
    finish_params params;
} batch_statistics_step;

static void plan_batch_statistics(void *self, planner *plan) {
    const finish_params *p = &((batch_statistics_step *)self)->params;
    plan_finish(plan, p);
    lite_reads(plan, IN, PRODUCT(plan, p->rows, p->channels), sizeof(float));
    for (int operand = GAMMA; operand <= OLD_VARIANCE; operand++)
        lite_reads(plan, operand, p->channels, sizeof(float));
    lite_reads(plan, MOMENTUM, 1, sizeof(float));
    lite_writes(plan, STATISTICS, PRODUCT(plan, STATISTIC_COUNT, p->channels), sizeof(float));
    lite_writes(plan, NEW_MEAN, p->channels, sizeof(float));
    lite_writes(plan, NEW_VARIANCE, p->channels, sizeof(float));
}

static void run_batch_statistics(const void *self, const kernel_call *call, int64_t tile) {
    (void)tile;
    const finish_params *p = &((const batch_statistics_step *)self)->params;
    const double *totals = add_parts(p, call);
    const float *in = call->operands[IN], *gamma = call->operands[GAMMA], *beta = call->operands[BETA];
    const float *old_mean = call->operands[OLD_MEAN], *old_variance = call->operands[OLD_VARIANCE];
    float *statistics = call->operands[STATISTICS], *new_mean = call->operands[NEW_MEAN],
          *new_variance = call->operands[NEW_VARIANCE];
    double rows = (double)p->rows, momentum = *(float *)call->operands[MOMENTUM];
    for (int64_t c = 0, channels = p->channels; c < channels; c++) {
        double offset = totals[PLAIN_SUM * channels + c] / rows;
        double mean = rough_mean(in, p->rows, channels, c) + offset;
        double variance = totals[WEIGHTED_SUM * channels + c] / rows - offset * offset;
        if (variance < 0) variance = 0;
        double inverse_deviation = 1 / sqrt(variance + p->epsilon), scale = gamma[c] * inverse_deviation;
        statistics[MEAN * channels + c] = (float)mean;
        statistics[INVERSE_DEVIATION * channels + c] = (float)inverse_deviation;
        statistics[SCALE * channels + c] = (float)scale;
        statistics[SHIFT * channels + c] = (float)(beta[c] - mean * scale);
        new_mean[c] = (float)(old_mean[c] + momentum * (mean - old_mean[c]));
        new_variance[c] =
            (float)(old_variance[c] + momentum * (variance * rows / fmax(rows - 1, 1) - old_variance[c]));
    }
}

DEFINE_KERNEL(lite_kernel_batch_statistics, batch_statistics);

/* batch_weight_grad(sums, statistics) -> gamma_gradient, beta_gradient */

enum { SAVED_STATISTICS = SUMS + 1, GAMMA_GRADIENT, BETA_GRADIENT };

typedef batch_statistics_step batch_weight_grad_step;

static void plan_batch_weight_grad(void *self, planner *plan) {
    const finish_params *p = &((batch_weight_grad_step *)self)->params;
    plan_finish(plan, p);
    lite_reads(plan, SAVED_STATISTICS, PRODUCT(plan, STATISTIC_COUNT, p->channels), sizeof(float));
    lite_writes(plan, GAMMA_GRADIENT, p->channels, sizeof(float));
    lite_writes(plan, BETA_GRADIENT, p->channels, sizeof(float));
}

static void run_batch_weight_grad(const void *self, const kernel_call *call, int64_t tile) {
    (void)tile;
    const finish_params *p = &((const batch_weight_grad_step *)self)->params;
    const double *totals = add_parts(p, call);
    const float *inverse_deviations =
        (float *)call->operands[SAVED_STATISTICS] + INVERSE_DEVIATION * p->channels;
    float *gamma_gradient = call->operands[GAMMA_GRADIENT], *beta_gradient = call->operands[BETA_GRADIENT];
    for (int64_t c = 0; c < p->channels; c++) {
        gamma_gradient[c] = (float)(totals[WEIGHTED_SUM * p->channels + c] * inverse_deviations[c]);
        beta_gradient[c] = (float)totals[PLAIN_SUM * p->channels + c];
    }
}

DEFINE_KERNEL(lite_kernel_batch_weight_grad, batch_weight_grad);
