/* A tile transforms the inputs of some patches, then goes through its columns WIDTH at a time.
 *
 * The weights are conv's own, and are transformed as they are used, into the level 1 cache. Stored
 * transformed they would be four times as large, and on late layers take longer to fetch than to compute. So
 * this way needs no packed form of its own, and serves weights that train too. */
#include "ops/winograd.h"

#include <string.h>

#include "ops/compressed.h"
#include "ops/rows.h"
#include "ops/winograd_transforms.h"

enum { WIDTH = GEMM_VECTORS * LANES, GRANULE = (int)WIDTH < PANEL ? PANEL : WIDTH };
/* The channels whose transformed weights, for one row of points, fill half of a level 1 cache. */
enum { BLOCK = 32 };
/* Keeps the points' matrices out of each other's cache sets. */
enum { SKEW = CACHE_LINE / sizeof(float), WEIGHT_STRIDE = BLOCK * WIDTH + SKEW };
enum { LEAST_TILE_PATCHES = 32, MOST_TILE_PATCHES = 64 };

/* A tile's scratch. */
typedef struct {
    int64_t patches, input_stride, sum_stride; /* the strides are from one point to the next */
    float *inputs;                             /* [blocks][POINTS][patches][BLOCK] */
    float *sums;                               /* [POINTS][patches][WIDTH] */
    float *weights;                            /* [SIDE][BLOCK][WIDTH] */
    float *zeros;                              /* [depth] */
} buffers;

static int64_t scratch_floats(int64_t patches, int64_t depth) {
    return divide_up(depth, BLOCK) * (POINTS * (patches * BLOCK + SKEW) + BLOCK) +
           POINTS * (patches * WIDTH + SKEW) + SIDE * WEIGHT_STRIDE;
}

static buffers buffers_in(float *scratch, int64_t patches, int64_t depth) {
    buffers b = {patches, patches * BLOCK + SKEW, patches * WIDTH + SKEW, .inputs = scratch};
    b.weights = b.inputs + divide_up(depth, BLOCK) * POINTS * b.input_stride;
    b.sums = b.weights + SIDE * WEIGHT_STRIDE;
    b.zeros = b.sums + POINTS * b.sum_stride;
    return b;
}

/* The first output pixel of a patch. */
static pixel corner_of(const winograd_plan *layer, int64_t patch) {
    int64_t row = patch / layer->patches_across;
    return (pixel){row / layer->patches_down, row % layer->patches_down * PATCH,
                   patch % layer->patches_across * PATCH};
}

static void next_corner(const winograd_plan *layer, pixel *p) {
    if ((p->x += PATCH) < layer->window.x.out) return;
    p->x = 0;
    if ((p->y += PATCH) < layer->window.y.out) return;
    p->y = 0;
    p->image++;
}

/* ---- Inputs ---- */

INLINE void transform_patch(const float *const from[SIDE][SIDE], int64_t channel, int64_t n, float *to,
                            int64_t stride) {
    vf rows[SIDE][SIDE], d[SIDE], v[SIDE];
    UNROLLED_FOR (int y = 0; y < SIDE; y++) {
        UNROLLED_FOR (int x = 0; x < SIDE; x++) d[x] = vf_load_upto(from[y][x] + channel, n);
        transform_inputs(d, rows[y]);
    }
    UNROLLED_FOR (int x = 0; x < SIDE; x++) {
        UNROLLED_FOR (int y = 0; y < SIDE; y++) d[y] = rows[y][x];
        transform_inputs(d, v);
        UNROLLED_FOR (int y = 0; y < SIDE; y++) vf_store(to + (y * SIDE + x) * stride, v[y]);
    }
}

