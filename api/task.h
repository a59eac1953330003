/* The work that a request hands to a child process, so that no decoder and no large input can harm the server.
 *
 * A task is an object. Its "kind" is one of these, and all paths are the server's own:
 *
 *   parse        {sources: [{path, field}], options, folder} gives the dataset's description.
 *   resolve      checks a job or a sweep: see resolution.h.
 *   describe     {model} checks a model file and gives its description.
 *   infer        {model, output} and an inference, with {dataset: folder}, {rows} or {sources, options}.
 *                With "may_be_json", the one source may also be {"rows"}. It gives {warnings}.
 *   variables    {model, output, name or values}
 *   safetensors  {model, output, layout}
 *   onnx         {model, output}
 *
 * Those with an "output" write the reply's body to that file. */
#pragma once

#include "engine/model.h"

/* An inference is {model_id, is_evaluation, as_csv, layer, keep}; the server runs small ones itself. Writes the reply's
 * body, and appends to `warnings` what CSV has no place for. */
bool inference_write(const json_t *inference, const Model *model, const Dataset *dataset, int threads, json_t *warnings,
                     FILE *stream, Error *error);

/* For a body that is no data file: ERROR_INVALID if `query` has an option of the readers, which would do nothing. */
bool require_no_reader_options(const json_t *query, Error *error);

/* The body's {"rows"} or {"dataset"}. NULL, with no error, if it is a data file instead. */
json_t *inference_parse_inputs(const char *body, size_t length, Error *error);
