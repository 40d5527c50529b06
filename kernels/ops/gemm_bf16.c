/* Products in bfloat16, with sums in float32. A strip's rows are rounded and gathered into one run each,
 * which stays in the level 1 cache while it passes over the weights. */
#include "simd/narrow.h"

#if defined(BF16_TARGET)
#define STRIP_TARGET BF16_TARGET
#define STRIP_MULTIPLY_ADD vf_dot_pairs
#endif
#include "ops/strip.h"

/* Room for a last whole vector, which also puts the rows into different cache sets. */
enum { ROW_SLACK = 2 * PANEL };

INLINE strip gathered(const strip *s, const float *const *pointers, int64_t length) {
    strip result = *s;
    result.pointers = pointers;
    result.runs = 1;
    result.run_start = 0;
    result.run_length = length;
    return result;
}

void lite_multiply_rounded(const strip *s, int64_t rows, int64_t columns, int64_t format,
                           strip_function multiply) {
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
    strip own = gathered(s, pointers, s->runs * s->run_length);
    multiply(&own, columns);
}

#if defined(BF16_TARGET)

DEFINE_STRIP_FUNCTIONS;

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

BF16_TARGET void lite_multiply_pairs(const strip *s, int64_t rows, int64_t columns, bool starts_odd) {
    _Alignas(CACHE_LINE) float pairs[GEMM_ROWS][GEMM_DEPTH / 2 + ROW_SLACK];
    const float *pointers[GEMM_ROWS];
    const int64_t half = sizeof(uint16_t), runs = s->runs, length = s->run_length;
    for (int64_t r = 0; r < rows; r++) {
        /* Zeros stand beside a first or a last number that has no partner in this block. */
        pairs[r][0] = 0.0f;
        pointers[r] = pairs[r];
        char *to = (char *)pairs[r] + starts_odd * half;
        for (int64_t run = 0; run < runs; run++, to += length * half)
            round_run(s->pointers[run * s->pointer_stride + r] + s->run_start, length, to);
        memset(to, 0, (size_t)half);
    }
    strip own = gathered(s, pointers, divide_up(starts_odd + runs * length, 2));
    strip_functions[rows](&own, columns);
}

#endif
