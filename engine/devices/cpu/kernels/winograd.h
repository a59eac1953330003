/* 3×3 convolutions by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications. Its rounding error is a
 * few times a direct convolution's. */
#pragma once

#include "engine/devices/cpu/kernels/kernels.h"

#define winograd_convolve SUFFIXED(winograd_convolve)
#define winograd_kernel_grad SUFFIXED(winograd_kernel_grad)

/* Each does the call's work if that pays, and says whether it did. When sizing it only takes its scratch, since a
 * later call with fewer rows may still go the direct way. */
bool winograd_convolve(Call *call, bool is_transposed);
bool winograd_kernel_grad(Call *call);
