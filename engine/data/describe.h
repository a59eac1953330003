/* Datasets as JSON. describe.c also has the functions for rows and limits that dataset.h declares. */
#pragma once

#include "engine/data/import.h"

/* {format, rows, bytes, sha256, columns, warnings}, for a finished import. */
json_t *describe_import(const Import *import, const char *sha256);
