/* Op cases for each thing that a GPU fuses, packs or pads. */
#pragma once

#include "tests/unit/ops/trial.h"

Value *resnet_case(Trial *trial), *uneven_convolution_case(Trial *trial), *pointwise_convolution_case(Trial *trial);
Value *depthwise_case(Trial *trial), *large_pool_case(Trial *trial), *deep_perceptron_case(Trial *trial);

/* clang-format off */
#define FUSED_CASES \
    {"residual blocks, fused", resnet_case, 3}, \
    {"convolve, uneven padding", uneven_convolution_case, 5}, \
    {"convolve, one tap", pointwise_convolution_case, 2}, \
    {"convolve, depthwise", depthwise_case, 6}, \
    {"max pool, large", large_pool_case, 2}, \
    {"perceptron, deep", deep_perceptron_case, 2}
/* clang-format on */
