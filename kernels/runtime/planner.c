/* The checked arithmetic and bookkeeping that kernels' plans are written in. */
#include "runtime/kernel.h"

/* A barrier costs about as much as moving this many floats. */
enum { MIN_TILE_COST = 8192 };
/* Spare tiles let quick threads take over from a slow one. */
enum { TILES_PER_THREAD = 4 };

bool lite_require(planner *plan, bool condition, const char *refusal) {
    if (!condition && !plan->refusal) plan->refusal = refusal;
    return !plan->refusal;
}

int64_t lite_product(planner *plan, const int64_t *factors, size_t count) {
    int64_t product = 1;
    for (size_t i = 0; i < count; i++) {
        if (!lite_require(plan, factors[i] > 0, "a size is not positive")) return 1;
        bool overflow = __builtin_mul_overflow(product, factors[i], &product);
        if (!lite_require(plan, !overflow && product <= SIZE_LIMIT, "a size is too large")) return 1;
    }
    return product;
}

static void describe(planner *plan, int operand, int64_t elements, int64_t element_size, bool written) {
    lite_require(plan, plan->given[operand], "an operand is missing");
    plan->extents[operand] = (operand_extent){PRODUCT(plan, elements, element_size), element_size, written};
}

void lite_reads(planner *plan, int operand, int64_t elements, int64_t element_size) {
    describe(plan, operand, elements, element_size, false);
}

void lite_writes(planner *plan, int operand, int64_t elements, int64_t element_size) {
    describe(plan, operand, elements, element_size, true);
}

void lite_may_read(planner *plan, int operand, int64_t elements, int64_t element_size) {
    if (plan->given[operand]) lite_reads(plan, operand, elements, element_size);
}

void lite_may_write(planner *plan, int operand, int64_t elements, int64_t element_size) {
    if (plan->given[operand]) lite_writes(plan, operand, elements, element_size);
}

int64_t lite_share_out(planner *plan, int64_t items, int64_t item_cost, int64_t granule) {
    int64_t worthwhile = PRODUCT(plan, items, item_cost) / MIN_TILE_COST;
    if (plan->refusal) return granule;
    int64_t tiles = plan->threads == 1 ? 1 : min_i64(worthwhile, (int64_t)plan->threads * TILES_PER_THREAD);
    if (tiles > plan->threads) tiles -= tiles % plan->threads;
    int64_t per_tile = round_up(divide_up(items, max_i64(tiles, 1)), granule);
    plan->tiles = divide_up(items, per_tile);
    return per_tile;
}
