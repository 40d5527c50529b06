/* integer_conv by the two algorithms of widened.h: a GEMM on rows widened to 16 bits, and Winograd
 * F(2x2, 3x3). A tile's inputs are widened or transformed once, and then multiplied by each panel. */
#include "cpu/int8/conv_step.h"
#include "cpu/int8/widened.h"

/* These bound a tile's size. Widening or transforming its weights costs as much as multiplying a few rows. */
enum { MIN_ROWS = 16, MAX_ROWS = 256, MIN_BLOCKS = 16, MAX_BLOCKS = 64, TRANSFORM_COST = 4 };
enum {
    ROW_SUMS_BYTES = PANEL * sizeof(int32_t),
    BLOCK_SUMS_BYTES = BLOCK_SIDE * BLOCK_SIDE * ROW_SUMS_BYTES
};

static bool suits_blocks(const window_axis *axis) {
    return axis->taps == 3 && axis->stride == 1 && axis->dilation == 1;
}

INLINE window window_of_blocks(window w) {
    w.y.out = divide_up(w.y.out, BLOCK_SIDE);
    w.x.out = divide_up(w.x.out, BLOCK_SIDE);
    return w;
}

/* Plans tiles of at most `most` rows. Each tile of columns widens the same rows again, so the threads divide
 * the rows as long as a tile keeps `least`. */
static void plan_wide_tiles(integer_conv_step *step, planner *plan, int64_t rows, int64_t least,
                            int64_t most) {
    int64_t groups = step->params.groups, threads = plan->tiles > 1 ? plan->threads : 1;
    gemm_tiling t = {
        .rows = rows, .columns = step->params.columns, .row_tiles = divide_up(rows, most), .column_tiles = 1};
    for (int64_t tiles; (tiles = groups * t.row_tiles * t.column_tiles) % threads && tiles < 4 * threads;) {
        if (rows / (t.row_tiles + 1) >= least) {
            t.row_tiles++;
        } else if (t.column_tiles * PANEL < t.columns) {
            t.column_tiles++;
        } else {
            break;
        }
    }
    cut_into_tiles(plan, groups, WIDE_ROWS, &t);
    step->tiling = t;
}

static bool plan_blocks(integer_conv_step *step, planner *plan) {
    window w = window_of_blocks(step->params.window);
    int64_t depth = step->params.depth, blocks = w.batch * w.y.out * w.x.out;
    if (!suits_blocks(&w.y) || !suits_blocks(&w.x) || step->params.groups > 1 ||
        step->params.has_weight_zeros || depth % ROW_GRANULE || depth > DEEPEST_BLOCKS)
        return false;
    /* Without Winograd a pixel takes 9 multiplications, each a little cheaper. */
    if ((blocks + TRANSFORM_COST) * BLOCK_POINTS > step->tiling.rows * 8) return false;
    int64_t most = min_i64(max_i64(plan->l2_bytes / (2 * BLOCK_POINTS * depth), MIN_BLOCKS), MAX_BLOCKS);
    plan_wide_tiles(step, plan, blocks, MAX_BLOCKS / 2, most);
    plan->scratch_bytes =
        step->tiling.tile_rows * BLOCK_SUMS_BYTES + blocks_scratch_bytes(step->tiling.tile_rows, depth);
    return true;
}

/* Where the parts of the scratch start, after the panel's widened weights. */
typedef struct {
    int64_t sums, rows, spare, starts, totals, end;
} row_scratch;

static row_scratch lay_out(const integer_conv_step *step) {
    int64_t quads = divide_up(step->length, QUAD), rows = step->tiling.tile_rows;
    row_scratch at = {.sums = quads * QUAD_BYTES * (int64_t)sizeof(int16_t)};
    at.rows = at.sums + WIDE_BATCH * ROW_SUMS_BYTES;
    at.spare = at.rows + rows * wide_row_length(quads) * (int64_t)sizeof(int16_t);
    at.starts = at.spare + WIDE_BATCH * step->row_bytes;
    at.totals = at.starts + rows * (int64_t)sizeof(int32_t);
    at.end = at.totals + rows * (int64_t)sizeof(int32_t);
    return at;
}

