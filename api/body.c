#include "api/body.h"

#include "api/limits.h"
#include "engine/base/memory.h"
#include "store/reclaim.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* The buffer of a body that the budget has room for, and how often the disk's room is checked. */
enum { MEMORY_BYTES = 256 << 10, STEP_BYTES = 4 << 20 };

const char *body_folder(Body *body) {
    if (body->folder) return body->folder;
    body->folder =
        memory_copy_text(path_format("%s/%s", store_scratch_folder(body->options.store).text, id_create("").text).text);
    folder_create(body->folder, body->error);
    return body->folder;
}

static void hash_bytes(Body *body, const void *bytes, size_t length) {
    if (body->fingerprint) sha256_add(body->fingerprint, bytes, length);
}

/* A hasher costs a thread, so a body that is outside the budget gets none. */
static bool may_start_hasher(const Body *body) {
    for (int i = 0; i < body->file_count; i++)
        if (body->files[i].hasher) return false;
    return body->options.is_kept && body->buffer_bytes.bytes > 0;
}

static void flush_file(Body *body) {
    BodyFile *file = &body->files[body->file_count - 1];
    if (file->bytes % STEP_BYTES == 0) store_require_room(body->options.store, 0, body->error);
    if (!error_is_set(body->error))
        file_write_all(body->descriptor, body->memory.bytes, body->memory.length, body->error);
    buffer_clear(&body->memory);
    if (error_is_set(body->error)) return;
    if (file->bytes == STEP_BYTES && may_start_hasher(body)) file->hasher = upload_hasher_start(file->path);
    if (file->hasher && file->bytes % STEP_BYTES == 0) upload_hasher_advance(file->hasher, file->bytes);
}

static void close_file(Body *body) {
    if (body->file_count == 0 || body->descriptor < 0) return;
    const BodyFile *file = &body->files[body->file_count - 1];
    if (body->memory.length > 0) flush_file(body);
    if (file->hasher && !error_is_set(body->error)) upload_hasher_advance(file->hasher, file->bytes);
    if (close(body->descriptor) != 0) error_from_errno(body->error, "cannot store the request's body");
    body->descriptor = -1;
}

static void open_file(Body *body, const PartHeader *header) {
    close_file(body);
    Path path = path_format("%s/part-%d", body_folder(body), body->file_count);
    body->files = memory_resize(body->files, (size_t)body->file_count + 1, sizeof *body->files);
    body->files[body->file_count++] = (BodyFile){*header, memory_copy_text(path.text), 0};
    body->descriptor = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (body->descriptor < 0) error_from_errno(body->error, "cannot store the request's body");
}

/* Pieces arrive in small, uneven sizes. They are gathered first, as large aligned writes cost the kernel less. */
static void write_file(Body *body, const char *bytes, size_t length) {
    for (size_t done = 0, step; done < length && !error_is_set(body->error); done += step) {
        step = (size_t)size_min((int64_t)(length - done), (int64_t)(body->memory.limit - body->memory.length));
        if (!buffer_append(&body->memory, bytes + done, step))
            error_set(body->error, ERROR_INTERNAL, "out_of_memory", "there is no memory for the request's body");
        body->files[body->file_count - 1].bytes += (int64_t)step;
        if (body->memory.length == body->memory.limit) flush_file(body);
    }
}

static void begin_part(void *context, const PartHeader *header) {
    Body *body = context;
    if (body->file_count == LIMIT_FORM_PARTS) {
        error_set(body->error, ERROR_TOO_LARGE, "too_many_parts", "a form has at most %d parts", LIMIT_FORM_PARTS);
        return;
    }
    if (body->file_count > 0) hash_bytes(body, &body->files[body->file_count - 1].bytes, sizeof(int64_t));
    hash_bytes(body, header->name, strlen(header->name) + 1);
    open_file(body, header);
}

static void write_part(void *context, const char *bytes, size_t length) {
    hash_bytes(context, bytes, length);
    write_file(context, bytes, length);
}

void body_begin(Body *body, BodyOptions options, const char *fingerprint_prefix, Error *error) {
    *body = (Body){options, error, .memory = {.limit = LIMIT_UNBUDGETED_BYTES},
                   .buffer_bytes = {&options.budgets->buffer_bytes}, .json_nodes = {&options.budgets->json_nodes}};
    if (fingerprint_prefix) {
        body->fingerprint = sha256_create();
        hash_bytes(body, fingerprint_prefix, strlen(fingerprint_prefix) + 1);
    }
    body->is_form = multipart_is_form(options.content_type);
    if (body->is_form)
        multipart_begin(&body->form, options.content_type, (PartSink){body, begin_part, write_part}, error);
}

static bool require_within_limit(Body *body, int64_t bytes) {
    if (bytes <= body->options.limit) return true;
    return error_set(body->error, ERROR_TOO_LARGE, "body_too_large", "this request's body may have at most %lld bytes",
                     (long long)body->options.limit);
}

void body_expect(Body *body, int64_t bytes) {
    if (require_within_limit(body, bytes) && bytes > MEMORY_BYTES)
        store_require_room(body->options.store, bytes, body->error);
}

static void spill(Body *body) {
    if (body->file_count > 0) return;
    open_file(body, &(PartHeader){0});
    body->files[0].bytes = (int64_t)body->memory.length;
}

void body_feed(Body *body, const char *bytes, size_t length) {
    /* The buffer's size is settled once, before anything is flushed, so that all writes stay aligned. */
    bool outgrows_buffer =
        body->bytes <= LIMIT_UNBUDGETED_BYTES && body->bytes + (int64_t)length > LIMIT_UNBUDGETED_BYTES;
    if (outgrows_buffer && reservation_add(&body->buffer_bytes, MEMORY_BYTES)) body->memory.limit = MEMORY_BYTES;
    body->bytes += (int64_t)length;
    if (error_is_set(body->error) || !require_within_limit(body, body->bytes)) return;
    if (body->is_form) {
        multipart_feed(&body->form, bytes, length);
        return;
    }
    hash_bytes(body, bytes, length);
    if (body->bytes <= (int64_t)body->memory.limit && buffer_append(&body->memory, bytes, length)) return;
    spill(body);
    write_file(body, bytes, length);
}

void body_end(Body *body, RequestKey *key) {
    close_file(body);
    if (body->is_form && multipart_end(&body->form) && body->file_count == 0)
        error_set(body->error, ERROR_INVALID, "empty_form", "the form has no parts");
    if (body->fingerprint) sha256_finish(body->fingerprint, key->fingerprint);
}

bool body_to_file(Body *body) {
    spill(body);
    close_file(body);
    return !error_is_set(body->error);
}

void body_free(Body *body) {
    Error ignored = {0};
    body->error = &ignored;
    buffer_free(&body->memory);
    close_file(body);
    for (int i = 0; i < body->file_count; i++) {
        upload_hasher_free(body->files[i].hasher);
        free(body->files[i].path);
    }
    free(body->files);
    multipart_free(&body->form);
    sha256_free(body->fingerprint);
    if (body->folder) reclaim_remove(body->folder, &ignored);
    free(body->folder);
    reservation_release(&body->buffer_bytes);
    reservation_release(&body->json_nodes);
    *body = (Body){0};
}
