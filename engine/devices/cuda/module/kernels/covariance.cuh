/* Covariance matrices. Distances are sums of squared differences, never |x|² + |z|² − 2x·z: that would lose the small
 * ones, where a Matérn kernel is steepest. */
#pragma once

#include "engine/devices/cuda/module/kernels/sums.cuh"
#include "engine/graph/gp_formulas.h"

namespace {

struct Geometry {
    int64_t rows, features;
    Divisor points;
    bool is_triangle;
    const real *x, *variance;
    const real *by_feature; /* the points, transposed so that a warp reads neighbours */
    const real *scales;

    /* In units of the lengthscale. It subtracts first, so that a point is at exactly 0 from itself. */
    __device__ real gap(int64_t row, int64_t point, int64_t feature) const {
        return (by_feature[feature * points.size + point] - x[row * features + feature]) * scales[feature];
    }
    __device__ real squared_distance(int64_t row, int64_t point) const {
        real sum = 0;
        for (int64_t feature = 0; feature < features; feature++)
            sum += gap(row, point, feature) * gap(row, point, feature);
        return sum;
    }
};

Geometry take_geometry(const Task &task) {
    const Value *x = task.op.inputs[0];
    const real *z = task.input(1), *lengthscales = task.input(2);
    Divisor points = task.op.inputs[1]->shape.sizes[0];
    int64_t features = width_of(task.op.inputs[1]);
    real *by_feature = take(task, features * points.size), *scales = take(task, features);
    for_each(task, features * points.size, [=] __device__(int64_t at) {
        int64_t feature = at, point = points.peel(feature);
        by_feature[at] = z[point * features + feature];
        if (point == 0) scales[feature] = 1 / lengthscales[feature];
    });
    return {x ? task.tensors(x) : points.size,
            features,
            points,
            !x,
            x ? task.input(0) : z,
            task.input(3),
            by_feature,
            scales};
}

void covariance(const Task &task) {
    Geometry geometry = take_geometry(task);
    CovarianceKind kind = task.op.attributes.covariance;
    real *y = task.output(0);
    for_each(task, geometry.rows * geometry.points.size, [=] __device__(int64_t at) {
        int64_t row = at, point = geometry.points.peel(row);
        bool is_above = geometry.is_triangle && point > row;
        y[at] = is_above ? 0 : *geometry.variance * correlation_at(kind, geometry.squared_distance(row, point)).value;
    });
}

/* The gradient by each squared distance, and on the way that by the variance. A triangle's is shared equally with its
 * mirror image, so that a point can be treated as it is against any other rows. */
const real *differentiate_distances(const Task &task, Geometry geometry) {
    CovarianceKind kind = task.op.attributes.covariance;
    const real *dy = task.input(4);
    int64_t points = geometry.points.size;
    real *slopes = take(task, geometry.rows * points);
    Accumulator dvariance(task, 2);
    auto term = [=] __device__(int64_t at) {
        int64_t row = at, point = geometry.points.peel(row);
        real gradient = dy[geometry.is_triangle && point > row ? point * points + row : at];
        if (geometry.is_triangle && point != row) gradient /= 2;
        Correlation correlation = correlation_at(kind, geometry.squared_distance(row, point));
        slopes[at] = gradient * *geometry.variance * correlation.slope;
        return gradient * correlation.value;
    };
    sum_each(task, geometry.rows * points, term, [=] __device__(double sum) { dvariance.put(0, (real)sum); });
    return slopes;
}

void covariance_grad(const Task &task) {
    Geometry geometry = take_geometry(task);
    const real *slopes = differentiate_distances(task, geometry);
    int64_t points = geometry.points.size;
    real *by_scales = take(task, geometry.features * points);
    Accumulator dpoints(task, 0), dlengthscales(task, 1);
    auto terms = [=] __device__(int64_t column) {
        int64_t feature = column, point = geometry.points.peel(feature);
        return [=](int64_t row) {
            real gap = geometry.gap(row, point, feature), pull = slopes[row * points + point] * gap;
            return Pair<real>{pull, pull * gap};
        };
    };
    sum_columns(task, geometry.rows, geometry.features * points, terms,
                [=] __device__(int64_t column, Pair<double> sums) {
                    int64_t feature = column, point = geometry.points.peel(feature);
                    /* In a triangle each point is a row too, and is pulled as much again. */
                    real factor = (geometry.is_triangle ? 4 : 2) * geometry.scales[feature];
                    dpoints.put(point * geometry.features + feature, factor * (real)sums.first);
                    by_scales[column] = (real)sums.second;
                });
    for_each_row(task, geometry.features, [=] __device__(int64_t feature, int thread) {
        real sum = 0;
        for (int64_t point = thread; point < points; point += WARP)
            sum += by_scales[feature * points + point];
        sum = warp_sum(sum);
        if (thread == 0) dlengthscales.put(feature, -2 * geometry.scales[feature] * sum);
    });
}

} // namespace
