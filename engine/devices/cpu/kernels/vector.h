/* The widest vector of the instruction set being compiled, in the compiler's own vector notation. */
#pragma once

#include "engine/graph/real_math.h"

#include <stdbool.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#define VECTOR_WIDTH (VECTOR_BYTES * 8 / REAL_BITS)

/* This copy's name for a function that other files call: product_run becomes product_run_avx2_32. */
#define SUFFIXED(name) SUFFIXED_OF(name, KERNEL_SET, REAL_BITS)
#define SUFFIXED_OF(name, set, bits) SUFFIXED_JOINED(name, set, bits)
#define SUFFIXED_JOINED(name, set, bits) name##_##set##_##bits

#define INLINE static inline __attribute__((always_inline))
#define PRAGMA(text) _Pragma(#text)
#define VECTORISE PRAGMA(omp simd)
#define ROLLED PRAGMA(GCC unroll 1)
/* Sanitizers check the same accesses in a loop that stays rolled, which compiles many times faster. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define UNROLL
#else
#define UNROLL PRAGMA(GCC unroll 16)
#endif

typedef real Vector __attribute__((vector_size(VECTOR_BYTES)));
typedef real UnalignedVector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));
typedef RealBits VectorMask __attribute__((vector_size(VECTOR_BYTES)));

INLINE Vector vector_of(real x) {
    return x - (Vector){0};
}

INLINE Vector vector_load(const real *from) {
    return *(const UnalignedVector *)from;
}

INLINE void vector_store(real *to, Vector vector) {
    *(UnalignedVector *)to = vector;
}

/* For the few instructions that the notation lacks. They are built-ins, as reading <immintrin.h> would take longer than
 * compiling most kernels. */
typedef float Words __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t WordMask __attribute__((vector_size(VECTOR_BYTES)));

/* The _part forms touch only the first `count` elements, from none to a whole vector; the rest load as 0. */
#if defined(__AVX512F__)
INLINE uint16_t word_mask(int64_t count) {
    return (uint16_t)((1u << (count * REAL_BITS / 32)) - 1);
}

INLINE Vector vector_load_part(const real *from, int64_t count) {
    return (Vector)__builtin_ia32_loadups512_mask((const float *)from, (Words){0}, word_mask(count));
}

INLINE void vector_store_part(real *to, Vector vector, int64_t count) {
    if (count == VECTOR_WIDTH)
        vector_store(to, vector);
    else
        __builtin_ia32_storeups512_mask((float *)to, (Words)vector, word_mask(count));
}
#elif defined(__AVX2__)
INLINE WordMask word_mask(int64_t count) {
    return (int32_t)(count * REAL_BITS / 32) > (WordMask){0, 1, 2, 3, 4, 5, 6, 7};
}

INLINE Vector vector_load_part(const real *from, int64_t count) {
    return count == VECTOR_WIDTH ? vector_load(from)
                                 : (Vector)__builtin_ia32_maskloadps256((const Words *)from, word_mask(count));
}

INLINE void vector_store_part(real *to, Vector vector, int64_t count) {
    if (count == VECTOR_WIDTH)
        vector_store(to, vector);
    else
        __builtin_ia32_maskstoreps256((Words *)to, word_mask(count), (Words)vector);
}
#else
INLINE Vector vector_load_part(const real *from, int64_t count) {
    if (count == VECTOR_WIDTH) return vector_load(from);
    Vector vector = {0};
    for (int64_t i = 0; i < count; i++)
        vector[i] = from[i];
    return vector;
}

INLINE void vector_store_part(real *to, Vector vector, int64_t count) {
    if (count == VECTOR_WIDTH) vector_store(to, vector);
    for (int64_t i = 0; count < VECTOR_WIDTH && i < count; i++)
        to[i] = vector[i];
}
#endif

/* How many of the `left` elements the next vector takes. */
INLINE int64_t vector_part(int64_t left) {
    return left < VECTOR_WIDTH ? left : VECTOR_WIDTH;
}

