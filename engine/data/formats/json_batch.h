/* Reads a run of JSON objects into columns of cells, which is several times as fast as json_rows.h, and changes nothing
 * but the batch, so that threads can do it at once.
 *
 * It takes only regular rows: valid JSON whose keys are all columns already. At any other it stops, and json_rows.h
 * then adds the new column or says what is wrong. So it gives no errors of its own. */
#pragma once

#include "engine/data/formats/json_rows.h"

typedef struct {
    /* The caller sets these two. */
    const JsonRows *json_rows;
    bool is_in_array; /* so a comma must follow each row but the last */

    int rows;
    const char *end;    /* where the next row starts */
    bool is_cut_short;  /* by a row that is not regular, or by the end of the rows */
    Span last_boundary; /* from the last row's closing brace to the next one's opening brace */

    int width, capacity;
    uint8_t *kinds; /* These three go column by column, each with room for `capacity` rows. */
    Span *texts;
    double *numbers;
    const char **row_starts;
    struct LayoutStep *layout;
    int layout_length;
    int *last_rows; /* for each column, to notice a key that a row has twice */
    Arena copies;
} JsonBatch;

/* Reads the rows at the start of `text` that begin before `stop`: at most `most_rows`, and as many as it has room for.
 */
void json_batch_read(JsonBatch *batch, Span text, const char *stop, int64_t most_rows);
/* Appends them to the frame. Returns what frame_end_rows() does. */
bool json_batch_append(const JsonBatch *batch);
void json_batch_free(JsonBatch *batch);
