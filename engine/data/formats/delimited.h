/* The reader of delimited text, for other readers that turn their rows into it. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

/* Reads CSV that we wrote ourselves: it has commas, and every cell but a number is in quotes. */
bool delimited_read_typed(Import *import, Blob *blob);
