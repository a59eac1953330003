/* The losses, each with its gradient in the same pass. */
#pragma once

#include "engine/devices/cuda/module/kernels/elementwise.cuh"

namespace {

struct LossOperands {
    const real *z, *targets, *weights;
    const int32_t *classes; /* by row, in place of the targets */
    const real *direction;  /* if the curvature is wanted, in place of the loss and its slopes */
    Tensor result;
    const StreamState *state;

    /* Of the batch's weight. */
    __device__ real share(int64_t row, double part) const {
        real scale = (real)(state->arguments->chunk.loss_scale * part);
        return weights ? scale * weights[row] : scale;
    }
};

void pointwise_loss(const Task &task, LossOperands of, Divisor width) {
    bool is_one_vs_rest = task.op.attributes.loss == LOSS_ONE_VS_REST;
    LossKind kind = is_one_vs_rest ? LOSS_LOGISTIC : task.op.attributes.loss;
    double part = is_one_vs_rest ? 1 : 1 / (double)width.size;
    real quantile = (real)task.op.attributes.quantile;
    auto term = [=] __device__(int64_t at) {
        int64_t row = at, column = width.peel(row);
        real target = is_one_vs_rest ? (real)(of.classes[row] == column) : of.targets[at];
        real z = of.z[at], share = of.share(row, part) * loss_tilt(kind, quantile, z, target);
        real slope = of.direction ? loss_curvature(kind, z, target) * of.direction[at] : loss_slope(kind, z, target);
        of.result.set(at, share * slope);
        return of.direction ? 0 : share * loss_value(kind, z, target);
    };
    sum_each(task, task.count(task.op.inputs[0]), term, LossTerm(task));
}

void softmax_loss(const Task &task, LossOperands of, int64_t width) {
    auto term = [=] __device__(int64_t row, int thread) {
        int64_t first = row * width, truth = first + of.classes[row];
        Softmax softmax(of.z + first, width, thread);
        real share = of.share(row, 1), mean = 0;
        if (of.direction) {
            for (int64_t at = first + thread; at < first + width; at += WARP)
                mean += softmax.of(of.z[at]) * of.direction[at];
            mean = warp_sum(mean);
        }
        for (int64_t at = first + thread; at < first + width; at += WARP) {
            real chance = softmax.of(of.z[at]);
            of.result.set(at, share * (of.direction ? chance * (of.direction[at] - mean) : chance - (at == truth)));
        }
        return of.direction || thread > 0 ? 0 : share * (softmax.top + real_log(softmax.sum) - of.z[truth]);
    };
    sum_each_row(task, task.tensors(task.op.inputs[0]), term, LossTerm(task));
}

void loss(const Task &task) {
    LossOperands operands = {task.input(0), task.input(1),      task.input(2),     task.input<int32_t>(1),
                             task.input(3), task.any_output(1), task.context.state};
    int64_t width = value_run_length(task.op.inputs[0], 0);
    if (task.op.attributes.loss == LOSS_SOFTMAX) return softmax_loss(task, operands, width);
    pointwise_loss(task, operands, width);
}

/* It differs by having a direction. */
constexpr auto curvature = loss;

} // namespace
