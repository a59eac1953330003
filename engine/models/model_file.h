/* The inside of a Model (see engine/model.h), and its file: the variables as tensors under their own names, and the
 * design's record as the metadata "traind". */
#pragma once

#include "engine/model.h"
#include "engine/models/drift.h"
#include "engine/models/predictor.h"
#include "engine/models/safetensors.h"

#include <pthread.h>

struct Model {
    TensorFile file;
    bool is_ours; /* else it has only the file */
    Design design;
    json_t *schema_by_column;
    Profiles profiles;
    void *variables;
    int64_t predictor_bytes;
    struct IdlePredictors {
        pthread_mutex_t mutex;
        Predictor *first;
    } * idle;
};

bool model_save(const Design *design, const void *variables, const char *path, Error *error);

/* For a tensor of the variable's shape: whether the variable can hold its values. */
bool tensor_fits_bounds(const Tensor *tensor, const Variable *variable);

/* A column's entry in model_schema; NULL if it has none. */
const json_t *model_column_schema(const Model *model, const char *name);

/* False, with an error, for someone else's file. */
bool model_require_ours(const Model *model, Error *error);
/* A started predictor for so many rows. Small requests share a few that the model keeps. */
Predictor *model_borrow_predictor(const Model *model, int node, int64_t rows, int threads, Error *error);
void model_return_predictor(const Model *model, Predictor *predictor);

/* Adds to the scorer those of the rows, in ascending order, that have a usable label. Returns how many, or −1. */
int64_t model_score_rows(const Model *model, const Dataset *dataset, const Labels *labels, RowSet rows, int threads,
                         Scorer *scorer, json_t *warnings, Error *error);
/* As model_evaluate, on just these rows, which are in ascending order; but a forecast is scored on the windows that end
 * at them, in any order. */
json_t *model_evaluate_rows(const Model *model, const Dataset *dataset, RowSet rows, int threads, Error *error);
