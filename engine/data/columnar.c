#include "engine/data/columnar.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"

#include <sys/mman.h>

#include <zlib.h>

enum { FORMAT_VERSION = 1, VERIFIED_STEP = 16 << 20 };
static const char MAGIC[8] = "traindDS";

/* In the machine's byte order: on one of the other order, the version does not match. */
typedef struct {
    char magic[8];
    uint32_t version, directory_checksum;
    int64_t directory_offset, directory_length;
} FileHeader;

static uint32_t crc_of(Span span) {
    return (uint32_t)crc32_z(0, (const Bytef *)span.bytes, (size_t)span.length);
}

static json_t *finish_column(ColumnBuilder *builder) {
    Column column = column_builder_view(builder);
    json_t *parts = json_array();
    for (Spool *spool = builder->parts; spool < builder->parts + PART_COUNT && spool_finish(spool); spool++)
        json_array_append_new(parts, json_pack("[I, I, I]", (json_int_t)spool->offset, (json_int_t)spool->spilled,
                                               (json_int_t)checksum_value(&spool->checksum)));
    return json_pack("{s:o, s:I, s:o, s:o, s:b, s:b, s:b, s:o, s:o*}", "schema",
                     column_schema_to_json(&builder->schema, builder->name), "missing", (json_int_t)column.missing,
                     "minimum", json_from_double(column.minimum), "maximum", json_from_double(column.maximum), "whole",
                     column.is_whole, "time_of_day", column.has_time_of_day, "boolean", column.is_boolean, "parts",
                     parts, "spellings", raw_spellings_to_json(&builder->spellings));
}

bool columnar_write(Import *import, json_t *origin) {
    SpoolStore *store = &import->store;
    json_t *entries = json_array();
    for (int i = 0; i < import->column_count && !error_is_set(import->error); i++)
        json_array_append_new(entries, finish_column(import->builders[i]));
    json_auto_t *directory = json_pack("{s:I, s:o, s:O, s:O?}", "rows", (json_int_t)import->rows, "columns", entries,
                                       "warnings", import->warnings, "origin", origin);
    /* jansson's own writer keeps the point in a large float, so that it reads back as one. */
    char *text = json_dumps(directory, JSON_COMPACT);
    if (!text) return error_set(import->error, ERROR_INTERNAL, "out_of_memory", "no memory for a dataset's directory");
    FileHeader header = {.version = FORMAT_VERSION,
                         .directory_checksum = crc_of(span_of(text)),
                         .directory_offset = store->file_length,
                         .directory_length = span_of(text).length};
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    store->file_length += header.directory_length;
    bool is_written = !error_is_set(import->error) &&
                      spool_store_write(store, text, header.directory_length, header.directory_offset) &&
                      spool_store_write(store, &header, sizeof header, 0);
    free(text);
    return is_written;
}

static void attach_parts(Column *column, const ColumnSchema *schema, const Span parts[PART_COUNT]) {
    const void *values = parts[PART_VALUES].bytes;
    if (column->type == COLUMN_CATEGORY || column->type == COLUMN_TEXT) {
        column->codes = (const void *)parts[PART_CODES].bytes;
        column->texts = (TextList){parts[PART_OFFSETS].length / (int64_t)sizeof(int64_t),
                                   (const void *)parts[PART_OFFSETS].bytes, parts[PART_BYTES].bytes};
    } else if (column->type != COLUMN_TENSOR) {
        column->numbers = values;
        if (parts[PART_LOCAL_TIMES].length > 0) column->local_times = (const void *)parts[PART_LOCAL_TIMES].bytes;
    } else if (schema->is_sparse) {
        column->sparse =
            (SparseRows){(const void *)parts[PART_STARTS].bytes, (const void *)parts[PART_INDICES].bytes, values};
    } else {
        column->elements = values;
    }
}

static bool are_within(const int32_t *values, int64_t count, int32_t lowest, int64_t end) {
    int32_t minimum = INT32_MAX, maximum = INT32_MIN;
#pragma omp simd reduction(min : minimum) reduction(max : maximum)
    for (int64_t i = 0; i < count; i++) {
        minimum = values[i] < minimum ? values[i] : minimum;
        maximum = values[i] > maximum ? values[i] : maximum;
    }
    return minimum >= lowest && maximum < end;
}

static bool ascend_within(const int64_t *values, int64_t count, int64_t end) {
    for (int64_t i = 0; i < count; i++)
        if (values[i] < (i > 0 ? values[i - 1] : 0) || values[i] >= end) return false;
    return true;
}

