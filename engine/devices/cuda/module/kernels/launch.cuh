/* What the kernels are written with. Most are a function of an index, handed to one of a few loops.
 *
 * Grids follow from sizes alone and never from the GPU at hand, so that sums keep their order. */
#pragma once

#include "engine/devices/cuda/module/kernels/tensor.cuh"

#include <cassert>

#define JOINED(a, b) a##b
#define EXPANDED(a, b) JOINED(a, b)
#define WITH_BITS(name) EXPANDED(name, REAL_BITS)

namespace {

enum { WARP = 32, THREADS = 256, MOST_BLOCKS = 1 << 16, ITEMS_PER_THREAD = 4, TILE = 32 };
const unsigned WHOLE_WARP = 0xFFFFFFFF;

__device__ int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* Division by multiplication, as a GPU has no divider. It is exact while the dividend times `size` is under 2⁶⁴. */
struct Divisor {
    int64_t size;
    uint64_t inverse;

    Divisor() = default;
    Divisor(int64_t divisor) : size(divisor), inverse(divisor > 1 ? UINT64_MAX / (uint64_t)divisor + 1 : 0) {
    }

    __device__ int64_t quotient(int64_t dividend) const {
        return inverse ? (int64_t)__umul64hi((uint64_t)dividend, inverse) : dividend;
    }

    /* Takes the fastest axis off an index: returns the remainder, and leaves the quotient. */
    __device__ int64_t peel(int64_t &index) const {
        int64_t whole = index;
        index = quotient(whole);
        return whole - index * size;
    }
};

int64_t width_of(const Value *value) {
    return shape_last(value->shape);
}

/* One op at work. It holds the host's addresses, so it cannot be copied, and no function for the GPU can name it. */
struct Task {
    GpuContext &context;
    const Call &call;
    const Op &op;
    const int64_t rows;

    Task(GpuContext &gpu, const Call &called) : context(gpu), call(called), op(*call.op), rows(call.chunk->rows.count) {
        scratch_reset(context);
    }
    Task(const Task &) = delete;

    operator GpuContext &() const {
        return context;
    }
    template <class Element = real> const Element *input(int number) const {
        assert(!any_input(number).is_narrow);
        return (const Element *)call.inputs[number];
    }
    template <class Element = real> Element *output(int number) const {
        assert(!any_output(number).is_narrow);
        return (Element *)call.outputs[number];
    }
    /* For the operands that rewrite/bf16.c may make narrow. */
    Tensor any_input(int number) const {
        return op.inputs[number] ? Tensor(call.inputs[number], op.inputs[number]->type) : Tensor();
    }
    Tensor any_output(int number) const {
        return op.outputs[number] ? Tensor(call.outputs[number], op.outputs[number]->type) : Tensor();
    }
    int64_t tensors(const Value *value) const {
        return value->per_row ? rows * value->per_row : 1;
    }
    int64_t count(const Value *value) const {
        return tensors(value) * value_run_length(value, 0);
    }
    /* As a matrix whose rows run along the last axis. */
    int64_t height(const Value *value) const {
        return count(value) / width_of(value);
    }
};

template <class Element = real> Element *take(GpuContext &context, int64_t count) {
    return (Element *)scratch_take(context, size_multiply(count, sizeof(Element)));
}

Tensor take_tensor(GpuContext &context, ElementType type, int64_t count) {
    return Tensor(scratch_take(context, size_multiply(count, element_bytes(type))), type);
}

/* An output that is replaced or, if the call says so, added to. */
struct Accumulator {
    real *elements;
    bool adds;

    Accumulator(const Task &task, int number) : elements(task.output(number)), adds(task.call.adds[number]) {
    }
    __device__ void put(int64_t at, real value) const {
        elements[at] = adds ? elements[at] + value : value;
    }
};

template <class... Parameters, class... Arguments>
void launch(GpuContext &context, void (*kernel)(Parameters...), dim3 grid, dim3 block, Arguments... arguments) {
    if (has_failed(context) || grid.x == 0 || grid.y == 0) return;
    cudaLaunchConfig_t configuration = {};
    configuration.gridDim = grid;
    configuration.blockDim = block;
    configuration.stream = context.stream;
    check(context, cudaLaunchKernelEx(&configuration, kernel, arguments...), "launching a kernel");
}

unsigned blocks_for(int64_t count, int64_t per_block) {
    return (unsigned)size_min(size_divide_up(count, per_block), MOST_BLOCKS);
}

template <class Work> __global__ void __launch_bounds__(THREADS) for_each_kernel(int64_t count, Work work) {
    for (int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x; i < count; i += (int64_t)gridDim.x * THREADS)
        work(i);
}

/* work(i) for each i under `count`, a thread each. */
template <class Work> void for_each(GpuContext &context, int64_t count, Work work) {
    unsigned threads = count <= WARP ? WARP : THREADS;
    launch(context, for_each_kernel<Work>, blocks_for(count, THREADS), threads, count, work);
}

template <class Work> struct ByWarps {
    Work work;
    __device__ auto operator()(int64_t i) const {
        return work(i / WARP, (int)(i % WARP));
    }
};

/* work(row, thread) for each row, by all the threads of a warp at once. */
template <class Work> void for_each_row(GpuContext &context, int64_t rows, Work work) {
    for_each(context, rows * WARP, ByWarps<Work>{work});
}

/* Every thread gets the same bits. */
__device__ real warp_sum(real term) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        term += __shfl_xor_sync(WHOLE_WARP, term, distance);
    return term;
}

