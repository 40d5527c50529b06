/* The GEMM's microkernels, which keep a tile of up to GEMM_ROWS x GEMM_VECTORS accumulators in registers. */
#ifndef LITE_CPU_GEMM_MICROKERNEL_H
#define LITE_CPU_GEMM_MICROKERNEL_H

#include "cpu/gemm/stepping.h"
#include "cpu/gemm/tile.h"

enum { WIDTH = GEMM_VECTORS * LANES };
#if defined(MULTIPLIES_BY_LANE)
enum { DEPTH_UNROLL = LANES };
#else
/* If it is unrolled further, GCC spills accumulators and the AVX2 loop loses a fifth of its speed. */
enum { DEPTH_UNROLL = 2 };
#endif

/* One call of a microkernel multiplies up to GEMM_ROWS rows by one depth block. */
typedef struct {
    const float *const *pointers;
    int64_t pointer_stride, runs, run_start, run_length;
    const float *packed;
    int64_t panel_stride;
    uintptr_t prefetch; /* for the first panel; only an address, since it may lie past the buffer */
    uintptr_t prefetch_step, prefetch_panel_stride;
    const float *bias, *initial;
    float *out;
    int64_t out_stride;
    bool clip, prefetches_out;
    float low, high;
} microkernel_args;

/* Only a row's last vector can be short. */
INLINE int64_t lanes_in_use(int vector, int vectors, int64_t last_lanes) {
    return vector == vectors - 1 ? last_lanes : LANES;
}

MICROKERNEL_TARGET INLINE void multiply_add(int rows, int vectors, vf sums[GEMM_ROWS][GEMM_VECTORS],
                                            const float *const left[GEMM_ROWS], int64_t k,
                                            const float *packed, int64_t panel_stride) {
    vf right[GEMM_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++) right[v] = load_packed(packed, v, panel_stride);
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        vf a = vf_splat(left[r][k]);
        UNROLLED_FOR (int v = 0; v < vectors; v++) sums[r][v] = MICROKERNEL_FMA(a, right[v], sums[r][v]);
    }
}

/* Does DEPTH_UNROLL iterations from `k` on. */
MICROKERNEL_TARGET INLINE void multiply_add_unrolled(int rows, int vectors, vf sums[GEMM_ROWS][GEMM_VECTORS],
                                                     const float *const left[GEMM_ROWS], int64_t k,
                                                     const float *packed, int64_t panel_stride) {
#if defined(MULTIPLIES_BY_LANE)
    multiply_add_by_lanes(rows, vectors, 5, sums, left, k, packed, panel_stride);
#else
    UNROLLED_FOR (int u = 0; u < DEPTH_UNROLL; u++)
        multiply_add(rows, vectors, sums, left, k + u, packed + u * PANEL, panel_stride);
#endif
}

INLINE void open_sums(int rows, int vectors, vf sums[GEMM_ROWS][GEMM_VECTORS], const microkernel_args *s,
                      int64_t column, int64_t last_lanes) {
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        vf bias = s->bias ? vf_load_upto(s->bias + column + v * LANES, lanes_in_use(v, vectors, last_lanes))
                          : vf_zero();
        UNROLLED_FOR (int r = 0; r < rows; r++) sums[r][v] = bias;
    }
    if (s->initial) {
        const float *initial = s->initial + column;
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            if (r) initial += s->out_stride;
            KEEP_STEPPING(initial);
            UNROLLED_FOR (int v = 0; v < vectors; v++) {
                vf before = vf_load_upto(initial + v * LANES, lanes_in_use(v, vectors, last_lanes));
                sums[r][v] = vf_add(sums[r][v], before);
            }
        }
    }

    /* Prefetches the next row block's outputs. */
    for (int r = rows; s->prefetches_out && r < 2 * rows; r++)
        prefetch_to_write(s->out, r * s->out_stride + column, vectors * LANES);
}

INLINE void close_sums(int rows, int vectors, vf sums[GEMM_ROWS][GEMM_VECTORS], const microkernel_args *s,
                       int64_t column, int64_t last_lanes) {
    if (s->clip) {
        vf low = vf_splat(s->low), high = vf_splat(s->high);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            UNROLLED_FOR (int v = 0; v < vectors; v++) sums[r][v] = vf_clamp(sums[r][v], low, high);
        }
    }
    float *out = s->out + column;
    int64_t out_stride = s->out_stride;
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        if (r) out += out_stride;
        KEEP_STEPPING(out);
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            vf_store_upto(out + v * LANES, sums[r][v], lanes_in_use(v, vectors, last_lanes));
        }
    }
}

