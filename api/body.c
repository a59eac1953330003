#include "api/body.h"

#include "api/limits.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { MEMORY_BYTES = 256 << 10, FIELD_BYTES = 16 << 10, STEP_BYTES = 4 << 20, FILE_NAME_BYTES = 256 };

const char *body_folder(Body *body) {
    if (body->folder) return body->folder;
    body->folder =
        memory_copy_text(path_format("%s/%s", store_scratch_folder(body->store).text, id_create("").text).text);
    folder_create(body->folder, body->error);
    return body->folder;
}

static void hash_bytes(Body *body, const void *bytes, size_t length) {
    if (body->hash) sha256_add(body->hash, bytes, length);
}

static bool has_follower(const Body *body) {
    for (int i = 0; i < body->file_count; i++)
        if (body->files[i].follower) return true;
    return false;
}

static void flush_file(Body *body) {
    BodyFile *file = &body->files[body->file_count - 1];
    if (file->bytes % STEP_BYTES == 0) store_require_room(body->store, 0, body->error);
    if (!error_is_set(body->error))
        file_write_all(body->descriptor, body->memory.bytes, body->memory.length, body->error);
    buffer_clear(&body->memory);
    if (error_is_set(body->error)) return;
    if (file->bytes == STEP_BYTES && body->is_kept && !has_follower(body)) file->follower = follower_start(file->path);
    if (file->follower && file->bytes % STEP_BYTES == 0) follower_allow(file->follower, file->bytes);
}

static void close_file(Body *body) {
    if (body->file_count == 0 || body->descriptor < 0) return;
    const BodyFile *file = &body->files[body->file_count - 1];
    if (body->memory.length > 0) flush_file(body);
    if (file->follower && !error_is_set(body->error)) follower_allow(file->follower, file->bytes);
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

/* The pieces that arrive are small and uneven. The system takes large, aligned ones with much less work. */
static void write_file(Body *body, const char *bytes, size_t length) {
    for (size_t done = 0, step; done < length && !error_is_set(body->error); done += step) {
        step = (size_t)size_min((int64_t)(length - done), MEMORY_BYTES - (int64_t)body->memory.length);
        if (!buffer_append(&body->memory, bytes + done, step))
            error_set(body->error, ERROR_INTERNAL, "out_of_memory", "there is no memory for the request's body");
        body->files[body->file_count - 1].bytes += (int64_t)step;
        if (body->memory.length == MEMORY_BYTES) flush_file(body);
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

void body_begin(Body *body, Store *store, const char *content_type, int64_t limit, const char *purpose, Error *error) {
    *body = (Body){.store = store, .error = error, .limit = limit, .memory = {.limit = MEMORY_BYTES}};
    if (purpose) body->hash = sha256_create();
    if (purpose) hash_bytes(body, purpose, strlen(purpose) + 1);
    body->is_form = multipart_is_form(content_type);
    if (body->is_form) multipart_begin(&body->form, content_type, (PartSink){body, begin_part, write_part}, error);
}

static bool require_within_limit(Body *body, int64_t bytes) {
    if (bytes <= body->limit) return true;
    return error_set(body->error, ERROR_TOO_LARGE, "body_too_large", "this request's body may have at most %lld bytes",
                     (long long)body->limit);
}

void body_expect(Body *body, int64_t bytes) {
    if (require_within_limit(body, bytes) && bytes > MEMORY_BYTES) store_require_room(body->store, bytes, body->error);
}

static void spill(Body *body) {
    if (body->file_count > 0) return;
    open_file(body, &(PartHeader){0});
    body->files[0].bytes = (int64_t)body->memory.length;
}

void body_feed(Body *body, const char *bytes, size_t length) {
    body->bytes += (int64_t)length;
    if (error_is_set(body->error) || !require_within_limit(body, body->bytes)) return;
    if (body->is_form) {
        multipart_feed(&body->form, bytes, length);
        return;
    }
    hash_bytes(body, bytes, length);
    if (body->bytes <= MEMORY_BYTES && buffer_append(&body->memory, bytes, length)) return;
    spill(body);
    write_file(body, bytes, length);
}

void body_end(Body *body, RequestKey *key) {
    close_file(body);
    if (body->is_form && multipart_end(&body->form) && body->file_count == 0)
        error_set(body->error, ERROR_INVALID, "empty_form", "the form has no parts");
    if (body->hash) sha256_finish(body->hash, key->fingerprint);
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
        follower_free(body->files[i].follower);
        free(body->files[i].path);
    }
    free(body->files);
    multipart_free(&body->form);
    sha256_free(body->hash);
    if (body->folder) path_remove(body->folder, &ignored);
    free(body->folder);
    *body = (Body){0};
}

static bool is_deeper_than(const json_t *value, int depth) {
    const char *key;
    json_t *member;
    if (!json_is_array(value) && !json_is_object(value)) return false;
    if (depth == 0) return true;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (is_deeper_than(json_array_get(value, i), depth - 1)) return true;
    json_object_foreach ((json_t *)value, key, member)
        if (is_deeper_than(member, depth - 1)) return true;
    return false;
}

/* What curl sends when the @ is forgotten. */
static bool refuse_file_name(const char *text, size_t length, Error *error) {
    static const char *const ENDINGS[] = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".zip",
                                          ".tar", ".gz",  ".npy", ".npz",  ".png",   ".jpg",  ".jpeg"};
    if (length == 0 || length >= FILE_NAME_BYTES) return false;
    char name[FILE_NAME_BYTES];
    snprintf(name, sizeof name, "%.*s", (int)length, text);
    if (strcspn(name, ",;\t\r\n\"") != length) return false;
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++) {
        if (!text_equals(strrchr(name, '.'), ENDINGS[i])) continue;
        error_set(error, ERROR_INVALID, "file_name_only",
                  "\"%s\" is the name of a file, not its content; with curl, put an @ before it", name);
        return true;
    }
    return false;
}

