/* The stored form of a dataset: a header, each column's arrays, and a directory in JSON that says where they are.
 * docs/data.md describes the file. */
#pragma once

#include "engine/base/files.h"
#include "engine/data/import.h"

/* What a Dataset owns: a mapped file and its directory or, for a small one that never left memory, its import. */
struct DatasetStorage {
    Dataset dataset;
    Column *columns;
    ColumnSchema *schemas;
    const json_t *warnings;
    NameIndex names;
    Arena arena; /* for the names, unless they are the import's */
    Mapping mapping;
    json_t *directory;
    Import *import;
};

/* Completes the file that the import's spools have been writing. `origin`, which says how to read the upload again, is
 * kept in the directory; it may be NULL. */
bool columnar_write(Import *import, json_t *origin);
/* Takes over the mapping. It checks the offsets and codes that could lead out of bounds, but not the checksums. */
Dataset *columnar_open(Mapping mapping, Error *error);
/* Reads all of an open file's cells, and compares them with their checksums. */
bool columnar_verify(const Dataset *dataset, Error *error);
/* Takes over a finished import, for a dataset that is not to be stored. */
Dataset *columnar_from_import(Import *import);