static bool labels_are_sound(const Column *column, const Span parts[PART_COUNT], int64_t rows) {
    Span bytes = parts[PART_BYTES];
    return parts[PART_CODES].length == rows * (int64_t)sizeof(int32_t) &&
           (bytes.length == 0 || span_end(bytes)[-1] == '\0') &&
           ascend_within(column->texts.offsets, column->texts.count, bytes.length) &&
           are_within(column->codes, rows, -1, column->texts.count);
}

static bool sparse_rows_are_sound(const Column *column, const Span parts[PART_COUNT], int64_t rows) {
    int64_t entries = parts[PART_INDICES].length / (int64_t)sizeof(int32_t);
    return parts[PART_STARTS].length == (rows + 1) * (int64_t)sizeof(int64_t) &&
           parts[PART_VALUES].length == entries * (int64_t)sizeof(double) &&
           ascend_within(column->sparse.starts, rows + 1, entries + 1) &&
           are_within(column->sparse.indices, entries, 0, shape_count(column->shape));
}

static bool is_sound(const Column *column, const Span parts[PART_COUNT], int64_t rows) {
    if (column->missing < 0 || column->missing > rows) return false;
    if (column->codes) return labels_are_sound(column, parts, rows);
    if (column->sparse.starts) return sparse_rows_are_sound(column, parts, rows);
    if (column->local_times && parts[PART_LOCAL_TIMES].length != parts[PART_VALUES].length) return false;
    int64_t row_bytes = column->numbers ? 8 : shape_count(column->shape) * element_bytes(column->element);
    return parts[PART_VALUES].length == size_multiply(rows, row_bytes);
}

static bool open_column(const json_t *entry, Span file, int64_t rows, Column *column, ColumnSchema *schema) {
    const json_t *stored = json_object_get(entry, "schema");
    if (!column_schema_from_json(stored, schema)) return false;
    Span parts[PART_COUNT];
    for (size_t part = 0; part < PART_COUNT; part++) {
        const json_t *place = json_array_get(json_object_get(entry, "parts"), part);
        int64_t offset = json_integer_value(json_array_get(place, 0));
        int64_t length = json_integer_value(json_array_get(place, 1));
        if (offset < 0 || length < 0 || offset % CACHE_LINE || size_add(offset, length) > file.length) return false;
        parts[part] = (Span){file.bytes + offset, length};
    }
    *column = (Column){
        .name = json_text_at(stored, "name"),
        .type = schema->type,
        .missing = json_integer_at(entry, "missing"),
        .minimum = json_number_at(entry, "minimum"),
        .maximum = json_number_at(entry, "maximum"),
        .is_whole = json_flag_at(entry, "whole"),
        .has_time_of_day = json_flag_at(entry, "time_of_day"),
        .is_boolean = json_flag_at(entry, "boolean"),
        .shape = schema->shape,
        .element = schema->element,
    };
    attach_parts(column, schema, parts);
    return is_sound(column, parts, rows);
}

static void *report_damage(Error *error, const char *where) {
    error_set(error, ERROR_INTERNAL, "damaged_dataset", "the stored dataset is damaged in its %s; upload it again",
              where);
    return NULL;
}

static json_t *read_directory(Span file, Error *error) {
    FileHeader header;
    if (file.length < (int64_t)sizeof header) return report_damage(error, "header");
    memcpy(&header, file.bytes, sizeof header);
    if (memcmp(header.magic, MAGIC, sizeof MAGIC) != 0) return report_damage(error, "header");
    if (header.version != FORMAT_VERSION) {
        error_set(error, ERROR_INTERNAL, "dataset_version",
                  "the dataset is stored in format %u, and this build reads %d", header.version, FORMAT_VERSION);
        return NULL;
    }
    if (header.directory_offset < 0 || header.directory_offset > file.length) return report_damage(error, "length");
    Span text = span_after(file, header.directory_offset);
    if (text.length != header.directory_length) return report_damage(error, "length");
    json_t *directory =
        crc_of(text) == header.directory_checksum ? json_loadb(text.bytes, (size_t)text.length, 0, NULL) : NULL;
    return directory ? directory : report_damage(error, "directory");
}

static struct DatasetStorage *new_storage(int64_t rows, size_t column_count) {
    struct DatasetStorage *storage = memory_alloc(1, sizeof *storage);
    storage->columns = memory_alloc(column_count, sizeof *storage->columns);
    storage->schemas = memory_alloc(column_count, sizeof *storage->schemas);
    storage->dataset = (Dataset){rows, (int)column_count, storage->columns, storage};
    return storage;
}

