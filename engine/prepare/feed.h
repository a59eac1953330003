/* A dataset as the sources that a plan reads. A table is encoded row-major, so that a shuffled row is one read;
 * a lone tensor is read in place. A forecast's row r is the window that ends at row r of the table, and the windows
 * overlap in one copy of it. */
#pragma once

#include "engine/base/files.h"
#include "engine/base/team.h"
#include "engine/prepare/features.h"

typedef struct Feed {
    const Features *features;
    FeedNeeds needs;
    Arena arena;
    Binding *bindings;   /* by encoder; zeroed for one that the plan does not need */
    Source *sources;     /* by slot; the first three are the caller's to set */
    bool *is_needed;     /* by slot */
    Mapping *rooms;      /* by slot */
    Team *team;          /* only while several threads encode */
    struct Feed *copies; /* for the team's other members; they have nothing but bindings of their own */
} Feed;

/* Matches the columns that the plan needs. An absent one is a warning, unless all are. Close it in any case. */
bool feed_open(Feed *feed, const Features *features, FeedNeeds needs, const Dataset *dataset, json_t *warnings,
               Error *error);
/* Makes the sources hold these rows of the dataset, numbered from 0. The folder may be NULL; see files.h. */
bool feed_encode(Feed *feed, int64_t first, int64_t count, const char *scratch_folder, Error *error);
void feed_close(Feed *feed);
/* `, whose largest number is 1e+300 in "age"`, to end a sentence about a row. Empty if the row has no number. */
Advice feed_name_extreme(const Feed *feed, int64_t row);

/* All three in one, for training: the sources of a dataset's first rows, which last as long as the arena. It warns of
 * nothing, since levels that only validation rows have are expected. */
const Source *feed_encode_first(const Features *features, FeedNeeds needs, const Dataset *dataset, int64_t count,
                                int64_t threads, Arena *arena, const char *scratch_folder, Error *error);
