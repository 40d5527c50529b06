/* The GEMM of widened.h for Arm. With many rows, the weights are rearranged once for them all, which leaves
 * only loads and multiplications in the loop. ARMv8.0 widens both sides to 16 bits, which allows Winograd
 * too. i8mm keeps the bytes, and pairs their quads. sdot needs neither. */
#if defined(__aarch64__)
#define LITE_BUILD_NEON
#endif
#include "cpu/int8/widened.h"

#if defined(__aarch64__)

#include "platform/cpu_features.h"

enum { VECTOR_BYTES = 16, PANEL_VECTORS = PANEL / LANES };

INLINE void *row_block(const widened_tile *wide, int64_t row) {
    return wide->rows + row * wide_row_length(wide->quads);
}

/* ---- ARMv8.0 ---- */

#define TARGET
typedef int16_t halves __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef int32_t wholes __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

INLINE halves widen_inputs(const uint8_t *from) { return (halves)vmovl_u8(vld1_u8(from)); }

/* Returns weight `k` of the quads of half a panel's columns. */
INLINE halves widen_piece(const int8_t *from, int k) {
    int16x8_t first = (int16x8_t)vld1q_s8(from), second = (int16x8_t)vld1q_s8(from + VECTOR_BYTES);
    int16x8_t pairs = k < 2 ? vuzp1q_s16(first, second) : vuzp2q_s16(first, second);
    return (halves)vshrq_n_s16(k % 2 ? pairs : vshlq_n_s16(pairs, 8), 8);
}

static void widen_rows(const widened_tile *wide, const uint8_t *const *rows, int64_t first, int64_t count) {
    halves *to = row_block(wide, first);
    for (int64_t row = 0; row < count; row += WIDE_ROWS) {
        for (int64_t at = 0; at < wide->quads * QUAD; at += ROW_GRANULE) {
            UNROLLED_FOR (int i = 0; i < 2 * WIDE_ROWS; i++)
                *to++ = widen_inputs(rows[row + i / 2] + at + i % 2 * ROW_GRANULE / 2);
        }
    }
}

/* The weights become [quads][2][QUAD][PANEL / 2]. */
static void widen_panel(widened_tile *wide, const int8_t *weights, int32_t excess[PANEL]) {
    halves *to = (halves *)wide->weights;
    for (int64_t left = 2 * wide->quads; left; left--, weights += QUAD_BYTES / 2, to += QUAD) {
        halves pieces[QUAD];
        UNROLLED_FOR (int k = 0; k < QUAD; k++) pieces[k] = widen_piece(weights, k);
        UNROLLED_FOR (int k = 0; k < QUAD; k++) to[k] = pieces[k];
    }
    memset(excess, 0, PANEL * sizeof *excess);
}

INLINE void add_widened(int32x4_t sums[2], int16x8_t right, int16x8_t left, int lane) {
    BY_ONE_OF_8_LANES("smlal %0.4s, %1.4h, %2.h", lane, left, right, sums[0]);
    BY_ONE_OF_8_LANES("smlal2 %0.4s, %1.8h, %2.h", lane, left, right, sums[1]);
}

/* Adds one quad or two. */
INLINE void add_widened_quads(int quads, int32x4_t sums[WIDE_ROWS][PANEL_VECTORS], const int16_t *rows,
                              const int16_t *weights) {
    int16x8_t next = vld1q_s16(weights), left[WIDE_ROWS];
    UNROLLED_FOR (int r = 0; r < WIDE_ROWS; r++) left[r] = vld1q_s16(rows + r * ROW_GRANULE);
    UNROLLED_FOR (int i = 0; i < quads * 2 * QUAD; i++) {
        int16x8_t right = next;
        /* The halves of the panel take turns, so that no sum waits for itself. */
        const int k = i / 2,
                  after = (i + 1) / (2 * QUAD) * 2 * QUAD + (i + 1) % 2 * QUAD + (i + 1) / 2 % QUAD;
        if (i + 1 < quads * 2 * QUAD) next = vld1q_s16(weights + after * (PANEL / 2));
        UNROLLED_FOR (int r = 0; r < WIDE_ROWS; r++) add_widened(sums[r] + i % 2 * 2, right, left[r], k);
    }
}

