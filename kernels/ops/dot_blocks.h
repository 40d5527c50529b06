/* Winograd's F(2x2, 3x3) in integers: a block of 2 x 2 outputs takes 16 products a pair of channels, in place
 * of 36, and has the same sums. They are products of 16 bits, so this pays where bytes are widened anyway. */
#ifndef LITE_OPS_DOT_BLOCKS_H
#define LITE_OPS_DOT_BLOCKS_H

#include "ops/dot.h"
#include "ops/window.h"

enum { BLOCK_SIDE = 2, BLOCK_POINTS = 16, STRIP_BLOCKS = 4 };
/* Four times each sum is worked out, and 4 x 9 x 255 x 128 times this is below 2^31. */
enum { DEEPEST_BLOCKS = 1824 };

/* Some blocks of a convolution of one group, whose depth is a multiple of ROW_GRANULE. */
typedef struct {
    window window; /* whose outputs are blocks */
    const uint8_t *in;
    uint8_t zero;
    int64_t depth, first, count;
    int32_t *sums; /* [count][BLOCK_SIDE][BLOCK_SIDE][PANEL] */
    void *scratch;
} dot_blocks;

INLINE int64_t blocks_scratch_bytes(int64_t count, int64_t depth) {
    int64_t block = BLOCK_POINTS * (2 * depth + 4 * (1 + PANEL)), weights = 4 * 2 * depth * PANEL;
    return round_up(count, STRIP_BLOCKS) * block + weights + depth;
}

struct block_method {
    void (*transform)(const dot_blocks *blocks);
    /* Against one panel, once they are transformed. The next panel is fetched meanwhile. */
    void (*multiply)(const dot_blocks *blocks, const int8_t *weights);
};

#if defined(__x86_64__)
extern const block_method lite_avx2_blocks;
#endif

#endif
