/* integer_conv from uint8 to uint8 as a direct convolution, with AVX-512 VNNI. A dense window needs no
 * im2col. The input that a tile sees is copied, with its padding, into a patch that has a plane for each row
 * of taps. Neighbouring pixels overlap there as they do in the input. */
#include "cpu/int8/avx512vnni.h"

#if defined(VNNI_TARGET)

/* The rows of a batch stay in the level 1 cache while they are multiplied by all the columns. */
enum { BATCH_BYTES = 16384, MIN_BATCH = 9 * INT8_ROWS };

static int64_t run_bytes(const integer_conv_step *step) {
    return step->plane_bytes ? step->params.window.x.taps * step->params.depth : step->length;
}

static int64_t run_count(const integer_conv_step *step) {
    return step->plane_bytes ? step->params.window.y.taps : 1;
}

/* The size of a panel whose runs each start a quad, or 0 if the packed ones do. */
static int64_t spread_panel_bytes(const integer_conv_step *step) {
    int64_t runs = run_count(step), bytes = run_bytes(step);
    return runs > 1 && bytes % QUAD ? runs * divide_up(bytes, QUAD) * QUAD_BYTES : 0;
}

bool lite_plan_vnni_conv(integer_conv_step *step, planner *plan) {
    if (!lite_has_avx512_vnni() || step->params.result.kind != RESULT_BYTES || step->params.has_weight_zeros)
        return false;
    const window *w = &step->params.window;
    int64_t rows = max_i64(BATCH_BYTES / step->row_bytes, MIN_BATCH);
    rows = min_i64(round_up(rows, INT8_ROWS), round_up(step->tiling.tile_rows, INT8_ROWS));
    step->algorithm = AVX512_VNNI;
    step->batch_row_blocks = rows / INT8_ROWS;
    step->plane_bytes = 0;
    if (step->params.groups == 1 && w->y.taps * w->x.taps > 1 && w->x.dilation == 1 &&
        w->x.stride <= w->x.taps) {
        int64_t pixels = PRODUCT(plan, rows, w->x.stride) + PRODUCT(plan, rows / w->x.out + 2, w->x.taps);
        step->plane_bytes = round_up(PRODUCT(plan, pixels, step->params.depth), BYTE_LANES) + BYTE_LANES;
    }
    int64_t panel_bytes = (int64_t)sizeof(panel_constants) + spread_panel_bytes(step);
    plan->scratch_bytes = PRODUCT(plan, step->tiling.tile_columns / PANEL, panel_bytes) +
                          rows * (int64_t)sizeof(uint8_t *) +
                          (step->plane_bytes ? PRODUCT(plan, w->y.taps, step->plane_bytes)
                                             : PRODUCT(plan, rows, step->row_bytes)) +
                          BYTE_LANES;
    return true;
}

/* A patch takes at most twice the bytes of the rows that it stands for, and of one more. */
double lite_most_vnni_conv_scratch(const window *w, double row_bytes, gemm_tile_bound tile) {
    double runs = (double)w->y.taps, batch_bytes = BATCH_BYTES + (MIN_BATCH + INT8_ROWS) * row_bytes;
    double panel_bytes = sizeof(panel_constants) + (runs > 1 ? (row_bytes / QUAD + runs) * QUAD_BYTES : 0);
    return tile.columns / PANEL * panel_bytes + (tile.rows + INT8_ROWS) * sizeof(uint8_t *) +
           2 * (batch_bytes + row_bytes) + (2 * runs + 1) * BYTE_LANES;
}

/* Starts each run of a panel's weights on a quad of its own, with zeros after the run before. */
static void spread_panel(const int8_t *from, int64_t runs, int64_t bytes, int8_t *to) {
    for (int64_t start = 0; start < runs * bytes; start += bytes) {
        for (int64_t k = start; k < start + bytes; k += QUAD, to += QUAD_BYTES) {
            int64_t count = min_i64(QUAD, start + bytes - k);
            vi low = _mm512_loadu_si512(from + k / QUAD * QUAD_BYTES);
            vi high = _mm512_loadu_si512(from + (k + count - 1) / QUAD * QUAD_BYTES);
            int skipped = (int)(k % QUAD) * 8;
            vi quads = _mm512_or_si512(_mm512_srlv_epi32(low, vi_splat(skipped)),
                                       _mm512_sllv_epi32(high, vi_splat(32 - skipped)));
            _mm512_storeu_si512(to, _mm512_and_si512(quads, vi_splat((int32_t)(~0u >> (QUAD - count) * 8))));
        }
    }
}

/* Writes `bytes` bytes, rounded up to a whole vector. Those from `first` up to `end` come from the input, and
 * the others are padding. `from` is an integer, since padding lies outside the buffer. */
