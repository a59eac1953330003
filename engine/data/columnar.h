/* The stored form of a dataset: a header, each column's arrays on cache lines with holes between them, and a directory
 * in JSON. */
#pragma once

#include "engine/base/files.h"
#include "engine/data/import.h"

/* What is behind a Dataset: a mapped file and its directory, or else the import whose spools never left memory. */
struct DatasetStorage {
    Dataset dataset;
    Column *columns;
    Reading *readings;
    const json_t *warnings;
    NameIndex names;
    Arena arena; /* for the names, unless they are the import's */
    Mapping mapping;
    json_t *directory;
    Import *import;
};

/* Completes the file of the import's spools. `origin` is kept in the directory under that key; it may be NULL. */
bool columnar_write(Import *import, json_t *origin);
/* Takes the mapping. It checks whatever could send a reader out of bounds, and does not scan numbers or tensors. */
Dataset *columnar_open(Mapping mapping, Error *error);
/* Reads all of an open file's cells, and compares them with their checksums. */
bool columnar_verify(const Dataset *dataset, Error *error);
/* Takes the import. */
Dataset *columnar_from_import(Import *import);
