/* Takes all of a dataset's rows through a model, a block at a time, on as many threads as the work is worth.
 *
 * Each thread has an inference of its own, and takes a block all the way from its columns to its text, so that the
 * block stays in one core's cache. The texts are written in the order of their rows. */
#pragma once

#include "engine/model/model.h"

typedef struct Runner Runner;

typedef struct {
    int64_t place; /* among all that are run */
    int64_t row;   /* of the dataset: in a forecast, the last of a series */
    const double *outputs;
} RowOutputs;

/* Appends a row's text. Calls with the same `thread` come one at a time, and in the order of their rows. */
typedef bool RowWriter(void *context, int thread, RowOutputs row, Buffer *text, Error *error);

/* It lives in the arena, and works out `options.rows` for itself. */
Runner *runner_open(const Model *model, const Dataset *dataset, InferenceOptions options, Arena *arena, Error *error);
/* Makes each row a block of its own. */
void runner_take_rows_singly(Runner *runner);
int runner_threads(const Runner *runner);
/* The first thread's, whose feed has given the warnings. */
const Inference *runner_inference(const Runner *runner);
/* Once. It stops early if the stream fails, which is for the caller to notice. With no stream, no text may be made.
 * `known` is NULL, or has the outputs of all the rows, which are then not run again. */
bool runner_run(Runner *runner, const double *known, RowWriter *write, void *context, FILE *stream, Error *error);
