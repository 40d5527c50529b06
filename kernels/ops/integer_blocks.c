/* integer_conv by the blocks of dot_blocks.h. A tile's rows are blocks. */
#include "ops/dot_blocks.h"
#include "ops/integer_conv.h"

/* Of a tile. Transforming its weights costs as much as multiplying a few blocks. */
enum { FEWEST_BLOCKS = 16, MOST_BLOCKS = 64, TRANSFORM_COST = 4 };
enum { BLOCK_SUMS_BYTES = BLOCK_SIDE * BLOCK_SIDE * PANEL * sizeof(int32_t) };

static bool suits_blocks(const window_axis *axis) {
    return axis->taps == 3 && axis->stride == 1 && axis->dilation == 1;
}

INLINE window window_of_blocks(window w) {
    w.y.out = divide_up(w.y.out, BLOCK_SIDE);
    w.x.out = divide_up(w.x.out, BLOCK_SIDE);
    return w;
}

bool lite_plan_integer_blocks(integer_conv_step *step, planner *plan) {
    window w = window_of_blocks(step->params.window);
    int64_t depth = step->params.depth, columns = step->params.columns, blocks = w.batch * w.y.out * w.x.out;
    if (!step->dot.blocks || !suits_blocks(&w.y) || !suits_blocks(&w.x) || step->params.groups > 1 ||
        step->params.has_weight_zeros || depth % ROW_GRANULE || depth > DEEPEST_BLOCKS)
        return false;
    /* A pixel takes 9 products, which cost a little less each. */
    if ((blocks + TRANSFORM_COST) * BLOCK_POINTS > step->tiling.rows * 8) return false;
    int64_t most = min_i64(max_i64(plan->l2_bytes / (2 * BLOCK_POINTS * depth), FEWEST_BLOCKS), MOST_BLOCKS);
    int64_t row_tiles = divide_up(blocks, most), panels = divide_up(columns, PANEL), column_tiles = 1;
    /* Each tile of columns transforms the same inputs again. */
    while (row_tiles * column_tiles % plan->threads && row_tiles * column_tiles < 4 * plan->threads &&
           column_tiles < panels)
        column_tiles++;
    step->tiling = (gemm_tiling){
        .rows = blocks, .columns = columns, .row_tiles = row_tiles, .column_tiles = column_tiles};
    gemm_tiling *t = &step->tiling;
    cut_into_tiles(plan, 1, STRIP_BLOCKS, t);
    plan->scratch_bytes = t->tile_rows * BLOCK_SUMS_BYTES + blocks_scratch_bytes(t->tile_rows, depth);
    return true;
}

INLINE void finish_blocks(int kind, const integer_conv_step *step, const kernel_call *call,
                          const dot_blocks *b, const panel_constants *constants, int64_t column) {
    const window *w = &step->params.window;
    int64_t columns = step->params.columns;
    rounder grid = rounder_of(&step->params.result.grid);
    pixel block = pixel_at(&b->window, b->first);
    for (int64_t i = 0; i < b->count; i++, next_pixel(&b->window, &block)) {
        int64_t top = block.y * BLOCK_SIDE, left = block.x * BLOCK_SIDE;
        for (int64_t y = 0; y < BLOCK_SIDE && top + y < w->y.out; y++) {
            dot_strip s = {.row_count = min_i64(w->x.out - left, BLOCK_SIDE),
                           .sums = b->sums + (i * BLOCK_SIDE + y) * BLOCK_SIDE * PANEL};
            int64_t at = (block.image * w->y.out + top + y) * w->x.out + left;
            finish_strip(kind, step, call, &s, constants, &grid, at * columns + column,
                         min_i64(columns - column, PANEL));
        }
    }
}

void lite_run_integer_blocks(const integer_conv_step *step, const kernel_call *call, gemm_place at) {
    dot_blocks b = {window_of_blocks(step->params.window),
                    call->operands[IN],
                    input_zero(call),
                    step->params.depth,
                    at.row,
                    at.rows,
                    call->scratch,
                    (char *)call->scratch + at.rows * BLOCK_SUMS_BYTES};
    step->dot.blocks->transform(&b);
    for (int64_t column = at.column; column < at.column + at.columns; column += PANEL) {
        const char *packed = (char *)call->operands[PACKED] + column / PANEL * step->panel_bytes;
        panel_constants constants;
        prepare_panels(
            step, call, packed,
            (gemm_place){.column = column, .columns = min_i64(step->params.columns - column, PANEL)},
            &constants);
        step->dot.blocks->multiply(&b, (const int8_t *)packed + sizeof(dot_header));
        WITH_RESULT_KIND(step->params.result.kind, finish_blocks, step, call, &b, &constants, column);
    }
}