__device__ real warp_max(real value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        real other = __shfl_xor_sync(WHOLE_WARP, value, distance);
        value = other > value ? other : value;
    }
    return value;
}

/* A thread reads all its elements before it writes any, which keeps several loads in flight though y may be what is
 * read. */
template <class Element>
__global__ void __launch_bounds__(THREADS) fill_kernel(Tensor y, int64_t count, Element element) {
    const int64_t share = THREADS * ITEMS_PER_THREAD;
#pragma unroll 1
    for (int64_t first = blockIdx.x * share + threadIdx.x; first < count; first += gridDim.x * share) {
        real values[ITEMS_PER_THREAD] = {};
#pragma unroll
        for (int item = 0; item < ITEMS_PER_THREAD; item++)
            if (first + item * THREADS < count) values[item] = element(first + item * THREADS);
#pragma unroll
        for (int item = 0; item < ITEMS_PER_THREAD; item++)
            if (first + item * THREADS < count) y.set(first + item * THREADS, values[item]);
    }
}

/* y[i] = element(i), for work so light that memory sets the pace. */
template <class Element> void fill(GpuContext &context, Tensor y, int64_t count, Element element) {
    launch(context, fill_kernel<Element>, blocks_for(count, THREADS * ITEMS_PER_THREAD), THREADS, y, count, element);
}

void zero(GpuContext &context, real *y, int64_t count) {
    fill(context, y, count, [=] __device__(int64_t) { return REAL(0); });
}

void copy(GpuContext &context, real *to, const real *from, int64_t count) {
    if (to != from) fill(context, to, count, [=] __device__(int64_t i) { return from[i]; });
}

template <class Read, class Write>
__global__ void __launch_bounds__(THREADS) transpose_kernel(int64_t tiles, int64_t height, int64_t width, Divisor down,
                                                            Divisor across, Read read, Write write) {
    __shared__ real cells[TILE][TILE + 1];
    int thread = threadIdx.x % TILE;
    for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        int64_t matrix = tile, left = across.peel(matrix) * TILE, top = down.peel(matrix) * TILE;
        for (int line = threadIdx.x / TILE; line < TILE; line += THREADS / TILE)
            if (top + line < height && left + thread < width)
                cells[line][thread] = read(matrix, top + line, left + thread);
        __syncthreads();
        for (int line = threadIdx.x / TILE; line < TILE; line += THREADS / TILE)
            if (top + thread < height && left + line < width)
                write(matrix, top + thread, left + line, cells[thread][line]);
        __syncthreads();
    }
}

/* For each element of so many matrices: write(matrix, row, column, read(matrix, row, column)), where
 * neighbouring columns are read together and neighbouring rows are written together. */
template <class Read, class Write>
void transpose(GpuContext &context, int64_t matrices, int64_t height, int64_t width, Read read, Write write) {
    Divisor down = size_divide_up(height, TILE), across = size_divide_up(width, TILE);
    int64_t tiles = matrices * down.size * across.size;
    launch(context, transpose_kernel<Read, Write>, blocks_for(tiles, 1), THREADS, tiles, height, width, down, across,
           read, write);
}

/* Not inlined, so that a kernel with a fused activation stays short. */
__device__ __noinline__ real activate_slowly(Activation activation, real x) {
    return activation_value(activation, x);
}

/* It leaves a softmax to finish_activation. */
__device__ real activate(Activation activation, real x) {
    if (activation == ACTIVATION_RELU) return activation_value(ACTIVATION_RELU, x);
    return activation == ACTIVATION_LINEAR ? x : activate_slowly(activation, x);
}

__device__ __noinline__ real take_back_slowly(Activation activation, real known, real dy) {
    return activation_backward(activation, known, dy);
}

/* activation_backward, likewise. */
__device__ real take_back(Activation activation, real known, real dy) {
    if (activation == ACTIVATION_RELU) return activation_backward(ACTIVATION_RELU, known, dy);
    return activation == ACTIVATION_LINEAR ? dy : take_back_slowly(activation, known, dy);
}

} // namespace
