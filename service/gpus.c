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
    int jobs[MOST_GPUS];
    int64_t reserved_bytes[MOST_GPUS];
    int grant_count;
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
    if (is_fresh || gpus->is_probing || gpus->grant_count > 0) return;
    if (gpus->has_thread) pthread_join(gpus->thread, NULL);
    gpus->is_probing = gpus->has_thread = pthread_create(&gpus->thread, NULL, run_probe, gpus) == 0;
}

static int number_of(const json_t *gpu) {
    return (int)json_integer_at(gpu, "number");
}

static int64_t size_of(const json_t *gpu) {
    return json_integer_at(gpu, "free_bytes");
}

static int most_jobs(const json_t *gpu) {
    return json_flag_at(gpu, "exclusive") ? 1 : MOST_JOBS_PER_GPU;
}

/* The callers of this and of the other static functions hold the mutex. */
static json_t *listed_gpus(const Gpus *gpus) {
    return json_object_get(gpus->inventory, "gpus");
}

json_t *gpus_describe(Gpus *gpus, bool is_for_job) {
    pthread_mutex_lock(&gpus->mutex);
    /* Once a GPU is known, only a job renews the inventory. Else a page that polls would keep idle GPUs powered up. */
    if (is_for_job || json_array_size(listed_gpus(gpus)) == 0) probe_if_stale(gpus);
    while (gpus->is_probing && (is_for_job || !gpus->inventory))
        pthread_cond_wait(&gpus->has_probed, &gpus->mutex);
    json_t *inventory = json_deep_copy(gpus->inventory), *listed = json_object_get(inventory, "gpus");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        json_t *gpu = json_array_get(listed, i);
        int jobs = gpus->jobs[number_of(gpu)];
        json_object_update_new(
            gpu, json_pack("{s:b, s:i, s:i}", "busy", jobs > 0, "jobs", jobs, "most_jobs", most_jobs(gpu)));
    }
    pthread_mutex_unlock(&gpus->mutex);
    return inventory;
}

bool gpus_are_idle(Gpus *gpus) {
    pthread_mutex_lock(&gpus->mutex);
    bool are_idle = gpus->grant_count == 0;
    pthread_mutex_unlock(&gpus->mutex);
    return are_idle;
}

bool gpus_may_exist(Gpus *gpus) {
    pthread_mutex_lock(&gpus->mutex);
    bool may_exist = !gpus->inventory || json_array_size(listed_gpus(gpus)) > 0;
    pthread_mutex_unlock(&gpus->mutex);
    return may_exist;
}

static int64_t room_on(const Gpus *gpus, const json_t *gpu) {
    int number = number_of(gpu);
    return gpus->jobs[number] < most_jobs(gpu) ? size_max(0, size_of(gpu) - gpus->reserved_bytes[number]) : 0;
}

static int count_as_large(const Gpus *gpus, int64_t bytes) {
    int count = 0;
    for (size_t i = 0; i < json_array_size(listed_gpus(gpus)); i++)
        count += size_of(json_array_get(listed_gpus(gpus), i)) >= bytes;
    return count;
}

/* No more than so many of the GPUs have, since waiting for more would not help. */
static int64_t attainable_bytes(const Gpus *gpus, GpuNeed need) {
    int64_t most = 0;
    for (size_t i = 0; i < json_array_size(listed_gpus(gpus)); i++) {
        int64_t size = size_of(json_array_get(listed_gpus(gpus), i));
        if (count_as_large(gpus, size) >= need.count) most = size_max(most, size);
    }
    return size_min(need.bytes, most);
}

static bool is_better(const Gpus *gpus, const json_t *gpu, const json_t *than) {
    int jobs = gpus->jobs[number_of(gpu)], other_jobs = gpus->jobs[number_of(than)];
    return jobs != other_jobs ? jobs < other_jobs : size_of(gpu) > size_of(than);
}

/* Among those that are smaller than `under`; 0 if there are too few. Ranks wait for each other in every step, so one
 * that had to take turns on its GPU would hold up all. */
