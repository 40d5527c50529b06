/* Exact integer Winograd convolution F(2x2, 3x3), for the CPUs that widen bytes to 16 bits. With inputs d and
 * weights g, along one axis:
 *
 *     m0 = (d0 - d2) g0               m2 = (d2 - d1) (g0 - g1 + g2)        2 y0 = 2 m0 + m1 + m2
 *     m1 = (d1 + d2) (g0 + g1 + g2)   m3 = (d3 - d1) g2                    2 y1 = 2 m3 + m1 - m2
 *
 * The weights are transformed as they are used, a row of four points at a time, so they stay bytes in memory.
 *
 * The file that includes this one defines
 *   TARGET, the attribute of its functions;
 *   the vectors `halves` and `wholes`, of 16 and 32 bits, which may lie at any address;
 *   widen_inputs(bytes) and widen_piece(bytes, piece), which give rows and half a quad of a panel as its
 *   widened GEMM takes them;
 *   add_excess(sum, pieces), which adds up what that GEMM's sums will be too large by;
 *   multiply_point(tile, count, excess, products), which is that GEMM, and returns the address to prefetch.
 * It gets `transform_blocks` and `multiply_blocks`. */
#include "cpu/int8/widened.h"

enum { TAPS = 3, SIDE = 4 };
/* Half a quad of a panel widens to PIECES vectors, and a panel's sums take SUM_VECTORS. */
enum { PIECES = QUAD_BYTES / sizeof(halves), SUM_VECTORS = PANEL * sizeof(int32_t) / sizeof(wholes) };

/* The parts of the scratch, each with room for a multiple of WIDE_ROWS blocks. */
typedef struct {
    int64_t room;
    int16_t *inputs;  /* [points], each the rows of a `widened_tile` */
    wholes *products; /* [room][points][SUM_VECTORS] */
    int32_t *starts;  /* [points][room] */
    halves *weights;  /* [SIDE][quads][2][PIECES] */
    uint8_t *padding; /* [depth] */
} block_scratch;

INLINE block_scratch scratch_of(const winograd_blocks *b) {
    block_scratch s = {.room = round_up(b->count, WIDE_ROWS), .inputs = b->scratch};
    s.products = (wholes *)(s.inputs + BLOCK_POINTS * s.room * b->depth);
    s.starts = (int32_t *)(s.products + s.room * BLOCK_POINTS * SUM_VECTORS);
    s.weights = (halves *)(s.starts + BLOCK_POINTS * s.room);
    s.padding = (uint8_t *)(s.weights + SIDE * b->depth / QUAD * 2 * PIECES);
    return s;
}

TARGET INLINE void transform_line(halves *d, int step) {
    halves d1 = d[step], d2 = d[2 * step];
    d[0] -= d2;
    d[step] = d1 + d2;
    d[2 * step] = d2 - d1;
    d[3 * step] -= d1;
}

TARGET INLINE void transform_block(const winograd_blocks *b, const block_scratch *s, pixel block,
                                   int16_t *to) {
    const window *w = &b->window;
    int64_t depth = b->depth, apart = s->room * depth;
    int64_t top = BLOCK_SIDE * block.y - w->y.pad, left = BLOCK_SIDE * block.x - w->x.pad;
    const uint8_t *from[BLOCK_POINTS];
    UNROLLED_FOR (int i = 0; i < BLOCK_POINTS; i++) {
        int64_t y = top + i / SIDE, x = left + i % SIDE;
        from[i] = is_inside(&w->y, y) && is_inside(&w->x, x)
                      ? b->in + ((block.image * w->y.in + y) * w->x.in + x) * depth
                      : s->padding;
    }
    for (int64_t c = 0; c < depth; c += sizeof(halves) / sizeof(int16_t)) {
        halves d[BLOCK_POINTS];
        UNROLLED_FOR (int y = 0; y < SIDE; y++) {
            UNROLLED_FOR (int x = 0; x < SIDE; x++) d[y * SIDE + x] = widen_inputs(from[y * SIDE + x] + c);
            transform_line(d + y * SIDE, 1);
        }
        UNROLLED_FOR (int x = 0; x < SIDE; x++) transform_line(d + x, SIDE);
        int16_t *point = to + WIDE_ROWS * (c & -ROW_GRANULE) + (c & (ROW_GRANULE - 1));
        UNROLLED_FOR (int i = 0; i < BLOCK_POINTS; i++) {
            *(halves *)point = d[i];
            point += apart;
            KEEP_STEPPING(point);
        }
    }
}

