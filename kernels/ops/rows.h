/* Statistics of one contiguous row, shared by softmax, the norms and their gradients. */
#ifndef LITE_OPS_ROWS_H
#define LITE_OPS_ROWS_H

#include <math.h>

#include "simd/math.h"

/* Runs the statements for each vector of a row, which starts at `at` and has `n` lanes in use. For all
 * but the last, `n` is a constant, so that the `_upto` operations cost nothing there. */
#define FOR_EACH_VECTOR(at, n, count, ...)            \
    do {                                              \
        int64_t at = 0;                               \
        for (; at + LANES <= (count); at += LANES) {  \
            const int64_t n = LANES;                  \
            __VA_ARGS__                               \
        }                                             \
        if (at < (count)) {                           \
            const int64_t n = ((count) - at) % LANES; \
            __VA_ARGS__                               \
        }                                             \
    } while (0)

INLINE float row_max(const float *row, int64_t count) {
    vf lowest = vf_splat(-INFINITY), most = lowest;
    FOR_EACH_VECTOR(i, n, count, most = vf_max(most, vf_first(vf_load_upto(row + i, n), n, lowest)););
    return vf_max_lanes(most);
}

INLINE float row_sum(const float *row, int64_t count) {
    vf sum = vf_zero();
    FOR_EACH_VECTOR(i, n, count, sum = vf_add(sum, vf_load_upto(row + i, n)););
    return vf_sum_lanes(sum);
}

/* The logarithm of the sum of exp(x - most). The 1 that the largest adds is kept apart, or it would swallow
 * the others where they are tiny. */
INLINE float row_log_exp_sum(const float *row, int64_t count, float most) {
    vf others = vf_zero(), ties = vf_zero();
    FOR_EACH_VECTOR(i, n, count, {
        vf below = vf_sub(vf_load_upto(row + i, n), vf_splat(most));
        vmask is_most = vf_equal(below, vf_zero());
        others = vf_add(others, vf_first(vf_select(is_most, vf_zero(), vf_exp(below)), n, vf_zero()));
        ties = vf_add(ties, vf_first(vf_select(is_most, vf_splat(1.0f), vf_zero()), n, vf_zero()));
    });
    return log1pf(vf_sum_lanes(others) + (vf_sum_lanes(ties) - 1));
}

/* Stores exp(x - shift) in `terms`, and returns their sum. */
INLINE float row_exp_sum(const float *row, int64_t count, float shift, float *terms) {
    vf sum = vf_zero();
    FOR_EACH_VECTOR(i, n, count, {
        vf term = vf_exp(vf_sub(vf_load_upto(row + i, n), vf_splat(shift)));
        sum = vf_add(sum, vf_first(term, n, vf_zero()));
        vf_store_upto(terms + i, term, n);
    });
    return vf_sum_lanes(sum);
}

typedef struct {
    float mean, inverse_deviation;
} row_moments;

/* Two passes: the mean of squares less the squared mean would cancel where the mean is large. */
INLINE row_moments moments_of_row(const float *row, int64_t count, float epsilon) {
    vf squares = vf_zero();
    float mean = row_sum(row, count) / (float)count;
    FOR_EACH_VECTOR(i, n, count, {
        vf centred = vf_first(vf_sub(vf_load_upto(row + i, n), vf_splat(mean)), n, vf_zero());
        squares = vf_fma(centred, centred, squares);
    });
    return (row_moments){mean, 1.0f / sqrtf(vf_sum_lanes(squares) / (float)count + epsilon)};
}

#endif
