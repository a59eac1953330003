/* Checkpoints: the State registry as a safetensors file in the job's folder, with the one before it kept. */
#pragma once

#include "engine/families/family.h"

enum { CHECKPOINT_FORMAT = 1 };

/* What is being trained: {candidate, fold, folds, variables: {name: {shape, offset}}}. It is stored with the work,
 * since a later release may plan the same job otherwise, and since it tells how to read the flat buffers. */
json_t *checkpoint_subject(const Choice *choice, int fold);

bool checkpoint_save(const State *state, const json_t *subject, const char *folder, Error *error);

/* A checkpoint that a thread is writing from a copy of the state, while training goes on. */
typedef struct PendingCheckpoint PendingCheckpoint;
/* For a state that does not grow, and a folder that has none pending. NULL after an error. */
PendingCheckpoint *checkpoint_begin(const State *state, const json_t *subject, const char *folder, Error *error);
/* Waits until it is saved, frees it, and leaves NULL, which it also takes. */
bool checkpoint_await(PendingCheckpoint **pending, Error *error);

/* Fills the state from the newest sound checkpoint of this subject, and warns of any that it passed over. With none, it
 * leaves the state alone. It fails only for a checkpoint of a newer release. */
bool checkpoint_restore(State *state, const json_t *subject, const char *folder, json_t *warnings, Error *error);

/* That of a job's fit with this number, from 1, where it has several. */
Path fit_folder(const char *job_folder, int number);
