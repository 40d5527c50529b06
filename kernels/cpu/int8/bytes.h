/* Loading, requantizing and storing uint8 activations. Kernels take a PANEL of them at a time as floats,
 * which hold them exactly. A value in `steps` is a real number divided by the scale: a byte less its zero
 * point. */
#ifndef LITE_CPU_INT8_BYTES_H
#define LITE_CPU_INT8_BYTES_H

#include <string.h>

#include "cpu/gemm/pack.h"

enum { PANEL_VECTORS = PANEL / LANES };

#define FOR_PANEL(v) UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)

/* Stored programs hold these numbers. */
enum { ROUND_HALF_EVEN = 0, ROUND_HALF_AWAY = 1 };

/* The quantization parameters among a step's: byte = clamp(round(real / scale) + zero, low, high). */
typedef struct {
    double scale;
    int64_t zero, low, high, rounding;
} quant_params;

INLINE void plan_quant_params(planner *plan, const quant_params *quant) {
    lite_require(plan,
                 (uint64_t)quant->zero <= 255 && (uint64_t)quant->low <= 255 && (uint64_t)quant->high <= 255,
                 "a zero point or a bound is not a byte");
    lite_require(plan, (uint64_t)quant->rounding <= ROUND_HALF_AWAY, "the rounding is unknown");
}

typedef struct {
    vf low, high; /* in steps from the zero point */
    vi zero;
    bool away;
#if defined(LITE_BUILD_AVX2)
    vi zero_halves, low_bytes;
#endif
} requantizer;

INLINE requantizer requantizer_of(const quant_params *quant) {
    return (requantizer){
        .low = vf_splat((float)(quant->low - quant->zero)),
        .high = vf_splat((float)(quant->high - quant->zero)),
        .zero = vi_splat((int32_t)quant->zero),
        .away = quant->rounding == ROUND_HALF_AWAY,
#if defined(LITE_BUILD_AVX2)
        .zero_halves = _mm256_set1_epi16((short)quant->zero),
        .low_bytes = _mm256_set1_epi8((char)min_i64(quant->low, quant->high)),
#endif
    };
}

/* `n` may be over PANEL, here and below. Lanes past it are 0. */
INLINE void load_bytes(const uint8_t *from, int64_t n, vi bytes[PANEL_VECTORS]) {
    uint8_t few[PANEL];
    if (n < PANEL) {
        memset(few, 0, PANEL);
        from = n == PANEL / 2 ? memcpy(few, from, PANEL / 2) : memcpy(few, from, (size_t)n);
    }
    FOR_PANEL(v) bytes[v] = vi_load_bytes(from + v * LANES);
}

INLINE void load_steps(const uint8_t *from, int64_t n, vi zero, vf steps[PANEL_VECTORS]) {
    vi bytes[PANEL_VECTORS];
    load_bytes(from, n, bytes);
    FOR_PANEL(v) steps[v] = vf_from_integers(vi_sub(bytes[v], zero));
}

INLINE void store_bytes(uint8_t *to, int64_t n, const vi bytes[PANEL_VECTORS]) {
    if (n >= PANEL) {
        vi_store_16_bytes(to, bytes);
        return;
    }
    uint8_t few[PANEL];
    vi_store_16_bytes(few, bytes);
    n == PANEL / 2 ? memcpy(to, few, PANEL / 2) : memcpy(to, few, (size_t)n);
}

/* The most panels that are rounded together. */
enum { MAX_ROUNDED = 2 };

/* Requantizes `count` vectors, interleaved, since one vector's dependency chain is too long for a core to
 * overlap with the next.
 *
 * To round halves away from zero it sets the lowest bit. That bit is clear in a float below 256 that ends in
 * a half, so this moves it away from zero, and moves no other number onto or past a half. The zero point is
 * added after the rounding, or an odd one would send halves the other way. */
