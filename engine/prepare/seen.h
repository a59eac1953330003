/* The rows that a model has trained on, by their fingerprints, so that it is never scored on those.
 *
 * A row goes by its features alone, since its label may be corrected later. A forecast's goes by its time, its group
 * and its targets. */
#pragma once

#include "engine/prepare/prepared.h"

struct SeenRows {
    Names columns;                /* that the fingerprints cover */
    Names targets;                /* that the model learnt from the rows */
    const uint64_t *fingerprints; /* ascending, and each once */
    int64_t count;
};

/* Of these rows or windows of the job's own dataset. Rows that agree by chance, as in a table of a few categories, are
 * left out: another row with the same values is not one of them. NULL after an error, as for the next. */
const SeenRows *seen_collect(const Prepared *prepared, RowSet rows, Arena *arena, Error *error);
/* Those of both, unless `earlier` is NULL or goes by other columns. */
const SeenRows *seen_merge(const SeenRows *seen, const SeenRows *earlier, Arena *arena, Error *error);

/* Whether the dataset has every column that tells. `seen` may be NULL. */
bool seen_can_tell(const SeenRows *seen, const Dataset *dataset);
/* Leaves in `rows` those of the examples that are not among `seen`. `as_read` is their dataset as it was uploaded, with
 * the types that the model gave its columns. */
bool seen_remove(const SeenRows *seen, const Examples *examples, const Dataset *as_read, RowSet *rows, Arena *arena,
                 Error *error);
