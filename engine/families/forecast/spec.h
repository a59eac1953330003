/* The settings of the families that forecast from a series' history. Their tables say what each means. */
#pragma once

#include "engine/spec/spec.h"

/* The family's check sets all that is left out. */
typedef struct {
    ModelSpec base;
    enum { START_AT_LEVEL, START_AT_SMOOTHING } start;
    OptionalInteger samples, rounds, min_leaf_rows;
    double learning_rate;
    int64_t max_leaves;
} SeriesTreesSpec;

/* With its defaults, for "smoothing", "autoregression" or "series_trees". */
ModelSpec *forecaster_spec_new(const char *type, Arena *arena);
