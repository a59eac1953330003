/* Writing a cell of CSV. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Quotes it where RFC 4180 needs that. null is an empty cell, and a list or an object is its JSON. Unless `is_exact`, a
 * text that a spreadsheet would run as a formula gets a ' before it. */
void csv_write_value(FILE *stream, const json_t *value, bool is_exact);
