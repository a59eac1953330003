#include "api/body.h"
#include "api/limits.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"

enum { FIELD_BYTES = 16 << 10, FILE_NAME_BYTES = 256 };

static bool refuse_file_name(const char *text, size_t length, Error *error) {
    static const char *const ENDINGS[] = {".csv",  ".tsv", ".txt",  ".json",    ".jsonl", ".xlsx",   ".zip", ".tar",
                                          ".gz",   ".npy", ".npz",  ".png",     ".jpg",   ".jpeg",   ".xls", ".webp",
                                          ".heic", ".tif", ".tiff", ".parquet", ".arrow", ".feather"};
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

static json_t *parse_json(Body *body, const char *text, size_t length) {
    if (refuse_file_name(text, length, body->error)) return NULL;
    int64_t nodes = length > LIMIT_UNBUDGETED_BYTES ? json_count_nodes(text, length) : 0;
    /* A document that no budget could hold is left to json_parse, which refuses it for good. */
    if (nodes == 0 || nodes > JSON_MAX_NODES || reservation_add(&body->json_nodes, nodes))
        return json_parse(text, length, body->error);
    error_set(body->error, ERROR_BUSY, "too_much_json",
              "other large JSON bodies are being read, and together they may have %d nodes: try again",
              LIMIT_JSON_NODES_IN_FLIGHT);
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
    json_t *value = parse_json(body, mapping.bytes, (size_t)mapping.length);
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
    return parse_json(body, buffer_text(&body->memory), body->memory.length);
}
