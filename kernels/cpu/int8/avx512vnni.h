/* The int8 layers for AVX-512 VNNI, which requantize their accumulators straight from registers. Where
 * VNNI_TARGET is defined, it is the attribute of functions that run only if lite_has_avx512_vnni. */
#ifndef LITE_CPU_INT8_AVX512VNNI_H
#define LITE_CPU_INT8_AVX512VNNI_H

#include "cpu/int8/byte_vectors.h"
#include "cpu/int8/conv_step.h"
#include "platform/cpu_features.h"

#if defined(LITE_BUILD_AVX512)

#if defined(LITE_EMULATE_AVX512)
#define VNNI_TARGET
#else
#define VNNI_TARGET __attribute__((target("avx512vnni")))
#endif

/* This is the instruction's own type. With any other, GCC keeps each accumulator twice, and spills. */
typedef int32_t lane_sums __attribute__((vector_size(sizeof(vi))));

/* Each lane adds four products of an unsigned byte and a signed one. */
VNNI_TARGET INLINE lane_sums add_quads(lane_sums sums, vi bytes, vi weights) {
    return (lane_sums)_mm512_dpbusd_epi32((vi)sums, bytes, weights);
}

/* A row is `runs` runs of `run_quads`, which lie `run_stride` apart. */
typedef struct {
    const uint8_t *const *rows;
    int64_t count, columns, runs, run_quads, run_stride;
    const int8_t *weights; /* after the first panel's header */
    int64_t panel_bytes;
    const panel_constants *constants;
    const quant_params *quant;
    uint8_t *out;
    int64_t out_stride;
    uintptr_t prefetch, prefetch_step; /* as in int8_microkernel_args */
} vnni_gemm;

/* Multiplies and requantizes. It also advances the `prefetch` address. */
void lite_run_vnni_gemm(vnni_gemm *gemm);

/* Plans a step that has been checked. Returns false if this algorithm does not suit it. */
bool lite_plan_vnni_conv(integer_conv_step *step, planner *plan);
double lite_most_vnni_conv_scratch(const window *w, double row_bytes, gemm_tile_bound tile);
void lite_run_vnni_conv(const integer_conv_step *step, const kernel_call *call, gemm_place at);

#endif

#endif
