/* traind's own models hold a checksum. A file of other people's weights has none, so its record holds its SHA-256. */
#pragma once

#include "store/store.h"

/* Adds "sha256" to the description of such a file, before it is stored. */
bool model_hash_record(json_t *description, const char *file, Error *error);
/* ERROR_INVALID if the store has a hash for this model, and the file has another. */
bool model_hash_verify(Store *store, const char *id, const char *file, Error *error);
/* The same in two steps, for a worker, which has no store. The hash is a JSON string, or NULL if there is none. */
json_t *model_hash_find(Store *store, const char *id, Error *error);
bool model_hash_compare(const char *recorded, const char *file, Error *error);
