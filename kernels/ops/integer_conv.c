/* integer_conv(in[n][y][x][groups][depth], packed, bias?, residual?, scale, zero?) ->
 * out[n][y][x][groups][columns]
 *
 * On unsigned bytes, with the weights of dot.h. A matrix product is one of a single tap. A strip of output
 * pixels is summed over the whole depth at once; what each sees is read where it lies if that is one run of
 * bytes, and gathered otherwise. With zero points a and w,
 *
 *     sum (x - a) (k - w) = sum x k - w sum x - a sum (k - w),
 *
 * of which the last sum is packed with the weights, and the second is needed only where some w is not 0. */
#include "ops/dot.h"
#include "ops/gemm.h"
#include "ops/integer_layer.h"
#include "ops/window.h"

typedef struct {
    struct {
        window window;
        int64_t groups, depth, columns, has_weight_zeros;
        layer_result result;
    } params;
    gemm_tiling tiling;
    dot_function *dot;
    int64_t length, row_bytes, in_bytes, panel_bytes;
    bool is_pointwise;
} integer_conv_step;

/* What one panel's sums need, worked out once a tile. */
typedef struct {
    panel_terms terms;
    vi offset[PANEL_VECTORS], zero[PANEL_VECTORS];
} panel_constants;

enum { SUMS_BYTES = DOT_ROWS * PANEL * sizeof(int32_t) };

static bool is_pointwise(const window_axis *axis) {
    return axis->taps == 1 && axis->stride == 1 && axis->pad == 0 && axis->in == axis->out;
}

static void plan_integer_conv(void *self, planner *plan) {
    integer_conv_step *step = self;
    const window *w = &step->params.window;
    int64_t groups = step->params.groups, columns = step->params.columns;
    window_counts counts = plan_window(plan, w);
    step->length = PRODUCT(plan, counts.taps, step->params.depth);
    step->in_bytes = PRODUCT(plan, counts.in_pixels, groups, step->params.depth);
    step->panel_bytes = plan_panel_bytes(plan, step->length);
    lite_reads(plan, IN, step->in_bytes, 1);
    lite_reads(plan, PACKED,
               PRODUCT(plan, groups, divide_up(PRODUCT(plan, columns), PANEL), step->panel_bytes / 4),
               sizeof(int32_t));
    plan_layer_result(plan, &step->params.result, PRODUCT(plan, groups, columns),
                      PRODUCT(plan, counts.out_pixels, groups, columns));
    step->tiling = lite_plan_gemm(plan, groups, counts.out_pixels, columns, divide_up(step->length, QUAD));
    if (plan->refusal) return;
    step->dot = lite_choose_dot(plan->isa);
    step->is_pointwise = is_pointwise(&w->y) && is_pointwise(&w->x);
    step->row_bytes = round_up(step->length + 2 * ROW_GRANULE, CACHE_LINE);
    plan->scratch_bytes =
        step->tiling.tile_columns / PANEL * (int64_t)(sizeof(panel_constants) + SUMS_BYTES) +
        3 * DOT_ROWS * step->row_bytes;
}

/* A short run is copied with what follows it, which the next run writes over. */
INLINE void copy_run(uint8_t *to, const uint8_t *from, int64_t count, const uint8_t *end) {
    if (count <= 2 * ROW_GRANULE && end - from >= 2 * ROW_GRANULE) {
        memcpy(to, from, 2 * ROW_GRANULE);
    } else {
        memcpy(to, from, (size_t)count);
    }
}

