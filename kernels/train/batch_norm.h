/* Batch norm on a batch's own statistics, over in[rows][channels].
 *
 * Forward: batch_sums, batch_statistics, channel_affine. Backward: batch_sums, batch_weight_grad,
 * batch_norm_grad. Where a clip followed the norm, the backward steps work out again from the input
 * which elements it passed. */
#ifndef LITE_TRAIN_BATCH_NORM_H
#define LITE_TRAIN_BATCH_NORM_H

#include "ops/parts.h"

/* The rows of statistics[STATISTIC_COUNT][channels]. */
enum { MEAN, INVERSE_DEVIATION, SCALE, SHIFT, STATISTIC_COUNT };

/* Each part has sums[SUM_COUNT][channels]: of a term, and of the term times the centred input. */
enum { PLAIN_SUM, WEIGHTED_SUM, SUM_COUNT };

#endif
