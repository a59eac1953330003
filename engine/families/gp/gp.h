/* The sparse variational Gaussian process: a model family that is one layer. */
#pragma once

#include "engine/families/network/network.h"
#include "engine/graph/gp_ops.h"

typedef struct {
    ModelSpec base;
    CovarianceKind kernel;
    int64_t inducing_points;
    bool q_diag;
} GpSpec;

static inline const GpSpec *gp_spec(const Design *design) {
    return (const GpSpec *)design->model;
}

/* In link.c. */
extern const LinkMethods GP_LINK;

/* In start.c, for the traits of the same names. */
bool gp_adapt(Choice *choice, Arena *arena, Findings findings);
bool gp_start(const Fit *fit, void *values);

/* In rate.c: moves a count's variables on from the usual start. */
bool gp_start_at_mean_rate(const Fit *fit, void *values);

/* Training rows as the layer gets them, no two alike. */
typedef struct {
    int64_t count, width;
    double *elements;
} Sample;

/* In sample.c. Both give `most` rows, or all that there are; −1 and false are failures. */
int64_t gp_count_distinct_rows(const Choice *choice, const Fold *fold, int64_t most, Error *error);
bool gp_sample_rows(const Fit *fit, int64_t most, Sample *sample, Arena *arena);

/* In clusters.c: the centres of so many clusters, by k-means. */
double *gp_find_centres(const Sample *sample, int64_t count, uint64_t key, Arena *arena, Error *error);
