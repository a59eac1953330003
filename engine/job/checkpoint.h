/* Checkpoints: the State registry as a safetensors file in the job's folder, with the one before it kept. */
#pragma once

#include "engine/families/family.h"

enum { CHECKPOINT_FORMAT = 1 };

/* What is being trained: {candidate, fold, folds, variables: {name: {shape, offset}}}. It is stored with the work,
 * since a later release may plan the same job otherwise, and since it tells how to read the flat buffers. */
json_t *checkpoint_subject(const Choice *choice, int fold);

bool checkpoint_save(const State *state, const json_t *subject, const char *folder, Error *error);
/* Fills the state from the newest sound checkpoint of this subject, and warns of any that it passed over. With none, it
 * leaves the state alone. It fails only for a checkpoint of a newer release. */
bool checkpoint_restore(State *state, const json_t *subject, const char *folder, json_t *warnings, Error *error);

/* That of a job's fit with this number, from 1, where it has several. */
Path fit_folder(const char *job_folder, int number);
