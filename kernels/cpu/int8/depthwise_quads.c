/* The quantized 3 x 3 depthwise convolution with AVX-512 VNNI or Arm's sdot. Three input rows are interleaved
 * into quads, so that one dot product takes a whole column of taps. Each input column is interleaved once,
 * for all the outputs that see it.
 *
 * On AVX-512, where the channels fill only a half or a quarter of a vector, the row is cut into 2 or 4 parts
 * that share the vector. */
#include "cpu/int8/depthwise_quads.h"

#if defined(QUADS_TARGET)

enum { TAPS = 3 };

/* The quads of a byte vector's channels, in pack order. */
typedef struct {
    vi of[FLOAT_VECTORS];
} quads;

#if defined(VNNI_TARGET)

enum { MOST_PARTS = 4 };

/* The fourth byte of each quad comes from `spare`. */
INLINE quads interleave(const vi lines[TAPS], vi spare) {
    vi upper[2] = {_mm512_unpacklo_epi8(lines[0], lines[1]), _mm512_unpackhi_epi8(lines[0], lines[1])};
    vi lower[2] = {_mm512_unpacklo_epi8(lines[2], spare), _mm512_unpackhi_epi8(lines[2], spare)};
    quads q;
    FOR_FLOAT_VECTORS(v) {
        q.of[v] = v % 2 ? _mm512_unpackhi_epi16(upper[v / 2], lower[v / 2])
                        : _mm512_unpacklo_epi16(upper[v / 2], lower[v / 2]);
    }
    return q;
}

INLINE vi load_parts(int parts, const uint8_t *const from[], int64_t n) {
    if (parts == 1) return _mm512_maskz_loadu_epi8(first_bytes(n), from[0]);
    if (parts == 2) {
        vi first = _mm512_castsi256_si512(_mm256_loadu_si256((const void *)from[0]));
        return _mm512_inserti64x4(first, _mm256_loadu_si256((const void *)from[1]), 1);
    }
    vi line = _mm512_castsi128_si512(_mm_loadu_si128((const void *)from[0]));
    line = _mm512_inserti32x4(line, _mm_loadu_si128((const void *)from[1]), 1);
    line = _mm512_inserti32x4(line, _mm_loadu_si128((const void *)from[2]), 2);
    return _mm512_inserti32x4(line, _mm_loadu_si128((const void *)from[3]), 3);
}

INLINE void store_parts(int parts, uint8_t *to, int64_t apart, int64_t n, const vector_requantizer *quant,
                        const vf steps[FLOAT_VECTORS]) {
    vi line = requantize_vector(FLOAT_VECTORS, quant, steps);
    if (parts == 1) {
        _mm512_mask_storeu_epi8(to, first_bytes(n), line);
    } else if (parts == 2) {
        _mm256_storeu_si256((void *)to, _mm512_castsi512_si256(line));
        _mm256_storeu_si256((void *)(to + apart), _mm512_extracti64x4_epi64(line, 1));
    } else {
        _mm_storeu_si128((void *)to, _mm512_castsi512_si128(line));
        _mm_storeu_si128((void *)(to + apart), _mm512_extracti32x4_epi32(line, 1));
        _mm_storeu_si128((void *)(to + 2 * apart), _mm512_extracti32x4_epi32(line, 2));
        _mm_storeu_si128((void *)(to + 3 * apart), _mm512_extracti32x4_epi32(line, 3));
    }
}

/* Narrows a row of weights to signed bytes. */
INLINE vi narrow(const vi whole[FLOAT_VECTORS]) {
    return from_pack_order(
        _mm512_packs_epi16(_mm512_packs_epi32(whole[0], whole[1]), _mm512_packs_epi32(whole[2], whole[3])));
}

INLINE bool are_bytes(vi lanes) { return !_mm512_test_epi32_mask(lanes, vi_splat(~255)); }

#else

enum { MOST_PARTS = 1 };

typedef int32x4_t lane_sums;

QUADS_TARGET INLINE lane_sums add_quads(lane_sums sums, vi bytes, vi weights) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(bytes), "w"(weights));
    return sums;
}

INLINE quads interleave(const vi lines[TAPS], vi spare) {
    uint8x16x2_t upper = vzipq_u8((uint8x16_t)lines[0], (uint8x16_t)lines[1]);
    uint8x16x2_t lower = vzipq_u8((uint8x16_t)lines[2], (uint8x16_t)spare);
    quads q;
    FOR_FLOAT_VECTORS(v) {
        uint16x8_t first = (uint16x8_t)upper.val[v / 2], second = (uint16x8_t)lower.val[v / 2];
        q.of[v] = (vi)(v % 2 ? vzip2q_u16(first, second) : vzip1q_u16(first, second));
    }
    return q;
}

