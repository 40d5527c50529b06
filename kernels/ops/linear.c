/* linear(in[rows][depth], packed, bias[columns]?, residual[rows][columns]?) -> out[rows][columns] */
#include "ops/gemm.h"

enum { IN, PACKED, BIAS, RESIDUAL, OUT };

typedef struct {
    struct {
        int64_t rows, depth, columns;
        activation activation;
    } params;
    gemm_tiling tiling;
} linear_step;

static void plan_linear(void *self, planner *plan) {
    linear_step *step = self;
    int64_t rows = step->params.rows, depth = step->params.depth, columns = step->params.columns;
    plan_activation(plan, &step->params.activation);
    lite_reads(plan, IN, PRODUCT(plan, rows, depth), sizeof(float));
    lite_reads(plan, PACKED, plan_packed_size(plan, depth, columns), sizeof(float));
    lite_may_read(plan, BIAS, columns, sizeof(float));
    lite_may_read(plan, RESIDUAL, PRODUCT(plan, rows, columns), sizeof(float));
    lite_writes(plan, OUT, PRODUCT(plan, rows, columns), sizeof(float));
    step->tiling = lite_plan_gemm(plan, 1, rows, columns, depth);
    plan->scratch_bytes = step->tiling.tile_rows * (int64_t)sizeof(float *);
}

static void run_linear(const void *self, const kernel_call *call, int64_t tile) {
    const linear_step *step = self;
    gemm_place at = locate_gemm_tile(&step->tiling, tile);
    int64_t depth = step->params.depth, offset = at.row * step->params.columns + at.column;
    const float **pointers = call->scratch;
    for (int64_t r = 0; r < at.rows; r++) pointers[r] = (float *)call->operands[IN] + (at.row + r) * depth;
    lite_gemm(&(gemm_tile){
        .pointers = pointers,
        .rows = at.rows,
        .runs = 1,
        .run_length = depth,
        .packed = (float *)call->operands[PACKED] + at.column * depth,
        .columns = at.columns,
        .prefetch = step->tiling.column_tiles > 1,
        .bias = optional_at(call->operands[BIAS], at.column),
        .initial = optional_at(call->operands[RESIDUAL], offset),
        .out = (float *)call->operands[OUT] + offset,
        .out_stride = step->params.columns,
        .activation = step->params.activation,
    });
}

DEFINE_VECTOR_KERNEL(linear);