/* It multiplies whole blocks of rows, and stores their sums `apart` from each other. */
static void multiply_widened(widened_tile *wide, int64_t first, int64_t count, int32_t *out, int64_t apart) {
    for (int64_t row = 0; row < count; row += WIDE_ROWS) {
        prefetch_next_panel(wide);
        int32x4_t sums[WIDE_ROWS][PANEL_VECTORS] = {0};
        const int16_t *rows = row_block(wide, first + row), *weights = wide->weights;
        int64_t left = wide->quads, step = 2 * QUAD;
        for (; left >= 2; left -= 2, weights += 2 * QUAD * PANEL) {
            add_widened_quads(2, sums, rows, weights);
            rows += step;
            step = WIDE_ROWS * ROW_GRANULE - step;
        }
        if (left) add_widened_quads(1, sums, rows, weights);
        UNROLLED_FOR (int r = 0; r < WIDE_ROWS; r++, out += apart) {
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++) vst1q_s32(out + v * LANES, sums[r][v]);
        }
    }
}

static void multiply_widened_rows(widened_tile *wide, int64_t first, int64_t count, int32_t *out) {
    multiply_widened(wide, first, count, out, PANEL);
}

INLINE wholes add_excess(wholes sum, const halves *pieces) { return (void)pieces, sum; }

INLINE uintptr_t multiply_point(widened_tile *point, int64_t count, const wholes *excess, wholes *products) {
    multiply_widened(point, 0, count, (int32_t *)products, BLOCK_POINTS * PANEL);
    return (void)excess, point->prefetch;
}

#include "cpu/int8/winograd.h"

const widened_gemm lite_wide_armv8 = {widen_rows,       widen_panel,     multiply_widened_rows,
                                      transform_blocks, multiply_blocks, NULL};

/* ---- i8mm ---- */

/* A register tile is 8 x 8. A step is a pair of quads, for which it takes four vectors from each side. */
enum { TILE_SIDE = 8, PAIRS = TILE_SIDE / 2, STEP_BYTES = PAIRS * VECTOR_BYTES };

/* Eight rows become [steps][TILE_SIDE][2][QUAD]. That takes no more room than four of them in 16 bits. */
static void pair_rows(const widened_tile *wide, const uint8_t *const *rows, int64_t first, int64_t count) {
    for (int64_t row = 0; row < count; row += 2) {
        uint8_t *to = (uint8_t *)row_block(wide, first + row - row % TILE_SIDE) + row % TILE_SIDE * 2 * QUAD;
        for (int64_t at = 0; at < wide->quads * QUAD; at += ROW_GRANULE, to += 2 * STEP_BYTES) {
            uint8x16_t upper = vld1q_u8(rows[row] + at), lower = vld1q_u8(rows[row + 1] + at);
            vst1q_u8(to, vcombine_u8(vget_low_u8(upper), vget_low_u8(lower)));
            vst1q_u8(to + STEP_BYTES, vcombine_u8(vget_high_u8(upper), vget_high_u8(lower)));
        }
    }
}

/* The weights become [steps][PANEL][2][QUAD]. An odd quad is paired with zeros. */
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

/* The loop is in assembly, since gcc 12 copies and spills what a load of four vectors gives. Even steps have
 * their operands in v16 to v23, and odd ones in v24 to v31. */
#define LOAD_EVEN "ld1 {v16.16b-v19.16b}, [%[rows]]\nld1 {v20.16b-v23.16b}, [%[weights]]\n"
#define LOAD_ODD "ld1 {v24.16b-v27.16b}, [%[odd_rows]]\nld1 {v28.16b-v31.16b}, [%[odd_weights]]\n"
#define ADVANCE(rows, weights) \
    "add %[" #rows "], %[" #rows "], 128\nadd %[" #weights "], %[" #weights "], 256\n"