/* sdot takes signed bytes, so 128 is subtracted from all of them, the zero point too. */
INLINE vi load_parts(int parts, const uint8_t *const from[], int64_t n) {
    return (void)parts, (void)n, (vi)veorq_u8(vld1q_u8(from[0]), vdupq_n_u8(128));
}

INLINE void store_parts(int parts, uint8_t *to, int64_t apart, int64_t n, const vector_requantizer *quant,
                        const vf steps[FLOAT_VECTORS]) {
    (void)parts, (void)apart, (void)n, store_vector_steps(to, BYTE_LANES, quant, steps);
}

INLINE vi narrow(const vi whole[FLOAT_VECTORS]) {
    uint8_t bytes[BYTE_LANES];
    vi_store_16_bytes(bytes, whole);
    return (vi)vld1q_u8(bytes);
}

INLINE bool are_bytes(vi lanes) { return vmaxvq_u32(lanes) <= 255; }

#endif

typedef struct {
    lane_sums of[FLOAT_VECTORS];
} vector_sums;

typedef struct {
    quads weights[TAPS];
    vector_sums offset;
    vf scale[FLOAT_VECTORS], bias[FLOAT_VECTORS];
    vector_requantizer quant;
} vector_terms;

/* The input rows that an output row sees. A padding row is a single vector of zero points, whose offset
 * `moves` masks to 0. */
typedef struct {
    const uint8_t *rows[TAPS], *padding;
    int64_t moves[TAPS]; /* all bits, or none */
    int64_t width, channels, part_inputs, part_outputs;
    int64_t in_use; /* how many of the vector's channels */
} row_view;

QUADS_TARGET INLINE vector_sums add_column(vector_sums sums, const quads *bytes, const quads *weights) {
    FOR_FLOAT_VECTORS(v) sums.of[v] = add_quads(sums.of[v], bytes->of[v], weights->of[v]);
    return sums;
}

INLINE void load_lines(int parts, bool is_edge, const row_view *r, int64_t x, vi lines[TAPS]) {
    UNROLLED_FOR (int i = 0; i < TAPS; i++) {
        const uint8_t *from[FLOAT_VECTORS];
        UNROLLED_FOR (int p = 0; p < parts; p++) {
            int64_t own = x + p * r->part_inputs;
            bool pads = is_edge && (uint64_t)own >= (uint64_t)r->width;
            from[p] = pads ? r->padding : r->rows[i] + (own * r->channels & r->moves[i]);
        }
        lines[i] = load_parts(parts, from, r->in_use);
    }
}

INLINE quads load_column(int parts, const row_view *r, int64_t x) {
    vi lines[TAPS];
    if (__builtin_expect(x >= 0 && x + (parts - 1) * r->part_inputs < r->width, 1)) {
        load_lines(parts, false, r, x, lines);
    } else {
        load_lines(parts, true, r, x, lines);
    }
    return interleave(lines, lines[2]);
}

/* `parts` and `stride` are constants wherever this is inlined. `x` is the first input that the row sees. */
QUADS_TARGET INLINE void convolve_row(int parts, int stride, const vector_terms *t, row_view r, int64_t x,
                                      uint8_t *out) {
    quads column = load_column(parts, &r, x++);
    vector_sums sums = add_column(t->offset, &column, &t->weights[0]), next;
    if (stride == 1) {
        column = load_column(parts, &r, x++);
        sums = add_column(sums, &column, &t->weights[1]);
        next = add_column(t->offset, &column, &t->weights[0]);
    }
    for (int64_t i = 0; i < r.part_outputs; i++, out += r.channels) {
        if (stride == 2) {
            column = load_column(parts, &r, x++);
            sums = add_column(sums, &column, &t->weights[1]);
        }
        column = load_column(parts, &r, x++);
        sums = add_column(sums, &column, &t->weights[2]);
        vf steps[FLOAT_VECTORS];
        FOR_FLOAT_VECTORS(v) steps[v] = vf_fused(vf_from_integers((vi)sums.of[v]), t->scale[v], t->bias[v]);
        store_parts(parts, out, r.part_outputs * r.channels, r.in_use, &t->quant, steps);
        if (stride == 1) sums = add_column(next, &column, &t->weights[1]);
        *(stride == 1 ? &next : &sums) = add_column(t->offset, &column, &t->weights[0]);
    }
}

