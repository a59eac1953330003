/* A number that may be skewed, far out or missing, as inputs that are none of those. Dates use it for their trend.
 *
 * The dense inputs are z/√(1 + (z/3)²) of the standardised value z, or else its normal score; and, if training had
 * gaps, a flag for those. The sparse ones place the value among the quantiles of the training rows, on grids from fine
 * to coarse: on each, the two knots around it share its weight. Coarse grids weigh more, so a model learns broad shapes
 * first and then details. */
#pragma once

#include "engine/prepare/encoders/encoder.h"
#include "engine/prepare/encoders/normal_scores.h"

enum { ROBUST_MOST_BINS = 4096, ROBUST_MOST_GRIDS = 6, ROBUST_SOFT_LIMIT = 3 };

typedef struct {
    int64_t cells; /* it has one knot more */
    double weight;
} Grid;

typedef struct {
    double center, spread;
    bool flags_missing;
    const double *edges; /* bins + 1 of them, ascending */
    int64_t bins;
    Grid grids[ROBUST_MOST_GRIDS];
    int grid_count;
    int64_t dense_width, sparse_width;
    NormalScores normal;
} Robust;

extern const Field ROBUST_FIELDS[];

void *robust_summarise(Fitting fitting, ColumnRows training);
void robust_finish(Fitting fitting, void *summary, json_t *record);
bool robust_open(Robust *robust, const Encoder *encoder, Arena *arena);
void robust_write_dense(const Robust *robust, double value, double *inputs);
void robust_write_sparse(const Robust *robust, double value, SparseWriter *writer);
json_t *robust_name_dense(const Robust *robust, int64_t index);
json_t *robust_name_sparse(const Robust *robust, int64_t index);
