/* What a model must beat: always predicting the training mean, or the classes' shares; in a forecast, the last
 * value. */
#pragma once

#include "engine/job/estimate.h"

/* Its metrics on a fold's validation rows or, with none, on its training rows. Shards have one constant between them.
 */
bool baseline_of_fold(const Choice *choice, const Fold *fold, Metrics *baseline, Error *error);
/* Warns if a trained model's scores are no better than the baseline's. */
void baseline_compare(const Choice *choice, const Estimate *estimate, const Metrics *baseline, json_t *warnings);
