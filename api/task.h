/* The work that a request hands to a child process, so that no decoder and no large input can harm the server.
 *
 * A task is a JSON object. Its "kind" is one of these, and all paths are the server's own:
 *
 *   parse        {sources: [{path, field}], options, folder} gives the dataset's description.
 *   resolve      checks a job or a sweep: see resolution.h.
 *   describe     {model} checks an uploaded model, and gives its description. A pretrained model's folder is
 *                first turned into a model file, in its place.
 *   verify       {model} checks a stored one.
 *   variables    {model, output, name or values}
 *   safetensors  {model, output, layout}
 *   onnx         {model, output}
 *   review       {model, output, operation, query, first, as_csv} reads the held-out predictions beside a model.
 *
 * Those with an "output" write the reply's body to that file. Predictions have workers that last: see inference.h. */
#pragma once

#include "engine/model.h"

/* A task's "sources", which borrow its texts. The caller frees the list. */
DataSource *task_sources(const json_t *task, int *count);

/* The child process's side of the tasks. */
json_t *task_parse(const json_t *task, Error *error);
json_t *task_verify(const json_t *task, Error *error);
json_t *task_review(const json_t *task, Error *error);
/* For all others that have an "output". */
json_t *task_write_reply(const json_t *task, Error *error);
