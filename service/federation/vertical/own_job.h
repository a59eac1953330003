/* To the engine, a vertical job is an ordinary linear one: on the coordinator's columns, and a column of scores for
 * each party, in which rows that are not shared have no target. */
#pragma once

#include "service/federation/modes.h"

/* One of the job's datasets: its own, or that for validation. */
typedef struct {
    const char *id;
    const Dataset *dataset;
    const Column *key;
    const int32_t *shared_keys; /* by row, and negative if it has none; NULL before the intersection */
    double **scores;            /* by party and row; zeros at first */
} OwnData;

typedef struct {
    FederatedJob job;
    OwnData data[2];
    int data_count;
    Names score_columns;
    json_t *spec;               /* for the engine */
    JobEnvironment environment; /* likewise; its views borrow this struct, which must not move */
} OwnJob;

/* False after a mistake or an error. */
bool own_job_open(OwnJob *own, FederatedJob job, Arena *arena, Findings findings);

/* That of the validation rows. */
static inline OwnData *own_validation_data(OwnJob *own) {
    return &own->data[own->data_count - 1];
}

/* The two sides of FederationMode, in resolve.c and run.c. */
json_t *vertical_resolve(FederatedJob job, const json_t *offers, json_t *mistakes, Error *error);
JobOutcome vertical_run(FederatedJob job, const char *folder, const JobObserver *observer, json_t *finished,
                        Error *error);
