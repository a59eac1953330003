/* What .npy and IDX files share: one array of numbers or texts, whose first axis is the rows. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

typedef struct {
    char kind; /* NumPy's letters: b, i, u, f, M (datetime), S (bytes), U (UTF-32) */
    int64_t item_bytes;
    double seconds_per_tick; /* for M */
    bool is_big_endian, is_column_major;
    int rank;
    int64_t sizes[SHAPE_MAX_RANK + 1];
    Span items; /* the rest of the blob */
} NdArray;

/* Checks the array's length, and adds it as a column named after the source's field. */
bool array_read(Import *import, Blob *blob, const NdArray *array);
