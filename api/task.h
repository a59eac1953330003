/* The work that a request hands to a child process, so that no decoder and no large input can harm the server.
 *
 * A task is a JSON object. Its "kind" is one of these, and all paths are the server's own:
 *
 *   parse        {sources: [{path, field}], options, folder} gives the dataset's description.
 *   resolve      checks a job or a sweep: see resolution.h.
 *   describe     {model} checks an uploaded model, and gives its description. A pretrained model's folder is
 *                first turned into a model file, in its place.
 *   verify       {model} checks a stored one.
 *   infer        {model, output, inference}, with {dataset: folder} or {sources, options}, gives {warnings}.
 *                With "may_be_json", the one source may also be {"rows": […]}.
 *   variables    {model, output, name or values}
 *   safetensors  {model, output, layout}
 *   onnx         {model, output}
 *   review       {model, output, operation, query, first, as_csv} reads the held-out predictions beside a model.
 *
 * Those with an "output" write the reply's body to that file. */
#pragma once

#include "engine/model.h"

/* A prediction or an evaluation, apart from its rows. It borrows its texts. */
typedef struct {
    bool is_evaluation;
    PredictOptions options;
} Inference;

/* From {top, coverage, explain}, as a query has them. */
PredictionDetail prediction_detail_from_json(const json_t *json);
/* From {group, q, offset, limit, history, long}, likewise. It borrows the texts. */
SeriesOptions series_options_from_json(const json_t *json);
/* For the task "infer". */
json_t *inference_to_json(Inference inference);
/* Writes the reply's body, in the server or in a child process. */
bool inference_write(Inference inference, const Model *model, const Dataset *dataset, FILE *stream, Error *error);

/* For a body that is no data file: ERROR_INVALID if `query` has an option of the readers, which would do nothing. */
bool require_no_reader_options(const json_t *query, Error *error);

/* The child process's side of the tasks. */
json_t *task_parse(const json_t *task, Error *error);
json_t *task_verify(const json_t *task, Error *error);
json_t *task_review(const json_t *task, Error *error);
/* For all others that have an "output". */
json_t *task_write_reply(const json_t *task, Error *error);
