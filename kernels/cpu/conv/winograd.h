/* Winograd convolution F(4x4, 3x3). A patch of 4 x 4 outputs, which the literature calls a tile, takes 36
 * multiplications for each pair of channels instead of 144. */
#ifndef LITE_CPU_CONV_WINOGRAD_H
#define LITE_CPU_CONV_WINOGRAD_H

#include "cpu/common/window.h"
#include "cpu/elementwise/unary.h"

typedef struct {
    window window;
    int64_t groups, depth, columns;
    activation activation;
    int64_t patches, tile_patches, tile_columns, column_tiles;
} winograd_plan;

/* Plans a convolution whose operands have been checked, if this algorithm is the faster. The
 * choice does not depend on the number of threads, so neither do the results. */
#define lite_plan_winograd PER_ISA(lite_plan_winograd)
bool lite_plan_winograd(planner *plan, winograd_plan *layer);

#define lite_most_winograd_scratch PER_ISA(lite_most_winograd_scratch)
double lite_most_winograd_scratch(const window *w, int64_t depth);

/* The operands are those of conv. */
#define lite_run_winograd PER_ISA(lite_run_winograd)
void lite_run_winograd(const winograd_plan *layer, const kernel_call *call, int64_t tile);

#endif
