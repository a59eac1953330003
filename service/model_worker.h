/* The task "infer" {model}: a worker that loads one model, and answers calls for it until the server hangs up.
 *
 * They come as messages (channel.h) on its standard input, a batch at a time: each has {task, threads, count}, where
 * `count` is that of the batch, and the body beside it. It answers each, in order, with {resident_bytes, warnings,
 * error: {kind, code, detail}}, and beside that the reply, or else the descriptor of a file of {file_bytes}. */
#pragma once

#include "engine/base/error.h"

#include <jansson.h>

enum { MOST_BATCHED_CALLS = 32 };

json_t *model_worker_run(const json_t *task, Error *error);
