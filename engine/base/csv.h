/* Writing a cell of CSV. */
#pragma once

#include "engine/base/buffer.h"

#include <jansson.h>

/* Quotes it where RFC 4180 needs that. Unless `is_exact`, a text that a spreadsheet would run as a formula gets a '
 * before it. */
void csv_append_text(Buffer *buffer, const char *text, bool is_exact);
/* null is an empty cell, and a list or an object is its JSON. */
void csv_append_value(Buffer *buffer, const json_t *value, bool is_exact);
