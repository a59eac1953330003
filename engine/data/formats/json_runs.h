/* Takes the regular rows of a JSON file (json_batch.h) in batches and, where they go on for long, on several threads.
 */
#pragma once

#include "engine/data/formats/json_batch.h"

typedef struct {
    Blob *blob;      /* The caller sets this, and what the batch asks for. */
    JsonBatch batch; /* free it after the scan */
    int pause, rows_to_pass;
} JsonRuns;

/* For a RowScan, before a row. Takes as many as it can, and moves `text` and `row_number` past them. False if the scan
 * is to end, as after frame_end_row(). */
bool json_runs_take(JsonRuns *runs, Span *text, int64_t *row_number);
