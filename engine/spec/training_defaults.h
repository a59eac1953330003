/* How to train by gradient where the spec leaves that out. The auto model suits these to the data, and the family then
 * works out the batch and the epochs, since only it knows what a step costs. */
#pragma once

#include "engine/spec/spec.h"

typedef struct {
    const OptimizerSpec *optimizer; /* NULL for AdamW, at the next rate */
    double learning_rate;
    double batch_norm_learning_rate; /* in its place, for a new network that has batch norm; 0 for the same */
    const RegularizationSpec *regularization;
    int64_t batch_rows; /* 0 to suit the rows, up to the next */
    int64_t largest_batch;
    int64_t epochs, least_steps; /* whichever is more work */
    int64_t most_epochs;
    double patience;         /* as a share of the epochs */
    bool always_stops_early; /* even where the spec gives some of its training */
    bool calibrates;
    bool prefers_last_epoch; /* to the best, where it calibrates */
    double most_flops;       /* beyond which the epochs are cut */
    /* A table's networks are judged by their number of weights, as updating those is much of their work. The second is
     * added for each row, and is negative where sparse inputs spare most of the first layer. */
    bool counts_weights;
    double sparse_flops;
    double
        boosting_rate; /* of trees on a table of the usual length, which also heed always_stops_early and most_flops */
} TrainingDefaults;

/* Decay that is scaled by the rate, as PyTorch's is. */
static inline WeightDecaySpec *weight_decay_by_rate(double l2, Arena *arena) {
    return ARENA_COPY(arena, (&(WeightDecaySpec){.l2 = l2, .scale = some_choice(DECAY_BY_LEARNING_RATE)}));
}

static inline TrainingDefaults usual_training_defaults(Arena *arena) {
    RegularizationSpec regularization = {.weight_decay = weight_decay_by_rate(0.05, arena)};
    return (TrainingDefaults){
        .learning_rate = 0.003,
        .regularization = ARENA_COPY(arena, &regularization),
        .largest_batch = 256,
        .epochs = 40,
        .least_steps = 1500,
        .most_epochs = MOST_EPOCHS,
        .patience = 1,
        .most_flops = 3e12, /* about half a minute on two cores */
        .boosting_rate = 0.04,
    };
}
