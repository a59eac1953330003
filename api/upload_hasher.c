#include "api/upload_hasher.h"

#include "engine/base/files.h"
#include "engine/base/memory.h"
#include "engine/data/dataset.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

enum { STEP_BYTES = 128 << 10, WRITE_BACK_BYTES = 4 << 20 };

struct UploadHasher {
    int descriptor;
    Sha256 *hash;
    char sha256[SHA256_TEXT_SIZE];
    pthread_t thread;
    bool is_running;
    Error error;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t has_changed;
    int64_t written;
    bool is_ending;
    Path folder; /* is set once, before `is_ending`; empty if the hash is not wanted */
};

static bool hash_step(UploadHasher *hasher, int64_t *done, int64_t written, char *step) {
    ssize_t length = pread(hasher->descriptor, step, (size_t)size_min(written - *done, STEP_BYTES), *done);
    if (length < 0 && errno == EINTR) return true;
    if (length == 0) errno = EIO;
    if (length <= 0) return error_from_errno(&hasher->error, "cannot read the request's body");
    sha256_add(hasher->hash, step, (size_t)length);
    *done += length;
    return true;
}

/* Waits until more than `done` bytes are written, or the upload has ended. Returns how many are written. */
static int64_t await_more(UploadHasher *hasher, int64_t done) {
    pthread_mutex_lock(&hasher->lock);
    while (hasher->written <= done && !hasher->is_ending)
        pthread_cond_wait(&hasher->has_changed, &hasher->lock);
    int64_t written = hasher->written;
    pthread_mutex_unlock(&hasher->lock);
    return written;
}

static void *hash_file(void *argument) {
    UploadHasher *hasher = argument;
    char *step = memory_alloc(STEP_BYTES, 1);
    for (int64_t done = 0, written_back = 0, written; (written = await_more(hasher, done)) > done;) {
        if (written - written_back >= WRITE_BACK_BYTES) {
            sync_file_range(hasher->descriptor, written_back, written - written_back, SYNC_FILE_RANGE_WRITE);
            written_back = written;
        }
        if (!hash_step(hasher, &done, written, step)) break;
    }
    free(step);
    if (error_is_set(&hasher->error) || !*hasher->folder.text) return NULL;
    sha256_finish(hasher->hash, hasher->sha256);
    if (folder_create(hasher->folder.text, &hasher->error))
        dataset_save_sha256(hasher->folder.text, hasher->sha256, &hasher->error);
    return NULL;
}

UploadHasher *upload_hasher_start(const char *path) {
    UploadHasher *hasher = memory_alloc(1, sizeof *hasher);
    *hasher = (UploadHasher){.descriptor = open(path, O_RDONLY | O_CLOEXEC),
                             .hash = sha256_create(),
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .has_changed = PTHREAD_COND_INITIALIZER};
    hasher->is_running = hasher->descriptor >= 0 && pthread_create(&hasher->thread, NULL, hash_file, hasher) == 0;
    if (hasher->is_running) return hasher;
    upload_hasher_free(hasher);
    return NULL;
}

void upload_hasher_advance(UploadHasher *hasher, int64_t bytes) {
    pthread_mutex_lock(&hasher->lock);
    hasher->written = bytes;
    pthread_cond_signal(&hasher->has_changed);
    pthread_mutex_unlock(&hasher->lock);
}

void upload_hasher_save_in(UploadHasher *hasher, const char *folder) {
    pthread_mutex_lock(&hasher->lock);
    hasher->folder = path_format("%s", folder);
    hasher->is_ending = true;
    pthread_cond_signal(&hasher->has_changed);
    pthread_mutex_unlock(&hasher->lock);
}

static void join(UploadHasher *hasher) {
    if (hasher->is_running) pthread_join(hasher->thread, NULL);
    hasher->is_running = false;
}

bool upload_hasher_finish(UploadHasher *hasher, char sha256[SHA256_TEXT_SIZE], Error *error) {
    join(hasher);
    if (!error_is_set(error)) *error = hasher->error;
    memcpy(sha256, hasher->sha256, SHA256_TEXT_SIZE);
    return !error_is_set(error);
}

void upload_hasher_free(UploadHasher *hasher) {
    if (!hasher) return;
    pthread_mutex_lock(&hasher->lock);
    hasher->written = 0;
    hasher->is_ending = true;
    pthread_cond_signal(&hasher->has_changed);
    pthread_mutex_unlock(&hasher->lock);
    join(hasher);
    sha256_free(hasher->hash);
    if (hasher->descriptor >= 0) close(hasher->descriptor);
    free(hasher);
}
