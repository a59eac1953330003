/* Operands that may be stored in bfloat16, and the few neighbouring elements that a thread moves at once.
 *
 * Kernels compute in `real` whatever they read. Which type an operand has is known only at run time, so one kernel
 * serves every mixture of them. The test costs nothing beside the memory's time, as all threads go the same way. */
#pragma once

#include "engine/devices/cuda/module/context.h"
#include "engine/graph/formulas.h"

namespace {

const ElementType REAL_TYPE = REAL_BITS == 32 ? ELEMENT_FLOAT32 : ELEMENT_FLOAT64;

/* So many floats are the 16 bytes that one instruction can move. Float64 is not worth a second copy of each kernel. */
enum { VECTOR = REAL_BITS == 32 ? 4 : 1 };

/* function<VECTOR>(…) if the length is a multiple of that, and else function<1>(…). */
#define BY_VECTORS(length, function, ...) \
    ((length) % VECTOR == 0 ? function<VECTOR>(__VA_ARGS__) : function<1>(__VA_ARGS__))

template <int N, class Element = real> struct alignas(N * sizeof(Element)) Vector {
    Element items[N];

    __device__ Element &operator[](int i) {
        return items[i];
    }
    __device__ Element operator[](int i) const {
        return items[i];
    }
};

/* element(0), element(1), … */
template <int N, class Element = real, class Function> __device__ Vector<N, Element> vector_of(Function element) {
    Vector<N, Element> made;
#pragma unroll
    for (int i = 0; i < N; i++)
        made[i] = (Element)element(i);
    return made;
}

template <int N, class Element> __device__ Vector<N, Element> load_vector(const Element *first) {
    return *(const Vector<N, Element> *)first;
}

template <int N, class Element> __device__ void store_vector(Element *first, Vector<N, Element> vector) {
    *(Vector<N, Element> *)first = vector;
}

/* The bits of N elements as they are stored. A bfloat16 is the upper half of a float, and two of them share a word. */
template <int N> struct Fetched { Vector<N> words; };

/* To the nearest, and a tie to the even one. Rounding could carry a NaN's bits over into another number. */
__device__ uint16_t to_bf16(float x) {
    uint32_t bits = __float_as_uint(x);
    return (uint16_t)(x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* The elements of an operand: `real`, or bfloat16 if it is narrow. A vector must start at a multiple of its length. */
struct Tensor {
    void *elements = nullptr;
    bool is_narrow = false;

    Tensor() = default;
    __host__ __device__ Tensor(const real *first) : elements((void *)first) {
    }
    Tensor(const void *first, ElementType type) : elements((void *)first), is_narrow(type == ELEMENT_BFLOAT16) {
    }
    ElementType type() const {
        return is_narrow ? ELEMENT_BFLOAT16 : REAL_TYPE;
    }

    __host__ __device__ explicit operator bool() const {
        return elements != nullptr;
    }
    __host__ __device__ Tensor operator+(int64_t count) const {
        Tensor later = *this;
        later.elements = (char *)elements + count * (int64_t)(is_narrow ? sizeof(uint16_t) : sizeof(real));
        return later;
    }

    /* A thread stalls at the first use of what it has loaded. So to keep several loads in flight it fetches them all,
     * and only then decodes any. */
    template <int N> __device__ Fetched<N> fetch(int64_t at) const {
        if (REAL_BITS == 64 || !is_narrow) return {load_vector<N>((const real *)elements + at)};
        const uint16_t *halves = (const uint16_t *)elements + at;
        Fetched<N> fetched = {};
        if constexpr (N == 1) {
            fetched.words[0] = __uint_as_float(*halves);
        } else {
            Vector<N / 2> pairs = load_vector<N / 2>((const real *)halves);
#pragma unroll
            for (int i = 0; i < N / 2; i++)
                fetched.words[i] = pairs[i];
        }
        return fetched;
    }
    template <int N> __device__ Vector<N> decode(const Fetched<N> &fetched) const {
        if (REAL_BITS == 64 || !is_narrow) return fetched.words;
        return vector_of<N>([&](int i) {
            uint32_t pair = __float_as_uint((float)fetched.words[i / 2]);
            return __uint_as_float(i % 2 ? pair & 0xFFFF0000 : pair << 16);
        });
    }
    template <int N> __device__ Vector<N> load(int64_t at) const {
        return decode(fetch<N>(at));
    }
    /* These two are for an operand that may be absent. The first then gives zeros. */
    template <int N> __device__ Fetched<N> fetch_any(int64_t at) const {
        return elements ? fetch<N>(at) : Fetched<N>{};
    }
    template <int N> __device__ Vector<N> load_or(int64_t at, real absent) const {
        return elements ? load<N>(at) : vector_of<N>([=](int) { return absent; });
    }
    template <int N> __device__ void store(int64_t at, Vector<N> values) const {
        if (REAL_BITS == 64 || !is_narrow) return store_vector((real *)elements + at, values);
        store_vector((uint16_t *)elements + at,
                     vector_of<N, uint16_t>([&](int i) { return to_bf16((float)values[i]); }));
    }

    __device__ real operator[](int64_t at) const {
        return load<1>(at)[0];
    }
    __device__ void set(int64_t at, real value) const {
        store<1>(at, {{value}});
    }
};

} // namespace
