/* Depthwise convolutions, and others whose groups are too narrow to fill a vector. */
#pragma once

#include "engine/devices/cpu/kernels/kernels.h"

#define depthwise_convolve SUFFIXED(depthwise_convolve)
#define depthwise_kernel_grad SUFFIXED(depthwise_kernel_grad)

/* Each does the call's work, or takes its scratch, if the groups are narrow; and says whether they are. */
bool depthwise_convolve(Call *call, bool is_transposed);
bool depthwise_kernel_grad(Call *call);
