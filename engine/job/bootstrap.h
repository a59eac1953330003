/* Resamples of held-out rows, by the Poisson bootstrap: each row counts a random number of times, once on average.
 * Rows that are not independent, as those of one group are not, are drawn together. */
#pragma once

#include "engine/model/scorer.h"

typedef struct {
    int resample_count;
    int64_t row_count;
    int64_t unit_count; /* the rows, or sets of rows, that are drawn independently */
    uint8_t *counts;    /* [resample, row] */
} Bootstrap;

/* Of rows of the prepared validation examples. It lives in the arena. */
bool bootstrap_draw(Bootstrap *bootstrap, const Prepared *prepared, RowSet rows, Arena *arena, Error *error);

/* For each of those rows, a number that it shares with the rows that it is drawn with. `units` starts zeroed. */
void bootstrap_find_units(const Prepared *prepared, RowSet rows, uint64_t *units);

static inline const uint8_t *bootstrap_counts(const Bootstrap *bootstrap, int resample) {
    return bootstrap->counts + resample * bootstrap->row_count;
}

/* The next resample after this one, or from the start after −1, that left out the row at an index. It wraps round. */
int bootstrap_next_without(const Bootstrap *bootstrap, int64_t index, int resample);
/* The metrics of the first rows, each counted so many times, or once if `counts` is NULL. It clears the scorer. */
Metrics bootstrap_measure(Scorer *scorer, const RowScores *scores, int64_t rows, const uint8_t *counts);
