/* Convolutions through cuDNN. An algorithm is chosen from its heuristics and never by timing, so that a job that
 * resumes makes the same choice. */
#pragma once

#include "engine/devices/cuda/module/context.h"

#include <cudnn.h>
#include <vector>

/* Of the three operands of y = x ∗ kernel, the one that is computed from the other two. */
enum class Wanted { Y = OP_CONVOLVE, X = OP_CONVOLVE_TRANSPOSE, KERNEL = OP_CONVOLVE_KERNEL_GRAD };

struct Convolution {
    ElementType type;
    Wanted wanted;
    Window window;
    int64_t pictures, channels, filters;
};

/* How cuDNN sees the operands. */
struct CudnnLayout {
    bool has_channels_first; /* in x and y, and before the taps in the kernel, whose first axis is the filters */
    /* It pads both ends alike. Where that will not do, x is copied with its padding. */
    bool is_padded;
    int64_t lengths[WINDOW_AXES]; /* of x */
};

/* A deterministic algorithm that cuDNN offers for a convolution. */
struct Method {
    CudnnLayout layout;
    const struct Descriptors *descriptors;
    int algorithm;
    int64_t workspace_bytes;
    bool was_refused;
};

/* The best first. There may be none. */
std::vector<Method> &convolver_methods(GpuContext &context, const Convolution &convolution);
/* The operands are in the method's layout, and the wanted one is replaced. cuDNN may yet refuse what it has
 * offered, which marks the method and is no fault. */
void convolver_run(GpuContext &context, const Convolution &convolution, Method &method, void *x, void *kernel, void *y);
void convolver_free(Convolver *convolver);
