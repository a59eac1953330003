/* The metrics of a multilabel task. The threshold may be chosen on the very rows that are scored, so they are kept. */
#pragma once

#include "engine/base/remote_shards.h"
#include "engine/prepare/metrics.h"
#include "engine/prepare/target.h"

typedef struct LabelScorer LabelScorer;

/* For up to so many rows. */
LabelScorer *label_scorer_create(const Target *target, int64_t rows, Arena *arena, Error *error);
void label_scorer_clear(LabelScorer *scorer);
void label_scorer_add(LabelScorer *scorer, const double *probabilities, const double *label, double weight);
/* Precision, recall, F1 and the average precision pool all the pairs of a row and a label: they are micro averages.
 * The macro F1 is the mean over the labels that occur or are predicted. A row is accurate if all its labels are. */
/* As scorer_pool. `weight` is that of all the shards' rows. */
bool label_scorer_pool(LabelScorer *scorer, const RemoteShards *remote, double weight, Arena *arena, Error *error);
void label_scorer_measure(LabelScorer *scorer, Metrics *metrics);
/* {by_label: [{label, rows, precision, recall, f1}]} */
json_t *label_scorer_details(LabelScorer *scorer);
