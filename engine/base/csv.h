/* Writing CSV that is safe to open in a spreadsheet. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Quotes it where RFC 4180 needs that, and starts with ' a text that a spreadsheet would run as a formula. */
void csv_write_text(FILE *stream, const char *text);
/* null is an empty cell; a list or an object is its JSON. */
void csv_write_value(FILE *stream, const json_t *value);
