/* The training loop, which serves every family: epochs, validation, stopping, checkpoints and reports. */
#pragma once

#include "engine/job/fit.h"
#include "engine/job/history.h"
#include "engine/job/record.h"
#include "engine/job/stopping.h"

typedef struct {
    Arena arena;
    const EncodedChoice *encoded;
    const char *folder; /* these two are NULL in a rank that does not lead */
    Reporter *reporter;
    State state;
    Fit fit;
    const Fit *summarised;          /* that one, or the largest shard's */
    const Coordinator *coordinator; /* with its context; NULL unless the data is in shards */
    void *coordination;
    int64_t epochs, epoch_rows;
    json_t *subject; /* of its checkpoints */
    struct PendingCheckpoint *pending_checkpoint;
    Stopping stopping;
    Trace trace; /* it has no slots unless the fit scores its own validation rows */
    History history;
    Metrics baseline;
    json_t *warnings; /* that no summary shows */
    /* This process's clock: */
    double began, next_report, next_summary, last_checkpoint;
    int64_t first_step;
} Trainer;

/* Trains one fold in a folder, from the checkpoint there if there is one, and leaves its model in it. On success it
 * fills `result`, which lives in the arena. Every rank calls it. */
JobOutcome train_fold(const EncodedChoice *encoded, int fold, const JobEnvironment *environment, const char *folder,
                      Reporter *reporter, FitResult *result, Arena *arena, Error *error);

/* With a validation dataset, the job scores the shared model itself. */
static inline bool trainer_validates_at_shards(const Trainer *trainer) {
    return trainer->coordinator && trainer->fit.fold.validation_examples == trainer->fit.fold.examples;
}

/* The scores of the weights as they are, which take this slot of the trace; none if there are no validation rows. */
bool trainer_validate(Trainer *trainer, int slot, Metrics *metrics);

/* ranks.c. Every rank calls it once its trainer is open, or has failed to be, and gets the leader's state or the first
 * error. */
bool trainer_join_ranks(Trainer *trainer);

/* finish.c */
Progress trainer_progress(const Trainer *trainer, double now);
/* The summary of the fit as it is, and all its warnings so far. The caller takes both. */
json_t *trainer_summarise(const Trainer *trainer, json_t **warnings);
/* Settles the weights, saves the model, and reports its summary. */
bool trainer_finish(Trainer *trainer, FitResult *result, Arena *arena);
