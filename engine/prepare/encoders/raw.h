/* A number as it is, for a model that only compares values. A missing one stays NaN.
 *
 * Such a model reads float32s. Where those would not tell a column's values apart, as with timestamps, the encoder's
 * center and spread bring them to where they do. Otherwise they are 0 and 1, and the column is read in place. */
#pragma once

#include "engine/prepare/encoders/encoder.h"

/* Dates use these for their time. */
void *raw_summarise(Fitting fitting, ColumnRows training);
void raw_finish(Fitting fitting, void *summary, json_t *record);
bool raw_open(Encoder *encoder, Arena *arena);

static inline bool raw_is_unchanged(const Encoder *encoder) {
    return encoder->center == 0 && encoder->spread == 1;
}
