#include "train/outer.h"

/* As in ops/sweep.c, a third vector that is left over joins the two before it. */
enum { MOST_VECTORS = GEMM_VECTORS == 2 ? 3 : GEMM_VECTORS, WIDTH = GEMM_VECTORS * LANES };
enum { MOST_ROWS = 6, SUMS = GEMM_ROWS * GEMM_VECTORS };

INLINE int height_for(int64_t vectors) { return (int)min_i64(SUMS / vectors, MOST_ROWS); }

/* Only an address, since it may run past its buffer. It moves by `step` bytes for each k of each patch. */
typedef struct {
    uintptr_t at, step;
} lookahead;

/* The first three arguments are constants wherever this is inlined. */
INLINE void add_patch(int rows, int vectors, bool is_ragged, const outer_products *p, int64_t row,
                      int64_t column, lookahead ahead) {
    int64_t last_lanes = is_ragged ? (p->columns - column) % LANES : LANES;
    int64_t left_stride = p->left_stride, right_stride = p->right_stride, out_stride = p->out_stride;
    const float *left = p->left + row, *right = p->right + column;
    float *out = p->out + row * out_stride + column;
    vf sums[MOST_ROWS][MOST_VECTORS];
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        UNROLLED_FOR (int v = 0; v < vectors; v++) sums[r][v] = vf_zero();
    }
    for (int64_t k = p->count;;) {
        vf across[MOST_VECTORS];
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            across[v] = vf_load_upto(right + v * LANES, v == vectors - 1 ? last_lanes : LANES);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            vf down = vf_splat(left[r]);
            UNROLLED_FOR (int v = 0; v < vectors; v++) sums[r][v] = vf_fma(down, across[v], sums[r][v]);
        }
        __builtin_prefetch((void *)ahead.at, 0, 2);
        if (--k == 0) break;
        ahead.at += ahead.step;
        left += left_stride;
        right += right_stride;
    }
    bool adds = p->adds;
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        if (r) out += out_stride;
        KEEP_STEPPING(out);
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            int64_t n = v == vectors - 1 ? last_lanes : LANES;
            vf sum = adds ? vf_add(sums[r][v], vf_load_upto(out + v * LANES, n)) : sums[r][v];
            vf_store_upto(out + v * LANES, sum, n);
        }
    }
}

#define PATCH_FUNCTION(name, rows, vectors, is_ragged)                                                \
    static void name(const outer_products *p, int64_t row, int64_t column, lookahead ahead) {         \
        if (vectors <= MOST_VECTORS && rows <= height_for(vectors))                                   \
            add_patch(rows, vectors <= MOST_VECTORS ? vectors : 1, is_ragged, p, row, column, ahead); \
    }
#define EACH_HEIGHT(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v)
#define EACH_SHAPE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#define DEFINE_PATCHES(r, v) \
    PATCH_FUNCTION(whole_##r##_##v, r, v, false) PATCH_FUNCTION(ragged_##r##_##v, r, v, true)
#define LIST_PATCHES(r, v) [v - 1][r - 1] = {whole_##r##_##v, ragged_##r##_##v},
EACH_SHAPE(DEFINE_PATCHES)
static void (*const patch_functions[4][MOST_ROWS][2])(const outer_products *, int64_t, int64_t,
                                                      lookahead) = {EACH_SHAPE(LIST_PATCHES)};

/* Bands of this many rows are whole patches of any height. */
enum { BAND = 12 };

void lite_add_outer_products(const outer_products *p) {
    int64_t steps = p->count * divide_up(p->rows * divide_up(p->columns, LANES), SUMS);
    int64_t bytes = (p->upcoming[0].floats + p->upcoming[1].floats) * (int64_t)sizeof(float);
    lookahead ahead = {(uintptr_t)p->upcoming[0].data,
                       (uintptr_t)min_i64(divide_up(bytes, steps), CACHE_LINE)};
    int64_t left_of_first = p->upcoming[0].floats * (int64_t)sizeof(float);

    /* The wider side is read once, and the narrower for each strip of that. */
    for (int64_t top = 0, bottom; top < p->rows; top = bottom) {
        bottom = p->rows <= p->columns || p->rows - top < 2 * BAND ? p->rows : top + BAND;
        for (int64_t column = 0, width; column < p->columns; column += width) {
            width = p->columns - column <= MOST_VECTORS * LANES ? p->columns - column : WIDTH;
            int64_t vectors = divide_up(width, LANES), most = height_for(vectors);
            for (int64_t row = top, height; row < bottom; row += height) {
                /* The last two share their rows evenly: a low patch takes nearly as long as a full one. */
                int64_t rest = bottom - row;
                height = rest <= most ? rest : rest < 2 * most ? rest / 2 : most;
                patch_functions[vectors - 1][height - 1][width % LANES != 0](p, row, column, ahead);
                int64_t fetched = (int64_t)ahead.step * p->count;
                ahead.at += (uintptr_t)fetched;
                if (left_of_first > 0 && (left_of_first -= fetched) <= 0)
                    ahead.at = (uintptr_t)p->upcoming[1].data;
            }
        }
    }
}
