/* Kernels that move elements without looking at them. */
#include <string.h>

#include "ops/nest.h"

static bool plan_element_size(planner *plan, int64_t size) {
    return lite_require(plan, size == 1 || size == 2 || size == 4 || size == 8,
                        "the element size is unknown");
}

/* Calls `function` with the element size as a constant, so that its memcpy becomes one move. */
#define WITH_ELEMENT_SIZE(size, function, ...) \
    ((size) == 4   ? function(4, __VA_ARGS__)  \
     : (size) == 8 ? function(8, __VA_ARGS__)  \
     : (size) == 2 ? function(2, __VA_ARGS__)  \
                   : function(1, __VA_ARGS__))

/* copy(source) -> target, both strided: transpose, slice, broadcast, and the parts of concat and pad. */

enum { SOURCE, TARGET };

typedef struct {
    struct {
        int64_t element_size, source_start, target_start;
        loop_nest nest;
    } params;
    nest_tiling tiling;
} copy_step;

static void plan_copy(void *self, planner *plan) {
    copy_step *step = self;
    loop_nest *nest = &step->params.nest;
    int64_t size = step->params.element_size;
    plan_element_size(plan, size);
    step->tiling = plan_nest_tiling(plan, nest, 1);
    lite_reads(plan, SOURCE, lite_nest_extent(plan, nest, SOURCE, step->params.source_start), size);
    int64_t target = lite_nest_extent(plan, nest, TARGET, step->params.target_start);
    /* With strides of 0, a step on a few bytes could run for hours. */
    lite_require(plan, step->tiling.count <= target, "it writes elements twice");
    lite_writes(plan, TARGET, target, size);
}

INLINE void copy_strided(int64_t size, char *to, int64_t to_stride, const char *from, int64_t from_stride,
                         int64_t count) {
    enum { PIECE = 16, SHORT_ROW = 8 * PIECE };
    if (to_stride == 1 && from_stride == 1 && count * size <= SHORT_ROW && count * size % PIECE == 0) {
        for (int64_t at = 0; at < count * size; at += PIECE) { /* a call would take longer */
            char piece[PIECE];
            memcpy(to + at, memcpy(piece, from + at, PIECE), PIECE);
        }
        return;
    }
    if (to_stride == 1 && from_stride == 1) {
        memmove(to, from, (size_t)(count * size));
        return;
    }
    if (to_stride == 1 && from_stride == 0 && count * size >= CACHE_LINE) {
        char line[CACHE_LINE];
        for (int64_t at = 0; at < CACHE_LINE; at += size) memcpy(line + at, from, (size_t)size);
        for (int64_t at = 0; at < count * size - CACHE_LINE; at += CACHE_LINE)
            memcpy(to + at, line, CACHE_LINE);
        memcpy(to + count * size - CACHE_LINE, line, CACHE_LINE);
        return;
    }
    PARTLY_UNROLLED_FOR (int64_t i = 0; i < count; i++) {
        memmove(to + i * to_stride * size, from + i * from_stride * size, (size_t)size);
    }
}

INLINE void copy_block(int64_t size, const copy_step *step, const kernel_call *call,
                       const nest_block *block) {
    const int64_t *across = step->params.nest.axes[0].strides, *down = step->params.nest.axes[1].strides;
    const char *from =
        (char *)call->operands[SOURCE] + (step->params.source_start + block->offsets[SOURCE]) * size;
    char *to = (char *)call->operands[TARGET] + (step->params.target_start + block->offsets[TARGET]) * size;
    if (across[SOURCE] == 1 || down[SOURCE] != 1) {
        for (int64_t row = 0; row < block->rows; row++) {
            copy_strided(size, to + row * down[TARGET] * size, across[TARGET],
                         from + row * down[SOURCE] * size, across[SOURCE], block->columns);
        }
        return;
    }
    /* A transposition: use up each source cache line at once. Narrow targets take longer strips. */
    int64_t strip = block->columns < 8 ? 256 : 8;
    for (int64_t row = 0; row < block->rows; row += strip) {
        for (int64_t column = 0; column < block->columns; column++) {
            copy_strided(size, to + (row * down[TARGET] + column * across[TARGET]) * size, down[TARGET],
                         from + (row + column * across[SOURCE]) * size, 1, min_i64(strip, block->rows - row));
        }
    }
}