static Dataset *index_columns(struct DatasetStorage *storage) {
    for (int i = 0; i < storage->dataset.column_count; i++)
        name_index_add(&storage->names, &storage->arena, span_of(storage->columns[i].name));
    return &storage->dataset;
}

Dataset *columnar_open(Mapping mapping, Error *error) {
    Span file = {mapping.bytes, mapping.length};
    json_t *directory = read_directory(file, error);
    const json_t *entries = json_object_get(directory, "columns");
    int64_t rows = json_integer_at(directory, "rows");
    struct DatasetStorage *storage = new_storage(rows, json_array_size(entries));
    storage->mapping = mapping;
    storage->directory = directory;
    storage->warnings = json_object_get(directory, "warnings");
    bool is_open = rows > 0 && rows <= DATA_MAX_ROWS;
    for (size_t i = 0; is_open && i < json_array_size(entries); i++)
        is_open = open_column(json_array_get(entries, i), file, rows, &storage->columns[i], &storage->schemas[i]);
    if (is_open) return index_columns(storage);
    dataset_close(&storage->dataset);
    return report_damage(error, "columns");
}

/* `place` is [offset, length, checksum], and is within the file. */
static bool is_intact(Mapping file, const json_t *place) {
    Span rest = {file.bytes + json_integer_value(json_array_get(place, 0)),
                 json_integer_value(json_array_get(place, 1))};
    Checksum checksum = {0};
    while (rest.length > 0) {
        Span step = span_first(rest, VERIFIED_STEP);
        checksum_add(&checksum, step.bytes, step.length);
        rest = span_after(rest, step.length);
        if (step.length == VERIFIED_STEP) blob_release_all(&(Blob){.mapping = file});
    }
    return checksum_value(&checksum) == json_integer_value(json_array_get(place, 2));
}

bool columnar_verify(const Dataset *dataset, Error *error) {
    const json_t *entries = json_object_get(dataset->storage->directory, "columns");
    for (int i = 0; i < dataset->column_count; i++) {
        const json_t *parts = json_object_get(json_array_get(entries, (size_t)i), "parts");
        for (size_t part = 0; part < PART_COUNT; part++)
            if (!is_intact(dataset->storage->mapping, json_array_get(parts, part)))
                return error_set(error, ERROR_INTERNAL, "damaged_dataset",
                                 "the stored dataset is damaged in its column \"%s\"; upload it again",
                                 dataset->columns[i].name);
    }
    return true;
}

static Dataset *borrow_spools(Import *import) {
    struct DatasetStorage *storage = new_storage(import->rows, (size_t)import->column_count);
    storage->import = import;
    storage->warnings = import->warnings;
    for (int i = 0; i < import->column_count; i++) {
        const ColumnBuilder *builder = import->builders[i];
        Span parts[PART_COUNT];
        for (int part = 0; part < PART_COUNT; part++)
            parts[part] = (Span){builder->parts[part].bytes, builder->parts[part].used};
        storage->columns[i] = column_builder_view(builder);
        storage->schemas[i] = builder->schema;
        if (builder->schema.missing) /* it is borrowed from the caller, whom the dataset may outlive */
            storage->schemas[i].missing = arena_format(&import->arena, "%s", builder->schema.missing);
        if (import->training_schema)
            storage->schemas[i].encoding = NULL; /* so is this, and it is only of use in training */
        attach_parts(&storage->columns[i], &builder->schema, parts);
    }
    storage->names = import->names;
    import->names = (NameIndex){0};
    return &storage->dataset;
}

static Dataset *map_spools(Import *import) {
    if (!columnar_write(import, NULL)) return NULL;
    char *bytes = mmap(NULL, (size_t)import->store.file_length, PROT_READ, MAP_SHARED, import->store.descriptor, 0);
    if (bytes != MAP_FAILED) return columnar_open((Mapping){bytes, import->store.file_length}, import->error);
    error_from_errno(import->error, "cannot map a scratch file");
    return NULL;
}

Dataset *columnar_from_import(Import *import) {
    if (import->store.descriptor < 0) return borrow_spools(import);
    Dataset *dataset = map_spools(import);
    import_free(import);
    return dataset;
}

void dataset_close(Dataset *dataset) {
    if (!dataset) return;
    struct DatasetStorage *storage = dataset->storage;
    mapping_close(&storage->mapping);
    json_decref(storage->directory);
    arena_free(&storage->arena);
    import_free(storage->import);
    free(storage->columns);
    free(storage->schemas);
    free(storage);
}
