#include "tests/unit/data_support.h"

#include <archive.h>
#include <archive_entry.h>

static Path folder;

int data_setup(void **state) {
    (void)state;
    folder = path_format("%s/traind-data-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return mkdtemp(folder.text) ? 0 : -1;
}

int data_teardown(void **state) {
    (void)state;
    return path_remove(folder.text, &(Error){0}) ? 0 : -1;
}

const char *data_folder(void) {
    return folder.text;
}

Path data_save(Span content) {
    static int count;
    Path path = path_format("%s/file-%d", folder.text, ++count);
    FILE *file = fopen(path.text, "wbe");
    assert_non_null(file);
    assert_int_equal(fwrite(content.bytes, 1, (size_t)content.length, file), content.length);
    assert_int_equal(fclose(file), 0);
    return path;
}

static char *with_double_quotes(const char *text) {
    char *copy = memory_copy_text(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}

json_t *data_json(const char *text) {
    if (!text) return NULL;
    char *copy = with_double_quotes(text);
    Error error = {0};
    json_t *value = json_parse(copy, strlen(copy), &error);
    free(copy);
    assert_no_error(&error);
    return value;
}

Dataset *data_read(Span content, const char *options, const json_t *schema, Error *error) {
    Path path = data_save(content);
    json_auto_t *texts = data_json(options);
    Dataset *dataset = dataset_read(&(DataSource){.path = path.text}, 1, texts, schema, folder.text, error);
    assert_int_equal(remove(path.text), 0);
    assert_true(error_is_set(error) == !dataset);
    return dataset;
}

Dataset *data_must_read(Span content, const char *options, const json_t *schema) {
    Error error = {0};
    Dataset *dataset = data_read(content, options, schema, &error);
    assert_no_error(&error);
    return dataset;
}

json_t *data_schema(Span content, const char *options) {
    Dataset *dataset = data_must_read(content, options, NULL);
    json_t *schema = json_array();
    for (int i = 0; i < dataset->column_count; i++)
        json_array_append_new(schema, dataset_column_schema(dataset, &dataset->columns[i]));
    json_object_set_new(json_array_get(schema, json_array_size(schema) - 1), "is_target", json_true());
    dataset_close(dataset);
    return schema;
}

static char *table_text(const Dataset *dataset) {
    json_auto_t *table = json_array();
    for (int64_t row = -1; row < dataset->rows; row++) {
        json_t *cells = json_array();
        for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++)
            json_array_append_new(cells, row < 0 ? json_string(column->name) : dataset_cell_json(dataset, column, row));
        json_array_append_new(table, cells);
    }
    return json_to_text(table);
}

static void check_table(const Dataset *dataset, DataCase expected) {
    Buffer listed = {.limit = SIZE_HUGE};
    buffer_format(&listed, "[%s]", expected.table);
    json_auto_t *table = data_json(listed.bytes);
    char *got = table_text(dataset), *wanted = json_to_text(table);
    if (strcmp(got, wanted) != 0) fail_msg("%s\nis read as %s\nand not as %s", expected.content, got, wanted);
    free(got);
    free(wanted);
    buffer_free(&listed);
}

static void check_warnings(const json_t *warnings, DataCase expected) {
    bool is_found = false;
    for (size_t i = 0; i < json_array_size(warnings) && expected.warning; i++)
        is_found |= strstr(json_text_at(json_array_get(warnings, i), "detail"), expected.warning) != NULL;
    if (expected.warning ? !is_found : json_array_size(warnings) > 0)
        fail_msg("%s\ngives the warnings %s", expected.content, json_to_text(warnings));
}

void data_check_result(Dataset *dataset, const Error *error, DataCase expected) {
    if (!expected.content) expected.content = "the file";
    if (!dataset) {
        if (!expected.error || !strstr(error->detail, expected.error))
            fail_msg("%s\nis refused: %s", expected.content, error->detail);
        return;
    }
    if (expected.error) fail_msg("%s\nis not refused, but read as %s", expected.content, table_text(dataset));
    if (expected.table) check_table(dataset, expected);
    check_warnings(dataset_warnings(dataset), expected);
    dataset_close(dataset);
}

void data_check_bytes(Span content, DataCase expected) {
    json_auto_t *schema = expected.training ? data_schema(span_of(expected.training), NULL) : NULL;
    Error error = {0};
    data_check_result(data_read(content, expected.options, schema, &error), &error, expected);
}

void data_check_rows(const json_t *schema, DataCase expected) {
    char *rows = with_double_quotes(expected.content);
    Error error = {0};
    SCOPED_ARENA arena = {0};
    Dataset *dataset = dataset_from_input(&(PredictionInput){INPUT_ROWS, rows, strlen(rows)},
                                          dataset_decode_schema(schema, &arena), NULL, &error);
    free(rows);
    data_check_result(dataset, &error, expected);
}

void data_check_and_free(Buffer file, DataCase expected) {
    data_check_bytes(buffer_span(&file), expected);
    buffer_free(&file);
}

void data_check_all(const DataCase *cases, size_t count) {
    for (size_t i = 0; i < count; i++)
        data_check_bytes(span_of(cases[i].content), cases[i]);
}

static la_ssize_t append_packed(struct archive *archive, void *buffer, const void *bytes, size_t length) {
    (void)archive;
    return buffer_append(buffer, bytes, length) ? (la_ssize_t)length : -1;
}

Buffer data_pack(Packing packing, const DataMember *members) {
    static const int FORMATS[] = {ARCHIVE_FORMAT_ZIP, ARCHIVE_FORMAT_TAR_USTAR, ARCHIVE_FORMAT_RAW};
    Buffer packed = {.limit = SIZE_HUGE};
    struct archive *archive = archive_write_new();
    archive_write_set_format(archive, FORMATS[packing]);
    if (packing != PACK_ZIP) archive_write_add_filter_gzip(archive);
    archive_write_set_bytes_in_last_block(archive, 1);
    assert_int_equal(archive_write_open(archive, &packed, NULL, append_packed, NULL), ARCHIVE_OK);
    for (const DataMember *member = members; member->name; member++) {
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, member->name);
        archive_entry_set_filetype(entry, AE_IFREG);
        archive_entry_set_size(entry, member->content.length);
        assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
        archive_write_data(archive, member->content.bytes, (size_t)member->content.length);
        archive_entry_free(entry);
    }
    assert_int_equal(archive_write_free(archive), ARCHIVE_OK);
    return packed;
}

Buffer data_npy(const char *type, bool is_column_major, const char *shape, Span items) {
    char header[128];
    snprintf(header, sizeof header, "{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }", type,
             is_column_major ? "True" : "False", shape);
    Buffer file = {.limit = SIZE_HUGE};
    buffer_append(&file, "\x93NUMPY\1\0\x76\0", 10);
    buffer_format(&file, "%-117s\n", header);
    buffer_append(&file, items.bytes, (size_t)items.length);
    return file;
}