static void run_copy(const void *self, const kernel_call *call, int64_t tile) {
    const copy_step *step = self;
    FOR_EACH_BLOCK (block, &step->params.nest, step->tiling, tile) {
        WITH_ELEMENT_SIZE(step->params.element_size, copy_block, step, call, &block);
    }
}

DEFINE_KERNEL(lite_kernel_copy, copy);

/* where(condition, yes, no) -> out, with broadcasting. */

enum { CONDITION, YES, NO, CHOSEN };

typedef struct {
    struct {
        int64_t element_size;
        loop_nest nest;
    } params;
    nest_tiling tiling;
} where_step;

static void plan_where(void *self, planner *plan) {
    where_step *step = self;
    loop_nest *nest = &step->params.nest;
    int64_t size = step->params.element_size;
    plan_element_size(plan, size);
    step->tiling = plan_nest_tiling(plan, nest, 2);
    lite_reads(plan, CONDITION, lite_nest_extent(plan, nest, CONDITION, 0), 1);
    lite_reads(plan, YES, lite_nest_extent(plan, nest, YES, 0), size);
    lite_reads(plan, NO, lite_nest_extent(plan, nest, NO, 0), size);
    lite_writes(plan, CHOSEN, step->tiling.count, size);
}

INLINE void choose_block(int64_t size, const loop_nest *nest, const kernel_call *call,
                         const nest_block *block) {
    const int64_t *across = nest->axes[0].strides;
    int64_t condition_step = across[CONDITION], yes_step = across[YES] * size, no_step = across[NO] * size;
    char *out = (char *)call->operands[CHOSEN] + block->first * size;
    for (int64_t row = 0, columns = block->columns; row < block->rows; row++) {
        const char *condition = (char *)call->operands[CONDITION] + row_offset(nest, block, CONDITION, row);
        const char *yes = (char *)call->operands[YES] + row_offset(nest, block, YES, row) * size;
        const char *no = (char *)call->operands[NO] + row_offset(nest, block, NO, row) * size;
        for (int64_t i = 0; i < columns; i++, out += size) {
            memmove(out, condition[i * condition_step] ? yes + i * yes_step : no + i * no_step, (size_t)size);
        }
    }
}

static void run_where(const void *self, const kernel_call *call, int64_t tile) {
    const where_step *step = self;
    FOR_EACH_BLOCK (block, &step->params.nest, step->tiling, tile) {
        WITH_ELEMENT_SIZE(step->params.element_size, choose_block, &step->params.nest, call, &block);
    }
}

DEFINE_KERNEL(lite_kernel_where, where);

/* gather(table[outer][size][slice], indices[count]) -> out[outer][count][slice]. A negative index counts
 * from the end. */

enum { TABLE, INDICES, GATHERED };

typedef struct {
    struct {
        int64_t outer, size, slice_bytes, count, index_size;
    } params;
    int64_t per_tile;
} gather_step;

static void plan_gather(void *self, planner *plan) {
    gather_step *step = self;
    int64_t outer = step->params.outer, slice_bytes = step->params.slice_bytes, count = step->params.count;
    lite_require(plan, step->params.index_size == 4 || step->params.index_size == 8,
                 "the index size is unknown");
    lite_reads(plan, TABLE, PRODUCT(plan, outer, step->params.size, slice_bytes), 1);
    lite_reads(plan, INDICES, count, step->params.index_size);
    lite_writes(plan, GATHERED, PRODUCT(plan, outer, count, slice_bytes), 1);
    step->per_tile = lite_share_out(plan, PRODUCT(plan, outer, count), 8 + slice_bytes / 4, 1);
}

static void run_gather(const void *self, const kernel_call *call, int64_t tile) {
    const gather_step *step = self;
    int64_t size = step->params.size, slice_bytes = step->params.slice_bytes, count = step->params.count;
    int64_t first = tile * step->per_tile, end = min_i64(first + step->per_tile, step->params.outer * count);
    for (int64_t item = first; item < end; item++) {
        int64_t index =
            read_index(call, call->operands[INDICES], step->params.index_size, item % count, size);
        if (index < 0) return;
        memmove((char *)call->operands[GATHERED] + item * slice_bytes,
                (char *)call->operands[TABLE] + (item / count * size + index) * slice_bytes,
                (size_t)slice_bytes);
    }
}

DEFINE_KERNEL(lite_kernel_gather, gather);
