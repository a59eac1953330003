/* A least-recently-used cache of loaded models, by id, within a limit on their bytes. A model never changes and
 * an id is never used again, so nothing here can be stale. Any thread may call these. */
#pragma once

#include "engine/model.h"
#include "store/store.h"

typedef struct ModelCache ModelCache;

typedef struct CachedModel {
    Model *model;
    _Atomic double seconds_per_row; /* in the latest prediction; infinite before the first */

    Id id;
    int64_t bytes;
    int users; /* a reference count, in which the cache itself counts */
    struct CachedModel *older;
} CachedModel;

ModelCache *model_cache_create(int64_t limit_bytes);
void model_cache_free(ModelCache *cache);

/* Both hold the model until it is released. The first never waits, and is NULL if the model is not loaded. */
CachedModel *model_cache_find(ModelCache *cache, const char *id);
CachedModel *model_cache_load(ModelCache *cache, const char *id, const char *file, Error *error);
void model_cache_release(ModelCache *cache, CachedModel *cached);

/* Evicts the models that have been deleted, whose mappings would keep their files on the disk. */
void model_cache_forget_deleted(ModelCache *cache, const Store *store);
int64_t model_cache_bytes(ModelCache *cache);
