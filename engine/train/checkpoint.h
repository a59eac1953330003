/* Checkpoints: the State registry as a safetensors file in the job's folder, with the one before it kept. */
#pragma once

#include "engine/base/json.h"
#include "engine/base/state.h"

enum { CHECKPOINT_FORMAT = 1 };

bool checkpoint_save(const State *state, const char *folder, Error *error);
/* Fills the state from the newest sound checkpoint, and warns of any that it passed over. With none, it leaves the
 * state alone. It fails only for a checkpoint of a newer release. */
bool checkpoint_restore(State *state, const char *folder, json_t *warnings, Error *error);
