/* A design's inference graph, ready to run on blocks of rows. One thread uses a predictor at a time. */
#pragma once

#include "engine/graph/executor.h"
#include "engine/models/design.h"
#include "engine/models/scorer.h"

typedef struct Predictor {
    Arena arena;
    Plan *plan;
    int64_t width;      /* of a row of outputs */
    int64_t block_rows; /* the most that one run takes */
    /* Once it has started: */
    Team *team, *own_team;
    FlatBuffer *own_variables;
    Executor *executor;
    double *outputs;
    /* For a model that keeps it between requests: */
    bool is_shared;
    struct Predictor *next_idle;
} Predictor;

/* Plans it for a node, or for NO_LAYER the link's input, and for about so many rows in all. It allocates little. */
Predictor *predictor_plan(const Design *design, int node, int64_t rows, int lanes);
/* Likewise, but on any device. */
Predictor *predictor_plan_on(const Device *device, const Design *design, int node, int64_t rows, int lanes);
int64_t predictor_memory_bytes(const Predictor *predictor, int lanes);
/* It borrows the host's variables, and makes a team of `lanes`. */
bool predictor_start(Predictor *predictor, void *variables, int lanes, Error *error);
/* It borrows both until it is stopped, and reads the variables where they are. */
bool predictor_start_on(Predictor *predictor, FlatBuffer *variables, Team *team, Error *error);
void predictor_stop(Predictor *predictor);
void predictor_free(Predictor *predictor);

/* The outputs for up to block_rows rows, which last until the next run. */
const double *predictor_run(Predictor *predictor, const Source *feed, RowSet rows);
/* Scores any number of rows. Row r of the feed is row `first_label + r` of the labels. */
void predictor_score(Predictor *predictor, const Source *feed, RowSet rows, const Labels *labels, int64_t first_label,
                     Scorer *scorer);
