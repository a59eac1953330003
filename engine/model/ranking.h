/* Rows in the order of their probability of being positive, and the threshold that a decision takes among them. */
#pragma once

#include "engine/base/remote_shards.h"
#include "engine/prepare/metrics.h"

typedef struct Ranking Ranking;

/* One row's answer to a question of yes or no. */
typedef struct {
    double probability, complement, weight;
    bool is_positive;
} Claim;

/* What a threshold labels positive. Zeroed, it is above every row. */
typedef struct {
    double positives, negatives; /* weights */
    int64_t positive_rows, negative_rows;
    int64_t end; /* private */
} Cutoff;

/* For up to so many rows. */
Ranking *ranking_create(int64_t capacity, Arena *arena, Error *error);
void ranking_clear(Ranking *ranking);
/* `complement` is 1 − probability, which has digits of its own where that is nearly 1. */
void ranking_add(Ranking *ranking, double probability, double complement, bool is_positive, double weight);
/* Comes between adding rows and all that follows. Returns the cutoff that is below every row. */
Cutoff ranking_sort(Ranking *ranking);

/* A new ranking of all the shards' rows, which weigh `total` together, from the sum of their histograms. Rows in one
 * bin tie, and it keeps only their order and their weights. */
Ranking *ranking_pool(const Ranking *ranking, const RemoteShards *remote, double total, Arena *arena, Error *error);

/* Lowers the cutoff past the next rows that a threshold can part from the rest; false if there are none. */
bool ranking_lower(const Ranking *ranking, Cutoff *cutoff);
/* A short number that is well between the rows on the cutoff's two sides. */
double ranking_threshold(const Ranking *ranking, Cutoff cutoff);
/* Sets the AUC and the average precision. */
void ranking_measure(const Ranking *ranking, Metrics *metrics);

typedef struct {
    Cutoff cutoff;
    bool is_met; /* else the rule asks for more than these rows can show, and this is the nearest */
} Decision;

/* By any rule but a given threshold. The rows must have weight in both classes. */
Decision ranking_decide(const Ranking *ranking, const DecisionSpec *rule);

static inline bool cutoff_has_both_classes(Cutoff all) {
    return all.positives > 0 && all.negatives > 0;
}

/* Sets the accuracy, the balanced accuracy, the precision, the recall and F1. `all` is the cutoff below every row. */
void cutoff_measure(Cutoff cutoff, Cutoff all, Metrics *metrics);

static inline void cutoff_add(Cutoff *cutoff, bool is_positive, double weight) {
    cutoff->positives += is_positive ? weight : 0;
    cutoff->negatives += is_positive ? 0 : weight;
    cutoff->positive_rows += is_positive;
    cutoff->negative_rows += !is_positive;
}
