#include "engine/families/linear/conditioning.h"

#include "engine/base/memory.h"
#include "engine/devices/cpu/cpu.h"

#include <math.h>

/* Rough figures will do, so a few rows speak for a dense input. */
enum { MOST_SAMPLED_ROWS = 2048 };
/* A variance below this share of the mean square is only rounding. */
static const double LEAST_VARIANCE_SHARE = 1e-9;

/* Of an input's distance from `origin`, which keeps a large mean from swamping a small spread. */
typedef struct {
    double origin, mean, mean_square;
} Moments;

static void add_value(Moments *moments, double value, int64_t rows) {
    double distance = value - moments->origin;
    moments->mean += distance / (double)rows;
    moments->mean_square += distance * distance / (double)rows;
}

static void measure_dense(const Fit *fit, int64_t width, Moments *moments) {
    RowSet rows = fit->fold.training;
    ElementType type = fit->choice->design.dtype;
    int64_t count = size_min(rows.count, MOST_SAMPLED_ROWS);
    void *row = arena_alloc(fit->arena, (size_t)width, sizeof(double));
    for (int64_t i = 0; i < count; i++) {
        RowSet one = row_set_part(rows, rows.count * i / count, 1);
        cpu_gather(&fit->feed[dense_slot(0)], width, one, type, row);
        for (int64_t input = 0; input < width; input++) {
            if (i == 0) moments[input].origin = element_get(type, row, input);
            add_value(&moments[input], element_get(type, row, input), count);
        }
    }
}

static void measure_sparse(const Fit *fit, Moments *moments) {
    RowSet rows = fit->fold.training;
    const Source *source = &fit->feed[sparse_slot(0)];
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        for (int64_t at = source->starts[row]; at < source->starts[row + 1]; at++)
            add_value(&moments[source->indices[at]], element_get(source->type, source->elements, at), rows.count);
    }
}

/* The root of the loss's curvature along the input, in units of its curvature along the bias. */
static double spread_along(Moments moments, bool is_centered, double penalty) {
    double center = moments.origin + moments.mean;
    double variance = moments.mean_square - moments.mean * moments.mean;
    bool varies = variance > LEAST_VARIANCE_SHARE * moments.mean_square;
    double spread = sqrt((varies ? variance : 0) + (varies && is_centered ? 0 : center * center) + penalty);
    return isnormal(spread) ? spread : 1;
}

Basis conditioning_measure(const Fit *fit, double l2) {
    const Design *design = &fit->choice->design;
    const Variable *kernel = variables_find(&design->variables, "linear/kernel");
    const Variable *bias = variables_find(&design->variables, "linear/bias");
    if (!kernel->is_trainable) return (Basis){0};

    const FeatureGroup *group = &design->features.groups[0];
    size_t inputs = (size_t)kernel->shape.sizes[0];
    Moments *moments = arena_alloc(fit->arena, inputs, sizeof *moments);
    if (group->dense_width) measure_dense(fit, group->dense_width, moments);
    if (group->sparse_width) measure_sparse(fit, moments + group->dense_width);

    Basis basis = {(int64_t)inputs, shape_last(kernel->shape), arena_alloc(fit->arena, inputs, sizeof(double))};
    if (bias && bias->is_trainable) basis.centers = arena_alloc(fit->arena, inputs, sizeof(double));
    /* Cross-entropy bends a quarter as much as the squared error, at most. */
    double penalty = l2 * (target_outcomes(design->target) ? 4 : 1) * (double)target_label_count(design->target);
    for (size_t input = 0; input < inputs; input++) {
        basis.spreads[input] = spread_along(moments[input], basis.centers != NULL, penalty);
        if (basis.centers) basis.centers[input] = moments[input].origin + moments[input].mean;
    }
    return basis;
}
