/* Covariance matrices. Distances are sums of squared differences, never |x|² + |z|² − 2x·z: that would lose the small
 * ones, where a Matérn kernel is steepest. */
#include "engine/devices/cpu/kernels/kernels.h"

#include "engine/graph/gp_formulas.h"

/* So many rows meet one vector of points at a time, in registers. */
enum { BAND_ROWS = 8 };

typedef struct {
    int64_t rows, points, features;
    int64_t stride; /* the points, as whole vectors */
    bool is_triangle;
    const real *x;
    real *scales;
    /* In units of the lengthscales: */
    real *panels;    /* the points; see panel_place */
    real *band;      /* [features, BAND_ROWS] */
    real *distances; /* [BAND_ROWS, stride], squared */
} Geometry;

/* A panel has VECTOR_WIDTH points, and a vector for each feature. */
INLINE int64_t panel_place(const Geometry *geometry, int64_t point, int64_t feature) {
    return (point / VECTOR_WIDTH * geometry->features + feature) * VECTOR_WIDTH + point % VECTOR_WIDTH;
}

static Geometry take_geometry(Call *call) {
    const Value *x = call->op->inputs[0], *points = call->op->inputs[1];
    int64_t count = points->shape.sizes[0], features = width_of(points), stride = size_round_up(count, VECTOR_WIDTH);
    Geometry geometry = {x ? tensors_of(call, x) : count, count, features, stride, !x, call->inputs[x ? 0 : 1]};
    geometry.scales = take_scratch(call, features, sizeof(real));
    geometry.panels = take_scratch(call, features * stride, sizeof(real));
    geometry.band = take_scratch(call, features * BAND_ROWS, sizeof(real));
    geometry.distances = take_scratch(call, BAND_ROWS * stride, sizeof(real));
    if (is_sizing(call)) return geometry;
    const real *z = call->inputs[1], *lengthscales = call->inputs[2];
    for (int64_t feature = 0; feature < features; feature++)
        geometry.scales[feature] = 1 / lengthscales[feature];
    /* Past the last point it is repeated, and so is the last row. */
    for (int64_t point = 0; point < stride; point++)
        for (int64_t feature = 0; feature < features; feature++)
            geometry.panels[panel_place(&geometry, point, feature)] =
                z[size_min(point, count - 1) * features + feature] * geometry.scales[feature];
    return geometry;
}

/* From the rows that start at `first` to so many of the points. */
static void measure_band(const Geometry *geometry, int64_t first, int64_t points) {
    int64_t features = geometry->features;
    for (int row = 0; row < BAND_ROWS; row++) {
        const real *x = geometry->x + size_min(first + row, geometry->rows - 1) * features;
        for (int64_t feature = 0; feature < features; feature++)
            geometry->band[feature * BAND_ROWS + row] = x[feature] * geometry->scales[feature];
    }
    const real *panel = geometry->panels;
    for (int64_t point = 0; point < points; point += VECTOR_WIDTH) {
        Vector sums[BAND_ROWS] = {0};
        for (int64_t feature = 0; feature < features; feature++, panel += VECTOR_WIDTH) {
            UNROLL
            for (int row = 0; row < BAND_ROWS; row++) {
                Vector gap = vector_load(panel) - geometry->band[feature * BAND_ROWS + row];
                sums[row] += gap * gap;
            }
        }
        UNROLL
        for (int row = 0; row < BAND_ROWS; row++)
            vector_store(geometry->distances + row * geometry->stride + point, sums[row]);
    }
}

INLINE void correlate(CovarianceKind kind, real variance, real *distances, int64_t count) {
    VECTORISE
    for (int64_t i = 0; i < count; i++)
        distances[i] = variance * correlation_at(kind, distances[i]).value;
}

KERNEL(covariance) {
    Geometry geometry = take_geometry(call);
    if (is_sizing(call)) return;
    real variance = *(const real *)call->inputs[3], *y = call->outputs[0];
    for (int64_t row = 0; row < geometry.rows; row++, y += geometry.points) {
        int64_t count = geometry.is_triangle ? row + 1 : geometry.points, padded = size_round_up(count, VECTOR_WIDTH);
        if (row % BAND_ROWS == 0) measure_band(&geometry, row, size_min(count + BAND_ROWS - 1, geometry.points));
        real *distances = geometry.distances + row % BAND_ROWS * geometry.stride;
        switch (call->op->attributes.covariance) {
#define AS_CASE(kind) \
    case kind: correlate(kind, variance, distances, padded); break;
            EACH_COVARIANCE(AS_CASE)
#undef AS_CASE
        }
        copy_reals(y, distances, count);
        zero_reals(y + count, geometry.points - count);
    }
}

