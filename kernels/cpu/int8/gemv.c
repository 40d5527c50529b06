/* integer_conv where the input is one row, as in each layer of a streaming model. Setting up for many rows
 * would take longer than multiplying it. */
#include "cpu/int8/avx512vnni.h"

#if defined(VNNI_TARGET)

#define TARGET VNNI_TARGET
/* Four sums for each column hide the instruction's latency. */
enum { SUMS = 4, CENTRE = 0 };

static bool suits_cpu(int64_t weights) { return (void)weights, lite_has_avx512_vnni(); }

#elif defined(LITE_BUILD_AVX2)

#define TARGET
/* Past this many weights, the microkernel for one row repays its setup. */
enum { SUMS = 1, CENTRE = 0, MOST_WEIGHTS = 8192 };
typedef vi lane_sums;

static bool suits_cpu(int64_t weights) { return weights <= MOST_WEIGHTS; }

INLINE vi add_quads(vi sums, vi bytes, vi weights) {
    vi even = _mm256_maddubs_epi16(_mm256_and_si256(bytes, _mm256_set1_epi16(0x00ff)), weights);
    vi odd = _mm256_maddubs_epi16(_mm256_andnot_si256(_mm256_set1_epi16(0x00ff), bytes), weights);
    vi ones = _mm256_set1_epi16(1);
    return vi_add(sums, vi_add(_mm256_madd_epi16(even, ones), _mm256_madd_epi16(odd, ones)));
}

#elif defined(LITE_BUILD_NEON)

#define TARGET WITH_DOT_PRODUCT
/* sdot takes signed bytes, so CENTRE is subtracted from them. */
enum { SUMS = 2, CENTRE = 128 };
typedef vi lane_sums;

static bool suits_cpu(int64_t weights) { return (void)weights, lite_has_arm_feature(ARM_DOT_PRODUCT); }

TARGET INLINE vi add_quads(vi sums, vi bytes, vi weights) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(bytes ^ 0x80808080u), "w"(weights));
    return sums;
}

#endif

#if defined(HAS_INT8_GEMV)

/* Whether the axis has one output, which sees all the input and no padding. */
static bool sees_all(const window_axis *axis) {
    return axis->out == 1 && axis->in == axis->taps && !axis->pad && (axis->dilation == 1 || axis->taps == 1);
}

bool lite_suits_int8_gemv(const integer_conv_step *step, const planner *plan) {
    const window *w = &step->params.window;
    bool is_one_row = w->batch == 1 && step->params.groups == 1 && sees_all(&w->y) && sees_all(&w->x);
    return is_one_row && step->params.result.kind == RESULT_BYTES && !step->params.has_weight_zeros &&
           plan->tiles == 1 && step->length % QUAD == 0 && suits_cpu(step->length * step->params.columns);
}

TARGET INLINE void add_quad(lane_sums sums[PANEL_VECTORS], const uint8_t *in, const int32_t *weights) {
    FOR_PANEL(v) sums[v] = add_quads(sums[v], vi_splat(four_bytes(in)), vi_load(weights + v * LANES));
}

TARGET void lite_run_int8_gemv(const integer_conv_step *step, const kernel_call *call) {
    const uint8_t *in = call->operands[IN];
    const char *packed = call->operands[PACKED];
    const layer_result *result = &step->params.result;
    int64_t columns = step->params.columns, quads = step->length / QUAD;
    requantizer quant = requantizer_of(&result->quant);
    vi less_zero = vi_splat(CENTRE - input_zero(call));
    for (int64_t column = 0; column < columns; column += PANEL, packed += step->panel_bytes) {
        const panel_header *header = (const panel_header *)packed;
        const int32_t *weights = (const int32_t *)(header + 1);
        lane_sums sums[SUMS][PANEL_VECTORS] = {0};
        int64_t q = 0;
        for (; q + SUMS <= quads; q += SUMS) {
            UNROLLED_FOR (int i = 0; i < SUMS; i++)
                add_quad(sums[i], in + (q + i) * QUAD, weights + (q + i) * PANEL);
        }
        for (; q < quads; q++) add_quad(sums[0], in + q * QUAD, weights + q * PANEL);
        panel_terms terms = terms_of_panel(result, call, column, columns - column);
        vf steps[PANEL_VECTORS];
        FOR_PANEL(v) {
            vi total = vi_mul(vi_load(header->total + v * LANES), less_zero);
            UNROLLED_FOR (int i = 0; i < SUMS; i++) total = vi_add(total, (vi)sums[i][v]);
            steps[v] = vf_fused(vf_from_integers(total), terms.scale[v], terms.bias[v]);
        }
        uint8_t *out = (uint8_t *)call->operands[OUT] + column;
#if defined(VNNI_TARGET)
        _mm_mask_storeu_epi8(out, (__mmask16)first_bytes(columns - column),
                             _mm512_cvtepi32_epi8(round_to_byte(&quant, steps[0])));
#else
        store_steps(out, columns - column, &quant, steps);
#endif
    }
}

#endif
