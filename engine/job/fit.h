/* Opening and scoring a fit of any family. engine/fit.h has the rest of what can be done with one. */
#pragma once

#include "engine/job/resolved.h"

/* A choice with its rows encoded, which is done once for all its folds. */
typedef struct {
    const Choice *choice;
    const Source **shard_feeds; /* by shard */
    const Source *validation_feed;
    json_t *profiles;
} EncodedChoice;

/* Of its features, for drift. Shards have none, as a profile's quantiles are values of rows. */
json_t *choice_profiles(const Choice *choice);
bool choice_encode(EncodedChoice *encoded, const Choice *choice, Arena *arena, Error *error);

/* Opens a fit whose first part is set, less its feeds, its device and its weights. */
bool fit_open(Fit *fit, const EncodedChoice *encoded);
/* Scores the validation rows, in the arena, with their outputs times `scale`. If `kept` is not NULL it gets theirs,
 * in the design's type. */
Scorer *fit_score(Fit *fit, double scale, void *kept, Arena *arena);
