/* From sources to a Dataset, with or without a folder of its own. */
#include "engine/data/dataset.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/columnar.h"
#include "engine/data/describe.h"
#include "engine/data/formats/formats.h"
#include "engine/data/upload.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static Path columns_path(const char *folder) {
    return path_format("%s/columns", folder);
}

static int64_t total_bytes(const DataSource *sources, int source_count) {
    int64_t bytes = 0;
    struct stat status;
    for (int i = 0; i < source_count; i++)
        bytes += sources[i].path && stat(sources[i].path, &status) == 0 ? status.st_size : sources[i].length;
    return bytes;
}

static bool read_sources(Import *import, const DataSource *sources, int source_count) {
    for (int i = 0; i < source_count && !error_is_set(import->error); i++) {
        Blob blob = {.span = {sources[i].bytes, sources[i].length}};
        import->field = sources[i].field;
        import->is_field_a_name = false;
        if (!sources[i].path || blob_open(&blob, sources[i].path, import->error)) formats_read(import, &blob, 0);
        blob_close(&blob);
    }
    return import_finish(import);
}

/* All that it takes to read the uploaded bytes again. */
static json_t *describe_origin(const Import *import, const DataSource *sources, int source_count,
                               const json_t *options) {
    json_t *fields = json_array();
    for (int i = 0; i < source_count; i++)
        json_array_append_new(fields, json_from_text(sources[i].field));
    json_t *overrides = json_deep_copy(options);
    json_object_del(overrides, "is_hashed");
    return json_pack("{s:o, s:o?, s:b, s:b}", "fields", fields, "options", overrides, "made_up_names",
                     import->has_generated_names, "revised_reader", import->has_workbook || import->has_pictures);
}

static const json_t *origin_of(const Dataset *stored) {
    return json_object_get(stored->storage->directory, "origin");
}

static int count_sources(const json_t *origin) {
    return (int)json_array_size(json_object_get(origin, "fields"));
}

