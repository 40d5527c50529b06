/* The int8 GEMM for CPUs that must widen bytes to 16 bits. With many rows, each side is widened once, into
 * scratch. The spare bits then allow Winograd's algorithms, which need fewer multiplications and stay
 * exact. */
#ifndef LITE_CPU_INT8_WIDENED_H
#define LITE_CPU_INT8_WIDENED_H

#include "cpu/common/window.h"
#include "cpu/int8/gemm.h"

/* Rows are widened, and later multiplied, in the same batches. A GEMM may write the sums of a whole batch. */
enum { WIDE_ROWS = 4, WIDE_BATCH = 32 };

/* A tile's widened rows, which are multiplied by one panel at a time. */
typedef struct {
    int64_t quads;
    int16_t *rows;    /* [row blocks][granules][WIDE_ROWS][ROW_GRANULE] */
    int32_t *starts;  /* what each row's sums start from */
    int16_t *weights; /* [quads][QUAD_BYTES] */
    bool is_half;     /* whether the upper half of the panel is unused */
    /* The address to prefetch, and how many cache lines for each WIDE_ROWS rows. It may lie past any
     * buffer. */
    uintptr_t prefetch;
    int64_t prefetch_lines;
    /* These are split_avx2.c's: the limit on sums of weights, the panel as it is packed, and the number of
     * its outliers. */
    int64_t limit, outliers;
    const int8_t *panel;
} widened_tile;

INLINE int64_t wide_row_length(int64_t quads) { return (quads * QUAD + ROW_GRANULE - 1) & -ROW_GRANULE; }

INLINE void prefetch_next_panel(widened_tile *w) {
    for (int64_t line = 0; line < w->prefetch_lines; line++, w->prefetch += CACHE_LINE)
        __builtin_prefetch((void *)w->prefetch, 0, 2);
}

/* Winograd's F(2x2, 3x3) in integers: a block of 2 x 2 outputs takes 16 multiplications for each pair of
 * channels instead of 36, and has the same sums. */
enum { BLOCK_SIDE = 2, BLOCK_POINTS = 16 };
/* The algorithm computes four times each sum, and 4 x 9 x 255 x 128 times this depth is below 2^31. */
enum { DEEPEST_BLOCKS = 1824 };

/* Some blocks of a convolution of one group, whose depth is a multiple of ROW_GRANULE. */
typedef struct {
    window window; /* whose outputs are blocks */
    const uint8_t *in;
    uint8_t zero;
    int64_t depth, first, count;
    int32_t *sums; /* [count][BLOCK_SIDE][BLOCK_SIDE][PANEL] */
    void *scratch;
} winograd_blocks;

INLINE int64_t blocks_scratch_bytes(int64_t count, int64_t depth) {
    int64_t block = BLOCK_POINTS * (2 * depth + 4 * (1 + PANEL)), weights = 4 * 2 * depth * PANEL;
    return round_up(count, WIDE_ROWS) * block + weights + depth;
}

struct widened_gemm {
    /* Widens rows from `first` on, which is a multiple of WIDE_ROWS. `rows` is readable up to such a
     * multiple. */
    void (*widen_rows)(const widened_tile *wide, const uint8_t *const *rows, int64_t first, int64_t count);
    /* Each column's sums will be too large by its `excess`. */
    void (*widen_panel)(widened_tile *wide, const int8_t *weights, int32_t excess[PANEL]);
    void (*multiply_rows)(widened_tile *wide, int64_t first, int64_t count, int32_t *sums);

    /* These two are NULL where Winograd's algorithm is not offered. */
    void (*transform_blocks)(const winograd_blocks *blocks);
    /* Multiplies the transformed blocks by one panel, and prefetches the next panel. */
    void (*multiply_blocks)(const winograd_blocks *blocks, const int8_t *weights);

    /* Given a tile's first batch and first panel, this may return a GEMM that is faster on such data. It may
     * be NULL. */
    const widened_gemm *(*choose_faster)(widened_tile *wide, const uint8_t *const *rows, int64_t count,
                                         const int8_t *weights);
};

#endif
