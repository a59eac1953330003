#pragma once

#include "engine/spec/fields.h"

/* The whole spec. */
extern const Field JOB_FIELD;
/* One column's entry in preprocessing.columns. */
extern const Field ENCODING_FIELD[];
/* In split.c. */
extern const Field VALIDATION_FIELDS[];

/* A checked copy with its defaults written out, less its webhook. */
json_t *spec_decode(const json_t *spec, json_t *mistakes);
/* Sets a section of a decoded spec that was left out, from JSON text of our own. Returns the section. */
json_t *spec_choose(json_t *spec, const char *key, const char *format, ...) PRINTF_LIKE(3);
/* A copy with its members in the table's order. */
json_t *spec_in_order(const json_t *spec);
