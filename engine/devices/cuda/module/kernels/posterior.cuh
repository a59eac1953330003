/* A Gaussian process's posterior at the rows, and the two terms of its loss. */
#pragma once

#include "engine/devices/cuda/module/kernels/product.cuh"
#include "engine/devices/cuda/module/kernels/sums.cuh"
#include "engine/graph/gp_formulas.h"

namespace {

/* For a whole warp. */
__device__ real squared_norm(const real *x, int64_t count, int thread) {
    real sum = 0;
    for (int64_t i = thread; i < count; i += WARP)
        sum += x[i] * x[i];
    return warp_sum(sum);
}

/* What OP_MARGINALS and its gradient share. A row of projections has those of all the latent functions. */
struct Posterior {
    int64_t rows, root_width;
    Divisor points, latents, projected;
    bool is_diagonal;
    const real *whitened, *means, *roots, *variance;

    explicit Posterior(const Task &task)
        : rows(task.tensors(task.op.inputs[0])), root_width(width_of(task.op.inputs[2])),
          points(width_of(task.op.inputs[0])), latents(width_of(task.op.inputs[1])),
          projected(latents.size * points.size), is_diagonal(root_width == points.size), whitened(task.input(0)),
          means(task.input(1)), roots(task.input(2)), variance(task.input(3)) {
    }

    /* What the points leave unexplained of the prior's variance. Only rounding makes it negative; that counts as 0. */
    __device__ real residual_variance(int64_t row, int thread) const {
        return *variance - squared_norm(whitened + row * points.size, points.size, thread);
    }

