#include "service/gpus.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"

#include <pthread.h>

static const double CACHE_SECONDS = 60;

enum { MOST_GPUS = 64 };

struct Gpus {
    GpuProbe probe;
    pthread_mutex_t mutex; /* guards all the members below */
    pthread_cond_t has_probed;
    pthread_t thread;
    bool has_thread, is_probing;
    json_t *inventory;
    double probed_at;
    bool is_busy[MOST_GPUS];
    int busy_count;
};

Gpus *gpus_create(GpuProbe probe) {
    Gpus *gpus = memory_alloc(1, sizeof *gpus);
    *gpus = (Gpus){probe, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    return gpus;
}

void gpus_free(Gpus *gpus) {
    if (gpus->has_thread) pthread_join(gpus->thread, NULL);
    json_decref(gpus->inventory);
    free(gpus);
}

static void *run_probe(void *context) {
    Gpus *gpus = context;
    json_t *inventory = gpus->probe.list(gpus->probe.context), *listed = json_object_get(inventory, "gpus");
    for (size_t i = json_array_size(listed); i-- > 0;)
        if (json_integer_at(json_array_get(listed, i), "number") >= MOST_GPUS) json_array_remove(listed, i);
    pthread_mutex_lock(&gpus->mutex);
    json_decref(gpus->inventory);
    gpus->inventory = inventory;
    gpus->probed_at = gpus->probe.clock();
    gpus->is_probing = false;
    pthread_cond_broadcast(&gpus->has_probed);
    pthread_mutex_unlock(&gpus->mutex);
    gpus->probe.on_done(gpus->probe.context);
    return NULL;
}

/* The caller holds the mutex. */
static void probe_if_stale(Gpus *gpus) {
    bool is_fresh = gpus->inventory && gpus->probe.clock() < gpus->probed_at + CACHE_SECONDS;
    if (is_fresh || gpus->is_probing || gpus->busy_count > 0) return;
    if (gpus->has_thread) pthread_join(gpus->thread, NULL);
    gpus->is_probing = gpus->has_thread = pthread_create(&gpus->thread, NULL, run_probe, gpus) == 0;
}

/* The GPU with the most free memory, or NULL if there is none. The caller holds the mutex. */
static const json_t *most_free(const Gpus *gpus, bool must_be_idle) {
    const json_t *listed = json_object_get(gpus->inventory, "gpus"), *best = NULL;
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *gpu = json_array_get(listed, i);
        if (must_be_idle && gpus->is_busy[json_integer_at(gpu, "number")]) continue;
        if (!best || json_integer_at(gpu, "free_bytes") > json_integer_at(best, "free_bytes")) best = gpu;
    }
    return best;
}

json_t *gpus_describe(Gpus *gpus, bool is_for_job) {
    pthread_mutex_lock(&gpus->mutex);
    /* Once a GPU is known, only a job renews the inventory. Else a page that polls would keep idle GPUs powered up. */
    if (is_for_job || !most_free(gpus, false)) probe_if_stale(gpus);
    while (gpus->is_probing && (is_for_job || !gpus->inventory))
        pthread_cond_wait(&gpus->has_probed, &gpus->mutex);
    json_t *inventory = json_deep_copy(gpus->inventory), *listed = json_object_get(inventory, "gpus");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        json_t *gpu = json_array_get(listed, i);
        json_object_set_new(gpu, "busy", json_boolean(gpus->is_busy[json_integer_at(gpu, "number")]));
    }
    pthread_mutex_unlock(&gpus->mutex);
    return inventory;
}

int64_t gpus_memory_limit(Gpus *gpus) {
    pthread_mutex_lock(&gpus->mutex);
    const json_t *idle = most_free(gpus, true), *any = most_free(gpus, false);
    int64_t limit = json_integer_at(idle, "free_bytes");
    if (!any || (idle && limit == json_integer_at(any, "free_bytes"))) limit = INT64_MAX;
    pthread_mutex_unlock(&gpus->mutex);
    return limit;
}

int gpus_acquire(Gpus *gpus) {
    pthread_mutex_lock(&gpus->mutex);
    probe_if_stale(gpus);
    const json_t *best = most_free(gpus, true);
    int number = gpus->is_probing ? GPU_PENDING : NO_GPU;
    if (best && !gpus->is_probing) {
        number = (int)json_integer_at(best, "number");
        gpus->is_busy[number] = true;
        gpus->busy_count++;
    }
    pthread_mutex_unlock(&gpus->mutex);
    return number;
}

void gpus_release(Gpus *gpus, int number) {
    if (number < 0) return;
    pthread_mutex_lock(&gpus->mutex);
    gpus->is_busy[number] = false;
    gpus->busy_count--;
    pthread_mutex_unlock(&gpus->mutex);
}
