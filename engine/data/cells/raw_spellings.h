/* How a file wrote a column's labels, where that is not how they are stored: "TRUE" for true, " Private" for Private.
 *
 * An exported model cannot clean a text as the readers do, so it must list each spelling (see onnx/levels.c). */
#pragma once

#include "engine/data/span.h"

#include <jansson.h>

/* Zeroed, it is empty. One thread may add cells while another adds paddings. */
typedef struct {
    json_t *cells; /* {cell: label} */
    int64_t cell_bytes;
    json_t *paddings; /* [[before, after]]: what a CSV had around its bare cells */
} RawSpellings;

void raw_spellings_add_cell(RawSpellings *spellings, Span cell, Span label);
void raw_spellings_add_padding(RawSpellings *spellings, Span before, Span after);
/* {cells, paddings}, either of which may be absent; {has_too_many: true} past a limit; or NULL if there are none. */
json_t *raw_spellings_to_json(const RawSpellings *spellings);
void raw_spellings_free(RawSpellings *spellings);
