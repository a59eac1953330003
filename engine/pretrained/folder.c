#include "engine/pretrained/folder.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/members.h"
#include "engine/pretrained.h"
#include "engine/spec/fields.h"

enum { MOST_FILES = 256, MOST_SETTINGS_BYTES = 32 << 20 };

static const char CONFIG[] = "config.json", POOLING_CONFIG[] = "1_Pooling/config.json";

const char *const PRETRAINED_SETTINGS[] = {CONFIG,           "preprocessor_config.json",
                                           "tokenizer.json", "tokenizer_config.json",
                                           "vocab.txt",      "sentencepiece.bpe.model",
                                           "modules.json",   "sentence_bert_config.json",
                                           POOLING_CONFIG,   NULL};

bool pretrained_names_weights(const char *name) {
    return text_equals(name, "model.safetensors") ||
           (text_starts_with(name, "model-0") && member_has_extension(name, "safetensors") && !strchr(name, '/'));
}

static bool is_of_use(const char *name) {
    return choice_index(PRETRAINED_SETTINGS, name) >= 0 || pretrained_names_weights(name);
}

static bool names_other_weights(const char *name) {
    static const char *const EXTENSIONS[] = {"bin", "pt", "pth", "ckpt", "pkl", "h5", "msgpack", "onnx", "gguf"};
    for (size_t i = 0; i < COUNT_OF(EXTENSIONS); i++)
        if (member_has_extension(name, EXTENSIONS[i])) return true;
    return false;
}

/* A safetensors file starts with its header's length, which could look like anything. */
bool pretrained_is_archive(const char *path) {
    Blob blob;
    bool is_archive = blob_open(&blob, path, &(Error){0}) && (gzip_matches(blob.span) || archive_matches(blob.span)) &&
                      !span_starts_with(span_after(blob.span, size_min(blob.span.length, 4)), SPAN("\0\0\0\0{"));
    blob_close(&blob);
    return is_archive;
}

static void release_blob(void *blob) {
    blob_close(blob);
}

static Blob *new_blob(Arena *arena) {
    Blob *blob = ARENA_NEW(arena, Blob);
    arena_defer(arena, release_blob, blob);
    return blob;
}

static void release_import(void *import) {
    import_free(import);
}

/* What the names of the folder's files start with; NULL if there is no config.json. */
static const char *find_top(Folder *folder, Import *import, Blob *archive) {
    Buffer top = {.limit = SIZE_HUGE};
    Members members;
    for (bool is_open = members_open(&members, import, archive); is_open && members_next(&members);) {
        if (!folder->other_weights && names_other_weights(members.name))
            folder->other_weights = arena_format(folder->arena, "%.100s", member_base_name(members.name));
        bool is_config = text_equals(member_base_name(members.name), CONFIG) && !strstr(members.name, POOLING_CONFIG);
        if (!is_config || (top.length && strlen(members.name) >= top.length)) continue;
        buffer_clear(&top);
        buffer_append_text(&top, members.name);
    }
    members_close(&members);
    const char *start =
        top.length ? arena_format(folder->arena, "%.*s", (int)(top.length - strlen(CONFIG)), top.bytes) : NULL;
    buffer_free(&top);
    return start;
}

void folder_add(Folder *folder, const char *name, Span content) {
    int64_t count = folder->index_by_name.count;
    if (name_map_add(&folder->index_by_name, folder->arena, name, count))
        *ARENA_PUSH(folder->arena, folder->contents, count) = content;
}

static void extract_files(Folder *folder, Import *import, Blob *archive, const char *top) {
    Members members;
    for (bool is_open = members_open(&members, import, archive); is_open && members_next(&members);) {
        if (!text_starts_with(members.name, top) || !is_of_use(members.name + strlen(top))) continue;
        const char *name = arena_format(folder->arena, "%s", members.name + strlen(top));
        if (name_map_has(&folder->index_by_name, name) || folder->index_by_name.count == MOST_FILES) {
            folder_refuse(folder, "the archive has %.100s twice, or more than %d files of a model", name, MOST_FILES);
            break;
        }
        Blob *content = new_blob(folder->arena);
        if (!members_extract(&members, content)) break;
        if (!pretrained_names_weights(name) && content->span.length > MOST_SETTINGS_BYTES)
            folder_refuse(folder, "%s is larger than %d MiB", name, MOST_SETTINGS_BYTES >> 20);
        folder_add(folder, name, content->span);
    }
    members_close(&members);
}

bool folder_unpack(Folder *folder, const char *archive_path, const char *scratch_folder, Arena *arena, Error *error) {
    *folder = (Folder){arena, error};
    Blob *archive = new_blob(arena);
    if (!blob_open(archive, archive_path, error)) return false;
    Import *import = import_begin(NULL, NULL, scratch_folder, archive->span.length, error);
    arena_defer(arena, release_import, import);
    Blob *packed = archive;
    if (gzip_matches(packed->span) && !gzip_inflate(import, packed, archive = new_blob(arena))) return false;
    const char *top = find_top(folder, import, archive);
    if (top && !error_is_set(error)) extract_files(folder, import, archive, top);
    return !error_is_set(error);
}

Span folder_file(const Folder *folder, const char *name) {
    int64_t index = name_map_find(&folder->index_by_name, name);
    return index >= 0 && folder->contents[index].length > 0 ? folder->contents[index] : (Span){0};
}

const json_t *folder_json(const Folder *folder, const char *name) {
    Span content = folder_file(folder, name);
    Error fault = {0};
    json_t *parsed = content.bytes ? json_parse(content.bytes, (size_t)content.length, &fault) : NULL;
    if (error_is_set(&fault)) folder_refuse(folder, "%s cannot be read: %s", name, fault.detail);
    return arena_keep_json(folder->arena, parsed);
}