/* The bytes that one output pixel sees: in `spare`, unless they can be read from the input. */
INLINE const uint8_t *find_row(const integer_conv_step *step, const uint8_t *in, const uint8_t *end, pixel p,
                               uint8_t zero, uint8_t *spare) {
    const window *w = &step->params.window;
    int64_t depth = step->params.depth, channels = step->params.groups * depth, line = w->x.taps * depth;
    tap_range down = taps_inside(&w->y, p.y), across = taps_inside(&w->x, p.x);
    int64_t taps = across.end - across.first;
    bool is_whole = taps == w->x.taps && down.end - down.first == w->y.taps;
    bool is_one_run = w->x.taps == 1 || (channels == depth && w->x.dilation == 1);
    for (int64_t i = 0; i < w->y.taps; i++) {
        uint8_t *to = spare + i * line;
        if (i < down.first || i >= down.end || !taps) {
            memset(to, zero, (size_t)line);
            continue;
        }
        int64_t y = down.origin + i * w->y.dilation, x = across.origin + across.first * w->x.dilation;
        const uint8_t *from = in + ((p.image * w->y.in + y) * w->x.in + x) * channels;
        if (is_whole && is_one_run && w->y.taps == 1 && end - from >= round_up(line, ROW_GRANULE))
            return from;
        if (across.first) memset(to, zero, (size_t)(across.first * depth));
        to += across.first * depth;
        if (is_one_run) {
            copy_run(to, from, taps * depth, end);
        } else {
            for (int64_t j = 0; j < taps; j++)
                copy_run(to + j * depth, from + j * w->x.dilation * channels, depth, end);
        }
        if (across.end < w->x.taps)
            memset(to + taps * depth, zero, (size_t)((w->x.taps - across.end) * depth));
    }
    return spare;
}

static int32_t total_of_row(const uint8_t *row, int64_t length) {
    vi totals = vi_splat(0), bytes[PANEL_VECTORS];
    FOR_EACH_PANEL(i, n, 0, length, {
        load_bytes(row + i, n, bytes);
        FOR_PANEL(v) totals = vi_add(totals, bytes[v]);
    });
    int32_t lanes[LANES];
    uint32_t total = 0;
    vi_store(lanes, totals);
    for (int lane = 0; lane < LANES; lane++) total += (uint32_t)lanes[lane];
    return (int32_t)total;
}

static void subtract_weight_zeros(const dot_strip *s, const panel_constants *constants, int64_t length) {
    for (int64_t row = 0; row < s->row_count; row++) {
        vi total = vi_splat(total_of_row(s->rows[row], length));
        for (int64_t panel = 0; panel < s->panels; panel++) {
            int32_t *sums = s->sums + (panel * DOT_ROWS + row) * PANEL;
            FOR_PANEL(v)
            vi_store(sums + v * LANES,
                     vi_sub(vi_load(sums + v * LANES), vi_mul(constants[panel].zero[v], total)));
        }
    }
}

/* `kind` is a constant wherever this is inlined. `offset` is that of the strip's first result. */
INLINE void finish_strip(int kind, const integer_conv_step *step, const kernel_call *call, const dot_strip *s,
                         const panel_constants *constants, int64_t offset, int64_t columns) {
    layer_result result = step->params.result;
    rounder grid = rounder_of(&result.grid);
    int64_t stride = step->params.groups * step->params.columns, rows = s->row_count;
    const int32_t *all_sums = s->sums;
    void *out = call->operands[OUT];
    FOR_EACH_PANEL(column, n, 0, columns, {
        panel_constants c = constants[(uint64_t)column / PANEL];
        const int32_t *sums = all_sums + column * DOT_ROWS;
        for (int64_t row = 0, at = offset + column; row < rows; row++, at += stride, sums += PANEL) {
            vi exact[PANEL_VECTORS];
            vf reals[PANEL_VECTORS];
            FOR_PANEL(v) exact[v] = vi_sub(vi_load(sums + v * LANES), c.offset[v]);
            FOR_PANEL(v) reals[v] = vf_fused(vf_from_integers(exact[v]), c.terms.scale[v], c.terms.bias[v]);
            if (kind == RESULT_BYTES) store_steps((uint8_t *)out + at, n, &grid, reals);
            if (kind == RESULT_FLOATS) finish_floats(&result.activation, call, at, n, reals);
            if (kind == RESULT_SUMS) memcpy((int32_t *)out + at, exact, (size_t)n * sizeof(int32_t));
        }
    });
    for (int64_t row = 0; kind == RESULT_FLOATS && needs_own_pass(&result.activation) && row < rows; row++) {
        float *line = (float *)out + offset + row * stride;
        lite_activate(&result.activation, line, line, columns);
    }
}

