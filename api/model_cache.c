#include "api/model_cache.h"

#include "api/integrity.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <math.h>
#include <pthread.h>
#include <unistd.h>

enum { MOST_MODELS = 256 };

struct ModelCache {
    pthread_mutex_t mutex;
    CachedModel *newest;
    int64_t bytes, limit, count;
};

ModelCache *model_cache_create(int64_t limit_bytes) {
    ModelCache *cache = memory_alloc(1, sizeof *cache);
    *cache = (ModelCache){PTHREAD_MUTEX_INITIALIZER, .limit = limit_bytes};
    return cache;
}

/* The static functions run under the mutex. */

static void drop_reference(CachedModel *cached) {
    if (--cached->users > 0) return;
    model_free(cached->model);
    free(cached);
}

static void evict(ModelCache *cache, CachedModel **link) {
    CachedModel *cached = *link;
    *link = cached->older;
    cache->bytes -= cached->bytes;
    cache->count--;
    drop_reference(cached);
}

static CachedModel **find_link(ModelCache *cache, const char *id) {
    CachedModel **link = &cache->newest;
    while (*link && !text_equals((*link)->id.text, id))
        link = &(*link)->older;
    return link;
}

static void insert(ModelCache *cache, CachedModel *cached) {
    while (cache->newest && (cache->bytes + cached->bytes > cache->limit || cache->count >= MOST_MODELS)) {
        CachedModel **oldest = &cache->newest;
        while ((*oldest)->older)
            oldest = &(*oldest)->older;
        evict(cache, oldest);
    }
    cached->older = cache->newest;
    cached->users++;
    cache->newest = cached;
    cache->bytes += cached->bytes;
    cache->count++;
}

void model_cache_free(ModelCache *cache) {
    while (cache && cache->newest)
        evict(cache, &cache->newest);
    free(cache);
}

CachedModel *model_cache_find(ModelCache *cache, const char *id) {
    pthread_mutex_lock(&cache->mutex);
    CachedModel **link = find_link(cache, id), *cached = *link;
    if (cached) {
        *link = cached->older;
        cached->older = cache->newest;
        cache->newest = cached;
        cached->users++;
    }
    pthread_mutex_unlock(&cache->mutex);
    return cached;
}

CachedModel *model_cache_load(ModelCache *cache, const char *id, const char *file, Error *error) {
    CachedModel *cached = model_cache_find(cache, id);
    if (cached) return cached;
    Model *model = integrity_load_model(file, error);
    if (!model) return NULL;
    cached = memory_alloc(1, sizeof *cached);
    *cached = (CachedModel){model, INFINITY, id_from_text(id), model_memory_bytes(model), .users = 1};
    pthread_mutex_lock(&cache->mutex);
    if (cached->bytes <= cache->limit && !*find_link(cache, id)) insert(cache, cached);
    pthread_mutex_unlock(&cache->mutex);
    return cached;
}

void model_cache_release(ModelCache *cache, CachedModel *cached) {
    if (!cached) return;
    pthread_mutex_lock(&cache->mutex);
    drop_reference(cached);
    pthread_mutex_unlock(&cache->mutex);
}

void model_cache_forget_deleted(ModelCache *cache, const Store *store) {
    pthread_mutex_lock(&cache->mutex);
    for (CachedModel **link = &cache->newest; *link;) {
        if (access(store_model_file(store, (*link)->id.text).text, F_OK) == 0)
            link = &(*link)->older;
        else
            evict(cache, link);
    }
    pthread_mutex_unlock(&cache->mutex);
}

int64_t model_cache_bytes(ModelCache *cache) {
    pthread_mutex_lock(&cache->mutex);
    int64_t bytes = cache->bytes;
    pthread_mutex_unlock(&cache->mutex);
    return bytes;
}
