/* The AVX-512 intrinsics that the kernels use, for CPUs without them: SIMDe's, and what it lacks
 * or gets wrong. */
#include <immintrin.h>
#include <math.h>

#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512BW_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define __m512 simde__m512
#define __m512i simde__m512i

/* Like the real ones, these leave the memory of masked-off lanes untouched. */
static inline simde__m512 emulated_maskz_loadu(__mmask16 mask, const float *from) {
    float lanes[16];
    for (int i = 0; i < 16; i++) lanes[i] = mask >> i & 1 ? from[i] : 0.0f;
    return simde_mm512_loadu_ps(lanes);
}

static inline void emulated_mask_storeu(float *to, __mmask16 mask, simde__m512 v) {
    float lanes[16];
    simde_mm512_storeu_ps(lanes, v);
    for (int i = 0; i < 16; i++) {
        if (mask >> i & 1) to[i] = lanes[i];
    }
}

/* Halves against halves, as compilers expand the reductions. */
static inline float emulated_reduce(simde__m512 v, int is_max) {
    float lanes[16];
    simde_mm512_storeu_ps(lanes, v);
    for (int half = 8; half > 0; half /= 2) {
        for (int i = 0; i < half; i++) {
            float a = lanes[i], b = lanes[i + half];
            lanes[i] = !is_max ? a + b : a > b ? a : b;
        }
    }
    return lanes[0];
}

/* SIMDe's makes 2^n first, which overflows for n = 128 where the product need not. */
static inline simde__m512 emulated_scalef(simde__m512 a, simde__m512 n) {
    float lanes[16], exponents[16];
    simde_mm512_storeu_ps(lanes, a);
    simde_mm512_storeu_ps(exponents, n);
    for (int i = 0; i < 16; i++) lanes[i] = (float)(lanes[i] * exp2(floor(exponents[i])));
    return simde_mm512_loadu_ps(lanes);
}

#define LANE_BY_LANE(name, to_type, to_lane, from_type, from_lane, expression) \
    static inline to_type name(from_type v) {                                  \
        from_lane from[16];                                                    \
        to_lane to[16];                                                        \
        to_type result;                                                        \
        __builtin_memcpy(from, &v, sizeof from);                               \
        for (int i = 0; i < 16; i++) to[i] = (to_lane)(expression);            \
        __builtin_memcpy(&result, to, sizeof to);                              \
        return result;                                                         \
    }
LANE_BY_LANE(emulated_cvtps_epi32, simde__m512i, int32_t, simde__m512, float,
             _mm_cvtss_si32(_mm_set_ss(from[i])))
LANE_BY_LANE(emulated_cvtepi32_ps, simde__m512, float, simde__m512i, int32_t, from[i])
LANE_BY_LANE(emulated_cvtepu8_epi32, simde__m512i, int32_t, __m128i, uint8_t, from[i])
LANE_BY_LANE(emulated_cvtepi32_epi8, __m128i, uint8_t, simde__m512i, int32_t, from[i])
#undef _mm512_cvtepi32_ps
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#define _mm512_cvtepi32_ps emulated_cvtepi32_ps
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#define _mm512_cvtepi32_epi8 emulated_cvtepi32_epi8

LANE_BY_LANE(emulated_cvtph_ps, simde__m512, float, __m256i, uint16_t, _cvtsh_ss(from[i]))
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps emulated_cvtph_ps

