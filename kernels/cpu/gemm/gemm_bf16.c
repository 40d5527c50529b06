/* GEMM microkernels that multiply in bfloat16 and accumulate in float32. Each row is first rounded and
 * gathered into one contiguous run, which stays in the level 1 cache while it is multiplied by all the
 * columns. */
#include "simd/narrow.h"

#if defined(BF16_TARGET)
#define MICROKERNEL_TARGET BF16_TARGET
#define MICROKERNEL_FMA vf_dot_pairs
#define MICROKERNEL_FMA_LANE vf_dot_pairs_lane
#endif
#include "cpu/gemm/microkernel.h"

/* The slack leaves room for a last whole vector, and puts the rows into different cache sets. */
enum { ROW_SLACK = 2 * PANEL };

INLINE microkernel_args gathered(const microkernel_args *s, const float *const *pointers, int64_t length) {
    microkernel_args result = *s;
    result.pointers = pointers;
    result.runs = 1;
    result.run_start = 0;
    result.run_length = length;
    return result;
}

void lite_microkernel_rounded(const microkernel_args *s, int64_t rows, int64_t columns, int64_t format,
                              microkernel multiply) {
    float rounded[GEMM_ROWS][GEMM_DEPTH + ROW_SLACK];
    const float *pointers[GEMM_ROWS];
    for (int64_t r = 0; r < rows; r++) {
        float *to = rounded[r];
        pointers[r] = to;
        for (int64_t run = 0; run < s->runs; run++) {
            const float *from = s->pointers[run * s->pointer_stride + r] + s->run_start;
            for (int64_t k = 0; k < s->run_length; k++) {
                *to++ = format == WEIGHTS_BFLOAT16 ? widen_bfloat16(round_to_bfloat16(from[k]))
                                                   : widen_float16(round_to_float16(from[k]));
            }
        }
    }
    microkernel_args own = gathered(s, pointers, s->runs * s->run_length);
    multiply(&own, columns);
}

#if defined(BF16_TARGET)

DEFINE_MICROKERNELS;

/* It may write most of a vector past the end. */
BF16_TARGET INLINE void round_run(const float *from, int64_t length, char *to) {
    for (; length >= 2 * LANES; length -= 2 * LANES, from += 2 * LANES, to += sizeof(vf)) {
        vf pairs = vf_round_to_pairs(vf_load(from), vf_load(from + LANES));
        memcpy(to, &pairs, sizeof pairs);
    }
    if (length) {
        vf second = length > LANES ? vf_load_upto(from + LANES, length - LANES) : vf_zero();
        vf pairs = vf_round_to_pairs(vf_load_upto(from, length), second);
        memcpy(to, &pairs, sizeof pairs);
    }
}

typedef float pair_rows[GEMM_ROWS][GEMM_DEPTH / 2 + ROW_SLACK];

BF16_TARGET INLINE void round_vectors(int rows, const float *const *from, int64_t k, pair_rows pairs,
                                      int64_t at) {
    UNROLLED_FOR (int r = 0; r < rows; r++)
        vf_store(pairs[r] + at, vf_round_to_pairs(vf_load(from[r] + k), vf_load(from[r] + k + LANES)));
}

/* Computes the first WIDTH columns, for runs that are whole vectors of pairs. Each vector is rounded while
 * the one before it is multiplied, which hides the latency of loading the rows. */
BF16_TARGET INLINE void round_and_multiply(int rows, const microkernel_args *s, pair_rows pairs) {
    vf sums[GEMM_ROWS][GEMM_VECTORS];
    const float *left[GEMM_ROWS], *packed = s->packed, *const *from = s->pointers;
    UNROLLED_FOR (int r = 0; r < rows; r++) left[r] = pairs[r];
    round_vectors(rows, from, s->run_start, pairs, 0);
    open_sums(rows, GEMM_VECTORS, sums, s, 0, LANES);
    uintptr_t prefetch = s->prefetch;
    int64_t panel_stride = s->panel_stride, count = s->runs * s->run_length / 2;
    for (int64_t at = 0, k = 0; at < count;) {
        int64_t next = at + LANES;
        if (next < count) {
            if ((k += 2 * LANES) == s->run_length) k = 0, from += s->pointer_stride;
            round_vectors(rows, from, s->run_start + k, pairs, next);
        }
        for (; at < next; at += DEPTH_UNROLL, packed += DEPTH_UNROLL * PANEL, prefetch += s->prefetch_step) {
            prefetch_panels(GEMM_VECTORS, prefetch, s->prefetch_panel_stride);
            multiply_add_unrolled(rows, GEMM_VECTORS, sums, left, at, packed, panel_stride);
            KEEP_STEPPING(at);
        }
    }
    close_sums(rows, GEMM_VECTORS, sums, s, 0, LANES);
}

BF16_TARGET static void round_rows(const microkernel_args *s, int64_t rows, bool starts_odd,
                                   pair_rows pairs) {
    const int64_t half = sizeof(uint16_t), runs = s->runs, length = s->run_length;
    for (int64_t r = 0; r < rows; r++) {
        /* A first or last element that has no partner in this depth block is paired with a zero. */
        pairs[r][0] = 0.0f;
        char *to = (char *)pairs[r] + starts_odd * half;
        for (int64_t run = 0; run < runs; run++, to += length * half)
            round_run(s->pointers[run * s->pointer_stride + r] + s->run_start, length, to);
        memset(to, 0, (size_t)half);
    }
}

BF16_TARGET void lite_microkernel_bf16(const microkernel_args *s, int64_t rows, int64_t columns,
                                       bool starts_odd) {
    _Alignas(CACHE_LINE) pair_rows pairs;
    const float *pointers[GEMM_ROWS];
    for (int r = 0; r < GEMM_ROWS; r++) pointers[r] = pairs[r];
    microkernel_args own = gathered(s, pointers, divide_up(starts_odd + s->runs * s->run_length, 2));
    if (rows < GEMM_ROWS - 1 || columns < WIDTH || starts_odd || s->run_length % (2 * LANES)) {
        round_rows(s, rows, starts_odd, pairs);
        microkernels[rows](&own, columns);
        return;
    }
    rows == GEMM_ROWS ? round_and_multiply(GEMM_ROWS, s, pairs) : round_and_multiply(GEMM_ROWS - 1, s, pairs);
    if (columns == WIDTH) return;
    own.packed += WIDTH / PANEL * own.panel_stride;
    own.prefetch += WIDTH / PANEL * own.prefetch_panel_stride;
    own.bias = optional_at(own.bias, WIDTH);
    own.initial = optional_at(own.initial, WIDTH);
    own.out += WIDTH;
    microkernels[rows](&own, columns - WIDTH);
}

#endif
