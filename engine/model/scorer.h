/* The metrics of predictions against labels, weighted by the rows' sample weights. */
#pragma once

#include "engine/families/family.h"

typedef struct Scorer Scorer;

enum { MOST_SUMMARISED_CLASSES = 100 };

/* For up to so many rows. */
Scorer *scorer_create(const Link *link, int64_t rows, Arena *arena, Error *error);
void scorer_add(Scorer *scorer, const double *outputs, const Labels *labels, int64_t row);

typedef struct {
    const double *outputs; /* one row of them for each of `rows` */
    const Labels *labels;
    int64_t first_label; /* is added to each of `rows` */
    RowSet rows;
} ScoredRows;

/* The same for many rows, with the team's help. */
void scorer_add_rows(Scorer *scorer, Team *team, ScoredRows scored);

/* Rows that are scored once, and can then be added many times with other weights, as a bootstrap does. */
typedef struct RowScores RowScores;

RowScores *row_scores_create(const Link *link, const Labels *labels, RowSet rows, Arena *arena, Error *error);
/* The index is a place among its rows. */
void row_scores_set(RowScores *scores, int64_t index, const double *outputs);
/* Of the first rows, each counted so many times, or once if `counts` is NULL. */
double row_scores_mean_loss(const RowScores *scores, int64_t rows, const uint8_t *counts);
/* With its sample weight times the factor. */
void scorer_add_scored(Scorer *scorer, const RowScores *scores, int64_t index, double factor);
/* Forgets its rows. It has no confusion matrix from then on. */
void scorer_clear(Scorer *scorer);

/* Makes its metrics those of all the shards' rows. It then takes no more rows, and has no details. */
bool scorer_pool(Scorer *scorer, const RemoteShards *remote, Arena *arena, Error *error);

Metrics scorer_metrics(Scorer *scorer);
/* {classes, confusion_matrix} with a row for each true class, or {sample: [[actual, predicted]]} for values. */
json_t *scorer_details(const Scorer *scorer, int64_t most_classes);
