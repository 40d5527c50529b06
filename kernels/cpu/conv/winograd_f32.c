/* Winograd convolution F(4x4, 3x3), after Lavin and Gray. A tile transforms the inputs of some patches. Then,
 * for WIDTH output channels at a time, it does a GEMM for each of the 36 points and transforms the results
 * back.
 *
 * The weights are in conv's packed form, and are transformed into the level 1 cache as they are used. Stored
 * transformed, they would be four times as large, and in late layers slower to load than to compute. So this
 * algorithm needs no packed form of its own, and also serves weights that train. */
#include "cpu/conv/winograd.h"

#include "cpu/common/rows.h"
#include "cpu/conv/winograd_patches.h"
#include "cpu/gemm/layer.h"

enum { WIDTH = GEMM_VECTORS * LANES, GRANULE = (int)WIDTH < PANEL ? PANEL : WIDTH };
enum { WEIGHT_STRIDE = BLOCK * WIDTH + SKEW };
enum { MIN_TILE_PATCHES = 32, MAX_TILE_PATCHES = 64 };

/* A tile's scratch. */
typedef struct {
    int64_t patches, input_stride, sum_stride; /* the strides are from one point to the next */
    float *inputs;                             /* [blocks][POINTS][patches][BLOCK] */
    float *sums;                               /* [POINTS][patches][WIDTH] */
    float *weights;                            /* [SIDE][BLOCK][WIDTH] */
} buffers;

static int64_t scratch_floats(int64_t patches, int64_t depth) {
    return divide_up(depth, BLOCK) * POINTS * point_stride(patches, BLOCK) +
           POINTS * point_stride(patches, WIDTH) + SIDE * WEIGHT_STRIDE;
}

