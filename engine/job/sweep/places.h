/* Places in a spec, by their JSON pointers (RFC 6901). */
#pragma once

#include "engine/spec/mistakes.h"

/* Borrowed; NULL if there is nothing there. */
json_t *place_get(const json_t *spec, const char *pointer);
/* Puts a copy of the value there, and makes the sections on the way. If it cannot, that is a mistake at `blamed`. */
bool place_set(json_t *spec, const char *pointer, const json_t *value, const char *blamed, json_t *mistakes);
