/* How one number of a tensor is stored. The engine computes in the two floating types, and holds ids and
 * classes as int32. A bfloat16 is the upper half of a float32, and only a device's own kernels read or write one. */
#pragma once

#include "engine/base/portable.h"

#include <stdint.h>

typedef enum { ELEMENT_FLOAT32, ELEMENT_FLOAT64, ELEMENT_UINT8, ELEMENT_INT32, ELEMENT_BFLOAT16 } ElementType;

static inline int64_t element_bytes(ElementType type) {
    switch (type) {
    case ELEMENT_FLOAT64: return 8;
    case ELEMENT_UINT8: return 1;
    case ELEMENT_BFLOAT16: return 2;
    default: return 4;
    }
}

static inline const char *element_name(ElementType type) {
    static const char *const NAMES[] = {"float32", "float64", "uint8", "int32", "bfloat16"};
    return NAMES[type];
}

FORMULA double element_get(ElementType type, const void *elements, int64_t index) {
    switch (type) {
    case ELEMENT_FLOAT32: return (double)((const float *)elements)[index];
    case ELEMENT_FLOAT64: return ((const double *)elements)[index];
    case ELEMENT_UINT8: return ((const uint8_t *)elements)[index];
    default: return ((const int32_t *)elements)[index];
    }
}

static inline void element_set(ElementType type, void *elements, int64_t index, double value) {
    switch (type) {
    case ELEMENT_FLOAT32: ((float *)elements)[index] = (float)value; break;
    case ELEMENT_FLOAT64: ((double *)elements)[index] = value; break;
    case ELEMENT_UINT8: ((uint8_t *)elements)[index] = (uint8_t)value; break;
    default: ((int32_t *)elements)[index] = (int32_t)value; break;
    }
}

/* sums += terms, in a floating type. */
static inline void elements_add(ElementType type, void *sums, const void *terms, int64_t count) {
    if (type == ELEMENT_FLOAT32) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            ((float *)sums)[i] += ((const float *)terms)[i];
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        ((double *)sums)[i] += ((const double *)terms)[i];
}
