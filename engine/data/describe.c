#include "engine/data/describe.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/date.h"
#include "engine/data/columnar.h"
#include "engine/data/json_scanner.h"

static json_t *number_json(double value) {
    return fabs(value) <= 0x1p53 && value == trunc(value) ? json_integer((json_int_t)value) : json_from_double(value);
}

static json_t *element_json(ElementType element, double value) {
    return element == ELEMENT_FLOAT32 && value != trunc(value) ? json_from_float((float)value) : number_json(value);
}

/* For a number, a datetime or an element of a tensor. */
static json_t *scalar_json(const Column *column, double value) {
    if (!isfinite(value)) return json_null();
    if (column->type == COLUMN_DATETIME) return json_string(date_text(value, column->has_time_of_day).text);
    return column->type == COLUMN_TENSOR ? element_json(column->element, value) : number_json(value);
}

static json_t *describe_column(const ColumnBuilder *builder) {
    Column column = column_builder_view(builder);
    json_t *description = json_pack("{s:s, s:s, s:o, s:I}", "name", column.name, "type", column_type_name(column.type),
                                    "shape", shape_to_json(column.shape), "missing", (json_int_t)column.missing);
    if (builder->statistics) {
        json_object_update(description, builder->statistics);
        return description;
    }
    json_object_set_new(description, "minimum", scalar_json(&column, column.minimum));
    json_object_set_new(description, "maximum", scalar_json(&column, column.maximum));
    if (column.type == COLUMN_NUMBER)
        json_object_set_new(description, "mean", json_from_double(builder->range.sum / (double)builder->range.count));
    if (column.type == COLUMN_TENSOR) {
        json_object_set_new(description, "dtype", json_string(element_name(column.element)));
        json_object_set_new(description, "sparse", json_boolean(builder->schema.is_sparse));
    }
    return description;
}

json_t *describe_import(const Import *import, const char *sha256) {
    json_t *columns = json_array();
    for (int i = 0; i < import->column_count; i++)
        json_array_append_new(columns, describe_column(import->builders[i]));
    return json_pack("{s:s, s:I, s:I, s:s, s:o, s:O}", "format", import->format, "rows", (json_int_t)import->rows,
                     "bytes", (json_int_t)import->source_bytes, "sha256", sha256, "columns", columns, "warnings",
                     import->warnings);
}

static json_t *dense_json(const Column *column, int axis, int64_t *index) {
    if (axis == column->shape.rank)
        return scalar_json(column, element_get(column->element, column->elements, (*index)++));
    json_t *items = json_array();
    for (int64_t i = 0; i < column->shape.sizes[axis]; i++)
        json_array_append_new(items, dense_json(column, axis + 1, index));
    return items;
}

static json_t *sparse_json(const SparseRows *sparse, int64_t row) {
    json_t *entries = json_object();
    for (int64_t i = sparse->starts[row]; i < sparse->starts[row + 1]; i++)
        json_object_set_new(entries, text_from_double(sparse->indices[i]).text, number_json(sparse->values[i]));
    return entries;
}

static json_t *label_json(const Column *column, int32_t code) {
    if (code < 0) return json_null();
    const char *text = text_list_at(&column->texts, code);
    if (column->is_boolean && text_equals(text, "true")) return json_true();
    if (column->is_boolean && text_equals(text, "false")) return json_false();
    return json_from_text(text);
}

json_t *dataset_cell_json(const Dataset *dataset, const Column *column, int64_t row) {
    if (row < 0 || row >= dataset->rows) return json_null();
    if (column->codes) return label_json(column, column->codes[row]);
    if (column->numbers) return scalar_json(column, column->numbers[row]);
    if (!column->elements) return sparse_json(&column->sparse, row);
    int64_t index = row * shape_count(column->shape);
    return dense_json(column, 0, &index);
}

json_t *dataset_label_json(const Dataset *dataset, const Column *column, int64_t row) {
    const Column *stored = dataset_column(dataset, column->name); /* `column` may be a copy in another order */
    const ColumnSchema *schema = &dataset->storage->schemas[stored - dataset->columns];
    json_auto_t *cell = dataset_cell_json(dataset, column, row);
    if (schema->is_quoted && json_is_boolean(cell)) return json_string(json_is_true(cell) ? "true" : "false");
    if (!schema->is_quoted || !json_is_number(cell)) return json_incref(cell);
    double number = json_number_value(cell);
    return schema->quoted_decimals ? json_sprintf("%.*f", schema->quoted_decimals, number)
                                   : json_string(text_from_double(number).text);
}

json_t *dataset_rows_json(const Dataset *dataset, int64_t offset, int64_t limit) {
    json_t *rows = json_array();
    int64_t first = size_max(offset, 0), end = size_min(size_add(first, size_max(limit, 0)), dataset->rows);
    for (int64_t row = first; row < end; row++) {
        json_t *cells = json_object();
        for (int i = 0; i < dataset->column_count; i++)
            json_object_set_new(cells, dataset->columns[i].name, dataset_cell_json(dataset, &dataset->columns[i], row));
        json_array_append_new(rows, cells);
    }
    return rows;
}

json_t *dataset_describe_limits(void) {
    static const struct {
        const char *name;
        int64_t value;
    } LIMITS[] = {
        {"dataset_rows", DATA_MAX_ROWS},
        {"dataset_columns", DATA_MAX_COLUMNS},
        {"column_name_bytes", DATA_MAX_NAME_BYTES},
        {"cell_bytes", DATA_MAX_CELL_BYTES},
        {"row_bytes", DATA_MAX_ROW_BYTES},
        {"tensor_row_elements", DATA_MAX_ROW_ELEMENTS},
        {"category_levels", DATA_MAX_LEVELS},
        {"onnx_spelling_bytes", DATA_MAX_SPELLING_BYTES},
        {"onnx_paddings", DATA_MAX_PADDINGS},
        {"picture_pixels", DATA_MAX_PICTURE_PIXELS},
        {"resized_picture_side", DATA_MAX_PICTURE_SIDE},
        {"merged_ranges", DATA_MAX_MERGED_RANGES},
        {"json_file_depth", JSON_SCAN_MAX_DEPTH},
        {"archive_nesting", DATA_MAX_NESTING},
        {"decompressed_bytes", DATA_MAX_UNPACKED_BYTES},
        {"decompressed_ratio", DATA_MAX_UNPACKED_RATIO},
        {"stored_bytes", DATA_MAX_STORED_BYTES},
        {"stored_ratio", DATA_MAX_STORED_RATIO},
        {"table_ratio", DATA_MAX_TABLE_RATIO},
        {"progressive_jpeg_bytes_before_ratio", DATA_FREE_PICTURE_BYTES},
        {"bytes_before_ratios", DATA_FREE_BYTES},
    };
    json_t *limits = json_object();
    for (size_t i = 0; i < COUNT_OF(LIMITS); i++)
        json_object_set_new(limits, LIMITS[i].name, json_integer(LIMITS[i].value));
    return limits;
}