static void transform_patches(const winograd_plan *layer, const float *in, int64_t first, buffers b) {
    const window *w = &layer->window;
    int64_t depth = layer->depth;
    memset(b.zeros, 0, (size_t)depth * sizeof(float));
    pixel p = corner_of(layer, first);
    for (int64_t patch = 0; patch < b.patches; patch++, next_corner(layer, &p)) {
        const float *from[SIDE][SIDE];
        for (int64_t i = 0, y = p.y - w->y.pad; i < SIDE; i++, y++) {
            for (int64_t j = 0, x = p.x - w->x.pad; j < SIDE; j++, x++) {
                bool inside = is_inside(&w->y, y) && is_inside(&w->x, x);
                from[i][j] = inside ? in + ((p.image * w->y.in + y) * w->x.in + x) * depth : b.zeros;
            }
        }
        FOR_EACH_VECTOR(channel, n, depth, {
            float *block = b.inputs + (uint64_t)channel / BLOCK * POINTS * (uint64_t)b.input_stride;
            transform_patch((const float *const(*)[SIDE])from, channel, n,
                            block + patch * BLOCK + (uint64_t)channel % BLOCK, b.input_stride);
        });
    }
}

/* ---- Weights ---- */

/* Some columns of some channels of the packed weights, which are [panels][taps][depth][PANEL]. */
typedef struct {
    const float *data;
    int64_t tap_stride, depth, vectors;
} weight_block;

INLINE int64_t column_offset(int64_t column, int64_t tap_stride) {
    return column / PANEL * TAPS * TAPS * tap_stride + column % PANEL;
}

/* A whole cache line at a time: the taps often share a set, and would evict a half that waited. */
INLINE void transform_weights(int row, weight_block from, float *to) {
    enum { LINE = (int)WIDTH < PANEL ? WIDTH : PANEL };
    for (int64_t column = 0; column < from.vectors * LANES; column += LINE) {
        const float *taps = from.data + column_offset(column, from.tap_stride);
        for (int64_t k = 0; k < from.depth; k++, taps += PANEL) {
            vf across[LINE / LANES][TAPS], down[TAPS], u[SIDE];
            UNROLLED_FOR (int x = 0; x < TAPS; x++) {
                UNROLLED_FOR (int i = 0; i < LINE; i += LANES) {
                    UNROLLED_FOR (int y = 0; y < TAPS; y++)
                        down[y] = vf_load(taps + (y * TAPS + x) * from.tap_stride + i);
                    transform_taps(down, u);
                    across[i / LANES][x] = u[row];
                }
            }
            UNROLLED_FOR (int i = 0; i < LINE; i += LANES) {
                transform_taps(across[i / LANES], u);
                UNROLLED_FOR (int x = 0; x < SIDE; x++)
                    vf_store(to + x * WEIGHT_STRIDE + k * WIDTH + column + i, u[x]);
            }
        }
    }
}

/* ---- Products ---- */

INLINE void multiply_registers(int rows, int vectors, const float *inputs, const float *weights,
                               int64_t depth, bool is_first, float *out) {
    vf sums[GEMM_ROWS][GEMM_VECTORS];
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[r][v] = is_first ? vf_zero() : vf_load(out + r * WIDTH + v * LANES);
    }
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth; k++, weights += WIDTH) {
        vf right[GEMM_VECTORS];
        UNROLLED_FOR (int v = 0; v < vectors; v++) right[v] = vf_load(weights + v * LANES);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            vf left = vf_splat(inputs[r * BLOCK + k]);
            UNROLLED_FOR (int v = 0; v < vectors; v++) sums[r][v] = vf_fma(left, right[v], sums[r][v]);
        }
    }
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        UNROLLED_FOR (int v = 0; v < vectors; v++) vf_store(out + r * WIDTH + v * LANES, sums[r][v]);
    }
}

/* One point's product, in strips of even height. */
INLINE void multiply_point(int vectors, const float *inputs, const float *weights, int64_t depth,
                           bool is_first, float *sums, int64_t strips, int64_t height, int64_t taller) {
    for (int64_t strip = 0; strip < strips; strip++) {
        int64_t rows = height + (strip < taller);
        UNROLLED_FOR (int r = 1; r <= GEMM_ROWS; r++) {
            if (rows == r) multiply_registers(r, vectors, inputs, weights, depth, is_first, sums);
        }
        inputs += rows * BLOCK;
        sums += rows * WIDTH;
    }
}

