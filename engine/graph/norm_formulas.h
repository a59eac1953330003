/* Batch normalization (Ioffe and Szegedy), on every device. Per channel, x̂ = (x − mean)·scale with
 * scale = 1/√(variance + ε), and y = gamma·x̂ + beta. The macros serve single numbers and the CPU's vectors alike. */
#pragma once

#include "engine/base/portable.h"

/* Σx² − (Σx)²/n cancels badly when the mean is large. So kernels sum d = x − origin, for some x as the origin, in their
 * own type, and these turn Σd and Σd² into Σx and Σx² in float64. */
#define SUM_FROM_ORIGIN(origin, count, sum_d) ((sum_d) + (count) * (origin))
#define SQUARES_FROM_ORIGIN(origin, sum_d, squares_d, sum_x) ((squares_d) + (origin) * ((sum_d) + (sum_x)))

FORMULA double batch_variance(double mean, double mean_square) {
    double variance = mean_square - mean * mean;
    return variance < 0 ? 0 : variance;
}

FORMULA double moving_average(double average, double batch, double momentum) {
    return momentum * average + (1 - momentum) * batch;
}

/* gain = gamma·scale */
#define BATCH_NORM_OUTPUT(x, mean, gain, beta) (((x) - (mean)) * (gain) + (beta))
/* dx = gain·(dy − mean(dy) − x̂·mean(dy·x̂)), where slope = scale·mean(dy·x̂) */
#define BATCH_NORM_INPUT_GRAD(dy, x, mean, gain, mean_dy, slope) \
    ((gain) * ((dy) - ((mean_dy) + (slope) * ((x) - (mean)))))
