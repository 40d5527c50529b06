/* A depthwise convolution, some rows of its output at a time. */
#ifndef LITE_OPS_DEPTHWISE_H
#define LITE_OPS_DEPTHWISE_H

#include "ops/unary.h"
#include "ops/window.h"

typedef struct image_row image_row;

typedef struct {
    window window;
    activation activation;
    void (*convolve)(const image_row *);
    bool prefetches, suits_columns;
} depthwise_plan;

/* Some channels of one image. */
typedef struct {
    const float *in; /* [held_rows][x][channels]: a ring, which has row y at y % held_rows */
    int64_t held_rows, channels;
    const float *packed, *bias; /* from the first of these channels on, which starts a panel */
    int64_t out_stride;         /* from one pixel to the next */
} depthwise_slice;

/* Checks a window that `plan_window` has passed, and chooses its loops. */
#define lite_plan_depthwise PER_ISA(lite_plan_depthwise)
depthwise_plan lite_plan_depthwise(planner *plan, const window *w, int64_t channels, activation f);

#define lite_depthwise_rows PER_ISA(lite_depthwise_rows)
void lite_depthwise_rows(const depthwise_plan *layer, const depthwise_slice *slice, int64_t y, int64_t rows,
                         float *out);

#if defined(LITE_BUILD_AVX512)
bool lite_suits_columns(const window *w);
/* As lite_depthwise_rows for two rows or more, but for an activation that needs a pass of its own. */
void lite_depthwise_columns(const depthwise_plan *layer, const depthwise_slice *slice, int64_t y,
                            int64_t rows, float *out);
#endif

#endif
