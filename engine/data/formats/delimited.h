/* The reader of delimited text, for other readers that turn their rows into it. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

/* Reads CSV with commas, in which each line is a row and only numbers are not in quotes. */
bool delimited_read_typed(Import *import, Blob *blob);
