#include "tests/fuzz/fuzz.h"

#include "engine/base/text.h"
#include "engine/data/columnar.h"

#include <stdio.h>

#define require(condition)                                                      \
    do {                                                                        \
        if (condition) break;                                                   \
        fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
        abort();                                                                \
    } while (0)

static bool is_utf8(const char *text) {
    return text_valid_utf8_length(text, strlen(text)) == strlen(text);
}

static void check_column(const Dataset *dataset, const Column *column) {
    require(is_utf8(column->name) && dataset_column(dataset, column->name) == column);
    int64_t missing = 0;
    for (int64_t row = 0; row < dataset->rows && column->numbers; row++) {
        double number = column->numbers[row];
        require(isnan(number) || (isfinite(number) && number >= column->minimum && number <= column->maximum));
        missing += isnan(number) != 0;
    }
    for (int64_t row = 0; row < dataset->rows && column->codes; row++) {
        require(column->codes[row] >= -1 && column->codes[row] < column->texts.count);
        missing += column->codes[row] < 0;
    }
    for (int64_t i = 0; i < column->texts.count; i++)
        require(is_utf8(text_list_at(&column->texts, i)));
    require(column->type == COLUMN_TENSOR || missing == column->missing);
}

void fuzz_check_dataset(const Dataset *dataset) {
    for (int i = 0; i < dataset->column_count; i++)
        check_column(dataset, &dataset->columns[i]);
    json_t *rows = dataset_rows_json(dataset, dataset->rows - 1, 1);
    require(json_array_size(rows) == 1);
    json_decref(rows);
}

static Dataset *read_checked(Span content, const json_t *options, const json_t *schema) {
    Error error = {0};
    Import *import = import_begin(options, schema, NULL, 0, &error);
    import->unpacked_limit = FUZZED_BYTES;
    import->store.limit = FUZZED_BYTES;
    import->is_described = true;
    bool is_read = formats_read(import, &(Blob){.span = content}, 0);
    require(is_read != error_is_set(&error));
    if (!import_finish(import)) {
        require(error.kind == ERROR_INVALID || error.kind == ERROR_TOO_LARGE);
        import_free(import);
        return NULL;
    }
    Dataset *dataset = columnar_from_import(import);

    fuzz_check_dataset(dataset);
    return dataset;
}

void fuzz_dataset(Span content, const char *format) {
    json_auto_t *options = json_pack("{s:s*}", "format", format), *schema = json_array();
    Dataset *dataset = read_checked(content, options, NULL);
    if (!dataset) return;
    for (int i = 0; i < dataset->column_count; i++)
        json_array_append_new(schema, dataset_column_schema(dataset, &dataset->columns[i]));
    dataset_close(dataset);
    dataset_close(read_checked(content, options, schema));
}