INLINE void round_to_bytes(int count, const requantizer *r, const vf *steps, vi *bytes) {
    vf within[MAX_ROUNDED * PANEL_VECTORS];
#if defined(LITE_BUILD_NEON) /* there vf_max and vf_min take two instructions each */
    UNROLLED_FOR (int v = 0; v < count; v++) within[v] = vminq_f32(vmaxnmq_f32(steps[v], r->low), r->high);
#else
    UNROLLED_FOR (int v = 0; v < count; v++) within[v] = vf_max(steps[v], r->low);
    UNROLLED_FOR (int v = 0; v < count; v++) within[v] = vf_min(within[v], r->high);
#endif
    if (r->away) {
        UNROLLED_FOR (int v = 0; v < count; v++) within[v] = vf_set_bits(within[v], vi_splat(1));
    }
    UNROLLED_FOR (int v = 0; v < count; v++) bytes[v] = vi_nearest(within[v]);
    UNROLLED_FOR (int v = 0; v < count; v++) bytes[v] = vi_add(bytes[v], r->zero);
}

INLINE vi round_to_byte(const requantizer *r, vf steps) {
    vi bytes;
    round_to_bytes(1, r, &steps, &bytes);
    return bytes;
}

INLINE void store_steps(uint8_t *to, int64_t n, const requantizer *r, const vf steps[PANEL_VECTORS]) {
    vi bytes[PANEL_VECTORS];
    round_to_bytes(PANEL_VECTORS, r, steps, bytes);
    store_bytes(to, n, bytes);
}

/* This is store_steps for two panels. AVX2 adds the zero point and raises to the lower bound once they are
 * narrow. NaN, and whatever is too low for an integer, converts to the lowest one. */
INLINE void store_two_panels(uint8_t *first, uint8_t *second, int64_t n, const requantizer *r,
                             const vf steps[2 * PANEL_VECTORS]) {
    vi whole[2 * PANEL_VECTORS];
#if defined(LITE_BUILD_AVX2)
    if (n >= PANEL) {
        vf within[4];
        UNROLLED_FOR (int v = 0; v < 4; v++) within[v] = vf_min(r->high, steps[v]);
        if (r->away) {
            UNROLLED_FOR (int v = 0; v < 4; v++) within[v] = vf_set_bits(within[v], vi_splat(1));
        }
        UNROLLED_FOR (int v = 0; v < 4; v++) whole[v] = vi_nearest(within[v]);
        UNROLLED_FOR (int v = 0; v < 2; v++)
            whole[v] = _mm256_adds_epi16(_mm256_packs_epi32(whole[2 * v], whole[2 * v + 1]), r->zero_halves);
        vi bytes = _mm256_max_epu8(_mm256_packus_epi16(whole[0], whole[1]), r->low_bytes);
        bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        _mm256_storeu2_m128i((__m128i *)second, (__m128i *)first, bytes);
        return;
    }
#endif
    round_to_bytes(2 * PANEL_VECTORS, r, steps, whole);
    store_bytes(first, n, whole);
    store_bytes(second, n, whole + PANEL_VECTORS);
}

INLINE void load_floats(const float *from, int64_t n, vf floats[PANEL_VECTORS]) {
    FOR_PANEL(v) floats[v] = v * LANES < n ? vf_load_upto(from + v * LANES, n - v * LANES) : vf_zero();
}

INLINE void store_floats(float *to, int64_t n, const vf floats[PANEL_VECTORS]) {
    FOR_PANEL(v) {
        if (v * LANES < n) vf_store_upto(to + v * LANES, floats[v], n - v * LANES);
    }
}

/* This is FOR_EACH_VECTOR for `size` elements at a time. */
#define FOR_EACH_RUN(size, at, n, first, end, ...)       \
    do {                                                 \
        int64_t at = (first);                            \
        for (; at + size <= (end); at += size) {         \
            const int64_t n = size;                      \
            __VA_ARGS__                                  \
        }                                                \
        if (at < (end)) {                                \
            const int64_t n = ((end) - at) & (size - 1); \
            __VA_ARGS__                                  \
        }                                                \
    } while (0)
#define FOR_EACH_PANEL(...) FOR_EACH_RUN(PANEL, __VA_ARGS__)

#endif
