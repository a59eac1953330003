/* A prediction or an evaluation, as the server hands it to a model's worker and as either of them answers it. */
#pragma once

#include "api/spool.h"
#include "engine/model.h"

/* All of one but its rows. It borrows its texts. */
typedef struct {
    bool is_evaluation;
    PredictOptions options;
} Inference;

/* From {top, coverage, explain}, as a query has them. */
PredictionDetail prediction_detail_from_json(const json_t *json);
/* From a request's checked query, with "model", "is_evaluation" and "as_csv" added. It borrows the texts. */
Inference inference_from_json(const json_t *json);
/* Writes the reply's body. */
bool inference_write(Inference inference, const Model *model, const Dataset *dataset, FILE *stream, Error *error);

/* Those of a query's parameters that say how to read a file. */
json_t *reader_options_in(const json_t *query);
/* For a body that is no data file: ERROR_INVALID if `query` has an option of the readers, which would do nothing. */
bool require_no_reader_options(const json_t *query, Error *error);

/* One request to a model's worker. Both sides hold one. */
typedef struct {
    /* {inference, unread_bytes}, with {dataset: folder}, {sources, options}, or only {options} if the body is in
     * memory. With "may_be_json", the one source or that body may also be {"rows": […]}. A vertical model's has
     * "links", as models_parties gives them. */
    const json_t *task;
    const char *body;
    size_t body_length;

    /* These stay in the server. */
    const char *model_file;
    int client_socket; /* the work is given up if its peer hangs up; it may be -1 */
    bool may_share;    /* it is a row or a few, which may wait to be run with others' */
    bool is_one_off;   /* it gets a worker of its own, which is not kept */

    /* The outcome. Its owner frees the first two in any case. */
    Spool reply;
    json_t *warnings;
    Error *error;
} InferenceCall;

/* For a model that has a lookup: a view of the call's rows that has those columns too, or NULL after an error. */
typedef const Dataset *ColumnLookup(const Model *model, const Dataset *dataset, const InferenceCall *call,
                                    Inference inference, Arena *arena);

/* The worker's side: reads each call's rows, and answers them all. */
void inference_answer(const Model *model, InferenceCall *calls, int count, int threads, const char *scratch_folder,
                      ColumnLookup *look_up);