TARGET static void transform_blocks(const winograd_blocks *given) {
    winograd_blocks b = *given; /* a local, which the stores cannot alias */
    block_scratch s = scratch_of(&b);
    memset(s.padding, b.zero, (size_t)b.depth);
    pixel block = pixel_at(&b.window, b.first);
    for (int64_t i = 0; i < b.count; i++, next_pixel(&b.window, &block))
        transform_block(&b, &s, block, s.inputs + (i & -WIDE_ROWS) * b.depth + i % WIDE_ROWS * ROW_GRANULE);
}

TARGET INLINE halves weight_at_point(int point, const halves g[TAPS]) {
    if (point == 0 || point == 3) return g[point ? 2 : 0];
    return point == 1 ? g[0] + g[2] + g[1] : g[0] + g[2] - g[1];
}

/* Transforms the weights for the points of row `y`, which is a constant wherever this is inlined. */
TARGET INLINE void transform_weights(int y, const int8_t *weights, int64_t quads, halves *to,
                                     wholes excess[SIDE][2]) {
    for (int half = 0; half < 2; half++) {
        wholes totals[SIDE] = {0};
        for (int64_t quad = 0; quad < quads; quad++) {
            halves line[PIECES][TAPS], column[TAPS], pieces[PIECES];
            UNROLLED_FOR (int i = 0; i < PIECES * TAPS; i++) {
                UNROLLED_FOR (int tap = 0; tap < TAPS; tap++) {
                    int64_t at = ((tap * TAPS + i / PIECES) * quads + quad) * QUAD_BYTES;
                    column[tap] = widen_piece(weights + at + half * QUAD_BYTES / 2, i % PIECES);
                }
                line[i % PIECES][i / PIECES] = weight_at_point(y, column);
            }
            UNROLLED_FOR (int x = 0; x < SIDE; x++) {
                UNROLLED_FOR (int i = 0; i < PIECES; i++)
                    to[((x * quads + quad) * 2 + half) * PIECES + i] = pieces[i] =
                        weight_at_point(x, line[i]);
                totals[x] = add_excess(totals[x], pieces);
            }
        }
        UNROLLED_FOR (int x = 0; x < SIDE; x++) excess[x][half] = totals[x];
    }
}

/* The sums may wrap on the way, so they are unsigned. */
typedef uint32_t wrapping __attribute__((vector_size(sizeof(wholes))));

TARGET INLINE void twice_outputs(const wrapping m[SIDE], wrapping *first, wrapping *second) {
    *first = (m[0] << 1) + (m[1] + m[2]);
    *second = (m[3] << 1) + (m[1] - m[2]);
}

/* Does the output transform for one vector of columns. */
TARGET INLINE void sum_block(const wholes *products, wholes *sums) {
    wrapping columns[BLOCK_SIDE][SIDE], line[SIDE], outputs[BLOCK_SIDE];
    UNROLLED_FOR (int y = 0; y < SIDE; y++) {
        UNROLLED_FOR (int x = 0; x < SIDE; x++) line[x] = (wrapping)products[(y * SIDE + x) * SUM_VECTORS];
        twice_outputs(line, &columns[0][y], &columns[1][y]);
    }
    UNROLLED_FOR (int x = 0; x < BLOCK_SIDE; x++) {
        twice_outputs(columns[x], &outputs[0], &outputs[1]);
        UNROLLED_FOR (int y = 0; y < BLOCK_SIDE; y++)
            sums[(y * BLOCK_SIDE + x) * SUM_VECTORS] = (wholes)outputs[y] >> 2;
    }
}

TARGET static void multiply_blocks(const winograd_blocks *b, const int8_t *weights) {
    block_scratch s = scratch_of(b);
    int64_t quads = b->depth / QUAD, count = b->count;
    widened_tile p = {
        .quads = quads,
        .prefetch = (uintptr_t)(weights + TAPS * TAPS * quads * QUAD_BYTES),
        .prefetch_lines = divide_up(TAPS * TAPS * quads, BLOCK_POINTS * s.room / WIDE_ROWS),
    };
    UNROLLED_FOR (int y = 0; y < SIDE; y++) {
        wholes excess[SIDE][2];
        transform_weights(y, weights, quads, s.weights, excess);
        for (int64_t x = 0, point = y * SIDE; x < SIDE; x++, point++) {
            p.rows = s.inputs + point * s.room * b->depth;
            p.starts = s.starts + point * s.room;
            p.weights = (int16_t *)(s.weights + x * quads * 2 * PIECES);
            p.prefetch = multiply_point(&p, count, excess[x], s.products + point * SUM_VECTORS);
        }
    }
    for (int64_t i = 0; i < count; i++) {
        for (int v = 0; v < SUM_VECTORS; v++)
            sum_block(s.products + i * BLOCK_POINTS * SUM_VECTORS + v,
                      (wholes *)b->sums + i * BLOCK_SIDE * BLOCK_SIDE * SUM_VECTORS + v);
    }
}
