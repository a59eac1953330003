/* A trained model: one safetensors file with the variables, the preprocessing and the layers.
 *
 * A loaded Model never changes, and any number of threads may use it at once. */
#pragma once

#include "engine/data/dataset.h"

#include <stdio.h>

typedef struct Model Model;

/* Checks the whole file; a damaged one is ERROR_INVALID. Someone else's safetensors file loads too, but has only
 * variables: predicting with it is ERROR_INVALID. */
Model *model_load(const char *path, Error *error);
void model_free(Model *model);
/* What keeping it loaded costs. */
int64_t model_memory_bytes(const Model *model);
/* From now on it keeps the memory and the threads of a large request for the next one. Call it before any. */
void model_keep_warm(const Model *model);

/* {can_predict, type, task, target, classes, dtype, total_params, columns: [{name, type, shape, levels}]} */
json_t *model_describe(const Model *model);
/* How data must be read for this model (see dataset.h); borrowed. */
const json_t *model_schema(const Model *model);
const DecodedSchema *model_decoded_schema(const Model *model);

/* A model may read some columns that its rows do not have, and that its user must look up by a key and add. Its lookup
 * is then {key, columns}, their names, with whatever else that user needs. It is borrowed, and NULL for any other
 * model. */
const json_t *model_lookup(const Model *model);
/* Gives a saved model one. `key_schema` says how that column is read. */
bool model_add_lookup(const char *path, json_t *lookup, json_t *key_schema, Error *error);

/* Writes {"data": [{name, shape, dtype, trainable, values}]}. */
bool model_write_variables(const Model *model, bool with_values, FILE *stream, Error *error);
/* Writes one of those, found by its exact name or else by a part that fits only one. */
bool model_write_variable(const Model *model, const char *name, bool with_values, FILE *stream, Error *error);

#define LEAST_COVERAGE 0.01
#define MOST_COVERAGE 0.999
/* The work of a request's explanations, as arithmetic: about ten minutes of a core, and a second if it must be brief.
 * More is the error "too_much_to_explain". */
#define MOST_EXPLANATION_OPERATIONS 2e13
#define BRIEF_EXPLANATION_OPERATIONS 3e10

/* What a prediction has beyond its label or value. Zeroed, it has the usual. */
typedef struct {
    bool has_top;
    int64_t top;     /* only so many of the likeliest classes have their probabilities */
    double coverage; /* of an interval around each value; 0 for none */
    bool explain;
} PredictionDetail;

/* Which of a forecast's series a reply has, and in what form. Zeroed, it has them all in the usual form. */
typedef struct {
    const char *group, *search; /* the whole name of a series, and a part of it; each may be NULL */
    int64_t offset, limit;      /* among those that match; a limit of 0 is none */
    int64_t history;            /* so many of its latest values go with each forecast */
    bool is_long;               /* CSV has a row for each time */
} SeriesOptions;

typedef struct {
    const char *model_id; /* for the reply's "model" */
    const char *layer;    /* gives this layer's output instead; may be NULL */
    const char *keep;     /* names of columns to copy, between commas; may be NULL */
    bool as_csv;
    json_t *warnings;   /* if not NULL, this array gets the warnings too, as CSV has no place for them */
    int threads;        /* 0 is 1 */
    bool is_text_exact; /* in CSV, texts that a spreadsheet would run are written as they are */
    PredictionDetail detail;
    SeriesOptions series;
    bool must_be_brief; /* as nothing can interrupt it */
} PredictOptions;

/* Writes {model, classes, predictions, warnings}, or CSV, in memory that does not grow with the rows.
 * What is wrong with the request is found before the first byte is written. */
bool model_predict(const Model *model, const Dataset *dataset, const PredictOptions *options, FILE *stream,
                   Error *error);

/* The arguments of one model_predict. */
typedef struct {
    const Dataset *dataset;
    PredictOptions options;
    FILE *stream;
    Error *error;
} Prediction;

/* Gives each the reply or the error that it would get alone, but runs their rows as one batch where it can. It is for
 * a few rows each, as it copies them. */
void model_predict_together(const Model *model, const Prediction *predictions, int count);

/* {rows, metrics, classes, confusion_matrix, warnings}; the matrix has a row for each true class. */
json_t *model_evaluate(const Model *model, const Dataset *dataset, int threads, Error *error);

/* Writes the variables as safetensors in the layout "keras", "torch" or "theano". */
bool model_write_safetensors(const Model *model, const char *layout, FILE *stream, Error *error);
/* Writes the model as ONNX, with its preprocessing and link. */
bool model_write_onnx(const Model *model, FILE *stream, Error *error);
