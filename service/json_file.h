#pragma once

#include "engine/base/error.h"

#include <jansson.h>

json_t *json_file_read(const char *path, Error *error);
/* For a file that need not outlive a crash: it is not synced. */
bool json_file_write(const char *path, const json_t *value, Error *error);
