/* Datasets as JSON: the description of a new one here, and the rows and limits that dataset.h declares. */
#pragma once

#include "engine/data/import.h"

json_t *describe_import(const Import *import, const char *sha256);