INLINE void copy_padded(uint8_t *to, uintptr_t from, int64_t first, int64_t end, int64_t bytes, vi zero) {
    for (int64_t at = 0; at < bytes; at += BYTE_LANES) {
        const void *source = (const void *)(from + (uintptr_t)at);
        vi line = zero;
        if (at >= first && at + BYTE_LANES <= end) {
            line = _mm512_loadu_si512(source);
        } else if (at < end) {
            line = _mm512_mask_loadu_epi8(zero, first_bytes(end - at) & ~first_bytes(max_i64(first - at, 0)),
                                          source);
        }
        _mm512_storeu_si512(to + at, line);
    }
}

/* Fills the patch for `count` pixels, and points `rows` at their places in its first plane. */
static void fill_patch(const integer_conv_step *step, const kernel_call *call, int64_t first, int64_t count,
                       const uint8_t **rows, uint8_t *patch) {
    const window w = step->params.window;
    int64_t depth = step->params.depth, plane_bytes = step->plane_bytes;
    vi zero = _mm512_set1_epi8((char)input_zero(call));
    for (pixel p = pixel_at(&w, first); count; next_pixel(&w, &p)) {
        int64_t pixels = min_i64(count, w.x.out - p.x), left = window_origin(&w.x, p.x);
        int64_t width = (pixels - 1) * w.x.stride + w.x.taps;
        int64_t before = min_i64(max_i64(-left, 0), width),
                end = max_i64(min_i64(w.x.in - left, width), before);
        for (int64_t i = 0, y = window_origin(&w.y, p.y); i < w.y.taps; i++, y += w.y.dilation) {
            bool is_seen = is_inside(&w.y, y) && end > before;
            int64_t offset = is_seen ? ((p.image * w.y.in + y) * w.x.in + left) * depth : 0;
            copy_padded(patch + i * plane_bytes, (uintptr_t)call->operands[IN] + (uintptr_t)offset,
                        before * depth, is_seen * end * depth, width * depth, zero);
        }
        for (int64_t i = 0; i < pixels; i++) *rows++ = patch + i * w.x.stride * depth;
        patch += width * depth;
        count -= pixels;
        p.x += pixels - 1;
    }
}

void lite_run_vnni_conv(const integer_conv_step *step, const kernel_call *call, gemm_place at) {
    int64_t panels = divide_up(at.columns, PANEL), row_blocks = divide_up(at.rows, INT8_ROWS);
    int64_t spread_bytes = spread_panel_bytes(step), batch_rows = step->batch_row_blocks * INT8_ROWS;
    const char *packed = packed_panel(step, call, at.batch_index, at.column);
    panel_constants *constants = call->scratch;
    int8_t *spread = (int8_t *)(constants + panels);
    const uint8_t **rows = (const uint8_t **)(spread + panels * spread_bytes);
    uint8_t *spare = (uint8_t *)rows + round_up(batch_rows * (int64_t)sizeof *rows, BYTE_LANES);
    prepare_panels(step, call, packed, at, constants);
    vnni_gemm gemm = {
        .rows = rows,
        .columns = at.columns,
        .runs = run_count(step),
        .run_quads = divide_up(run_bytes(step), QUAD),
        .run_stride = step->plane_bytes ? step->plane_bytes : step->length,
        .weights = (const int8_t *)packed + sizeof(panel_header),
        .panel_bytes = step->panel_bytes,
        .constants = constants,
        .quant = &step->params.result.quant,
        .out_stride = step->params.groups * step->params.columns,
        /* The microkernel's calls each prefetch a share of the next tile's weights. */
        .prefetch = (uintptr_t)packed + (uintptr_t)(panels * step->panel_bytes),
        .prefetch_step = (uintptr_t)(row_blocks > 1 ? divide_up(QUAD_BYTES, row_blocks) : 0),
    };
    if (spread_bytes) {
        for (int64_t p = 0; p < panels; p++)
            spread_panel(gemm.weights + p * step->panel_bytes, gemm.runs, run_bytes(step),
                         spread + p * spread_bytes);
        gemm.weights = spread;
        gemm.panel_bytes = spread_bytes;
    }

    int64_t batches = divide_up(at.rows, batch_rows);
    for (int64_t row = at.row, end = at.row + at.rows; row < end; row += gemm.count, batches--) {
        gemm.count = divide_up(end - row, batches);
        if (step->plane_bytes) {
            fill_patch(step, call, row, gemm.count, rows, spare);
        } else {
            lite_find_rows(step, call, at.batch_index, row, gemm.count, rows, spare);
        }
        gemm.out = (uint8_t *)call->operands[OUT] + row * gemm.out_stride +
                   at.batch_index * step->params.columns + at.column;
        lite_run_vnni_gemm(&gemm);
    }
}

#endif
