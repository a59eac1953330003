/* Kernels that only move elements: gathering a batch, joining, slicing and broadcasting. */
#pragma once

#include "engine/devices/cuda/module/kernels/launch.cuh"

namespace {

template <class Float> __device__ Float source_element(const Source &source, int64_t at) {
    Float value;
    switch (source.type) {
    case ELEMENT_UINT8: value = (Float)((const uint8_t *)source.elements)[at]; break;
    case ELEMENT_FLOAT32: value = (Float)((const float *)source.elements)[at]; break;
    case ELEMENT_FLOAT64: value = (Float)((const double *)source.elements)[at]; break;
    default: value = (Float)((const int32_t *)source.elements)[at]; break;
    }
    bool is_finite = value > -(Float)INFINITY && value < (Float)INFINITY;
    return source.has_gaps && !is_finite ? 0 : (Float)source.scale * value;
}

/* Each row of the grid has one input. */
__global__ void __launch_bounds__(THREADS) gather_kernel(const StreamState *state) {
    const GpuInput input = state->arguments->inputs[blockIdx.y];
    int64_t first = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (input.source.starts) {
        if (first == 0) *(GpuInput *)input.destination = input;
        return;
    }
    int64_t stride = source_stride(&input.source, input.width);
    for (int64_t i = first; i < input.rows.count * input.width; i += (int64_t)gridDim.x * THREADS) {
        int64_t row = i / input.width, at = row_set_at(input.rows, row) * stride + i - row * input.width;
        switch (input.type) {
        case ELEMENT_FLOAT32: ((float *)input.destination)[i] = source_element<float>(input.source, at); break;
        case ELEMENT_FLOAT64: ((double *)input.destination)[i] = source_element<double>(input.source, at); break;
        case ELEMENT_BFLOAT16:
            ((uint16_t *)input.destination)[i] = to_bf16(source_element<float>(input.source, at));
            break;
        default: ((int32_t *)input.destination)[i] = source_index_at(&input.source, at); break;
        }
    }
}

void gather(GpuContext &context, int input_count, int64_t most_elements) {
    enum { MOST_GATHERING_BLOCKS = 2048 };
    unsigned blocks = (unsigned)size_min(blocks_for(most_elements, THREADS), MOST_GATHERING_BLOCKS);
    launch(context, gather_kernel, dim3(blocks, (unsigned)input_count), THREADS, context.state);
}

void concatenate(const Task &task) {
    Tensor a = task.any_input(0), b = task.any_input(1);
    int axis = task.op.attributes.axis;
    int64_t first = value_run_length(task.op.inputs[0], axis), second = value_run_length(task.op.inputs[1], axis);
    Divisor both = first + second;
    fill(task, task.any_output(0), task.count(task.op.outputs[0]), [=] __device__(int64_t run) {
        int64_t along = both.peel(run);
        return along < first ? a[run * first + along] : b[run * second + along - first];
    });
}

void slice(const Task &task) {
    Tensor x = task.any_input(0);
    int axis = task.op.attributes.axis;
    int64_t whole = value_run_length(task.op.inputs[0], axis);
    int64_t offset = task.op.attributes.offset * value_run_length(task.op.inputs[0], axis + 1);
    Divisor part = value_run_length(task.op.outputs[0], axis);
    fill(task, task.any_output(0), task.count(task.op.outputs[0]), [=] __device__(int64_t run) {
        int64_t along = part.peel(run);
        return x[run * whole + offset + along];
    });
}

void slice_grad(const Task &task) {
    Tensor dy = task.any_input(0);
    int axis = task.op.attributes.axis;
    int64_t part = value_run_length(task.op.inputs[0], axis);
    int64_t offset = task.op.attributes.offset * value_run_length(task.op.outputs[0], axis + 1);
    Divisor whole = value_run_length(task.op.outputs[0], axis);
    fill(task, task.any_output(0), task.count(task.op.outputs[0]), [=] __device__(int64_t run) {
        int64_t along = whole.peel(run) - offset;
        return along >= 0 && along < part ? dy[run * part + along] : 0;
    });
}

/* Along each axis, a large tensor is either the small one or so many repeats of it. */
struct Repetition {
    Divisor small[SHAPE_MAX_RANK], repeats[SHAPE_MAX_RANK];
    int64_t repeat_count = 1;

    Repetition(Shape small_shape, Shape large_shape) {
        for (int axis = 0; axis < SHAPE_MAX_RANK; axis++) {
            small[axis] = axis < small_shape.rank ? small_shape.sizes[axis] : 1;
            repeats[axis] = axis < small_shape.rank ? large_shape.sizes[axis] / small_shape.sizes[axis] : 1;
            repeat_count *= repeats[axis].size;
        }
    }

    __device__ int64_t in_small(int64_t at) const {
        int64_t place = 0, stride = 1;
#pragma unroll
        for (int axis = SHAPE_MAX_RANK - 1; axis >= 0; axis--) {
            at = repeats[axis].quotient(at);
            place += small[axis].peel(at) * stride;
            stride *= small[axis].size;
        }
        return place + at * stride;
    }

    __device__ int64_t in_large(int64_t at, int64_t repeat) const {
        int64_t place = 0, stride = 1;
#pragma unroll
        for (int axis = SHAPE_MAX_RANK - 1; axis >= 0; axis--) {
            place += (small[axis].peel(at) + repeats[axis].peel(repeat)) * stride;
            stride *= small[axis].size * repeats[axis].size;
        }
        return place + at * stride;
    }
};

void broadcast(const Task &task) {
    Tensor x = task.any_input(0);
    Tensor y = task.any_output(0);
    Repetition repetition(task.op.inputs[0]->shape, task.op.outputs[0]->shape);
    for_each(task, task.count(task.op.outputs[0]),
             [=] __device__(int64_t at) { y.set(at, x[repetition.in_small(at)]); });
}

void broadcast_grad(const Task &task) {
    Tensor dy = task.any_input(0);
    Tensor dx = task.any_output(0);
    Repetition repetition(task.op.outputs[0]->shape, task.op.inputs[0]->shape);
    for_each(task, task.count(task.op.outputs[0]), [=] __device__(int64_t at) {
        real sum = 0;
        for (int64_t repeat = 0; repeat < repetition.repeat_count; repeat++)
            sum += dy[repetition.in_large(at, repeat)];
        dx.set(at, sum);
    });
}

} // namespace
