/* One tile of a matrix multiplication, as every float32 GEMM algorithm takes it. */
#ifndef LITE_CPU_GEMM_TILE_H
#define LITE_CPU_GEMM_TILE_H

#include "cpu/elementwise/unary.h"
#include "cpu/gemm/pack.h"

/* A file that includes this may first define other multiply-adds, and the attribute that they need. */
#ifndef MICROKERNEL_FMA
#define MICROKERNEL_FMA vf_fma
#define MICROKERNEL_FMA_LANE vf_fma_lane
#define MICROKERNEL_TARGET
#endif

typedef struct compressed_matrix compressed_matrix;

/* The tile computes out = f(rows x packed + bias + initial). A row of the left matrix is `runs` runs of
 * `run_length` floats, each behind its own pointer. That is the indirection buffer of an indirect GEMM,
 * through which a convolution reads its input in place. */
typedef struct {
    const float *const *pointers; /* [runs][rows] */
    int64_t rows, runs, run_length;

    const float *packed;  /* the panel of the first column */
    int64_t packed_depth; /* the whole float32 matrix's depth, if the tile takes a part; or 0 */
    const compressed_matrix *compressed; /* what the panels hold, if not float32 */
    int64_t columns;
    bool prefetches_out;  /* whether the output is far from the core, and must be prefetched */
    bool prefetches_rows; /* whether the rows are contiguous, and the next tile's must be prefetched */
    bool prefetch;        /* whether to prefetch the next panels, or with `packed_depth` the next rows */

    /* If this is set, it is prefetched during the multiplication in place of the weights. */
    const float *upcoming;
    int64_t upcoming_floats;

    const float *bias;    /* [columns], or NULL */
    const float *initial; /* laid out as `out`, which it may be; or NULL */
    float *out;
    int64_t out_stride;
    activation activation;
} gemm_tile;

/* lite_gemm goes through the depth in blocks of at most this. */
enum { GEMM_DEPTH = 512 };

INLINE int64_t panel_stride_of(const gemm_tile *tile) {
    return (tile->packed_depth ? tile->packed_depth : tile->runs * tile->run_length) * PANEL;
}

/* Returns `data + offset`, or NULL for an operand that was left out. */
INLINE const float *optional_at(const void *data, int64_t offset) {
    return data ? (const float *)data + offset : NULL;
}

/* Loads one vector of columns from a row of a packed matrix. */
INLINE vf load_packed(const float *packed, int vector, int64_t panel_stride) {
    return vf_load(packed + vector * LANES / PANEL * panel_stride + vector * LANES % PANEL);
}

#if defined(MULTIPLIES_BY_LANE)
/* Multiplies LANES elements of each row, from `k` on, by as many rows of weights. Those are loaded `ahead`
 * vectors at a time, before they are needed. The best number for an in-order core comes from simulation. */
MICROKERNEL_TARGET INLINE void multiply_add_by_lanes(int rows, int vectors, int ahead,
                                                     vf sums[][GEMM_VECTORS], const float *const left[],
                                                     int64_t k, const float *packed, int64_t panel_stride) {
    vf right[LANES * GEMM_VECTORS], a[GEMM_ROWS];
    right[0] = vf_load(packed);
    UNROLLED_FOR (int r = 0; r < rows; r++) a[r] = vf_load(left[r] + k);
    UNROLLED_FOR (int i = 0; i < LANES * vectors; i++) {
        UNROLLED_FOR (int next = i + 1; next <= i + ahead; next++) {
            if (i % ahead == 0 && next < LANES * vectors)
                right[next] = load_packed(packed + next / vectors * PANEL, next % vectors, panel_stride);
        }
        UNROLLED_FOR (int r = 0; r < rows; r++)
            sums[r][i % vectors] = MICROKERNEL_FMA_LANE(a[r], i / vectors, right[i], sums[r][i % vectors]);
    }
}
#endif

/* Applies an activation other than a clip to rows that are still in cache. */
INLINE void activate_rows(const activation *f, float *out, int64_t rows, int64_t columns, int64_t stride) {
    if (!needs_own_pass(f)) return;
    if (columns == stride) lite_activate(f, out, out, rows * columns);
    for (int64_t r = 0; r < rows && columns != stride; r++)
        lite_activate(f, out + r * stride, out + r * stride, columns);
}

#endif