/* Adds a block of channels to the sums, and meanwhile fetches the weights at `upcoming`. */
static void multiply_block(const buffers *b, const float *inputs, weight_block from, bool is_first,
                           int64_t upcoming) {
    enum { PARTS_OF_A_TAP = POINTS / (TAPS * TAPS), PART = BLOCK * PANEL / PARTS_OF_A_TAP };
    int64_t strips = divide_up(b->patches, GEMM_ROWS), height = b->patches / strips;
    int64_t taller = b->patches % strips;
    for (int point = 0; point < POINTS; point++) {
        UNROLLED_FOR (int row = 0; row < SIDE; row++) {
            if (point == row * SIDE) transform_weights(row, from, b->weights);
        }
        for (int64_t column = 0; column < from.vectors * LANES; column += PANEL) {
            int64_t part = point / PARTS_OF_A_TAP * from.tap_stride + point % PARTS_OF_A_TAP * PART;
            prefetch_floats(from.data, upcoming + column_offset(column, from.tap_stride) + part, PART);
        }
        UNROLLED_FOR (int vectors = 1; vectors <= GEMM_VECTORS; vectors++) {
            if (from.vectors != vectors) continue;
            multiply_point(vectors, inputs + point * b->input_stride,
                           b->weights + point % SIDE * WEIGHT_STRIDE, from.depth, is_first,
                           b->sums + point * b->sum_stride, strips, height, taller);
        }
    }
}

/* ---- Outputs ---- */

typedef struct {
    const float *bias, *residual;
    float *out;
    int64_t row_stride, columns, height, width;
    float low, high;
} patch_place;

INLINE void store_patch(const float *sums, int64_t stride, const patch_place *at, int64_t column, int64_t n) {
    vf columns[SIDE][PATCH], m[SIDE], y[PATCH];
    UNROLLED_FOR (int x = 0; x < SIDE; x++) {
        UNROLLED_FOR (int i = 0; i < SIDE; i++) m[i] = vf_load(sums + (i * SIDE + x) * stride);
        transform_sums(m, columns[x]);
    }
    vf bias = at->bias ? vf_load_upto(at->bias + column, n) : vf_zero();
    UNROLLED_FOR (int i = 0; i < PATCH; i++) {
        if (i >= at->height) break;
        UNROLLED_FOR (int x = 0; x < SIDE; x++) m[x] = columns[x][i];
        transform_sums(m, y);
        UNROLLED_FOR (int x = 0; x < PATCH; x++) {
            if (x >= at->width) break;
            int64_t offset = i * at->row_stride + x * at->columns + column;
            vf value = vf_add(y[x], bias);
            if (at->residual) value = vf_add(value, vf_load_upto(at->residual + offset, n));
            vf_store_upto(at->out + offset, vf_clamp(value, vf_splat(at->low), vf_splat(at->high)), n);
        }
    }
}

static void store_patches(const winograd_plan *layer, const kernel_call *call, int64_t first, int64_t column,
                          int64_t count, buffers b) {
    const window *w = &layer->window;
    const activation *f = &layer->activation;
    pixel p = corner_of(layer, first);
    for (int64_t patch = 0; patch < b.patches; patch++, next_corner(layer, &p)) {
        int64_t offset = ((p.image * w->y.out + p.y) * w->x.out + p.x) * layer->columns + column;
        patch_place at = {
            .bias = optional_at(call->operands[BIAS], column),
            .residual = optional_at(call->operands[RESIDUAL], offset),
            .out = (float *)call->operands[OUT] + offset,
            .row_stride = w->x.out * layer->columns,
            .columns = layer->columns,
            .height = min_i64(PATCH, w->y.out - p.y),
            .width = min_i64(PATCH, w->x.out - p.x),
            .low = activation_low(f),
            .high = activation_high(f),
        };
        FOR_EACH_VECTOR(i, n, count, store_patch(b.sums + patch * WIDTH + i, b.sum_stride, &at, i, n););
        for (int64_t y = 0; y < at.height && needs_own_pass(f); y++) {
            for (int64_t x = 0; x < at.width; x++) {
                float *values = at.out + y * at.row_stride + x * at.columns;
                lite_activate(f, values, values, count);
            }
        }
    }
}