static buffers buffers_in(float *scratch, int64_t patches, int64_t depth) {
    buffers b = {patches, point_stride(patches, BLOCK), point_stride(patches, WIDTH), .inputs = scratch};
    b.weights = b.inputs + divide_up(depth, BLOCK) * POINTS * b.input_stride;
    b.sums = b.weights + SIDE * WEIGHT_STRIDE;
    return b;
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

/* It reads whole cache lines, since the taps often share a cache set and would evict a line that was half
 * read. */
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

/* ---- GEMM ---- */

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

/* Does one point's GEMM, in row blocks of even height. */
INLINE void multiply_point(int vectors, const float *inputs, const float *weights, int64_t depth,
                           bool is_first, float *sums, int64_t row_blocks, int64_t height, int64_t taller) {
    for (int64_t row_block = 0; row_block < row_blocks; row_block++) {
        int64_t rows = height + (row_block < taller);
        UNROLLED_FOR (int r = 1; r <= GEMM_ROWS; r++) {
            if (rows == r) multiply_registers(r, vectors, inputs, weights, depth, is_first, sums);
        }
        inputs += rows * BLOCK;
        sums += rows * WIDTH;
    }
}

/* Adds a block of channels to the sums, and meanwhile prefetches the weights at `upcoming`. */
static void multiply_block(const buffers *b, const float *inputs, weight_block from, bool is_first,
                           int64_t upcoming) {
    enum { PARTS_OF_A_TAP = POINTS / (TAPS * TAPS), PART = BLOCK * PANEL / PARTS_OF_A_TAP };
    int64_t row_blocks = divide_up(b->patches, GEMM_ROWS), height = b->patches / row_blocks;
    int64_t taller = b->patches % row_blocks;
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
                           b->sums + point * b->sum_stride, row_blocks, height, taller);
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

/* `column` counts through all the groups. */
static void store_patches(const winograd_plan *layer, const kernel_call *call, int64_t first, int64_t column,
                          int64_t count, buffers b) {
    const window *w = &layer->window;
    const activation *f = &layer->activation;
    int64_t channels = layer->groups * layer->columns;
    pixel p = corner_of(w, first);
    for (int64_t patch = 0; patch < b.patches; patch++, next_corner(w, &p)) {
        int64_t offset = ((p.image * w->y.out + p.y) * w->x.out + p.x) * channels + column;
        patch_place at = {
            .bias = optional_at(call->operands[BIAS], column),
            .residual = optional_at(call->operands[RESIDUAL], offset),
            .out = (float *)call->operands[OUT] + offset,
            .row_stride = w->x.out * channels,
            .columns = channels,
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
    int64_t group = tile / layer->column_tiles % layer->groups, depth = layer->depth;
    int64_t first = tile / layer->column_tiles / layer->groups * layer->tile_patches;
    const float *packed =
        (float *)call->operands[PACKED] + group * round_up(layer->columns, PANEL) * TAPS * TAPS * depth;
    buffers b = buffers_in(call->scratch, min_i64(layer->tile_patches, layer->patches - first), depth);
    lite_transform_patches(&layer->window, (float *)call->operands[IN] + group * depth, layer->groups * depth,
                           depth, first, b.patches, b.inputs);

    int64_t column = tile % layer->column_tiles * layer->tile_columns, tap_stride = depth * PANEL;
    for (int64_t end = min_i64(column + layer->tile_columns, layer->columns); column < end; column += WIDTH) {
        int64_t count = min_i64(WIDTH, end - column), start = column_offset(column, tap_stride);
        for (int64_t k = 0; k < depth; k += BLOCK) {
            weight_block from = {packed + start + k * PANEL, tap_stride, min_i64(BLOCK, depth - k),
                                 divide_up(count, LANES)};
            int64_t upcoming = k + BLOCK < depth
                                   ? BLOCK * PANEL
                                   : column_offset(column + WIDTH, tap_stride) - start - k * PANEL;
            multiply_block(&b, b.inputs + k / BLOCK * POINTS * b.input_stride, from, k == 0, upcoming);
        }
        store_patches(layer, call, first, group * layer->columns + column, count, b);
    }
}

/* ---- Planning ---- */

bool lite_plan_winograd(planner *plan, winograd_plan *layer) {
    const window *w = &layer->window;
    /* Narrower groups share cache lines, which makes the transforms dearer than the model below says. */
    if (!has_patches(w) || (layer->groups > 1 && min_i64(layer->depth, layer->columns) < PANEL)) return false;
    int64_t patches = layer->patches = count_patches(w);

    double depth = (double)layer->depth, columns = (double)round_up(layer->columns, LANES);
    double direct = (double)(w->batch * w->y.out * w->x.out) * TAPS * TAPS * depth * columns;
    double a_patch =
        POINTS * depth * columns + INPUT_COST * (double)round_up(layer->depth, LANES) + OUTPUT_COST * columns;
    double weights = WEIGHT_COST * depth * columns * (double)divide_up(patches, MAX_TILE_PATCHES);
    if ((double)patches * a_patch + weights > 0.8 * direct) return false;

    /* A tile has as many patches as keep their transformed inputs in the level 2 cache, but enough to
     * amortize the weights' transform. */
    int64_t fitting = plan->l2_bytes / 2 / (POINTS * layer->depth * (int64_t)sizeof(float));
    int64_t patch_tiles = divide_up(patches, min_i64(max_i64(fitting, MIN_TILE_PATCHES), MAX_TILE_PATCHES));
    int64_t column_tiles = 1, most_column_tiles = divide_up(layer->columns, GRANULE);
    /* Cutting the patches repeats the weights' transform, and cutting the columns the inputs'. */
    for (int64_t tiles;
         (tiles = layer->groups * patch_tiles * column_tiles) % plan->threads && tiles < 4 * plan->threads;) {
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
    plan->tiles = layer->groups * divide_up(patches, layer->tile_patches) * layer->column_tiles;
    plan->scratch_bytes = scratch_floats(layer->tile_patches, layer->depth) * (int64_t)sizeof(float);
    return true;
}

double lite_most_winograd_scratch(const window *w, int64_t depth) {
    if (w->y.taps < TAPS || w->x.taps < TAPS) return 0;
    return (double)scratch_floats((int64_t)fmin(most_out_pixels(w), MAX_TILE_PATCHES), depth) * sizeof(float);
}
