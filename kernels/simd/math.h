/* Transcendental functions on vectors, good to a few units in the last place. NaN gives NaN. */
#ifndef LITE_SIMD_MATH_H
#define LITE_SIMD_MATH_H

#include "simd/simd.h"

INLINE vf one_less(vf x) { return vf_sub(vf_splat(1.0f), x); }

/* Coefficients run from the highest power down. */
INLINE vf vf_horner(vf x, const float *coefficients, int count) {
    vf sum = vf_splat(coefficients[0]);
    UNROLLED_FOR (int i = 1; i < count; i++) sum = vf_fma(sum, x, vf_splat(coefficients[i]));
    return sum;
}
#define POLYNOMIAL(x, ...) \
    vf_horner(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

/* e^x = 2^n e^r with |r| <= ln(2) / 2. ln(2) is split so that n times its first part is exact. */
INLINE vf vf_exp(vf x) {
    x = vf_clamp(x, vf_splat(-105.0f), vf_splat(89.0f));
    vf n = vf_round(vf_mul(x, vf_splat(1.44269504f)));
    vf r = vf_fma(n, vf_splat(2.12194440e-4f), vf_fma(n, vf_splat(-0.693359375f), x));
    return vf_scale(
        POLYNOMIAL(r, 0.00138145549f, 0.0083687367f, 0.04166839f, 0.166665205f, 0.499999934f, 1, 1), n);
}

INLINE vf vf_sigmoid(vf x) {
    vf one = vf_splat(1.0f);
    return vf_div(one, vf_add(one, vf_exp(vf_sub(vf_zero(), x))));
}

/* Near 0 the closed form cancels, and the Taylor series takes over. */
INLINE vf vf_tanh(vf x) {
    vf one = vf_splat(1.0f);
    vf far = vf_sub(one, vf_div(vf_splat(2.0f), vf_add(one, vf_exp(vf_add(x, x)))));
    vf near = vf_mul(
        x, POLYNOMIAL(vf_mul(x, x), -1382.0f / 155925, 62.0f / 2835, -17.0f / 315, 2.0f / 15, -1.0f / 3, 1));
    return vf_select(vf_less(vf_abs(x), vf_splat(0.4f)), near, far);
}

/* A minimax fit of erf(x) / x as a ratio of quintics in x^2. Past 3.92, erf rounds to 1. */
INLINE vf vf_erf(vf x) {
    vf square = vf_mul(x, x);
    vf above = POLYNOMIAL(square, 2.05009962e-6f, 2.84882055e-4f, 3.7655723e-3f, 0.052748585f, 0.19040538f,
                          1.12837915f);
    vf below =
        POLYNOMIAL(square, 3.80918088e-5f, 1.16252534e-3f, 0.0149691264f, 0.114108668f, 0.502075116f, 1);
    vf fitted = vf_select(vf_less(vf_abs(x), vf_splat(3.92f)), vf_div(vf_mul(x, above), below), x);
    return vf_clamp(fitted, vf_splat(-1.0f), vf_splat(1.0f));
}

#endif
