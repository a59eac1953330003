/* Datasets. One that does not exist is ERROR_NOT_FOUND. */
#pragma once

#include "store/keys.h"

/* A dataset that has been parsed in the scratch folder. Storing it moves its folder. */
typedef struct {
    Id id;
    const char *name; /* may be NULL */
    Path folder;
    const json_t *description;
} NewDataset;

bool datasets_add(Store *store, const NewDataset *dataset, const RequestKey *key, Error *error);
/* {id, name, created_at} and its description. */
json_t *datasets_get(Store *store, const char *id, Error *error);
json_t *datasets_list(Store *store, Page page, Error *error);
bool datasets_locate(Store *store, const char *id, Path *folder, Error *error);
/* ERROR_CONFLICT while an unfinished job needs it. */
bool datasets_delete(Store *store, const char *id, Error *error);