/* `vector` where a equals b, and 0 elsewhere. */
INLINE Vector vector_where_equal(Vector a, Vector b, Vector vector) {
    return (Vector)((VectorMask)(a == b) & (VectorMask)vector);
}

/* a where the mask is all ones, and b where it is zero. */
INLINE Vector vector_select(VectorMask mask, Vector a, Vector b) {
    return (Vector)((mask & (VectorMask)a) | (~mask & (VectorMask)b));
}

/* Element i of the result is vector[indices[i] modulo the width]. */
INLINE Vector vector_permute(Vector vector, VectorMask indices) {
#ifdef __clang__
    Vector permuted = {0};
    for (int i = 0; i < VECTOR_WIDTH; i++)
        permuted[i] = vector[indices[i] % VECTOR_WIDTH];
    return permuted;
#else
    return __builtin_shuffle(vector, indices);
#endif
}

/* Where either is NaN, it gives b. */
INLINE Vector vector_max(Vector a, Vector b) {
#if defined(__AVX512F__) && REAL_BITS == 32
    enum { USUAL_ROUNDING = 4 };
#ifdef __clang__
    return __builtin_ia32_maxps512(a, b, USUAL_ROUNDING);
#else
    return __builtin_ia32_maxps512_mask(a, b, a, -1, USUAL_ROUNDING);
#endif
#elif defined(__AVX2__) && REAL_BITS == 32
    return __builtin_ia32_maxps256(a, b);
#else
    return vector_select((VectorMask)(a > b), a, b);
#endif
}

/* NaN where either is. One of the two orders gives that NaN, and setting more of its bits leaves it one. */
INLINE Vector vector_max_or_nan(Vector a, Vector b) {
    return (Vector)((VectorMask)vector_max(a, b) | (VectorMask)vector_max(b, a));
}

INLINE Vector vector_relu(Vector vector) {
    return vector_max(vector_of(0), vector);
}

/* Indices that interleave two vectors, from element `at` of each. */
#define ZIP_2(at) (at), (at) + VECTOR_WIDTH
#define ZIP_4(at) ZIP_2(at), ZIP_2((at) + 1)
#define ZIP_8(at) ZIP_4(at), ZIP_4((at) + 2)
#define ZIP_16(at) ZIP_8(at), ZIP_8((at) + 4)
#if VECTOR_WIDTH == 16
#define ZIP ZIP_16
#elif VECTOR_WIDTH == 8
#define ZIP ZIP_8
#elif VECTOR_WIDTH == 4
#define ZIP ZIP_4
#else
#define ZIP ZIP_2
#endif
#ifdef __clang__
#define vector_zip(a, b, at) __builtin_shufflevector(a, b, ZIP(at))
#else
#define vector_zip(a, b, at) __builtin_shuffle(a, b, (VectorMask){ZIP(at)})
#endif

/* Each round of interleaving rotates the bits of an element's (row, column) address by one. */
INLINE void vector_transpose(Vector square[VECTOR_WIDTH]) {
    UNROLL
    for (int round = 1; round < VECTOR_WIDTH; round *= 2) {
        Vector zipped[VECTOR_WIDTH];
        UNROLL
        for (int i = 0; i < VECTOR_WIDTH / 2; i++) {
            zipped[2 * i] = vector_zip(square[i], square[i + VECTOR_WIDTH / 2], 0);
            zipped[2 * i + 1] = vector_zip(square[i], square[i + VECTOR_WIDTH / 2], VECTOR_WIDTH / 2);
        }
        UNROLL
        for (int i = 0; i < VECTOR_WIDTH; i++)
            square[i] = zipped[i];
    }
}

/* Element i of the result is the sum of the elements of vectors[i]. It uses up the vectors. */
INLINE Vector vector_sum_each(Vector vectors[VECTOR_WIDTH]) {
    UNROLL
    for (int half = VECTOR_WIDTH / 2; half > 0; half /= 2) {
        UNROLL
        for (int i = 0; i < half; i++)
            vectors[i] = vector_zip(vectors[i], vectors[i + half], 0) +
                         vector_zip(vectors[i], vectors[i + half], VECTOR_WIDTH / 2);
    }
    return vectors[0];
}
