/* A fit is one model in training on one set of rows. A job runs its own fits, unless its data is in shards that must
 * not be pooled. A Coordinator then drives an ordinary fit on each shard, and makes the job's model of theirs. */
#pragma once

#include "engine/base/state.h"
#include "engine/job.h"
#include "engine/prepare/metrics.h"

typedef struct Fit Fit;

/* How far a fit is. All of it is in its checkpoint. */
typedef struct {
    int64_t step, epoch;            /* finished; an epoch's next batch follows from the two */
    double loss_sum, rows, seconds; /* of the epoch under way */
    double train_loss;              /* of the last finished one */
    double runtime;                 /* of the whole job, up to the last checkpoint */
} Position;

typedef enum {
    STOP_NONE,
    STOP_EPOCHS,
    STOP_CONVERGED,
    STOP_EARLY_STOPPING,
    STOP_REQUESTED,
    STOP_TIME_LIMIT
} StopReason;

typedef struct {
    int64_t training_rows, validation_rows, steps_per_epoch;
} FitSize;

typedef struct {
    ElementType type;
    int64_t count;
    void *elements; /* good until the fit next takes a step or is scored */
} Weights;

/* What a coordinator is given. All of it lasts as long as the job's fit. */
typedef struct {
    const Spec *spec;
    Fit *shared; /* holds the job's model, and takes no steps of its own */
    Fit **shards;
    int shard_count;
    const RemoteShards *remote; /* NULL unless there are more on other machines; there is then one here */
    int64_t training_rows;      /* of them all */
    State *state;               /* the job's checkpoint, which has each shard's fit already, under party_1/ and so on */
    Arena *arena;
    Error *error;
} ShardedJob;

/* An epoch of the job has spec->federated->local_epochs of each shard. Each function but the first takes what that
 * returned. */
struct Coordinator {
    void *(*open)(ShardedJob job);
    /* Takes a step on some shard, and counts it on the shared fit. That must hold the new model when an epoch ends. */
    bool (*advance)(void *context);
    /* These two judge the shared model on the shards' validation rows, where the job has no validation dataset. */
    bool (*validate)(void *context, Metrics *metrics);
    json_t *(*measure_importance)(void *context);
    /* The "parties" of an epoch, and of the result. */
    json_t *(*describe)(void *context);
};

FitSize fit_size(const Fit *fit);
Position *fit_position(Fit *fit);
double fit_learning_rate(const Fit *fit);

/* Takes one step, or on a GPU a few. False if it diverged, or its device failed. */
bool fit_advance(Fit *fit);
/* For whatever takes the steps. The job's history keeps only some, and always those that it must. */
void fit_count_step(Fit *fit, int64_t rows, double loss, double learning_rate, bool must_keep);
/* Tells the optimizer that so many epochs are over. A proximal term then takes the present weights as its anchor. */
void fit_end_epoch(Fit *fit, int64_t finished_epochs);

/* Where one variable lies among the weights. */
typedef struct {
    int64_t first, end;
} WeightRange;

int fit_variable_count(const Fit *fit);
WeightRange fit_variable_range(const Fit *fit, int index);

Weights fit_read_weights(Fit *fit);
Weights fit_write_weights(Fit *fit);
void fit_copy_weights(Fit *to, Fit *from);

/* Scores the weights as they are on the fit's validation rows. */
bool fit_validate(Fit *fit, Metrics *metrics);
/* Scores the shared fit's weights on all the shards' validation rows together, with those on other machines, and on
 * each one's here unless `by_shard` is NULL. It overwrites the shards' weights. */
bool fit_validate_on_shards(Fit *shared, Fit *const *shards, Metrics *pooled, Metrics *by_shard);
/* How much its validation loss rises when one column's values are dealt to other rows: [{column, importance}], largest
 * first. NULL with one column, too few validation rows, or so many columns that it would cost much of the training. */
json_t *fit_measure_importance(Fit *fit);
/* The mean of several such lists, in the same form; NULL if there are none. `weights` may be NULL. */
json_t *importance_mean(const json_t *lists, const double *weights);