#define ADD(sum, left, right) "usmmla %" #sum ".4s, v" #left ".16b, v" #right ".16b\n"
#define ADD_EVEN(a, b, c, d, right) ADD(a, 16, right) ADD(b, 17, right) ADD(c, 18, right) ADD(d, 19, right)
#define ADD_ODD(a, b, c, d, right) ADD(a, 24, right) ADD(b, 25, right) ADD(c, 26, right) ADD(d, 27, right)
#define EVEN_STEP \
    ADD_EVEN(0, 4, 8, 12, 20) ADD_EVEN(1, 5, 9, 13, 21) ADD_EVEN(2, 6, 10, 14, 22) ADD_EVEN(3, 7, 11, 15, 23)
#define ODD_STEP \
    ADD_ODD(0, 4, 8, 12, 28) ADD_ODD(1, 5, 9, 13, 29) ADD_ODD(2, 6, 10, 14, 30) ADD_ODD(3, 7, 11, 15, 31)
#define SUMS(p) "=&w"(sums[p][0]), "=&w"(sums[p][1]), "=&w"(sums[p][2]), "=&w"(sums[p][3])
#define CLEAR(a, b, c, d) "movi %" #a ".4s, 0\nmovi %" #b ".4s, 0\nmovi %" #c ".4s, 0\nmovi %" #d ".4s, 0\n"

/* Each step is loaded before the one ahead of it is multiplied, or an in-order core would wait. */
WITH_I8MM INLINE void multiply_tile(const uint8_t *rows, const uint8_t *weights, int64_t steps,
                                    int32_t *out) {
    int32x4_t sums[PAIRS][PAIRS];
    const uint8_t *odd_rows = rows + STEP_BYTES, *odd_weights = weights + 2 * STEP_BYTES;
    /* clang-format off */
    __asm__(LOAD_EVEN ADVANCE(rows, weights)
            CLEAR(0, 1, 2, 3) CLEAR(4, 5, 6, 7) CLEAR(8, 9, 10, 11) CLEAR(12, 13, 14, 15)
            "subs %[steps], %[steps], 2\n"
            "b.le 2f\n"
            "1:\n"
            LOAD_ODD EVEN_STEP LOAD_EVEN ODD_STEP
            "subs %[steps], %[steps], 2\n"
            ADVANCE(odd_rows, odd_weights) ADVANCE(rows, weights)
            "b.gt 1b\n"
            "2:\n"
            "b.lt 3f\n"
            LOAD_ODD ODD_STEP
            "3:\n"
            EVEN_STEP
            : SUMS(0), SUMS(1), SUMS(2), SUMS(3), [steps] "+&r"(steps), [rows] "+&r"(rows),
              [weights] "+&r"(weights), [odd_rows] "+&r"(odd_rows), [odd_weights] "+&r"(odd_weights)
            :
            : "cc", "memory", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27",
              "v28", "v29", "v30", "v31");
    /* clang-format on */
    UNROLLED_FOR (int p = 0; p < PAIRS; p++, out += 2 * PANEL) {
        UNROLLED_FOR (int c = 0; c < PAIRS; c += 2) {
            int32x4_t a = sums[p][c], b = sums[p][c + 1];
            vst1q_s32(out + 2 * c, vcombine_s32(vget_low_s32(a), vget_low_s32(b)));
            vst1q_s32(out + PANEL + 2 * c, vcombine_s32(vget_high_s32(a), vget_high_s32(b)));
        }
    }
}

WITH_I8MM static void multiply_paired_rows(widened_tile *wide, int64_t first, int64_t count, int32_t *out) {
    for (int64_t row = 0; row < count; row += TILE_SIDE) {
        for (int half = 0; half < 2 - wide->is_half; half++) {
            prefetch_next_panel(wide);
            multiply_tile(row_block(wide, first + row), (uint8_t *)wide->weights + half * STEP_BYTES,
                          divide_up(wide->quads, 2), out + row * PANEL + half * TILE_SIDE);
        }
    }
}

const widened_gemm lite_wide_i8mm = {
    .widen_rows = pair_rows, .widen_panel = pair_panel, .multiply_rows = multiply_paired_rows};

#endif
