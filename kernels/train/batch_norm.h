/* Batch norm on a batch's own statistics, over in[rows][channels].
 *
 * Forward: batch_sums, batch_statistics, channel_affine. Backward: batch_sums, batch_weight_grad,
 * batch_norm_grad. Where a clip followed the norm, the backward steps work out again from the input
 * which elements it passed. */
#ifndef LITE_TRAIN_BATCH_NORM_H
#define LITE_TRAIN_BATCH_NORM_H

#include "ops/parts.h"

/* What stands in for a channel's mean until that is known, so that the variance does not cancel: the median
 * of three rows. Odd fractions miss the images' corners, which padding makes unlike the other pixels. */
INLINE float rough_mean(const float *in, int64_t rows, int64_t channels, int64_t channel) {
    float a = in[rows * 7 / 37 * channels + channel], b = in[rows * 17 / 37 * channels + channel];
    float c = in[rows * 29 / 37 * channels + channel], low = a < b ? a : b, high = a < b ? b : a;
    return c < low ? low : c > high ? high : c;
}

/* The rows of statistics[STATISTIC_COUNT][channels]. */
enum { MEAN, INVERSE_DEVIATION, SCALE, SHIFT, STATISTIC_COUNT };

/* Each part has sums[SUM_COUNT][channels]: of a term, and of the term times the centred input. */
enum { PLAIN_SUM, WEIGHTED_SUM, SUM_COUNT };

#endif
