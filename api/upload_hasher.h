/* A thread that hashes a large upload while it is still arriving, and has the kernel start writing it to disk, so that
 * little of either is left to do when the last byte is in. */
#pragma once

#include "engine/base/error.h"
#include "engine/base/sha256.h"

#include <stdint.h>

typedef struct UploadHasher UploadHasher;

/* NULL if the system has no thread or descriptor to spare. */
UploadHasher *upload_hasher_start(const char *path);
/* Tells it that the file's first `bytes` are written. */
void upload_hasher_advance(UploadHasher *hasher, int64_t bytes);
/* Tells it that all is written. It then saves the hash in this dataset's folder, while the caller has the file parsed.
 */
void upload_hasher_save_in(UploadHasher *hasher, const char *folder);
/* Waits for that, and gives the SHA-256. The file may have been renamed. */
bool upload_hasher_finish(UploadHasher *hasher, char sha256[SHA256_TEXT_SIZE], Error *error);
/* NULL is allowed. */
void upload_hasher_free(UploadHasher *hasher);
