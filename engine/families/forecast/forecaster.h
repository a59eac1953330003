/* A forecaster is a family that reads a series' whole history and not a window of encoded rows. It scales each series
 * by itself, and needs no more of it than one value. This is what those families share: they take the known inputs'
 * effects out of the history, forecast its usual values by their own method, and put the effects back in. */
#pragma once

#include "engine/families/forecast/history.h"
#include "engine/families/trees/forest.h"

typedef struct {
    double *variables; /* the design's */
    Forest *forest;    /* NULL unless the method has one */
} ForecasterWeights;

typedef struct {
    Fit *fit;
    Panel panel; /* of the training rows */
    ForecasterWeights *weights;
    Team *team;
    void *own;
} ForecasterFit;

/* A family's traits. Only `forecast` is required. */
typedef struct {
    /* Writes the usual values of the horizon after a history that has some steps. Threads call it at once. */
    void (*forecast)(const ForecasterWeights *weights, const History *history, double *values);
    void (*declare)(Design *design, Arena *arena);
    /* Settles the choice's model, and gives the memory that a fit takes. */
    int64_t (*check)(Choice *choice, Arena *arena);
    Forest *(*create_forest)(const Design *design, Arena *arena);
    /* Comes after the effects are fitted. It may set the fit's steps, which are otherwise one. */
    bool (*open)(ForecasterFit *fit);
    /* Takes a step, and gives its training loss, or NaN to have that measured. */
    double (*advance)(ForecasterFit *fit);
} ForecastMethod;

bool forecaster_declare(Design *design, Arena *arena, Findings findings);
void forecaster_check(Choice *choice, const Fold *fold, Arena *arena, Findings findings);
bool forecaster_open(Fit *fit);
bool forecaster_advance(Fit *fit);
void forecaster_predict(Predictor *predictor, const Source *feed, RowSet rows);
TensorFile forecaster_save(const Design *design, const void *weights, Arena *arena);
void *forecaster_load(const Design *design, const TensorFile *tensors, Arena *arena, Error *error);
void forecaster_find_needs(const ModelSpec *model, ModelNeeds *needs, Arena *arena);
void forecaster_truncate(const Design *design, void *weights, int64_t epochs);

/* The rest of such a family's table, after its variant. */
#define FORECASTER_FUNCTIONS                                                                                        \
    ELEMENT_FLOAT64, forecaster_declare, forecaster_check, forecaster_open, forecaster_advance, forecaster_predict, \
        forecaster_save, forecaster_load, .has_no_optimizer = true, .find_needs = forecaster_find_needs,            \
                                          .truncate = forecaster_truncate

/* NULL if the design has no such variable. */
double *forecaster_variable(const Design *design, const ForecasterWeights *weights, const char *name);

/* Calls `visit` with the history of each group and each target, up to the fold's cut, for an even sample of about so
 * many of the steps in them all. A step may come several times, in which case `turn` of `turns` tells them apart. */
typedef struct {
    int64_t most, turns;
    void (*visit)(void *context, const History *history, int64_t step, int64_t turn);
    void *context;
} Sampling;

void forecaster_sample(const ForecasterFit *fit, Sampling sampling);
