/* The settings of a ridge classifier. Its table says what each means. */
#pragma once

#include "engine/spec/spec.h"

typedef struct {
    ModelSpec base;
    double penalty;
    int64_t random_features;
    bool class_names;
} RidgeClassifierSpec;

/* With its defaults. */
const ModelSpec *ridge_classifier_spec_new(Arena *arena);
