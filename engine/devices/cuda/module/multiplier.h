/* Products of row-major matrices, through cuBLAS, or through cuBLASLt with an epilogue. An algorithm is the first that
 * the library's heuristic gives, and never the winner of a timing, so that a job that resumes makes the same choice. */
#pragma once

#include "engine/devices/cuda/module/context.h"

/* `stride` is that of the rows as they are stored, and `step` that of the matrices in a batch. */
struct Factor {
    const void *elements;
    int64_t stride;
    bool is_transposed = false;
    int64_t step = 0;
};

/* result = scale·a·b, which is [height, width]. Bfloat16 factors may have a float32 result, and have float32 sums. */
struct Multiplication {
    ElementType type, result_type;
    int64_t height, width, depth;
    Factor a, b, result;
    bool adds = false;
    double scale = 1;
    int64_t batch = 1;
};

void multiplier_run(GpuContext &context, const Multiplication &product);

/* What a product does beside. `vector` has an element for each column of the result, and the result's type. */
struct Epilogue {
    enum Kind {
        BIAS,          /* adds the vector */
        RELU,          /* adds the vector if there is one, applies a ReLU, and writes the mask if there is one */
        RELU_GRADIENT, /* zeroes what the mask says, and sums the result's columns into the vector */
        SUM_OF_B,      /* sums b's columns into the vector */
    } kind;
    const void *vector;
    const void *mask = nullptr; /* see RELU_MASK_ALIGNMENT */
};

/* False, with nothing done, if cuBLASLt has no algorithm for it. A mask's bits are the library's own affair, so it is
 * false too for a gradient whose mask the library has not written. */
bool multiplier_try(GpuContext &context, const Multiplication &product, const Epilogue &epilogue);
