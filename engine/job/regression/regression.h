/* The inside of engine/regression.h. */
#pragma once

#include "engine/job/resolved.h"
#include "engine/regression.h"

struct RegressionJob {
    Job job;
    Choice choice;
    Arena *arena;
    double *labels, *offsets;    /* by training row */
    double *curvatures, *shifts; /* by row, for Newton's steps */
};

/* Some rows of a dataset. */
typedef struct {
    const Dataset *dataset;
    RowSet rows;
} DatasetRows;

/* Adds the features' inputs in the order of a linear model's kernel: all dense ones, and then all sparse ones. Their
 * rows are those of the parts, one after the other. */
bool inputs_add_features(Inputs *inputs, const Features *features, const DatasetRows *parts, int part_count,
                         Arena *arena, Error *error);
