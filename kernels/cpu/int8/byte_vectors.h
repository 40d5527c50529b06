/* Requantizes a byte vector: as many bytes as the instruction set narrows best at once. That is 64 on
 * AVX-512, which packs four float vectors together most cheaply, two panels on AVX2, and one elsewhere.
 *
 * AVX-512's pack instructions work within each 128-bit quarter. So the four float vectors are in "pack
 * order": the first has the first four elements of each quarter, the second the next four, and so on. */
#ifndef LITE_CPU_INT8_BYTE_VECTORS_H
#define LITE_CPU_INT8_BYTE_VECTORS_H

#include "cpu/int8/bytes.h"

#if defined(LITE_BUILD_AVX512)

enum { BYTE_LANES = 64, FLOAT_VECTORS = 4 };

typedef struct {
    vf high; /* in steps from the zero point */
    vi zero, low;
    bool away;
} vector_requantizer;

INLINE vector_requantizer vector_requantizer_of(const quant_params *quant) {
    return (vector_requantizer){
        vf_splat((float)(quant->high - quant->zero)), _mm512_set1_epi16((short)quant->zero),
        _mm512_set1_epi8((char)min_i64(quant->low, quant->high)), quant->rounding == ROUND_HALF_AWAY};
}

INLINE __mmask64 first_bytes(int64_t n) { return n >= BYTE_LANES ? ~(uint64_t)0 : ((uint64_t)1 << n) - 1; }

/* This is round_to_bytes for the first `count` vectors in pack order. NaN, and whatever is too low for an
 * integer, converts to the lowest one. */
INLINE vi requantize_vector(int count, const vector_requantizer *r, const vf steps[]) {
    vf within[FLOAT_VECTORS];
    vi whole[FLOAT_VECTORS], halves[2];
    UNROLLED_FOR (int v = 0; v < count; v++) within[v] = vf_min(r->high, steps[v]);
    if (r->away) {
        UNROLLED_FOR (int v = 0; v < count; v++) within[v] = vf_set_bits(within[v], vi_splat(1));
    }
    UNROLLED_FOR (int v = 0; v < count; v++) whole[v] = vi_nearest(within[v]);
    UNROLLED_FOR (int v = 0; v < count; v += 2)
        halves[v / 2] = _mm512_adds_epi16(_mm512_packs_epi32(whole[v], whole[v + (v + 1 < count)]), r->zero);
    return _mm512_max_epu8(_mm512_packus_epi16(halves[0], halves[count > 2]), r->low);
}

/* Reorders the bytes that requantize_vector made from vectors that were not in pack order. */
INLINE vi from_pack_order(vi bytes) {
    return _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
                                    bytes);
}

INLINE void to_pack_order(vf line[FLOAT_VECTORS]) { vf_transpose_quarters(line); }

INLINE vi load_byte_vector(const uint8_t *from, int64_t n) {
    return n >= BYTE_LANES ? _mm512_loadu_si512(from) : _mm512_maskz_loadu_epi8(first_bytes(n), from);
}

INLINE void store_byte_vector(uint8_t *to, int64_t n, vi bytes) {
    n >= BYTE_LANES ? _mm512_storeu_si512(to, bytes) : _mm512_mask_storeu_epi8(to, first_bytes(n), bytes);
}

/* A byte in the low bits of the float 2^23 makes it 2^23 plus that byte, which saves a conversion. */
INLINE void load_vector_steps(const uint8_t *from, int64_t n, int64_t zero, vf steps[FLOAT_VECTORS]) {
    vi bytes = load_byte_vector(from, n), nothing = vi_splat(0), exponent = _mm512_set1_epi16(0x4b00);
    vi halves[2] = {_mm512_unpacklo_epi8(bytes, nothing), _mm512_unpackhi_epi8(bytes, nothing)};
    UNROLLED_FOR (int v = 0; v < FLOAT_VECTORS; v++) {
        vi raised = v % 2 ? _mm512_unpackhi_epi16(halves[v / 2], exponent)
                          : _mm512_unpacklo_epi16(halves[v / 2], exponent);
        steps[v] = vf_sub(_mm512_castsi512_ps(raised), vf_splat(0x1p23f + (float)zero));
    }
}

INLINE void store_vector_steps(uint8_t *to, int64_t n, const vector_requantizer *r,
                               const vf steps[FLOAT_VECTORS]) {
    store_byte_vector(to, n, requantize_vector(FLOAT_VECTORS, r, steps));
}

#else

enum { BYTE_LANES = LANES == 8 ? 2 * PANEL : PANEL, FLOAT_VECTORS = BYTE_LANES / LANES };

typedef requantizer vector_requantizer;
#define vector_requantizer_of requantizer_of

INLINE void load_vector_steps(const uint8_t *from, int64_t n, int64_t zero, vf steps[FLOAT_VECTORS]) {
    UNROLLED_FOR (int at = 0; at < BYTE_LANES; at += PANEL)
        load_steps(from + min_i64(n, at), max_i64(n - at, 0), vi_splat((int32_t)zero), steps + at / LANES);
}

INLINE void store_vector_steps(uint8_t *to, int64_t n, const vector_requantizer *r,
                               const vf steps[FLOAT_VECTORS]) {
#if defined(LITE_BUILD_AVX2)
    if (n >= BYTE_LANES) {
        store_two_panels(to, to + PANEL, PANEL, r, steps);
        return;
    }
    if (n > PANEL) store_steps(to + PANEL, n - PANEL, r, steps + PANEL_VECTORS);
#endif
    store_steps(to, n, r, steps);
}

#endif

#define FOR_EACH_BYTE_VECTOR(...) FOR_EACH_RUN(BYTE_LANES, __VA_ARGS__)
#define FOR_FLOAT_VECTORS(v) UNROLLED_FOR (int v = 0; v < FLOAT_VECTORS; v++)

#endif