void lite_run_winograd(const winograd_plan *layer, const kernel_call *call, int64_t tile) {
    int64_t first = tile / layer->column_tiles * layer->tile_patches, depth = layer->depth;
    buffers b = buffers_in(call->scratch, min_i64(layer->tile_patches, layer->patches - first), depth);
    transform_patches(layer, call->operands[IN], first, b);

    int64_t column = tile % layer->column_tiles * layer->tile_columns, tap_stride = depth * PANEL;
    for (int64_t end = min_i64(column + layer->tile_columns, layer->columns); column < end; column += WIDTH) {
        int64_t count = min_i64(WIDTH, end - column), start = column_offset(column, tap_stride);
        for (int64_t k = 0; k < depth; k += BLOCK) {
            weight_block from = {(float *)call->operands[PACKED] + start + k * PANEL, tap_stride,
                                 min_i64(BLOCK, depth - k), divide_up(count, LANES)};
            int64_t upcoming = k + BLOCK < depth
                                   ? BLOCK * PANEL
                                   : column_offset(column + WIDTH, tap_stride) - start - k * PANEL;
            multiply_block(&b, b.inputs + k / BLOCK * POINTS * b.input_stride, from, k == 0, upcoming);
        }
        store_patches(layer, call, first, column, count, b);
    }
}

/* ---- Planning ---- */

/* In the time of one multiply-add, as measured: the transforms of a patch's inputs, of its sums, and of a
 * pair of channels' weights. */
enum { INPUT_COST = 300, OUTPUT_COST = 300, WEIGHT_COST = 130 };

static bool is_three_taps(const window_axis *axis) {
    return axis->taps == TAPS && axis->stride == 1 && axis->dilation == 1;
}

bool lite_plan_winograd(planner *plan, winograd_plan *layer) {
    const window *w = &layer->window;
    if (!is_three_taps(&w->y) || !is_three_taps(&w->x)) return false;
    layer->patches_down = divide_up(w->y.out, PATCH);
    layer->patches_across = divide_up(w->x.out, PATCH);
    int64_t patches = layer->patches = w->batch * layer->patches_down * layer->patches_across;

    double depth = (double)layer->depth, columns = (double)round_up(layer->columns, LANES);
    double direct = (double)(w->batch * w->y.out * w->x.out) * TAPS * TAPS * depth * columns;
    double a_patch =
        POINTS * depth * columns + INPUT_COST * (double)round_up(layer->depth, LANES) + OUTPUT_COST * columns;
    double weights = WEIGHT_COST * depth * columns * (double)divide_up(patches, MOST_TILE_PATCHES);
    if ((double)patches * a_patch + weights > 0.8 * direct) return false;

    /* As many patches as keep their transformed inputs in the level 2 cache, but enough to repay the
     * weights' transform. */
    int64_t fitting = plan->l2_bytes / 2 / (POINTS * layer->depth * (int64_t)sizeof(float));
    int64_t patch_tiles =
        divide_up(patches, min_i64(max_i64(fitting, LEAST_TILE_PATCHES), MOST_TILE_PATCHES));
    int64_t column_tiles = 1, most_column_tiles = divide_up(layer->columns, GRANULE);
    /* Cutting the patches repeats the weights' transform, and cutting the columns the inputs'. */
    while (patch_tiles * column_tiles % plan->threads && patch_tiles * column_tiles < 4 * plan->threads) {
        bool cuts_patches =
            patches / (patch_tiles + 1) * INPUT_COST > layer->columns / column_tiles * WEIGHT_COST;
        if (cuts_patches || (column_tiles == most_column_tiles && patch_tiles < patches)) {
            patch_tiles++;
        } else if (column_tiles < most_column_tiles) {
            column_tiles++;
        } else {
            break;
        }
    }
    layer->tile_patches = divide_up(patches, patch_tiles);
    layer->tile_columns = round_up(divide_up(layer->columns, column_tiles), GRANULE);
    layer->column_tiles = divide_up(layer->columns, layer->tile_columns);
    plan->tiles = divide_up(patches, layer->tile_patches) * layer->column_tiles;
    plan->scratch_bytes = scratch_floats(layer->tile_patches, layer->depth) * (int64_t)sizeof(float);
    return true;
}
