/* A file that holds one JSON value. */
#pragma once

#include "engine/base/error.h"

#include <jansson.h>

json_t *document_read(const char *path, Error *error);
/* For a file that need not outlive a crash: it is not synced. */
bool document_write(const char *path, const json_t *value, Error *error);