static uint64_t choose(const Gpus *gpus, GpuNeed need, int64_t under) {
    int64_t bytes = size_max(1, attainable_bytes(gpus, need));
    uint64_t chosen = 0;
    for (int rank = 0; rank < need.count; rank++) {
        const json_t *best = NULL;
        for (size_t i = 0; i < json_array_size(listed_gpus(gpus)); i++) {
            const json_t *gpu = json_array_get(listed_gpus(gpus), i);
            bool is_taken = (chosen >> number_of(gpu) & 1) || (need.count > 1 && gpus->jobs[number_of(gpu)] > 0);
            if (is_taken || room_on(gpus, gpu) < bytes || size_of(gpu) >= under) continue;
            if (!best || is_better(gpus, gpu, best)) best = gpu;
        }
        if (!best) return 0;
        chosen |= UINT64_C(1) << number_of(best);
    }
    return chosen;
}

/* The size from which GPUs are kept for the first job; INT64_MAX unless it must wait. */
static int64_t awaited_bytes(const Gpus *gpus, GpuNeed first) {
    int64_t bytes = attainable_bytes(gpus, first);
    return first.count == 0 || bytes == 0 || choose(gpus, first, INT64_MAX) ? INT64_MAX : bytes;
}

GpuNeed gpus_offer(Gpus *gpus, GpuNeed first) {
    pthread_mutex_lock(&gpus->mutex);
    int64_t awaited = awaited_bytes(gpus, first);
    GpuNeed offer = awaited == INT64_MAX ? first : (GpuNeed){0, 1};
    for (size_t i = 0; awaited < INT64_MAX && i < json_array_size(listed_gpus(gpus)); i++) {
        const json_t *gpu = json_array_get(listed_gpus(gpus), i);
        if (size_of(gpu) < awaited) offer.bytes = size_max(offer.bytes, room_on(gpus, gpu));
    }
    pthread_mutex_unlock(&gpus->mutex);
    return offer;
}

static void count_grant(Gpus *gpus, GpuGrant grant, int sign) {
    for (int number = 0; number < MOST_GPUS; number++) {
        if (!(grant.numbers >> number & 1)) continue;
        gpus->jobs[number] += sign;
        gpus->reserved_bytes[number] += sign * grant.bytes;
    }
    if (grant.numbers) gpus->grant_count += sign;
}

GpuGrant gpus_acquire(Gpus *gpus, GpuNeed need, GpuNeed first) {
    pthread_mutex_lock(&gpus->mutex);
    probe_if_stale(gpus);
    GpuGrant grant = {gpus->is_probing, .bytes = need.count > 1 ? SIZE_HUGE : need.bytes};
    if (!grant.is_pending) grant.numbers = choose(gpus, need, awaited_bytes(gpus, first));
    count_grant(gpus, grant, 1);
    pthread_mutex_unlock(&gpus->mutex);
    return grant;
}

GpuGrant gpus_try_acquire(Gpus *gpus, int64_t bytes, GpuNeed first) {
    pthread_mutex_lock(&gpus->mutex);
    GpuGrant grant = {.bytes = bytes};
    if (!gpus->is_probing && count_as_large(gpus, bytes) > 0)
        grant.numbers = choose(gpus, (GpuNeed){bytes, 1}, awaited_bytes(gpus, first));
    count_grant(gpus, grant, 1);
    pthread_mutex_unlock(&gpus->mutex);
    return grant;
}

void gpus_release(Gpus *gpus, GpuGrant grant) {
    pthread_mutex_lock(&gpus->mutex);
    count_grant(gpus, grant, -1);
    pthread_mutex_unlock(&gpus->mutex);
}

json_t *gpu_grant_numbers(GpuGrant grant) {
    json_t *numbers = json_array();
    for (int number = 0; number < MOST_GPUS; number++)
        if (grant.numbers >> number & 1) json_array_append_new(numbers, json_integer(number));
    return numbers;
}
