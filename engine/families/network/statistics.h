/* Each layer's live statistics, and the warnings that follow from them.
 *
 * They are taken on an epoch's last full batch, as often as keeps their cost near 1% of training: every epoch, unless
 * epochs are very short. They only look, so they change no bit of the result. */
#pragma once

#include "engine/families/network/learner.h"

typedef struct Statistics Statistics;

/* In the fit's arena. */
Statistics *statistics_create(const Learner *learner);

/* Whether this step, an epoch's last with a full batch, is to be measured. */
bool statistics_are_due(const Statistics *statistics, int64_t step, int64_t epoch);
/* Around a measured step: before the pass, which it watches; after the pass; and after the update. */
void statistics_watch(Statistics *statistics, Pass *pass);
void statistics_take_gradient(Statistics *statistics);
void statistics_take_update(Statistics *statistics, int64_t step, int64_t epoch);

/* Writes the latest into the layers' rows, and warns of what they show. */
void statistics_describe(const Statistics *statistics, Summary *summary, json_t *warnings);