int8_algorithm lite_plan_widened_conv(integer_conv_step *step, planner *plan) {
    if (!step->gemm.wide) return IM2COL;
    if (step->gemm.wide->transform_blocks && plan_blocks(step, plan)) return WINOGRAD;
    int64_t fitting = plan->l2_bytes / 2 / (2 * step->length);
    if (min_i64(step->tiling.rows, fitting) < MIN_ROWS) return IM2COL;
    plan_wide_tiles(step, plan, step->tiling.rows, 3 * MIN_ROWS, min_i64(fitting, MAX_ROWS));
    plan->scratch_bytes = lay_out(step).end;
    return WIDENED;
}

double lite_most_widened_conv_scratch(const integer_conv_step *step, const planner *plan) {
    const window *w = &step->params.window;
    int64_t depth = min_i64(step->params.depth, DEEPEST_BLOCKS), blocks = 0;
    if (w->y.taps >= 3 && w->x.taps >= 3)
        blocks = MAX_BLOCKS * BLOCK_SUMS_BYTES + blocks_scratch_bytes(MAX_BLOCKS, depth);

    /* Apart from those that round a tile up, its rows fit in half the cache before they are padded. */
    int64_t length =
        (int64_t)fmin(most_taps(w) * (double)step->params.depth, (double)plan->l2_bytes / (4 * MIN_ROWS));
    integer_conv_step lowest = {
        .tiling.tile_rows = WIDE_ROWS, .length = length, .row_bytes = length + 2 * PIECE};
    int64_t padding = MAX_ROWS * (int64_t)(ROW_GRANULE * sizeof(int16_t) + 2 * sizeof(int32_t));
    int64_t rows = min_i64(MAX_ROWS * length * (int64_t)sizeof(int16_t), plan->l2_bytes / 2) + padding;
    return (double)max_i64(blocks, lay_out(&lowest).end + rows);
}

INLINE const int8_t *panel_weights(const integer_conv_step *step, const kernel_call *call, int64_t group,
                                   int64_t column) {
    return (const int8_t *)packed_panel(step, call, group, column) + sizeof(panel_header);
}

static panel_constants constants_of(const integer_conv_step *step, const kernel_call *call, int64_t group,
                                    int64_t column) {
    panel_constants constants;
    gemm_place panel = {
        .batch_index = group, .column = column, .columns = min_i64(step->params.columns - column, PANEL)};
    prepare_panels(step, call, packed_panel(step, call, group, column), panel, &constants);
    return constants;
}

INLINE void finish_blocks(int kind, const integer_conv_step *step, const kernel_call *call,
                          const winograd_blocks *b, const panel_constants *constants, int64_t column) {
    const window *w = &step->params.window;
    int64_t columns = step->params.columns;
    requantizer quant = requantizer_of(&step->params.result.quant);
    pixel block = pixel_at(&b->window, b->first);
    int8_microkernel_args s = {0};
    for (int64_t i = 0; i < b->count; i++, next_pixel(&b->window, &block)) {
        int64_t top = block.y * BLOCK_SIDE, left = block.x * BLOCK_SIDE;
        for (int64_t y = 0; y < BLOCK_SIDE && top + y < w->y.out; y++) {
            s.row_count = min_i64(w->x.out - left, BLOCK_SIDE);
            s.sums = b->sums + (i * BLOCK_SIDE + y) * BLOCK_SIDE * PANEL;
            int64_t at = (block.image * w->y.out + top + y) * w->x.out + left;
            finish_row_block(kind, step, call, &s, constants, &quant, at * columns + column,
                             min_i64(columns - column, PANEL));
        }
    }
}

static void run_blocks(const integer_conv_step *step, const kernel_call *call, gemm_place at) {
    winograd_blocks b = {
        .window = window_of_blocks(step->params.window),
        .in = call->operands[IN],
        .zero = input_zero(call),
        .depth = step->params.depth,
        .first = at.row,
        .count = at.rows,
        .sums = call->scratch,
        .scratch = (char *)call->scratch + at.rows * BLOCK_SUMS_BYTES,
    };
    step->gemm.wide->transform_blocks(&b);
    for (int64_t column = at.column; column < at.column + at.columns; column += PANEL) {
        panel_constants constants = constants_of(step, call, 0, column);
        step->gemm.wide->multiply_blocks(&b, panel_weights(step, call, 0, column));
        WITH_RESULT_KIND(step->params.result.kind, finish_blocks, step, call, &b, &constants, column);
    }
}