/* A band of the output's gradient, laid out as the distances, with zeros past the ends. A triangle's is shared equally
 * with its mirror image, so that a point can be treated as it is against any other rows. */
static void load_band(const Geometry *geometry, const real *dy, int64_t first, real *band) {
    int64_t points = geometry->points;
    zero_reals(band, BAND_ROWS * geometry->stride);
    for (int64_t row = first; row < size_min(first + BAND_ROWS, geometry->rows); row++, band += geometry->stride) {
        if (!geometry->is_triangle) {
            copy_reals(band, dy + row * points, points);
            continue;
        }
        add_scaled(band, dy + row * points, REAL(0.5), row + 1);
        for (int64_t point = row; point < points; point++)
            band[point] += dy[point * points + row] / 2;
    }
}

/* Turns the distances into the gradient by them, and returns that by the variance. */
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

/* With g the gradient by a squared distance, and gap = point − row in one feature: adds g·gap to the by_points, which
 * are laid out as the panels, and g·gap² to the by_scales, a vector for each feature. */
static void add_gaps(const Geometry *geometry, real *restrict by_points, real *restrict by_scales) {
    const real *panel = geometry->panels;
    for (int64_t point = 0; point < geometry->points; point += VECTOR_WIDTH) {
        Vector slopes[BAND_ROWS];
        UNROLL
        for (int row = 0; row < BAND_ROWS; row++)
            slopes[row] = vector_load(geometry->distances + row * geometry->stride + point);
        for (int64_t feature = 0; feature < geometry->features;
             feature++, panel += VECTOR_WIDTH, by_points += VECTOR_WIDTH) {
            Vector pull = vector_load(by_points), stretch = vector_load(by_scales + feature * VECTOR_WIDTH);
            UNROLL
            for (int row = 0; row < BAND_ROWS; row++) {
                Vector gap = vector_load(panel) - geometry->band[feature * BAND_ROWS + row];
                pull += slopes[row] * gap;
                stretch += slopes[row] * (gap * gap);
            }
            vector_store(by_points, pull);
            vector_store(by_scales + feature * VECTOR_WIDTH, stretch);
        }
    }
}

KERNEL(covariance_grad) {
    Geometry geometry = take_geometry(call);
    int64_t features = geometry.features, band_count = BAND_ROWS * geometry.stride;
    real *by_points = take_scratch(call, features * geometry.stride, sizeof(real));
    real *by_scales = take_scratch(call, features * VECTOR_WIDTH, sizeof(real));
    real *dy = take_scratch(call, band_count, sizeof(real));
    if (is_sizing(call)) return;
    zero_reals(by_points, features * geometry.stride);
    zero_reals(by_scales, features * VECTOR_WIDTH);
    real variance = *(const real *)call->inputs[3];
    real *dpoints = begin_sum(call, 0), *dlengthscales = begin_sum(call, 1), *dvariance = begin_sum(call, 2);
    for (int64_t first = 0; first < geometry.rows; first += BAND_ROWS) {
        measure_band(&geometry, first, geometry.points);
        load_band(&geometry, call->inputs[4], first, dy);
        switch (call->op->attributes.covariance) {
#define AS_CASE(kind) \
    case kind: *dvariance += correlate_backward(kind, variance, dy, geometry.distances, band_count); break;
            EACH_COVARIANCE(AS_CASE)
#undef AS_CASE
        }
        add_gaps(&geometry, by_points, by_scales);
    }
    for (int64_t i = 0; i < features * VECTOR_WIDTH; i++)
        dlengthscales[i / VECTOR_WIDTH] -= 2 * geometry.scales[i / VECTOR_WIDTH] * by_scales[i];
    /* In a triangle each point is a row too, and is pulled as much again. */
    real factor = geometry.is_triangle ? 4 : 2;
    for (int64_t point = 0; point < geometry.points; point++)
        for (int64_t feature = 0; feature < features; feature++)
            *dpoints++ += factor * geometry.scales[feature] * by_points[panel_place(&geometry, point, feature)];
}