    /* With the roots unpacked side by side, where an element is among the packed ones; -1 above a diagonal. */
    __device__ int64_t packed_place(int64_t at) const {
        int64_t row = at, column = points.peel(row), latent = latents.peel(row);
        return column > row ? -1 : latent * root_width + packed_start(row) + column;
    }
};

/* Side by side, so that one product serves all the latent functions. */
const real *unpack_roots(GpuContext &context, Posterior of) {
    real *unpacked = take(context, of.points.size * of.projected.size);
    fill(context, unpacked, of.points.size * of.projected.size, [=] __device__(int64_t at) {
        int64_t place = of.packed_place(at);
        return place < 0 ? 0 : of.roots[place];
    });
    return unpacked;
}

void project(GpuContext &context, Posterior of, real *projections) {
    int64_t points = of.points.size, projected = of.projected.size;
    if (!of.is_diagonal)
        return multiply_matrices(context, {projections, of.rows, projected, projected}, {of.whitened, points},
                                 {unpack_roots(context, of), projected}, points);
    fill(context, projections, of.rows * projected, [=] __device__(int64_t row) {
        int64_t column = of.projected.peel(row), latent = column, point = of.points.peel(latent);
        return of.whitened[row * points + point] * of.roots[column];
    });
}

void marginals(const Task &task) {
    Posterior of(task);
    const real *noise = task.input(4);
    real *y = task.output(0), *projections = task.output(1);
    int64_t points = of.points.size, latents = of.latents.size, width = width_of(task.op.outputs[0]);
    multiply_matrices(task, {y, of.rows, latents, width}, {of.whitened, points}, {of.means, latents}, points);
    project(task, of, projections);
    for_each_row(task, of.rows * latents, [=] __device__(int64_t item, int thread) {
        int64_t row = item, latent = of.latents.peel(row);
        real residual = of.residual_variance(row, thread),
             explained = squared_norm(projections + item * points, points, thread);
        if (thread > 0) return;
        y[row * width + latents + latent] = (residual < 0 ? 0 : residual) + explained;
        if (noise && latent == 0) y[row * width + 2 * latents] = *noise;
    });
}

void differentiate_diagonal_roots(const Task &task, Posterior of, const real *dprojections) {
    real *dwhitened = task.output(0);
    Accumulator droots(task, 2);
    int64_t points = of.points.size, projected = of.projected.size;
    auto terms = [=] __device__(int64_t column) {
        int64_t latent = column, point = of.points.peel(latent);
        return [=](int64_t row) {
            return Pair<real>{of.whitened[row * points + point] * dprojections[row * projected + column], 0};
        };
    };
    sum_columns(task, of.rows, projected, terms,
                [=] __device__(int64_t column, Pair<double> sums) { droots.put(column, (real)sums.first); });
    for_each(task, of.rows * points, [=] __device__(int64_t at) {
        int64_t row = at, point = of.points.peel(row);
        real sum = dwhitened[at];
        for (int64_t column = point; column < projected; column += points)
            sum += dprojections[row * projected + column] * of.roots[column];
        dwhitened[at] = sum;
    });
}

void differentiate_full_roots(const Task &task, Posterior of, const real *dprojections) {
    int64_t points = of.points.size, projected = of.projected.size;
    real *unpacked = take(task, points * projected);
    Accumulator droots(task, 2);
    multiply_matrices(task, {unpacked, points, projected, projected}, transposed(of.whitened, points),
                      {dprojections, projected}, of.rows);
    for_each(task, points * projected, [=] __device__(int64_t at) {
        int64_t place = of.packed_place(at);
        if (place >= 0) droots.put(place, unpacked[at]);
    });
    multiply_matrices(task, {task.output(0), of.rows, points, points, true}, {dprojections, projected},
                      transposed(unpack_roots(task, of), projected), projected);
}

void marginals_grad(const Task &task) {
    Posterior of(task);
    const real *projections = task.input(4), *dy = task.input(5);
    int64_t points = of.points.size, latents = of.latents.size, width = width_of(task.op.inputs[5]);
    real *dwhitened = task.output(0), *dprojections = take(task, of.rows * of.projected.size);
    Accumulator dmeans(task, 1), dvariance(task, 3);
    auto by_residual = [=] __device__(int64_t row, int thread) {
        real dresidual = 0;
        bool counts = !(of.residual_variance(row, thread) < 0);
        for (int64_t latent = 0; counts && latent < latents; latent++)
            dresidual += dy[row * width + latents + latent];
        for (int64_t at = row * points + thread; at < (row + 1) * points; at += WARP)
            dwhitened[at] = -2 * dresidual * of.whitened[at];
        return thread == 0 ? dresidual : 0;
    };
    sum_each_row(task, of.rows, by_residual, [=] __device__(double sum) { dvariance.put(0, (real)sum); });
    multiply_matrices(task, {dwhitened, of.rows, points, points, true}, {dy, width}, transposed(of.means, latents),
                      latents);
    multiply_matrices(task, {dmeans.elements, points, latents, latents, dmeans.adds}, transposed(of.whitened, points),
                      {dy, width}, of.rows);
    fill(task, dprojections, of.rows * of.projected.size, [=] __device__(int64_t at) {
        int64_t row = of.points.quotient(at), latent = of.latents.peel(row);
        return 2 * dy[row * width + latents + latent] * projections[at];
    });
    if (of.is_diagonal) return differentiate_diagonal_roots(task, of, dprojections);
    differentiate_full_roots(task, of, dprojections);
}

__device__ bool is_on_packed_diagonal(int64_t place) {
    int64_t row = (int64_t)((sqrt(8 * (double)place + 1) - 1) / 2);
    return place == packed_start(row) + row;
}

void divergence(const Task &task) {
    const real *means = task.input(0), *roots = task.input(1);
    real *dmeans = task.output(1), *droots = task.output(2);
    const StreamState *state = task.context.state;
    int64_t mean_count = task.count(task.op.inputs[0]);
    Divisor root_width = width_of(task.op.inputs[1]);
    bool is_diagonal = root_width.size == task.op.inputs[0]->shape.sizes[0];
    double factor = task.op.attributes.factor * (double)task.rows;
    auto term = [=] __device__(int64_t i) {
        double share = factor / (double)state->arguments->chunk.batch_rows;
        int64_t at = i - mean_count, latent = at;
        real x = at < 0 ? means[i] : roots[at];
        bool is_scale = at >= 0 && (is_diagonal || is_on_packed_diagonal(root_width.peel(latent)));
        (at < 0 ? dmeans[i] : droots[at]) = (real)share * x - (is_scale ? (real)share / x : 0);
        return share * ((double)x * (double)x - (is_scale ? 1 + 2 * log(fabs((double)x)) : 0)) / 2;
    };
    sum_each(task, mean_count + task.count(task.op.inputs[1]), term, LossTerm(task));
}

void expected_loss(const Task &task) {
    const real *x = task.input(0), *weights = task.input(2), *offsets = task.input(3);
    const void *targets = task.input<void>(1);
    real *slopes = task.output(1);
    const StreamState *state = task.context.state;
    int64_t width = width_of(task.op.inputs[0]);
    Likelihood likelihood = task.op.attributes.likelihood;
    auto term = [=] __device__(int64_t row) {
        real share = (real)state->arguments->chunk.loss_scale * (weights ? weights[row] : 1);
        real loss = row_expected_loss(likelihood, x + row * width, width, targets, row, offsets ? offsets[row] : 0,
                                      slopes + row * width);
        for (int64_t at = row * width; at < (row + 1) * width; at++)
            slopes[at] *= share;
        return share * loss;
    };
    sum_each(task, task.rows, term, LossTerm(task));
}

} // namespace
