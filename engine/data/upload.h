/* Keeps the uploaded files in a dataset's folder, so that they can be read again for another model. A second thread
 * hashes and syncs them while the readers parse them. */
#pragma once

#include "engine/base/files.h"
#include "engine/base/sha256.h"
#include "engine/data/dataset.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    const DataSource *sources;
    int source_count;
    bool needs_hash;
    char sha256[SHA256_TEXT_SIZE]; /* of all sources, one after the other; empty if it is not needed */
    pthread_t thread;
    bool has_thread;
    atomic_bool is_abandoned;
    Error error;
} Upload;

void upload_begin(Upload *upload, const DataSource *sources, int source_count, bool needs_hash);
/* Waits for the thread, and moves the sources into the folder, which the caller then syncs. With a NULL folder it stops
 * the thread, moves nothing and returns false. */
bool upload_finish(Upload *upload, const char *folder, Error *error);
Path upload_path(const char *folder, int index);
/* Hashes the sources in a folder, and compares that with what dataset_save_sha256() recorded there. */
bool upload_verify(const char *folder, int source_count, char sha256[SHA256_TEXT_SIZE], Error *error);
