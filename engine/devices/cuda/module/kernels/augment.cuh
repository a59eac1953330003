/* Random flips and shifts of pictures, sampled bilinearly with the edges reflected. */
#pragma once

#include "engine/devices/cuda/module/kernels/launch.cuh"
#include "engine/graph/augment_formulas.h"

namespace {

/* Along one axis: a cell on the other side of the op, and its share. */
struct Blend {
    int64_t cell;
    real share;
};

/* A cell of the result mixes two of the picture. */
__device__ Blend blend_forward(Shift shift, int64_t length, int64_t cell, int tap) {
    int64_t unflipped = shift.is_flipped ? length - 1 - cell : cell;
    return {reflect_cell(unflipped + shift.whole + tap, length), tap ? shift.fraction : 1 - shift.fraction};
}

/* Each of those two may have been this cell or its mirror image, for at most one cell of the result. */
__device__ Blend blend_backward(Shift shift, int64_t length, int64_t cell, int tap) {
    int64_t seen = tap / 2 ? 2 * length - 1 - cell : cell;
    int64_t unflipped = wrap_cell(seen - shift.whole - tap % 2, 2 * length);
    if (unflipped >= length) return {0, 0};
    return {shift.is_flipped ? length - 1 - unflipped : unflipped, tap % 2 ? shift.fraction : 1 - shift.fraction};
}

/* For each picture, one along its rows and one along its columns. */
const Shift *draw_shifts(const Task &task) {
    const Value *pictures = task.op.inputs[0];
    const StreamState *state = task.context.state;
    Augmentation how = task.op.attributes.augmentation;
    uint64_t stream = task.op.attributes.stream;
    int64_t per_row = pictures->per_row, height = pictures->shape.sizes[0], width = pictures->shape.sizes[1];
    Shift *shifts = take<Shift>(task, 2 * task.tensors(pictures));
    for_each(task, task.tensors(pictures), [=] __device__(int64_t picture) {
        const Chunk &chunk = state->arguments->chunk;
        uint64_t key = row_random_key(chunk.random_key, stream, chunk.place * per_row + picture);
        shifts[2 * picture] = draw_shift(height, how.flips_rows, how.row_shift, random_bits(key, 0));
        shifts[2 * picture + 1] = draw_shift(width, how.flips_columns, how.column_shift, random_bits(key, 1));
    });
    return shifts;
}

void augment(const Task &task) {
    bool is_gradient = task.op.kind == OP_AUGMENT_GRAD;
    const Value *pictures = task.op.inputs[0];
    const Shift *shifts = draw_shifts(task);
    const real *from = task.input(0);
    real *to = task.output(0);
    Divisor height = pictures->shape.sizes[0], width = pictures->shape.sizes[1],
            channels = value_run_length(pictures, 2);
    for_each(task, task.count(pictures), [=] __device__(int64_t at) {
        int64_t picture = at, channel = channels.peel(picture), column = width.peel(picture),
                row = height.peel(picture);
        auto blend = [=](int axis, int64_t length, int64_t cell, int tap) {
            Shift shift = shifts[2 * picture + axis];
            return is_gradient ? blend_backward(shift, length, cell, tap) : blend_forward(shift, length, cell, tap);
        };
        int taps = is_gradient ? 4 : 2;
        real sum = 0;
        for (int row_tap = 0; row_tap < taps; row_tap++) {
            Blend down = blend(0, height.size, row, row_tap);
            for (int column_tap = 0; down.share != 0 && column_tap < taps; column_tap++) {
                Blend across = blend(1, width.size, column, column_tap);
                int64_t cell = (picture * height.size + down.cell) * width.size + across.cell;
                if (across.share != 0) sum += down.share * across.share * from[cell * channels.size + channel];
            }
        }
        to[at] = sum;
    });
}

constexpr auto augment_grad = augment;

} // namespace
