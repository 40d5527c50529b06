/* Vector operations on types narrower than 32 bits: bit fields, bfloat16 and float16.
 *
 * vi_field takes `bits` bits of each lane, from bit `first` up. vf_from_bfloat16 takes a lane's low half.
 *
 * A set that can multiply bfloat16 defines BF16_TARGET, the attribute of the functions that do; they run only
 * where lite_has_bf16. Each lane then holds a pair. vf_round_to_pairs packs neighbouring elements into pairs,
 * and vf_dot_pairs(a, b, c) adds both products to c.
 *
 * A set that can multiply float16 defines FP16_ISA, and does so only where lite_has_fp16. */
#ifndef LITE_SIMD_NARROW_H
#define LITE_SIMD_NARROW_H

#include "platform/cpu_features.h"
#include "simd/float16.h"
#include "simd/simd.h"

#if defined(LITE_BUILD_AVX512)

INLINE vi vi_field(vi words, int first, int bits) {
    vi shifted = _mm512_srli_epi32(words, (unsigned)first);
    return first + bits == 32 ? shifted : _mm512_and_si512(shifted, vi_splat((1 << bits) - 1));
}
INLINE vf vf_from_bfloat16(vi words) { return _mm512_castsi512_ps(_mm512_slli_epi32(words, 16)); }
INLINE vf vf_load_float16(const uint16_t *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}

#define BF16_ISA LITE_ISA_AVX512
#if defined(LITE_EMULATE_AVX512)
#define BF16_TARGET
#else
#define BF16_TARGET __attribute__((target("avx512bf16")))
#endif

BF16_TARGET INLINE vf vf_round_to_pairs(vf first, vf second) {
    return (vf)_mm512_cvtne2ps_pbh(second, first);
}
BF16_TARGET INLINE vf vf_dot_pairs(vf a, vf b, vf c) { return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b); }

#elif defined(LITE_BUILD_AVX2)

INLINE vi vi_field(vi words, int first, int bits) {
    vi shifted = _mm256_srli_epi32(words, first);
    return first + bits == 32 ? shifted : _mm256_and_si256(shifted, vi_splat((1 << bits) - 1));
}
INLINE vf vf_from_bfloat16(vi words) { return _mm256_castsi256_ps(_mm256_slli_epi32(words, 16)); }
INLINE vf vf_load_float16(const uint16_t *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}

#elif defined(LITE_BUILD_NEON)

INLINE vi vi_field(vi words, int first, int bits) {
    vi shifted = words >> first;
    return first + bits == 32 ? shifted : vandq_u32(shifted, vi_splat((1 << bits) - 1));
}
INLINE vf vf_from_bfloat16(vi words) { return vreinterpretq_f32_u32(vshlq_n_u32(words, 16)); }
INLINE vf vf_load_float16(const uint16_t *from) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from))); }

#define FP16_ISA LITE_ISA_NEON
#define BF16_ISA LITE_ISA_NEON
#define BF16_TARGET WITH_BF16

BF16_TARGET INLINE vf vf_round_to_pairs(vf first, vf second) {
    vf pairs;
    __asm__("bfcvtn %0.4h, %1.4s\n\tbfcvtn2 %0.8h, %2.4s" : "=&w"(pairs) : "w"(first), "w"(second));
    return pairs;
}
BF16_TARGET INLINE vf vf_dot_pairs(vf a, vf b, vf c) {
    __asm__("bfdot %0.4s, %1.8h, %2.8h" : "+w"(c) : "w"(a), "w"(b));
    return c;
}
BF16_TARGET INLINE vf vf_dot_pairs_lane(vf a, int lane, vf b, vf c) {
    BY_ONE_OF_4_LANES("bfdot %0.4s, %1.8h, %2.2h", lane, a, b, c);
    return c;
}

#elif defined(LITE_BUILD_SIMD128)

INLINE vi vi_field(vi words, int first, int bits) {
    vi shifted = wasm_u32x4_shr(words, (uint32_t)first);
    return first + bits == 32 ? shifted : wasm_v128_and(shifted, vi_splat((1 << bits) - 1));
}
INLINE vf vf_from_bfloat16(vi words) { return wasm_i32x4_shl(words, 16); }

/* This is widen_float16 on each lane. */
INLINE vf vf_load_float16(const uint16_t *from) {
    vi half = wasm_u32x4_load16x4(from), size = vi_field(half, 0, 15), rebias = vi_splat(FLOAT16_REBIAS);
    vi normal = vi_add(wasm_i32x4_shl(size, 13), rebias);
    normal = vi_add(normal, wasm_v128_and(rebias, wasm_i32x4_gt(size, vi_splat(0x7bff))));
    vf tiny = vf_mul(vf_from_integers(size), vf_splat(0x1p-24f));
    return vf_set_bits(vf_select(wasm_i32x4_lt(size, vi_splat(0x400)), tiny, normal),
                       wasm_i32x4_shl(vi_xor(half, size), 16));
}

#else

INLINE vi vi_field(vi words, int first, int bits) { return words >> first & ((1u << bits) - 1); }
INLINE vf vf_from_bfloat16(vi words) { return widen_bfloat16(words); }
INLINE vf vf_load_float16(const uint16_t *from) { return widen_float16(*from); }

#endif

#endif
