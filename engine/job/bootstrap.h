/* Resamples of held-out rows, by the Poisson bootstrap: each row counts a random number of times, once on average.
 * Rows that are not independent, as those of one group are not, are drawn together. */
#pragma once

#include "engine/prepare/prepared.h"

typedef struct {
    int resample_count;
    int64_t row_count;
    int64_t unit_count; /* the rows, or sets of rows, that are drawn independently */
    uint8_t *counts;    /* [resample, row] */
} Bootstrap;

/* Of rows of the prepared validation examples. It lives in the arena. */
bool bootstrap_draw(Bootstrap *bootstrap, const Prepared *prepared, RowSet rows, Arena *arena, Error *error);

static inline const uint8_t *bootstrap_counts(const Bootstrap *bootstrap, int resample) {
    return bootstrap->counts + resample * bootstrap->row_count;
}
