/* The quantized 3 x 3 depthwise convolution, for the instruction sets that have a dot product of quads. */
#ifndef LITE_CPU_INT8_DEPTHWISE_QUADS_H
#define LITE_CPU_INT8_DEPTHWISE_QUADS_H

#include "cpu/int8/avx512vnni.h"

#if defined(VNNI_TARGET)
#define QUADS_TARGET VNNI_TARGET
INLINE bool has_quads(void) { return lite_has_avx512_vnni(); }
#elif defined(LITE_BUILD_NEON)
#define QUADS_TARGET WITH_DOT_PRODUCT
INLINE bool has_quads(void) { return lite_has_arm_feature(ARM_DOT_PRODUCT); }
#endif

INLINE bool suits_quads(const window *w) {
    return w->y.taps == 3 && w->x.taps == 3 && w->x.stride <= 2 && w->x.dilation == 1;
}

/* Some output rows of a depthwise layer whose window passes suits_quads. */
typedef struct {
    const window *window;
    const layer_result *result;
    int64_t channels, image, first_row, end_row;
} byte_band;

/* Computes one byte vector of channels. Returns false if their weights, less their zero points, do not fit in
 * int8, and on NEON if they do not fill the vector. */
bool lite_depthwise_by_quads(const byte_band *band, const kernel_call *call, int64_t channel);

#endif
