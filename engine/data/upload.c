#include "engine/data/upload.h"

#include "engine/base/memory.h"
#include "engine/data/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { STEP_BYTES = 256 << 10 };

Path upload_path(const char *folder, int index) {
    return path_format("%s/source-%d", folder, index + 1);
}

static Path sha256_path(const char *folder) {
    return path_format("%s/sha256", folder);
}

bool dataset_save_sha256(const char *folder, const char *sha256, Error *error) {
    return file_save(sha256_path(folder).text, sha256, strlen(sha256), error);
}

static void hash_file(const char *path, Sha256 *hash, Error *error) {
    Blob blob;
    blob_open(&blob, path, error);
    for (Span rest = blob.span; rest.length > 0; blob_release(&blob, rest.bytes)) {
        Span step = span_first(rest, STEP_BYTES);
        sha256_add(hash, step.bytes, (size_t)step.length);
        rest = span_after(rest, step.length);
    }
    blob_close(&blob);
}

bool upload_verify(const char *folder, int source_count, char sha256[SHA256_TEXT_SIZE], Error *error) {
    Error fault = {0};
    Sha256 *hash = sha256_create();
    for (int i = 0; i < source_count; i++)
        hash_file(upload_path(folder, i).text, hash, &fault);
    sha256_finish(hash, sha256);
    sha256_free(hash);
    Blob recorded;
    bool is_intact =
        blob_open(&recorded, sha256_path(folder).text, &fault) && span_equals(recorded.span, span_of(sha256));
    blob_close(&recorded);
    if (error_is_set(&fault) && fault.kind != ERROR_NOT_FOUND)
        return error_set(error, fault.kind, fault.code, "%s", fault.detail);
    return is_intact || error_set(error, ERROR_INTERNAL, "damaged_dataset",
                                  "the stored dataset is damaged in its uploaded file, which no longer matches its "
                                  "sha256; upload it again");
}

static bool hash_and_sync(Upload *upload, int descriptor, Sha256 *hash) {
    if (!upload->needs_hash) return fsync(descriptor) == 0;
    sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE); /* lets the disk work while we hash */
    char *step = memory_alloc(STEP_BYTES, 1);
    ssize_t length = 1;
    while (!upload->is_abandoned && (length > 0 || (length < 0 && errno == EINTR)))
        if ((length = read(descriptor, step, STEP_BYTES)) > 0) sha256_add(hash, step, (size_t)length);
    free(step);
    return upload->is_abandoned || (length == 0 && fsync(descriptor) == 0);
}

static void *secure_sources(void *argument) {
    Upload *upload = argument;
    Sha256 *hash = sha256_create();
    for (int i = 0; i < upload->source_count; i++) {
        int descriptor = open(upload->sources[i].path, O_RDONLY | O_CLOEXEC);
        if (descriptor < 0 || !hash_and_sync(upload, descriptor, hash))
            error_from_errno(&upload->error, "cannot keep the uploaded file");
        if (descriptor >= 0) close(descriptor);
    }
    if (upload->needs_hash) sha256_finish(hash, upload->sha256);
    sha256_free(hash);
    return NULL;
}

void upload_begin(Upload *upload, const DataSource *sources, int source_count, bool needs_hash) {
    *upload = (Upload){.sources = sources, .source_count = source_count, .needs_hash = needs_hash};
    upload->has_thread = pthread_create(&upload->thread, NULL, secure_sources, upload) == 0;
}

bool upload_finish(Upload *upload, const char *folder, Error *error) {
    upload->is_abandoned = !folder;
    if (upload->has_thread)
        pthread_join(upload->thread, NULL);
    else
        secure_sources(upload);
    if (!folder) return false;
    if (error_is_set(&upload->error))
        return error_set(error, upload->error.kind, upload->error.code, "%s", upload->error.detail);
    for (int i = 0; i < upload->source_count; i++)
        if (rename(upload->sources[i].path, upload_path(folder, i).text) != 0)
            return error_from_errno(error, "cannot move the uploaded file");
    return true;
}