/* AVX-512 BF16, after Intel's pseudocode: denormals count as zero, and the odd product is added first. */
static inline simde__m512 emulated_cvtne2ps_pbh(simde__m512 high, simde__m512 low) {
    float from[32];
    uint16_t to[32];
    simde_mm512_storeu_ps(from, low);
    simde_mm512_storeu_ps(from + 16, high);
    for (int i = 0; i < 32; i++) {
        uint32_t bits;
        __builtin_memcpy(&bits, from + i, sizeof bits);
        if (!(bits & 0x7f800000)) bits &= 0x80000000;
        to[i] = (uint16_t)((isnan(from[i]) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
    __builtin_memcpy(&low, to, sizeof to);
    return low;
}

static inline simde__m512 emulated_bf16_halves(simde__m512 pairs, int odd) {
    simde__m512i bits = simde_mm512_castps_si512(pairs);
    return simde_mm512_castsi512_ps(
        simde_mm512_slli_epi32(odd ? simde_mm512_srli_epi32(bits, 16) : bits, 16));
}

static inline simde__m512 emulated_dpbf16_ps(simde__m512 sums, simde__m512 a, simde__m512 b) {
    for (int odd = 1; odd >= 0; odd--)
        sums = simde_mm512_fmadd_ps(emulated_bf16_halves(a, odd), emulated_bf16_halves(b, odd), sums);
    return sums;
}
#define __m512bh simde__m512
#define _mm512_cvtne2ps_pbh emulated_cvtne2ps_pbh
#define _mm512_dpbf16_ps emulated_dpbf16_ps

/* VNNI: each lane adds four products of an unsigned byte and a signed one, and wraps. */
#define DOT_OF_QUADS(name, type)                                                                \
    __attribute__((target("avx2"))) static inline type name(type sums, type left, type right) { \
        uint32_t lanes[sizeof(type) / 4];                                                       \
        uint8_t a[sizeof(type)];                                                                \
        int8_t b[sizeof(type)];                                                                 \
        __builtin_memcpy(lanes, &sums, sizeof lanes);                                           \
        __builtin_memcpy(a, &left, sizeof a);                                                   \
        __builtin_memcpy(b, &right, sizeof b);                                                  \
        for (unsigned i = 0; i < sizeof a; i++) lanes[i / 4] += (uint32_t)(a[i] * b[i]);        \
        __builtin_memcpy(&sums, lanes, sizeof lanes);                                           \
        return sums;                                                                            \
    }
DOT_OF_QUADS(emulated_dpbusd_256, __m256i)
DOT_OF_QUADS(emulated_dpbusd_512, simde__m512i)
#undef _mm256_dpbusd_avx_epi32
#undef _mm512_dpbusd_epi32
#define _mm256_dpbusd_avx_epi32 emulated_dpbusd_256
#define _mm512_dpbusd_epi32 emulated_dpbusd_512

/* These too leave masked-off bytes untouched. */
static inline simde__m512i emulated_load_bytes(simde__m512i rest, uint64_t mask, const void *from) {
    for (int i = 0; i < 64; i++) {
        if (mask >> i & 1) ((uint8_t *)&rest)[i] = ((const uint8_t *)from)[i];
    }
    return rest;
}

static inline void emulated_store_bytes(void *to, uint64_t mask, const void *bytes) {
    for (int i = 0; i < 64; i++) {
        if (mask >> i & 1) ((uint8_t *)to)[i] = ((const uint8_t *)bytes)[i];
    }
}
#define _mm512_mask_loadu_epi8 emulated_load_bytes
#define _mm512_maskz_loadu_epi8(mask, from) emulated_load_bytes(simde_mm512_setzero_si512(), mask, from)
#define _mm512_mask_storeu_epi8(to, mask, v) emulated_store_bytes(to, mask, (simde__m512i[]){v})
#define _mm256_mask_storeu_epi8(to, mask, v) emulated_store_bytes(to, mask, (__m256i[]){v})
#define _mm_mask_storeu_epi8(to, mask, v) emulated_store_bytes(to, mask, (__m128i[]){v})

static inline simde__m512 emulated_shuffle_quarters(simde__m512 a, simde__m512 b, int choices) {
    float from[2][4][4], to[4][4];
    simde_mm512_storeu_ps(from[0], a);
    simde_mm512_storeu_ps(from[1], b);
    for (int i = 0; i < 4; i++) __builtin_memcpy(to[i], from[i / 2][choices >> 2 * i & 3], sizeof to[i]);
    return simde_mm512_loadu_ps(to);
}
#define _mm512_shuffle_f32x4 emulated_shuffle_quarters

/* SIMDe's keeps the sign of -0. */
#undef _mm512_abs_ps
#define _mm512_abs_ps(a) simde_mm512_andnot_ps(simde_mm512_set1_ps(-0.0f), a)
#undef _mm512_scalef_ps
#define _mm512_scalef_ps emulated_scalef
/* SIMDe's macro takes `A | B` apart, for want of these parentheses. */
#undef _mm512_roundscale_ps
#define _mm512_roundscale_ps(a, mode) simde_mm512_roundscale_ps(a, (mode))
#define _mm512_maskz_loadu_ps emulated_maskz_loadu
#define _mm512_mask_storeu_ps emulated_mask_storeu
#define _mm512_reduce_add_ps(v) emulated_reduce(v, 0)
#define _mm512_reduce_max_ps(v) emulated_reduce(v, 1)