QUADS_TARGET INLINE void convolve_rows(int parts, int stride, const byte_band *band, const kernel_call *call,
                                       int64_t channel, const vector_terms *given) {
    const vector_terms terms = *given; /* a local, which stores to the output cannot alias */
    const window *w = band->window;
    _Alignas(BYTE_LANES) uint8_t padding[BYTE_LANES];
    memset(padding, input_zero(call), BYTE_LANES);
    row_view r = {
        .padding = padding,
        .width = w->x.in,
        .channels = band->channels,
        .part_inputs = w->x.out / parts * stride,
        .part_outputs = w->x.out / parts,
        .in_use = band->channels - channel,
    };
    const uint8_t *in =
        (uint8_t *)call->operands[IN] + band->image * w->y.in * r.width * r.channels + channel;
    uint8_t *out = (uint8_t *)call->operands[OUT] + band->image * w->y.out * w->x.out * r.channels + channel;
    for (int64_t row = band->first_row; row < band->end_row; row++) {
        UNROLLED_FOR (int i = 0; i < TAPS; i++) {
            int64_t y = window_origin(&w->y, row) + i * w->y.dilation;
            r.moves[i] = -(int64_t)is_inside(&w->y, y);
            r.rows[i] = r.moves[i] ? in + y * r.width * r.channels : padding;
        }
        convolve_row(parts, stride, &terms, r, -w->x.pad, out + row * w->x.out * r.channels);
    }
}

/* Prepares the weights and the epilogue's constants. Too few `panels` are repeated. Returns whether the
 * weights fit in int8. */
QUADS_TARGET static bool find_terms(const byte_band *band, const kernel_call *call, int64_t channel,
                                    int64_t panels, vector_terms *t) {
    const float *packed[FLOAT_VECTORS];
    UNROLLED_FOR (int i = 0; i < BYTE_LANES / PANEL; i++) {
        int64_t first = channel + (i < panels ? i : panels == 2 ? i % 2 : 0) * PANEL;
        panel_terms terms = terms_of_panel(band->result, call, first, band->channels - first);
        FOR_PANEL(v) {
            packed[i * PANEL_VECTORS + v] = (float *)call->operands[PACKED] + first * TAPS * TAPS + v * LANES;
            t->scale[i * PANEL_VECTORS + v] = terms.scale[v], t->bias[i * PANEL_VECTORS + v] = terms.bias[v];
        }
    }
#if defined(VNNI_TARGET)
    to_pack_order(t->scale);
    to_pack_order(t->bias);
#endif
    t->quant = vector_requantizer_of(&band->result->quant);

    uint8_t padding[BYTE_LANES];
    memset(padding, input_zero(call), BYTE_LANES);
    vi nothing = vi_splat(0), zero = load_parts(1, &(const uint8_t *){padding}, BYTE_LANES), raised = nothing;
    quads zeros = {{zero, zero, zero, zero}};
    vector_sums excess = {0};
    for (int x = 0; x < TAPS; x++) {
        vi lines[TAPS], whole[FLOAT_VECTORS];
        UNROLLED_FOR (int y = 0; y < TAPS; y++) {
            FOR_FLOAT_VECTORS(v) whole[v] = vi_nearest(vf_load(packed[v] + (y * TAPS + x) * PANEL));
            FOR_FLOAT_VECTORS(v) raised |= vi_add(whole[v], vi_splat(128));
            lines[y] = narrow(whole);
        }
        t->weights[x] = interleave(lines, nothing);
        excess = add_column(excess, &zeros, &t->weights[x]);
    }
    FOR_FLOAT_VECTORS(v) t->offset.of[v] = -excess.of[v];
    return are_bytes(raised);
}

QUADS_TARGET bool lite_depthwise_by_quads(const byte_band *band, const kernel_call *call, int64_t channel) {
    int64_t n = min_i64(band->channels - channel, BYTE_LANES);
    vector_terms terms;
    if (MOST_PARTS == 1 && n < BYTE_LANES) return false;
    if (!find_terms(band, call, channel, divide_up(n, PANEL), &terms)) return false;
    int64_t parts =
        (n == BYTE_LANES / 2 || n == BYTE_LANES / 4) && band->window->x.out % (BYTE_LANES / n) == 0
            ? BYTE_LANES / n
            : 1;
    UNROLLED_FOR (int variant = 0; variant < (MOST_PARTS > 1 ? 6 : 2); variant++) {
        if (parts == 1 << variant / 2 && band->window->x.stride == 1 + variant % 2)
            convolve_rows(1 << variant / 2, 1 + variant % 2, band, call, channel, &terms);
    }
    return true;
}

#endif
