/* The GEMM of widened.h for Arm. With many rows, the weights are rearranged once for them all, which leaves
 * only loads and multiplications in the loop. ARMv8.0 widens both sides to 16 bits. i8mm keeps the bytes,
 * and pairs their quads. sdot needs neither. */
#if defined(__aarch64__)
#define LITE_BUILD_NEON
#endif
#include "cpu/int8/widened.h"

#if defined(__aarch64__)

#include "platform/cpu_features.h"

enum { VECTOR_BYTES = 16, PANEL_VECTORS = PANEL / LANES, GRANULE_QUADS = ROW_GRANULE / QUAD };

INLINE void *row_block(const widened_tile *wide, int64_t row) {
    return wide->rows + row * wide_row_length(wide->quads);
}

/* ---- ARMv8.0 ---- */

/* A block of rows becomes [quads][WIDE_ROWS][QUAD]. */
static void widen_rows(const widened_tile *wide, const uint8_t *const *rows, int64_t first, int64_t count) {
    for (int64_t row = 0; row < count; row += WIDE_ROWS) {
        uint16_t *to = row_block(wide, first + row);
        for (int64_t at = 0; at < wide->quads * QUAD; at += ROW_GRANULE) {
            vf quads[WIDE_ROWS];
            UNROLLED_FOR (int r = 0; r < WIDE_ROWS; r++)
                quads[r] = vreinterpretq_f32_u8(vld1q_u8(rows[row + r] + at));
            vf_transpose(quads);
            UNROLLED_FOR (int q = 0; q < GRANULE_QUADS; q++, to += WIDE_ROWS * QUAD) {
                vst1q_u16(to, vmovl_u8(vget_low_u8(vreinterpretq_u8_f32(quads[q]))));
                vst1q_u16(to + 2 * QUAD, vmovl_high_u8(vreinterpretq_u8_f32(quads[q])));
            }
        }
    }
}

/* The weights become [depth][PANEL]. */
static void widen_panel(widened_tile *wide, const int8_t *weights, int32_t excess[PANEL]) {
    int16_t *to = wide->weights;
    for (int64_t left = wide->quads; left; left--, weights += QUAD_BYTES) {
        int8x16x4_t bytes = vld4q_s8(weights);
        UNROLLED_FOR (int k = 0; k < QUAD; k++, to += PANEL) {
            vst1q_s16(to, vmovl_s8(vget_low_s8(bytes.val[k])));
            vst1q_s16(to + PANEL / 2, vmovl_high_s8(bytes.val[k]));
        }
    }
    memset(excess, 0, PANEL * sizeof *excess);
}

INLINE void add_widened(int32x4_t sums[2], int16x8_t right, int16x8_t left, int lane) {
    BY_ONE_OF_8_LANES("smlal %0.4s, %1.4h, %2.h", lane, left, right, sums[0]);
    BY_ONE_OF_8_LANES("smlal2 %0.4s, %1.8h, %2.h", lane, left, right, sums[1]);
}

static void multiply_widened_rows(widened_tile *wide, int64_t first, int64_t count, int32_t *out) {
    enum { LOADS = 2 * QUAD };
    for (int64_t row = 0; row < count; row += WIDE_ROWS, out += WIDE_ROWS * PANEL) {
        prefetch_next_panel(wide);
        int32x4_t sums[WIDE_ROWS][PANEL_VECTORS] = {0};
        const int16_t *rows = row_block(wide, first + row), *weights = wide->weights;
        for (int64_t left = wide->quads; left; left--, rows += WIDE_ROWS * QUAD, weights += QUAD * PANEL) {
            int16x8_t right[LOADS] = {vld1q_s16(weights)}, pairs[2] = {vld1q_s16(rows), vld1q_s16(rows + 8)};
            UNROLLED_FOR (int i = 0; i < LOADS; i++) {
                if (i + 1 < LOADS) right[i + 1] = vld1q_s16(weights + (i + 1) * (PANEL / 2));
                UNROLLED_FOR (int r = 0; r < WIDE_ROWS; r++)
                    add_widened(sums[r] + i % 2 * 2, right[i], pairs[r / 2], r % 2 * QUAD + i / 2);
            }
        }
        UNROLLED_FOR (int i = 0; i < WIDE_ROWS * PANEL_VECTORS; i++)
            vst1q_s32(out + i * LANES, sums[i / PANEL_VECTORS][i % PANEL_VECTORS]);
    }
}

const widened_gemm lite_wide_armv8 = {widen_rows, widen_panel, multiply_widened_rows, NULL, NULL};

/* ---- i8mm ---- */

enum { ROW_PAIRS = WIDE_ROWS / 2, COLUMN_PAIRS = PANEL / 2 };

