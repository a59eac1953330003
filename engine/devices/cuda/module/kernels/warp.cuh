/* Random crops and rotations of pictures. */
#pragma once

#include "engine/devices/cuda/module/kernels/launch.cuh"
#include "engine/graph/warp_formulas.h"

namespace {

const Placement *draw_placements(const Task &task, const Value *pictures, const Value *results) {
    const StreamState *state = task.context.state;
    Extent whole = {pictures->shape.sizes[0], pictures->shape.sizes[1]};
    Extent part = {results->shape.sizes[0], results->shape.sizes[1]};
    Warp how = task.op.attributes.warp;
    uint64_t stream = task.op.attributes.stream;
    int64_t per_row = pictures->per_row;
    Placement *placements = take<Placement>(task, task.tensors(pictures));
    for_each(task, task.tensors(pictures), [=] __device__(int64_t picture) {
        const Chunk &chunk = state->arguments->chunk;
        placements[picture] =
            draw_placement(whole, part, how, row_random_key(chunk.random_key, stream, chunk.place * per_row + picture));
    });
    return placements;
}

void warp(const Task &task) {
    const Value *pictures = task.op.inputs[0], *results = task.op.outputs[0];
    const Placement *placements = draw_placements(task, pictures, results);
    const real *x = task.input(0);
    real *y = task.output(0);
    int64_t size = value_run_length(pictures, 0);
    Divisor channels = value_run_length(pictures, 2), cells = value_run_length(results, 0) / channels.size;
    for_each(task, task.count(results), [=] __device__(int64_t at) {
        int64_t picture = at, channel = channels.peel(picture), cell = cells.peel(picture);
        Corners corners = warp_corners(&placements[picture], cell);
        real sum = 0;
        for (int corner = 0; corner < 4; corner++)
            if (corners.shares[corner] != 0)
                sum += corners.shares[corner] * x[picture * size + corners.cells[corner] * channels.size + channel];
        y[at] = sum;
    });
}

/* One thread takes a whole channel of a picture, so that its sums have a fixed order. That is slow, but augmentation
 * nearly always comes before all that trains. */
void warp_grad(const Task &task) {
    const Value *pictures = task.op.outputs[0], *results = task.op.inputs[0];
    const Placement *placements = draw_placements(task, pictures, results);
    const real *dy = task.input(0);
    real *dx = task.output(0);
    Divisor channels = value_run_length(pictures, 2);
    int64_t size = value_run_length(pictures, 0), cells = value_run_length(results, 0) / channels.size;
    zero(task, dx, task.count(pictures));
    for_each(task, task.tensors(pictures) * channels.size, [=] __device__(int64_t picture) {
        int64_t channel = channels.peel(picture);
        for (int64_t cell = 0; cell < cells; cell++) {
            Corners corners = warp_corners(&placements[picture], cell);
            for (int corner = 0; corner < 4; corner++)
                dx[picture * size + corners.cells[corner] * channels.size + channel] +=
                    corners.shares[corner] * dy[(picture * cells + cell) * channels.size + channel];
        }
    });
}

} // namespace
