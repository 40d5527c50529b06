/* Prints one core's peak in GFLOP/s: independent multiply-adds on the widest vectors, all in registers. */
#include <stdio.h>
#include <time.h>

/* Enough sums to hide the latency of every pipe, and few enough to fit the registers. */
#if defined(__AVX512F__)
enum { LANES = 16, SUMS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, SUMS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, SUMS = 24 };
#else
enum { LANES = 4, SUMS = 12 };
#endif

enum { STEPS = 1 << 20, TRIALS = 100 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

/* Volatile, so that the compiler can neither work out the sums nor leave them out. */
static volatile vector source, sink;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double trial(void) {
    double start = now();
    vector factor = source + 0.5f, term = source + 1.0f, sums[SUMS];
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++) sums[i] = source;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * factor + term;
    }
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++) sink = sums[i];
    return 2e-9 * LANES * SUMS * STEPS / (now() - start);
}

int main(void) {
    double best = 0;
    for (int i = 0; i < TRIALS; i++) {
        double rate = trial();
        if (rate > best) best = rate;
    }
    printf("%.1f\n", best);
    return 0;
}