static void prepare_panels(const integer_conv_step *step, const kernel_call *call, const char *packed,
                           gemm_place at, panel_constants *constants) {
    vi zero = vi_splat(input_zero(call));
    for (int64_t column = 0; column < at.columns; column += PANEL, constants++, packed += step->panel_bytes) {
        const dot_header *header = (const dot_header *)packed;
        int64_t channel = at.product * step->params.columns + at.column + column;
        constants->terms = terms_of_panel(&step->params.result, call, channel, at.columns - column);
        FOR_PANEL(v) constants->offset[v] = vi_mul(vi_load(header->total + v * LANES), zero);
        FOR_PANEL(v) constants->zero[v] = vi_load(header->zero + v * LANES);
    }
}

static void run_integer_conv(const void *self, const kernel_call *call, int64_t tile) {
    const integer_conv_step *step = self;
    gemm_place at = locate_gemm_tile(&step->tiling, tile);
    int64_t columns = step->params.columns, groups = step->params.groups,
            channels = groups * step->params.depth;
    int64_t panels = divide_up(at.columns, PANEL), strips = divide_up(at.rows, DOT_ROWS);
    const char *packed = (char *)call->operands[PACKED] +
                         (at.product * divide_up(columns, PANEL) + at.column / PANEL) * step->panel_bytes;
    panel_constants *constants = call->scratch;
    uint8_t *spare = (uint8_t *)(constants + panels) + panels * SUMS_BYTES, zero = input_zero(call);
    prepare_panels(step, call, packed, at, constants);
    /* The strips fetch the next tile's weights between them. */
    dot_strip s = {
        .depth = step->length,
        .quads = divide_up(step->length, QUAD),
        .weights = (const int8_t *)packed + sizeof(dot_header),
        .panel_bytes = step->panel_bytes,
        .panels = panels,
        .sums = (int32_t *)(constants + panels),
        .scratch = spare + DOT_ROWS * step->row_bytes,
        .prefetch = (uintptr_t)packed + (uintptr_t)(panels * step->panel_bytes),
        .prefetch_step = (uintptr_t)(strips > 1 ? divide_up(QUAD_BYTES, strips) : 0),
    };
    const uint8_t *end = (uint8_t *)call->operands[IN] + step->in_bytes;
    const uint8_t *in = (uint8_t *)call->operands[IN] + at.product * step->params.depth;
    int64_t height = at.rows / strips, taller = at.rows % strips;
    for (int64_t index = 0, row = at.row; index < strips; index++, row += s.row_count) {
        s.row_count = height + (index < taller);
        if (step->is_pointwise && end - in >= (row + s.row_count) * channels + ROW_GRANULE) {
            for (int64_t r = 0; r < s.row_count; r++) s.rows[r] = in + (row + r) * channels;
        } else {
            pixel p = pixel_at(&step->params.window, row);
            for (int64_t r = 0; r < s.row_count; r++, next_pixel(&step->params.window, &p))
                s.rows[r] = find_row(step, in, end, p, zero, spare + r * step->row_bytes);
        }
        step->dot(&s);
        s.prefetch += s.prefetch_step * (uintptr_t)(panels * s.quads);
        if (step->params.has_weight_zeros) subtract_weight_zeros(&s, constants, step->length);
        int64_t offset = (row * groups + at.product) * columns + at.column;
        if (step->params.result.kind == RESULT_BYTES) {
            finish_strip(RESULT_BYTES, step, call, &s, constants, offset, at.columns);
        } else if (step->params.result.kind == RESULT_FLOATS) {
            finish_strip(RESULT_FLOATS, step, call, &s, constants, offset, at.columns);
        } else {
            finish_strip(RESULT_SUMS, step, call, &s, constants, offset, at.columns);
        }
    }
}

DEFINE_VECTOR_KERNEL(integer_conv);
