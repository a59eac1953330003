/* The sparse variational Gaussian process: a model family that is one layer. Only GP_FAMILY is seen from outside. */
#pragma once

#include "engine/graph/gp_ops.h"
#include "engine/setup/setup.h"

/* In family.c. */
CovarianceKind gp_covariance_kind(const json_t *model);

/* In link.c. */
extern const LinkMethods GP_LINK;

/* In start.c, for the family's members of the same names. */
bool gp_adapt(Setup *setup);
bool gp_start(const Setup *setup, void *values, Error *error);

/* In rate.c: moves a count's variables on from the usual start. */
bool gp_start_at_mean_rate(const Setup *setup, void *values, Error *error);

/* Training rows as the layer gets them, no two alike. */
typedef struct {
    int64_t count, width;
    double *elements; /* the caller frees them */
} Sample;

/* In sample.c. Both give `most` rows, or all that there are; −1 and false are failures. */
int64_t gp_count_distinct_rows(const Setup *setup, int64_t most, Error *error);
bool gp_sample_rows(const Setup *setup, int64_t most, Sample *sample, Error *error);

/* In clusters.c: the centres of so many clusters, by k-means. The caller frees them. */
double *gp_find_centres(const Sample *sample, int64_t count, uint64_t key, Error *error);

/* The layer's node follows that of its input. */
enum { GP_INPUT_NODE = 0 };
