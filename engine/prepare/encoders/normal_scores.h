/* A number's normal score is the quantile of the standard normal that has the same rank. It keeps the order of the
 * values and nothing of their skew. The map is stored as a few knots, with straight lines between them. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/json.h"

typedef struct {
    const double *knots, *scores; /* both ascending */
    int64_t count;                /* 0 if there is no map */
} NormalScores;

/* Adds `knots` and `scores` to an encoder's record. The sample is ascending. */
void normal_scores_fit(const double *sample, int64_t count, json_t *record);
/* False if the record makes no sense. It may have no map. */
bool normal_scores_open(NormalScores *map, const json_t *record, Arena *arena);
/* For a value beyond the knots, that of the nearest. */
double normal_score(const NormalScores *map, double value);

/* From 0 at the first of the bins + 1 ascending edges to `bins` at the last, and in proportion between two. */
double place_among_edges(const double *edges, int64_t bins, double value);
