/* A model's provenance: the rows that it has trained on, and how it scored on others. It is a file beside the model's,
 * since a model is given to people who must not learn whether a row was in its data. */
#pragma once

#include "engine/job/ensemble.h"
#include "engine/prepare/seen.h"

/* What a job measured of its model on held-out rows. Zeroed, it is of none. */
typedef struct {
    Metrics scores, standard_errors, baseline;
    int64_t rows;
    const json_t *importance; /* may be NULL */
} TrackRecord;

typedef struct {
    const SeenRows *seen; /* NULL if that is not known */
    TrackRecord record;
    int64_t table_rows; /* that had a label, held out or not; 0 if that is not known */
    bool is_refitted;
    OptionalNumber threshold; /* the model's, which those that were scored lack */
    /* By fold, the model that was scored on its rows, as a path within the job's folder. */
    const json_t *scored_models;
} Provenance;

/* It borrows from the job's result. */
TrackRecord track_record_of(const json_t *result);

/* For the model of a job that has ended with this result. The file also gets all that `review` has. */
bool provenance_save(const Ensemble *scored, const json_t *result, const TensorFile *review, Error *error);
/* A model that has no such file gets a zeroed one, and no error. */
bool provenance_load(Provenance *provenance, const char *model_file, Arena *arena, Error *error);

/* Takes the scores out of the result of a job that is Prepared.is_unscored. */
void result_withhold_scores(json_t *result);
