#include "api/integrity.h"

#include "api/request.h"
#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "store/model_hashes.h"

#include <dirent.h>
#include <sys/stat.h>

enum { ALWAYS_VERIFIED_BYTES = 16 << 20 };

static const double VERIFIED_SECONDS = 60;

static void add_file(FileStats *stats, const struct stat *status) {
    if (!S_ISREG(status->st_mode)) return;
    stats->bytes += status->st_size;
    stats->changed_at = size_max(stats->changed_at, status->st_ctim.tv_sec * 1000000000 + status->st_ctim.tv_nsec);
}

FileStats file_stats(const char *path) {
    FileStats stats = {0};
    struct stat status;
    if (stat(path, &status) != 0) return stats;
    add_file(&stats, &status);
    DIR *folder = S_ISDIR(status.st_mode) ? opendir(path) : NULL;
    if (!folder) return stats;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0) add_file(&stats, &status);
    closedir(folder);
    return stats;
}

static bool was_verified(VerifiedDatasets *verified, const char *id, int64_t changed_at) {
    bool is_found = false;
    pthread_mutex_lock(&verified->mutex);
    for (size_t i = 0; i < COUNT_OF(verified->entries); i++) {
        const struct VerifiedDataset *entry = &verified->entries[i];
        is_found |=
            text_equals(entry->id.text, id) && entry->changed_at == changed_at && clock_seconds() < entry->expires_at;
    }
    pthread_mutex_unlock(&verified->mutex);
    return is_found;
}

Dataset *integrity_open_dataset(Request *request, const char *id, const char *folder) {
    VerifiedDatasets *verified = &request->api->verified_datasets;
    FileStats stats = file_stats(folder);
    if (was_verified(verified, id, stats.changed_at)) return dataset_open(folder, &request->error);
    Dataset *dataset = dataset_open_as(folder, NULL, NULL, &request->error);
    if (!dataset || stats.bytes <= ALWAYS_VERIFIED_BYTES) return dataset;
    pthread_mutex_lock(&verified->mutex);
    verified->entries[verified->next++ % COUNT_OF(verified->entries)] =
        (struct VerifiedDataset){id_from_text(id), stats.changed_at, clock_seconds() + VERIFIED_SECONDS};
    pthread_mutex_unlock(&verified->mutex);
    return dataset;
}

static void report_damaged_model(Error *error, const char *cause) {
    error_set(error, ERROR_INTERNAL, "damaged_model", "the stored model is damaged; restore it from a backup (%s)",
              cause);
}

Model *integrity_load_model(const char *path, Error *error) {
    Error fault = {0};
    Model *model = model_load(path, &fault);
    if (fault.kind == ERROR_INVALID && !text_equals(fault.code, "newer_format"))
        report_damaged_model(error, fault.detail);
    if (!error_is_set(error)) *error = fault;
    return model;
}

bool integrity_verify_upload(Store *store, const char *id, Error *error) {
    Error fault = {0};
    model_hash_verify(store, id, store_model_file(store, id).text, &fault);
    if (fault.kind == ERROR_INVALID) report_damaged_model(error, fault.detail);
    if (!error_is_set(error)) *error = fault;
    return !error_is_set(error);
}

json_t *integrity_run_model_task(Request *request, json_t *task) {
    Path file = store_model_file(request->store, request->resource_id.text);
    json_object_set_new(task, "model", json_string_nocheck(file.text));
    integrity_verify_upload(request->store, request->resource_id.text, &request->error);
    return request_run_task(request, task);
}
