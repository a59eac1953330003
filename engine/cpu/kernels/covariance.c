/* Covariance matrices. Distances are sums of squared differences, never |x|² + |z|² − 2x·z: that would lose the small
 * ones, where a Matérn kernel is steepest. */
#include "engine/cpu/kernels/kernels.h"

#include "engine/graph/gp_formulas.h"

/* The points in units of the lengthscales, a feature to a row so that vectors run across the points, and the squared
 * distances to them from one row. */
typedef struct {
    int64_t rows, points, features;
    int64_t stride; /* the points, as whole vectors */
    bool is_triangle;
    const real *x;
    real *scales, *scaled_points, *scaled_row, *distances;
} Geometry;

static Geometry take_geometry(Call *call) {
    const Value *x = call->op->inputs[0], *points = call->op->inputs[1];
    int64_t count = points->shape.sizes[0], features = width_of(points);
    Geometry geometry = {x ? tensors_of(call, x) : count,    count, features,
                         size_round_up(count, VECTOR_WIDTH), !x,    call->inputs[x ? 0 : 1]};
    geometry.scales = take_scratch(call, features, sizeof(real));
    geometry.scaled_points = take_scratch(call, size_multiply(features, geometry.stride), sizeof(real));
    geometry.scaled_row = take_scratch(call, features, sizeof(real));
    geometry.distances = take_scratch(call, geometry.stride, sizeof(real));
    if (is_sizing(call)) return geometry;
    const real *z = call->inputs[1], *lengthscales = call->inputs[2];
    for (int64_t feature = 0; feature < features; feature++) {
        real scale = geometry.scales[feature] = 1 / lengthscales[feature];
        for (int64_t i = 0; i < geometry.stride; i++)
            geometry.scaled_points[feature * geometry.stride + i] = i < count ? z[i * features + feature] * scale : 0;
    }
    return geometry;
}

/* Returns how many points the row meets. */
static int64_t measure_row(const Geometry *geometry, int64_t row) {
    int64_t count = geometry->is_triangle ? row + 1 : geometry->points;
    for (int64_t feature = 0; feature < geometry->features; feature++)
        geometry->scaled_row[feature] = geometry->x[row * geometry->features + feature] * geometry->scales[feature];
    for (int64_t i = 0; i < count; i += VECTOR_WIDTH) {
        Vector sum = vector_of(0);
        for (int64_t feature = 0; feature < geometry->features; feature++) {
            Vector gap =
                vector_load(geometry->scaled_points + feature * geometry->stride + i) - geometry->scaled_row[feature];
            sum += gap * gap;
        }
        vector_store(geometry->distances + i, sum);
    }
    return count;
}

/* Both of these work in place, on whole vectors, so that a row of a triangle has no scalar tail. */
INLINE void correlate(CovarianceKind kind, real variance, real *distances, int64_t count) {
    VECTORISE
    for (int64_t i = 0; i < count; i++)
        distances[i] = variance * correlation_at(kind, distances[i]).value;
}

/* Leaves the gradient by each squared distance, and returns that by the variance. */
INLINE real correlate_backward(CovarianceKind kind, real variance, const real *dy, real *distances, int64_t count) {
    real dvariance = 0;
#pragma omp simd reduction(+ : dvariance)
    for (int64_t i = 0; i < count; i++) {
        Correlation correlation = correlation_at(kind, distances[i]);
        dvariance += dy[i] * correlation.value;
        distances[i] = dy[i] * variance * correlation.slope;
    }
    return dvariance;
}

KERNEL(covariance) {
    Geometry geometry = take_geometry(call);
    if (is_sizing(call)) return;
    real variance = *(const real *)call->inputs[3], *y = call->outputs[0];
    for (int64_t row = 0; row < geometry.rows; row++, y += geometry.points) {
        int64_t count = measure_row(&geometry, row), padded = size_round_up(count, VECTOR_WIDTH);
        switch (call->op->attributes.covariance) {
#define AS_CASE(kind) \
    case kind: correlate(kind, variance, geometry.distances, padded); break;
            EACH_COVARIANCE(AS_CASE)
#undef AS_CASE
        }
        copy_reals(y, geometry.distances, count);
        zero_reals(y + count, geometry.points - count);
    }
}

INLINE real vector_total(Vector vector) {
    real total = 0;
    UNROLL
    for (int i = 0; i < VECTOR_WIDTH; i++)
        total += vector[i];
    return total;
}

/* With g the gradient by a squared distance, and gap = point − row in one feature. */
typedef struct {
    real *pulls;     /* Σ g·gap, laid out as the scaled points */
    Vector *stretch; /* Σ g·gap², by feature */
} GapSums;

static void add_gaps(const Geometry *geometry, GapSums sums, int64_t row, int64_t count) {
    const real *distances = geometry->distances;
    for (int64_t feature = 0; feature < geometry->features; feature++) {
        const real *points = geometry->scaled_points + feature * geometry->stride;
        real *pulls = sums.pulls + feature * geometry->stride, own = geometry->scaled_row[feature];
        Vector stretch = vector_of(0), total = vector_of(0);
        for (int64_t i = 0; i < count; i += VECTOR_WIDTH) {
            Vector gap = vector_load(points + i) - own, pull = vector_load(distances + i) * gap;
            vector_store(pulls + i, vector_load(pulls + i) + pull);
            stretch += pull * gap;
            total += pull;
        }
        sums.stretch[feature] += stretch;
        /* In a triangle the row is a point too, and is pulled the other way. */
        if (geometry->is_triangle) pulls[row] -= vector_total(total);
    }
}

KERNEL(covariance_grad) {
    Geometry geometry = take_geometry(call);
    GapSums sums = {take_scratch(call, size_multiply(geometry.features, geometry.stride), sizeof(real)), NULL};
    sums.stretch = take_scratch(call, geometry.features, sizeof(Vector));
    real *dy = take_scratch(call, geometry.stride, sizeof(real));
    if (is_sizing(call)) return;
    zero_reals(sums.pulls, geometry.features * geometry.stride);
    zero_reals((real *)sums.stretch, geometry.features * VECTOR_WIDTH);
    real variance = *(const real *)call->inputs[3];
    real *dpoints = begin_sum(call, 0), *dlengthscales = begin_sum(call, 1), *dvariance = begin_sum(call, 2);
    for (int64_t row = 0; row < geometry.rows; row++) {
        int64_t count = measure_row(&geometry, row), padded = size_round_up(count, VECTOR_WIDTH);
        copy_reals(dy, (const real *)call->inputs[4] + row * geometry.points, count);
        zero_reals(dy + count, padded - count);
        switch (call->op->attributes.covariance) {
#define AS_CASE(kind) \
    case kind: *dvariance += correlate_backward(kind, variance, dy, geometry.distances, padded); break;
            EACH_COVARIANCE(AS_CASE)
#undef AS_CASE
        }
        add_gaps(&geometry, sums, row, count);
    }
    for (int64_t feature = 0; feature < geometry.features; feature++) {
        real factor = 2 * geometry.scales[feature];
        dlengthscales[feature] -= factor * vector_total(sums.stretch[feature]);
        for (int64_t i = 0; i < geometry.points; i++)
            dpoints[i * geometry.features + feature] += factor * sums.pulls[feature * geometry.stride + i];
    }
}