INLINE void prefetch_panels(int vectors, uintptr_t first, uintptr_t stride) {
    UNROLLED_FOR (int p = 0; p * PANEL < vectors * LANES; p++)
        __builtin_prefetch((void *)(first + (uintptr_t)p * stride), 0, 2);
}

/* Computes one register tile. `rows` and `vectors` are constants wherever this is inlined. */
MICROKERNEL_TARGET INLINE void multiply_registers(int rows, int vectors, const microkernel_args *s,
                                                  int64_t column, int64_t last_lanes) {
    vf sums[GEMM_ROWS][GEMM_VECTORS];
    open_sums(rows, vectors, sums, s, column, last_lanes);
    int64_t panel_stride = s->panel_stride, panel = (int64_t)((uint64_t)column / PANEL);
    const float *packed = s->packed + panel * panel_stride + (uint64_t)column % PANEL;
    uintptr_t step = s->prefetch_step, stride = s->prefetch_panel_stride;
    uintptr_t prefetch = s->prefetch + (uintptr_t)panel * stride;
    for (int64_t run = 0; run < s->runs; run++) {
        const float *left[GEMM_ROWS];
        UNROLLED_FOR (int r = 0; r < rows; r++) left[r] = s->pointers[run * s->pointer_stride + r];
#if defined(STEPS_POINTERS)
        packed = multiply_stepping(rows, vectors, sums, left, packed, s->run_start, s->run_length);
        continue;
#endif
        int64_t k = s->run_start, end = k + s->run_length;
        for (; k + DEPTH_UNROLL <= end; k += DEPTH_UNROLL, packed += DEPTH_UNROLL * PANEL, prefetch += step) {
            prefetch_panels(vectors, prefetch, stride);
            multiply_add_unrolled(rows, vectors, sums, left, k, packed, panel_stride);
        }
        for (; k < end; k++, packed += PANEL)
            multiply_add(rows, vectors, sums, left, k, packed, panel_stride);
    }
    close_sums(rows, vectors, sums, s, column, last_lanes);
}

MICROKERNEL_TARGET INLINE void multiply_row_block(int rows, const microkernel_args *s, int64_t columns) {
    int64_t column = 0;
    for (; column + WIDTH <= columns; column += WIDTH)
        multiply_registers(rows, GEMM_VECTORS, s, column, LANES);
    int64_t vectors = divide_up(columns - column, LANES),
            last_lanes = columns - column - (vectors - 1) * LANES;
    UNROLLED_FOR (int v = 1; v <= GEMM_VECTORS; v++) {
        if (vectors == v) multiply_registers(rows, v, s, column, last_lanes);
    }
}

typedef void (*microkernel)(const microkernel_args *s, int64_t columns);

#define MICROKERNEL(rows)                                                                               \
    MICROKERNEL_TARGET static void multiply_##rows##_rows(const microkernel_args *s, int64_t columns) { \
        multiply_row_block(rows < GEMM_ROWS ? rows : GEMM_ROWS, s, columns);                            \
    }

/* Defines the table `microkernels`, indexed by the number of rows. */
#define DEFINE_MICROKERNELS                                                                                  \
    MICROKERNEL(1)                                                                                           \
    MICROKERNEL(2)                                                                                           \
    MICROKERNEL(3)                                                                                           \
    MICROKERNEL(4)                                                                                           \
    MICROKERNEL(5)                                                                                           \
    MICROKERNEL(6)                                                                                           \
    static const microkernel microkernels[] = {                                                              \
        NULL,           multiply_1_rows, multiply_2_rows, multiply_3_rows, multiply_4_rows, multiply_5_rows, \
        multiply_6_rows}
_Static_assert(GEMM_ROWS <= 6, "a microkernel for each height");

/* Emulates a 16-bit `format` on any CPU: it rounds the rows and calls `multiply`. The weights are already
 * float32. */
#define lite_microkernel_rounded PER_ISA(lite_microkernel_rounded)
void lite_microkernel_rounded(const microkernel_args *s, int64_t rows, int64_t columns, int64_t format,
                              microkernel multiply);

/* The native bfloat16 microkernel, where lite_has_bf16. `starts_odd` says that the depth block starts in the
 * middle of a pair. */
#define lite_microkernel_bf16 PER_ISA(lite_microkernel_bf16)
void lite_microkernel_bf16(const microkernel_args *s, int64_t rows, int64_t columns, bool starts_odd);

/* The native float16 microkernel, where lite_has_fp16. */
#define lite_microkernel_f16 PER_ISA(lite_microkernel_f16)
void lite_microkernel_f16(const microkernel_args *s, int64_t rows, int64_t columns);

#endif