void body_refuse_file_name(Body *body, const BodyFile *file) {
    Mapping mapping;
    if (error_is_set(body->error) || file->bytes >= FILE_NAME_BYTES || !mapping_open(&mapping, file->path, body->error))
        return;
    refuse_file_name(mapping.bytes, (size_t)mapping.length, body->error);
    mapping_close(&mapping);
}

json_t *body_parse_json(const char *text, size_t length, Error *error) {
    if (refuse_file_name(text, length, error)) return NULL;
    json_t *value = json_parse(text, length, error);
    if (!is_deeper_than(value, LIMIT_JSON_DEPTH)) return value;
    json_decref(value);
    error_set(error, ERROR_MALFORMED, "json_too_deep", "JSON may nest at most %d levels", LIMIT_JSON_DEPTH);
    return NULL;
}

static bool map_file(Body *body, const BodyFile *file, int limit, Mapping *mapping) {
    if (file->bytes <= limit) return mapping_open(mapping, file->path, body->error);
    error_set(body->error, ERROR_TOO_LARGE, "body_too_large", "%s may have at most %d bytes",
              *file->header.name ? file->header.name : "JSON", limit);
    return false;
}

json_t *body_file_json(Body *body, const BodyFile *file) {
    Mapping mapping = {0};
    if (!map_file(body, file, LIMIT_JSON_BYTES, &mapping)) return NULL;
    json_t *value = body_parse_json(mapping.bytes, (size_t)mapping.length, body->error);
    mapping_close(&mapping);
    return value;
}

json_t *body_file_text(Body *body, const BodyFile *file) {
    Mapping mapping = {0};
    if (!map_file(body, file, FIELD_BYTES, &mapping)) return NULL;
    size_t length = (size_t)mapping.length;
    json_t *text = memchr(mapping.bytes, '\0', length) ? NULL : json_stringn(mapping.bytes, length);
    mapping_close(&mapping);
    if (!text) error_set(body->error, ERROR_MALFORMED, "invalid_text", "%s is not UTF-8 text", file->header.name);
    return text;
}

json_t *body_json(Body *body) {
    if (body->is_form) {
        error_set(body->error, ERROR_MALFORMED, "invalid_json", "this route takes JSON, not a multipart form");
        return NULL;
    }
    if (body->file_count > 0) return body_file_json(body, &body->files[0]);
    return body_parse_json(buffer_text(&body->memory), body->memory.length, body->error);
}
