#include "service/hub.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/transfer.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha2.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OK = 200, PARTIAL = 206, UNAUTHORIZED = 401, FORBIDDEN = 403, NOT_FOUND = 404, PAST_THE_END = 416 };
enum { MOST_ATTEMPTS = 4, STALLED_SECONDS = 300, TAG_SIZE = 128 };

static const char *variable_or(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

bool hub_open(Hub *hub, const char *name, Error *error) {
    *hub = (Hub){name, variable_or("HF_ENDPOINT", "https://huggingface.co"), .lock = -1};
    if (fnmatch("?([[:alnum:]]*([[:alnum:]._-])/)[[:alnum:]]*([[:alnum:]._-])", name, FNM_EXTMATCH) != 0)
        return error_set(error, ERROR_INVALID, "usage", "\"%.200s\" is no name of a model, as facebook/dinov2-small is",
                         name);
    Path usual = path_format("%s/.cache", variable_or("HOME", "."));
    hub->folder = path_format("%s/traind/%s", variable_or("XDG_CACHE_HOME", usual.text), name);
    if (!folder_create(hub->folder.text, error)) return false;
    hub->lock = open(hub->folder.text, O_RDONLY | O_CLOEXEC);
    return (hub->lock >= 0 && flock(hub->lock, LOCK_EX) == 0) ||
           error_from_errno(error, "cannot lock %s", hub->folder.text);
}

void hub_close(Hub *hub) {
    if (hub->lock >= 0) close(hub->lock);
}

Path hub_path(const Hub *hub, const char *file) {
    return path_format("%s/%s", hub->folder.text, file);
}

typedef struct {
    Transfer transfer;
    int descriptor;
    bool has_begun, is_redirected;
    char tag[TAG_SIZE]; /* the hub's ETag, which is a checksum */
    char commit[TAG_SIZE];
    Error fault; /* of the disk */
} Download;

/* Without its quotes, and without the W/ of a weak tag. */
static void take_header(const char *line, const char *name, char value[TAG_SIZE]) {
    if (strncasecmp(line, name, strlen(name)) != 0) return;
    line += strlen(name);
    line += strspn(line, " W/\"");
    snprintf(value, TAG_SIZE, "%.*s", (int)strcspn(line, "\"\r\n"), line);
}

/* A large file is behind a redirect, which has its checksum. The other host's own ETag is none. */
static size_t read_header(char *bytes, size_t size, size_t count, void *context) {
    Download *download = context;
    SCOPED char *line = memory_alloc(size * count + 1, 1);
    memcpy(line, bytes, size * count);
    download->is_redirected |= transfer_status(&download->transfer) / 100 == 3;
    take_header(line, "x-linked-etag:", download->tag);
    if (!download->is_redirected && !*download->tag) take_header(line, "etag:", download->tag);
    take_header(line, "x-repo-commit:", download->commit);
    return size * count;
}

/* A server may answer a range with the whole file. */
static size_t write_body(char *bytes, size_t size, size_t count, void *context) {
    Download *download = context;
    long status = transfer_status(&download->transfer);
    if (status != OK && status != PARTIAL) return size * count;
    if (status == OK) download->transfer.earlier_bytes = 0;
    if (!download->has_begun && ftruncate(download->descriptor, download->transfer.earlier_bytes) != 0)
        error_from_errno(&download->fault, "cannot write a download");
    download->has_begun = true;
    return !error_is_set(&download->fault) &&
                   file_write_all(download->descriptor, bytes, size * count, &download->fault)
               ? size * count
               : 0;
}

/* The last byte that is there is asked for again, so that a whole file is no special case. */
static long request_rest(const Hub *hub, const char *file, Download *download, Error *error) {
    int64_t start = size_max(0, lseek(download->descriptor, 0, SEEK_END) - 1);
    Path url = path_format("%s/%s/resolve/main/%s", hub->endpoint, hub->name, file);
    Transfer *transfer = &download->transfer;
    transfer_begin(transfer, url.text, getenv("HF_TOKEN"));
    transfer->title = file;
    transfer->earlier_bytes = start;
    if (start > 0) curl.easy_setopt(transfer->handle, CURLOPT_RANGE, path_format("%lld-", (long long)start).text);
    curl.easy_setopt(transfer->handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl.easy_setopt(transfer->handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl.easy_setopt(transfer->handle, CURLOPT_LOW_SPEED_TIME, (long)STALLED_SECONDS);
    curl.easy_setopt(transfer->handle, CURLOPT_HEADERFUNCTION, read_header);
    curl.easy_setopt(transfer->handle, CURLOPT_HEADERDATA, download);
    curl.easy_setopt(transfer->handle, CURLOPT_WRITEFUNCTION, write_body);
    curl.easy_setopt(transfer->handle, CURLOPT_WRITEDATA, download);
    return transfer_finish(transfer, error);
}

/* A large file's tag is its SHA-256, and a small one's is git's SHA-1 of it. NULL for a tag that is neither. */
static const struct nettle_hash *hash_behind(const char *tag) {
    if (tag[strspn(tag, "0123456789abcdef")]) return NULL;
    if (strlen(tag) == 2 * nettle_sha256.digest_size) return &nettle_sha256;
    return strlen(tag) == 2 * nettle_sha1.digest_size ? &nettle_sha1 : NULL;
}

static bool has_checksum(const char *path, const struct nettle_hash *hash, const char *tag) {
    Mapping content;
    if (!mapping_open(&content, path, &(Error){0})) return false;
    SCOPED void *context = memory_alloc(hash->context_size, 1);
    Path header = path_format("blob %lld", (long long)content.length);
    uint8_t digest[SHA256_DIGEST_SIZE];
    char text[2 * SHA256_DIGEST_SIZE + 1] = "";
    hash->init(context);
    if (hash == &nettle_sha1) hash->update(context, strlen(header.text) + 1, (const uint8_t *)header.text);
    if (content.length > 0) hash->update(context, (size_t)content.length, (const uint8_t *)content.bytes);
    hash->digest(context, hash->digest_size, digest);
    base16_encode_update(text, hash->digest_size, digest);
    mapping_close(&content);
    return text_equals(text, tag);
}

typedef enum { FETCHED, ABSENT, MAY_RETRY, REFUSED } Attempt;

/* With no checksum, nothing shows that the parts of a file are of one version. */
static Attempt check_download(Hub *hub, const char *file, const Download *download, long status, Error *error) {
    const struct nettle_hash *hash = hash_behind(download->tag);
    Path path = hub_path(hub, file);
    if (status == PAST_THE_END || (hash ? !has_checksum(path.text, hash, download->tag) : status == PARTIAL)) {
        path_discard(path.text);
        error_set(error, ERROR_INVALID, "wrong_checksum", "%s does not match the hub's checksum", file);
        return MAY_RETRY;
    }
    if (*hub->commit && *download->commit && !text_equals(hub->commit, download->commit)) {
        error_set(error, ERROR_CONFLICT, "model_changed", "%s changed while it was downloaded; pull it again",
                  hub->name);
        return REFUSED;
    }
    if (*download->commit) memcpy(hub->commit, download->commit, sizeof hub->commit);
    return FETCHED;
}

static Attempt attempt_fetch(Hub *hub, const char *file, Error *error) {
    Path path = hub_path(hub, file), parent = path;
    if (!folder_create(dirname(parent.text), error)) return REFUSED;
    Download download = {.descriptor = open(path.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)};
    if (download.descriptor < 0) error_from_errno(&download.fault, "cannot write %s", path.text);
    long status = download.descriptor >= 0 ? request_rest(hub, file, &download, error) : 0;
    if (download.descriptor >= 0) close(download.descriptor);
    if (error_is_set(&download.fault)) {
        *error = download.fault;
        return REFUSED;
    }
    if (status == OK || status == PARTIAL || status == PAST_THE_END)
        return check_download(hub, file, &download, status, error);
    if (status == NOT_FOUND) return ABSENT;
    if (status == UNAUTHORIZED || status == FORBIDDEN)
        error_set(error, ERROR_INVALID, "hub_refused",
                  "the hub refuses %s (%ld): check the name, and for a private or gated model set HF_TOKEN", hub->name,
                  status);
    error_set(error, ERROR_BUSY, "hub_failed", "the hub answered %ld for %s; try again later", status, file);
    return status == 0 && download.has_begun ? MAY_RETRY : REFUSED;
}

bool hub_fetch(Hub *hub, const char *file, Error *error) {
    Attempt attempt = error_is_set(error) ? REFUSED : MAY_RETRY;
    for (int count = 0; count < MOST_ATTEMPTS && attempt == MAY_RETRY; count++) {
        *error = (Error){0};
        attempt = attempt_fetch(hub, file, error);
    }
    return attempt == FETCHED;
}
