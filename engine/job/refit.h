/* validation.refit: once the chosen model is scored, it is trained again on all the rows. That is a job of its own,
 * with new encoders and no validation, whose one fit is the last of the job that asked for it. */
#pragma once

#include "engine/job/folds.h"

/* Where the model that was scored is kept, in the job's folder. */
#define SCORED_MODEL_FILE "scored.safetensors"

typedef struct {
    Job job;
    CrossValidation fit;
} Refit;

static inline bool spec_refits(const Spec *spec) {
    return spec->validation->refit.value;
}

/* NULL after an error; and also, with a warning among the scored model's, if its spec does not suit all the rows. */
Refit *refit_open(const Job *job, const CrossValidation *scored, Error *error);
void refit_close(Refit *refit);

/* Puts the model of the finished fit in the place of the scored one, adds "refit" to the result, and reports the
 * summary and the warnings anew. A refit that is NULL or was cut short leaves the scored model. */
bool refit_conclude(const Refit *refit, const CrossValidation *scored, const char *folder, const Reporter *reporter,
                    json_t *result, Error *error);