/* A block of rows becomes [pairs of quads][WIDE_ROWS][2][QUAD]. */
static void pair_rows(const widened_tile *wide, const uint8_t *const *rows, int64_t first, int64_t count) {
    for (int64_t row = 0; row < round_up(count, WIDE_ROWS); row += 2) {
        uint8_t *to = (uint8_t *)row_block(wide, first + row - row % WIDE_ROWS) + row % WIDE_ROWS * 2 * QUAD;
        for (int64_t at = 0; at < wide->quads * QUAD; at += ROW_GRANULE, to += WIDE_ROWS * ROW_GRANULE) {
            uint8x16_t upper = vld1q_u8(rows[row] + at), lower = vld1q_u8(rows[row + 1] + at);
            vst1q_u8(to, vcombine_u8(vget_low_u8(upper), vget_low_u8(lower)));
            vst1q_u8(to + ROW_PAIRS * VECTOR_BYTES, vcombine_u8(vget_high_u8(upper), vget_high_u8(lower)));
        }
    }
}

/* The weights become [pairs of quads][PANEL][2][QUAD]. An odd quad is paired with zeros. */
static void pair_panel(widened_tile *wide, const int8_t *weights, int32_t excess[PANEL]) {
    const int32_t *from = (const int32_t *)weights;
    int32_t *to = (int32_t *)wide->weights;
    for (int64_t left = wide->quads; left > 0; left -= 2, from += PANEL) {
        UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++, from += LANES, to += 2 * LANES) {
            int32x4_t first = vld1q_s32(from), second = left > 1 ? vld1q_s32(from + PANEL) : vdupq_n_s32(0);
            vst1q_s32(to, vzip1q_s32(first, second));
            vst1q_s32(to + LANES, vzip2q_s32(first, second));
        }
    }
    memset(excess, 0, PANEL * sizeof *excess);
}

/* Adds `steps` pairs of quads. */
WITH_I8MM INLINE void add_pairs(int steps, int32x4_t sums[ROW_PAIRS][COLUMN_PAIRS], const uint8_t *rows,
                                const int8_t *weights) {
    enum { AHEAD = 3, MOST_STEPS = 2 };
    uint8x16_t left[MOST_STEPS][ROW_PAIRS];
    int8x16_t right[MOST_STEPS * COLUMN_PAIRS];
    UNROLLED_FOR (int i = -AHEAD; i < steps * COLUMN_PAIRS; i++) {
        const int next = i + AHEAD, step = next / COLUMN_PAIRS;
        if (step < steps) right[next] = vld1q_s8(weights + next * VECTOR_BYTES);
        UNROLLED_FOR (int p = 0; p < ROW_PAIRS; p++) {
            if (step < steps && next % COLUMN_PAIRS == 0)
                left[step][p] = vld1q_u8(rows + (step * ROW_PAIRS + p) * VECTOR_BYTES);
        }
        UNROLLED_FOR (int p = 0; p < ROW_PAIRS; p++) {
            if (i < 0) continue;
            __asm__ volatile("usmmla %0.4s, %1.16b, %2.16b"
                             : "+w"(sums[p][i % COLUMN_PAIRS])
                             : "w"(left[i / COLUMN_PAIRS][p]), "w"(right[i])
                             : "memory");
        }
    }
}

WITH_I8MM static void multiply_paired_rows(widened_tile *wide, int64_t first, int64_t count, int32_t *out) {
    for (int64_t row = 0; row < count; row += WIDE_ROWS) {
        prefetch_next_panel(wide);
        int32x4_t sums[ROW_PAIRS][COLUMN_PAIRS] = {0};
        const uint8_t *rows = row_block(wide, first + row);
        const int8_t *weights = (const int8_t *)wide->weights;
        int64_t left = wide->quads;
        for (; left > 2;
             left -= GRANULE_QUADS, rows += WIDE_ROWS * ROW_GRANULE, weights += ROW_GRANULE * PANEL)
            add_pairs(2, sums, rows, weights);
        if (left > 0) add_pairs(1, sums, rows, weights);
        UNROLLED_FOR (int p = 0; p < ROW_PAIRS; p++, out += 2 * PANEL) {
            UNROLLED_FOR (int c = 0; c < COLUMN_PAIRS; c += 2) {
                int32x4_t a = sums[p][c], b = sums[p][c + 1];
                vst1q_s32(out + 2 * c, vcombine_s32(vget_low_s32(a), vget_low_s32(b)));
                vst1q_s32(out + PANEL + 2 * c, vcombine_s32(vget_high_s32(a), vget_high_s32(b)));
            }
        }
    }
}

const widened_gemm lite_wide_i8mm = {pair_rows, pair_panel, multiply_paired_rows, NULL, NULL};

#endif
