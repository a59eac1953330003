/* What is chosen for a job that does not say. Each kind of data has its rules in a file of its own. */
#pragma once

#include "engine/setup/setup.h"

/* How a network is trained, where the spec leaves it out. */
typedef struct {
    const char *optimizer, *regularization; /* as JSON */
    int64_t largest_batch;
    int64_t epochs, least_steps; /* whichever is more work */
    int64_t most_epochs;
    double most_flops;            /* beyond which the epochs are cut */
    double row_flops, step_flops; /* the work that counts towards that */
    double patience;              /* as a share of the epochs */
} Regimen;

typedef struct {
    /* Asked once the target and the features are known. */
    bool (*suits)(const Setup *setup);
    /* For the auto model: chooses `model`, and may add to preprocessing.columns. */
    void (*choose_model)(Setup *setup);
    /* For any network, once its design is open. It gets the usual regimen to change; it may be NULL. */
    void (*adapt_regimen)(Setup *setup, Regimen *regimen);
    /* The folds of an auto model that is free to choose; it may be NULL, for none. */
    int (*choose_folds)(const Setup *setup);
} DataKind;

extern const DataKind BRANCHED_KIND, FORECAST_KIND, TABLE_KIND;

/* Whether the spec leaves the auto model free to train many models, as one that steers the training does not. */
bool setup_may_train_many(const Setup *setup);
/* That rule needs the same loss every time, so nothing in its model may be random. */
bool setup_names_lbfgs(const Setup *setup);
/* Gives a column these settings, which it takes, unless the spec gives it some. */
void setup_choose_encoding(Setup *setup, const Column *column, json_t *settings);
/* The only feature, if that is a tensor; else NULL. */
const Column *setup_lone_tensor(const Setup *setup);
