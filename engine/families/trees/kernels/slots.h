/* Arithmetic on the slots of histograms. */
#pragma once

#include "engine/families/trees/kernels/kernels.h"

#include <stdalign.h>

#define EACH_LANE_COUNT(X) X(2) X(4) X(8) X(16)

/* Lanes go in the widest vectors that they fill. */
#define ADD_VECTORS(size, to, from, lanes)                                          \
    do {                                                                            \
        typedef int32_t Vector __attribute__((vector_size(4 * (size)), may_alias)); \
        for (int part = 0; part < (lanes) / (size); part++)                         \
            ((Vector *)(to))[part] += ((const Vector *)(from))[part];               \
    } while (0)

/* Two lanes go as one integer, which is quicker than a vector. The count is its lower half, and never carries. */
SPECIALIZED void add_slot(int32_t *to, const int32_t *from, int lanes) {
    typedef uint64_t Pair __attribute__((may_alias));
    if (lanes == 2)
        *(Pair *)to += *(const Pair *)from;
    else if (lanes == 4)
        ADD_VECTORS(4, to, from, lanes);
    else if (lanes < VECTOR_LANES)
        ADD_VECTORS(8, to, from, lanes);
    else
        ADD_VECTORS(VECTOR_LANES, to, from, lanes);
}
