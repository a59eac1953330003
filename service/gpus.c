#include "service/gpus.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"

#include <pthread.h>

static const double FRESH_SECONDS = 60;

enum { MOST_GPUS = 64 };

struct Gpus {
    GpuProbe probe;
    pthread_mutex_t mutex; /* for all below */
    pthread_cond_t has_surveyed;
    pthread_t surveyor;
    bool has_surveyor, is_surveying;
    json_t *survey;
    double surveyed_at;
    bool is_busy[MOST_GPUS];
    int busy_count;
};

Gpus *gpus_create(GpuProbe probe) {
    Gpus *gpus = memory_alloc(1, sizeof *gpus);
    *gpus = (Gpus){probe, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    return gpus;
}

void gpus_free(Gpus *gpus) {
    if (gpus->has_surveyor) pthread_join(gpus->surveyor, NULL);
    json_decref(gpus->survey);
    free(gpus);
}

static void *make_survey(void *context) {
    Gpus *gpus = context;
    json_t *survey = gpus->probe.survey(gpus->probe.context), *listed = json_object_get(survey, "gpus");
    for (size_t i = json_array_size(listed); i-- > 0;)
        if (json_integer_at(json_array_get(listed, i), "number") >= MOST_GPUS) json_array_remove(listed, i);
    pthread_mutex_lock(&gpus->mutex);
    json_decref(gpus->survey);
    gpus->survey = survey;
    gpus->surveyed_at = gpus->probe.clock();
    gpus->is_surveying = false;
    pthread_cond_broadcast(&gpus->has_surveyed);
    pthread_mutex_unlock(&gpus->mutex);
    gpus->probe.announce(gpus->probe.context);
    return NULL;
}

/* The next two run under the mutex. */

static void survey_if_stale(Gpus *gpus) {
    bool is_fresh = gpus->survey && gpus->probe.clock() < gpus->surveyed_at + FRESH_SECONDS;
    if (is_fresh || gpus->is_surveying || gpus->busy_count > 0) return;
    if (gpus->has_surveyor) pthread_join(gpus->surveyor, NULL);
    gpus->is_surveying = gpus->has_surveyor = pthread_create(&gpus->surveyor, NULL, make_survey, gpus) == 0;
}

/* NULL if there is none. */
static const json_t *roomiest(const Gpus *gpus, bool must_be_idle) {
    const json_t *listed = json_object_get(gpus->survey, "gpus"), *best = NULL;
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *gpu = json_array_get(listed, i);
        if (must_be_idle && gpus->is_busy[json_integer_at(gpu, "number")]) continue;
        if (!best || json_integer_at(gpu, "free_bytes") > json_integer_at(best, "free_bytes")) best = gpu;
    }
    return best;
}

json_t *gpus_describe(Gpus *gpus, bool is_for_job) {
    pthread_mutex_lock(&gpus->mutex);
    if (is_for_job || !roomiest(gpus, false)) survey_if_stale(gpus); /* a page that polls must not wake the GPUs */
    while (gpus->is_surveying && (is_for_job || !gpus->survey))
        pthread_cond_wait(&gpus->has_surveyed, &gpus->mutex);
    json_t *survey = json_deep_copy(gpus->survey), *listed = json_object_get(survey, "gpus");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        json_t *gpu = json_array_get(listed, i);
        json_object_set_new(gpu, "busy", json_boolean(gpus->is_busy[json_integer_at(gpu, "number")]));
    }
    pthread_mutex_unlock(&gpus->mutex);
    return survey;
}

int64_t gpus_room(Gpus *gpus) {
    pthread_mutex_lock(&gpus->mutex);
    const json_t *idle = roomiest(gpus, true), *any = roomiest(gpus, false);
    int64_t room = json_integer_at(idle, "free_bytes");
    if (!any || (idle && room == json_integer_at(any, "free_bytes"))) room = INT64_MAX;
    pthread_mutex_unlock(&gpus->mutex);
    return room;
}

int gpus_take(Gpus *gpus) {
    pthread_mutex_lock(&gpus->mutex);
    survey_if_stale(gpus);
    const json_t *best = roomiest(gpus, true);
    int number = gpus->is_surveying ? GPU_AWAITED : best ? (int)json_integer_at(best, "number") : NO_GPU;
    if (number >= 0) {
        gpus->is_busy[number] = true;
        gpus->busy_count++;
    }
    pthread_mutex_unlock(&gpus->mutex);
    return number;
}

void gpus_give_back(Gpus *gpus, int number) {
    if (number < 0) return;
    pthread_mutex_lock(&gpus->mutex);
    gpus->is_busy[number] = false;
    gpus->busy_count--;
    pthread_mutex_unlock(&gpus->mutex);
}