/* Returns the GEMM that it has prepared the rows for. */
static const widened_gemm *widen_tile(const integer_conv_step *step, const kernel_call *call, gemm_place at,
                                      widened_tile *wide, uint8_t *spare, int32_t *totals) {
    const widened_gemm *gemm = step->gemm.wide;
    for (int64_t first = 0; first < at.rows; first += WIDE_BATCH) {
        int64_t count = min_i64(at.rows - first, WIDE_BATCH);
        const uint8_t *rows[WIDE_BATCH];
        lite_find_rows(step, call, at.batch_index, at.row + first, count, rows, spare);
        for (int64_t r = count; r % WIDE_ROWS; r++) rows[r] = rows[0];
        if (first == 0 && gemm->choose_faster) {
            const widened_gemm *faster =
                gemm->choose_faster(wide, rows, count, panel_weights(step, call, at.batch_index, at.column));
            if (faster) gemm = faster;
        }
        gemm->widen_rows(wide, rows, first, count);
        for (int64_t r = 0; step->params.has_weight_zeros && r < count; r++)
            totals[first + r] = lite_total_of_row(rows[r], step->length);
    }
    return gemm;
}

static void run_rows(const integer_conv_step *step, const kernel_call *call, gemm_place at) {
    char *scratch = call->scratch;
    row_scratch parts = lay_out(step);
    int32_t *sums = (int32_t *)(scratch + parts.sums), *totals = (int32_t *)(scratch + parts.totals);
    widened_tile wide = {
        .quads = divide_up(step->length, QUAD),
        .rows = (int16_t *)(scratch + parts.rows),
        .starts = (int32_t *)(scratch + parts.starts),
        .weights = call->scratch,
        .prefetch_lines = step->tiling.row_tiles > 4
                              ? 0
                              : divide_up(step->panel_bytes / CACHE_LINE, divide_up(at.rows, WIDE_ROWS)),
    };
    const widened_gemm *gemm = widen_tile(step, call, at, &wide, (uint8_t *)scratch + parts.spare, totals);

    requantizer quant = requantizer_of(&step->params.result.quant);
    int64_t columns = step->params.columns, stride = step->params.groups * columns;
    int8_microkernel_args s = {.sums = sums};
    for (int64_t column = at.column; column < at.column + at.columns; column += PANEL) {
        const char *packed = packed_panel(step, call, at.batch_index, column);
        panel_constants c = constants_of(step, call, at.batch_index, column);
        int32_t excess[PANEL];
        gemm->widen_panel(&wide, panel_weights(step, call, at.batch_index, column), excess);
        FOR_PANEL(v) c.offset[v] = vi_sub(c.offset[v], vi_load(excess + v * LANES));
        wide.is_half = columns - column <= PANEL / 2;
        wide.prefetch = (uintptr_t)packed + (uintptr_t)step->panel_bytes;
        for (int64_t first = 0; first < at.rows; first += WIDE_BATCH) {
            s.row_count = min_i64(at.rows - first, WIDE_BATCH);
            int64_t offset = (at.row + first) * stride + at.batch_index * columns + column;
            gemm->multiply_rows(&wide, first, s.row_count, sums);
            for (int64_t r = 0; step->params.has_weight_zeros && r < s.row_count; r++)
                subtract_weight_zeros(sums + r * PANEL, &c, totals[first + r]);
            WITH_RESULT_KIND(step->params.result.kind, finish_row_block, step, call, &s, &c, &quant, offset,
                             min_i64(columns - column, PANEL));
        }
    }
}

void lite_run_widened_conv(const integer_conv_step *step, const kernel_call *call, gemm_place at) {
    /* The scalar build never uses these algorithms, and is smaller without them. */
    if (LANES == 1) return;
    step->algorithm == WINOGRAD ? run_blocks(step, call, at) : run_rows(step, call, at);
}
