/* Prints one core's float32 GFLOP/s when it does nothing but independent fused multiply-adds. */
#include "engine/base/clock.h"

#include <stdio.h>

#if defined(__AVX512F__)
enum { WIDTH = 16 };
#elif defined(__AVX2__)
enum { WIDTH = 8 };
#else
enum { WIDTH = 4 };
#endif
enum { CHAINS = 12, ROUNDS = 1 << 22, TRIALS = 20 };

typedef float Vector __attribute__((vector_size(WIDTH * sizeof(float))));

static volatile float unknown = 0.5f;

static double seconds_for_rounds(void) {
    Vector sums[CHAINS], factor = unknown - (Vector){0};
    for (int i = 0; i < CHAINS; i++)
        sums[i] = factor + (float)i;
    double began = clock_seconds();
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * factor + factor;
    }
    for (int i = 1; i < CHAINS; i++)
        sums[0] += sums[i];
    unknown = sums[0][0] / (2 * CHAINS);
    return clock_seconds() - began;
}

int main(void) {
    double best = seconds_for_rounds();
    for (int trial = 1; trial < TRIALS; trial++) {
        double seconds = seconds_for_rounds();
        if (seconds < best) best = seconds;
    }
    printf("%.1f\n", 2.0 * WIDTH * CHAINS * ROUNDS / best / 1e9);
    return 0;
}
