/* Fitting a candidate's encoders on the prepared rows. */
#pragma once

#include "engine/prepare/prepared.h"

/* Takes `spec`'s features and the encodings that it names, and gives it a `preprocessing` that names them all.
 *
 * `fitted` is an object that keeps each encoder's record, by its column and settings. A job's candidates share it, as
 * they have the same rows and most of the same settings, and the job saves it for its worker. */
bool features_fit(Features *features, const Prepared *prepared, Spec *spec, const ModelNeeds *model, json_t *fitted,
                  Arena *arena, Findings findings);

/* How many ids the model takes of a column; 0 if it does not read it as ids. */
static inline int64_t model_id_count(const ModelNeeds *model, const char *column) {
    int64_t own = name_map_find(&model->id_counts, column);
    return own > 0 && (model->id_count == 0 || own < model->id_count) ? own : model->id_count;
}