/* It needs no temporary name: the folder is nobody's until dataset_create() has returned. */
static bool create_columns(Import *import, const char *folder) {
    import->store.descriptor = open(columns_path(folder).text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    import->store.is_durable = true;
    return import->store.descriptor >= 0 || error_from_errno(import->error, "cannot create a dataset's file");
}

/* The disk takes the columns while the folder is synced, which saving a file in it does too. */
static bool save_all(Import *import, json_t *origin, const Upload *upload, const char *folder) {
    if (!columnar_write(import, origin)) return false;
    sync_file_range(import->store.descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    if (upload->needs_hash ? !dataset_save_sha256(folder, upload->sha256, import->error)
                           : !folder_sync(folder, import->error))
        return false;
    return fsync(import->store.descriptor) == 0 || error_from_errno(import->error, "cannot sync a dataset's file");
}

json_t *dataset_create(const char *folder, const DataSource *sources, int source_count, const json_t *options,
                       Error *error) {
    Import *import = import_begin(options, NULL, folder, total_bytes(sources, source_count), error);
    import->is_described = true;
    Upload upload;
    upload_begin(&upload, sources, source_count, !json_flag_at(options, "is_hashed"));
    bool is_read = create_columns(import, folder) && read_sources(import, sources, source_count);
    json_t *description = NULL;
    if (upload_finish(&upload, is_read ? folder : NULL, error)) {
        json_auto_t *origin = describe_origin(import, sources, source_count, options);
        if (save_all(import, origin, &upload, folder)) description = describe_import(import, upload.sha256);
    }
    import_free(import);
    return description;
}

Dataset *dataset_open(const char *folder, Error *error) {
    Mapping mapping;
    return mapping_open(&mapping, columns_path(folder).text, error) ? columnar_open(mapping, error) : NULL;
}

static bool agrees_with_schema(const Dataset *dataset, const json_t *schema) {
    bool names_may_change = json_flag_at(origin_of(dataset), "made_up_names");
    for (size_t i = 0; i < json_array_size(schema); i++) {
        const json_t *entry = json_array_get(schema, i);
        ColumnSchema wanted;
        if (!column_schema_from_json(entry, &wanted)) continue;
        if (wanted.is_legacy && json_flag_at(origin_of(dataset), "revised_reader")) return false;
        const Column *column = dataset_match_column(dataset, json_text_at(entry, "name"));
        if (!column && (names_may_change || wanted.position)) return false;
        if (column && !column_schema_agrees(&dataset->storage->schemas[column - dataset->columns], &wanted))
            return false;
    }
    return true;
}

/* Takes the import, which may have failed. */
static Dataset *dataset_of(Import *import) {
    if (!error_is_set(import->error)) return columnar_from_import(import);
    import_free(import);
    return NULL;
}

/* Reads a dataset's uploaded files with the options of their upload. Free the import after an error too. */
static Import *import_again(const char *folder, const json_t *origin, const json_t *schema, const char *scratch_folder,
                            char sha256[SHA256_TEXT_SIZE], Error *error) {
    const json_t *fields = json_object_get(origin, "fields");
    int count = count_sources(origin);
    Arena arena = {0};
    DataSource *sources = arena_alloc(&arena, (size_t)count, sizeof *sources);
    for (int i = 0; i < count; i++)
        sources[i] = (DataSource){arena_format(&arena, "%s", upload_path(folder, i).text),
                                  json_string_value(json_array_get(fields, (size_t)i))};
    Import *import =
        import_begin(json_object_get(origin, "options"), schema, scratch_folder, total_bytes(sources, count), error);
    import->is_described = !schema;
    if (upload_verify(folder, count, sha256, error)) read_sources(import, sources, count);
    arena_free(&arena);
    return import;
}

json_t *dataset_describe_again(const char *folder, const char *scratch_folder, Error *error) {
    Dataset *stored = dataset_open(folder, error);
    if (!stored) return NULL;
    char sha256[SHA256_TEXT_SIZE];
    Import *import = import_again(folder, origin_of(stored), NULL, scratch_folder, sha256, error);
    json_t *description = error_is_set(error) ? NULL : describe_import(import, sha256);
    import_free(import);
    dataset_close(stored);
    return description;
}

Dataset *dataset_open_as(const char *folder, const json_t *schema, const char *scratch_folder, Error *error) {
    Dataset *stored = dataset_open(folder, error);
    if (!stored) return NULL;
    bool agrees = agrees_with_schema(stored, schema);
    if (agrees && columnar_verify(stored, error)) return stored;
    char sha256[SHA256_TEXT_SIZE];
    Dataset *dataset =
        agrees ? NULL : dataset_of(import_again(folder, origin_of(stored), schema, scratch_folder, sha256, error));
    dataset_close(stored);
    return dataset;
}

bool dataset_verify(const char *folder, Error *error) {
    Dataset *stored = dataset_open(folder, error);
    char sha256[SHA256_TEXT_SIZE];
    bool is_intact = stored && columnar_verify(stored, error) &&
                     upload_verify(folder, count_sources(origin_of(stored)), sha256, error);
    dataset_close(stored);
    return is_intact;
}

Dataset *dataset_read(const DataSource *sources, int source_count, const json_t *options, const json_t *schema,
                      const char *scratch_folder, Error *error) {
    Import *import = import_begin(options, schema, scratch_folder, total_bytes(sources, source_count), error);
    import->is_for_prediction = true;
    read_sources(import, sources, source_count);
    return dataset_of(import);
}

/* The reader stops at its first trouble, of whatever kind. A mistake in the body as a whole goes before that. */
static void blame_syntax(const PredictionInput *input, Error *error) {
    Error fault = {0};
    size_t length = input->unchecked_length;
    if (!prediction_input_parse(input->unchecked_body, length, length, &(PredictionInput){0}, &fault)) *error = fault;
}

Dataset *dataset_from_input(const PredictionInput *input, const DecodedSchema *schema, const char *scratch_folder,
                            Error *error) {
    Span rows = {input->rows, (int64_t)input->rows_length};
    Import *import = import_begin_decoded(NULL, schema, scratch_folder, rows.length, error);
    import->is_for_prediction = true;
    if (!scratch_folder) import->store.limit = DATA_MAX_IN_MEMORY_BYTES;
    if (json_request_rows_read(import, rows)) import_finish(import);
    if (text_equals(error->code, "invalid_json")) error->kind = ERROR_MALFORMED; /* a request's fault, not a file's */
    if (error_is_set(error) && input->unchecked_body) blame_syntax(input, error);
    return dataset_of(import);
}

const Dataset *dataset_of_columns(const Column *columns, int column_count, int64_t rows, Arena *arena) {
    struct DatasetStorage *storage = ARENA_NEW(arena, struct DatasetStorage);
    storage->dataset = (Dataset){rows, column_count, columns, storage};
    for (int i = 0; i < column_count; i++)
        name_index_add(&storage->names, arena, span_of(columns[i].name));
    return &storage->dataset;
}

const Column *dataset_column(const Dataset *dataset, const char *name) {
    int position = name_index_find(&dataset->storage->names, span_of(name));
    return position >= 0 ? &dataset->columns[position] : NULL;
}

const Column *dataset_match_column(const Dataset *dataset, const char *name) {
    if (!dataset->storage) return strcmp(dataset->columns->name, name) == 0 ? dataset->columns : NULL;
    int position = name_index_match(&dataset->storage->names, span_of(name));
    return position >= 0 ? &dataset->columns[position] : NULL;
}

json_t *dataset_column_schema(const Dataset *dataset, const Column *column) {
    return column_schema_to_json(&dataset->storage->schemas[column - dataset->columns], column->name);
}

const json_t *dataset_column_spellings(const Dataset *dataset, const Column *column) {
    const json_t *entries = json_object_get(dataset->storage->directory, "columns");
    return json_object_get(json_array_get(entries, (size_t)(column - dataset->columns)), "spellings");
}

/* The only other revised reader is that of workbooks, which have no such tensors. */
bool dataset_has_picture_files(const Dataset *dataset) {
    return json_flag_at(origin_of(dataset), "revised_reader");
}

const json_t *dataset_warnings(const Dataset *dataset) {
    return dataset->storage->warnings;
}
