/* Datasets that are made of another's columns and some more, with no copy of what stays. */
#include "engine/base/memory.h"
#include "engine/data/columnar.h"

#include <math.h>

const Dataset *dataset_with_columns(const Dataset *dataset, const Column *columns, int column_count,
                                    const json_t *warnings, Arena *arena) {
    size_t own = (size_t)dataset->column_count, most = own + (size_t)column_count;
    Column *all = memcpy(arena_alloc(arena, most, sizeof *all), dataset->columns, own * sizeof *all);
    ColumnSchema *schemas = arena_alloc(arena, most, sizeof *schemas);
    memcpy(schemas, dataset->storage->schemas, own * sizeof *schemas);
    int count = dataset->column_count;
    for (const Column *column = columns; column < columns + column_count; column++) {
        const Column *replaced = dataset_column(dataset, column->name);
        if (!replaced) schemas[count] = column_schema_of_type(COLUMN_NUMBER);
        all[replaced ? replaced - dataset->columns : count++] = *column;
    }
    const Dataset *view = dataset_of_columns(all, count, dataset->rows, arena);
    json_t *joined = arena_keep_json(arena, json_array());
    json_array_extend(joined, (json_t *)dataset_warnings(dataset));
    json_array_extend(joined, (json_t *)warnings);
    view->storage->schemas = schemas;
    view->storage->warnings = joined;
    view->storage->directory = dataset->storage->directory;
    return view;
}

Column column_of_numbers(const char *name, const double *numbers, int64_t rows) {
    Column column = {name, COLUMN_NUMBER, .numbers = numbers, .minimum = NAN, .maximum = NAN, .is_whole = true};
    for (int64_t row = 0; row < rows; row++) {
        column.missing += isnan(numbers[row]) != 0;
        column.minimum = fmin(column.minimum, numbers[row]);
        column.maximum = fmax(column.maximum, numbers[row]);
        column.is_whole &= isnan(numbers[row]) || numbers[row] == rint(numbers[row]);
    }
    return column;
}

static bool keep_numbers(Column *column, const bool *is_kept, int64_t rows, Arena *arena, Error *error) {
    double *numbers = arena_try_alloc(arena, rows + 1, sizeof *numbers, error);
    if (!numbers) return false;
    for (int64_t row = 0; row < rows; row++)
        numbers[row] = is_kept[row] ? column->numbers[row] : NAN;
    Column kept = column_of_numbers(column->name, numbers, rows);
    column->numbers = numbers;
    column->missing = kept.missing;
    column->minimum = kept.minimum;
    column->maximum = kept.maximum;
    return true;
}

bool column_keep_rows(Column *column, const bool *is_kept, int64_t rows, Arena *arena, Error *error) {
    if (column->numbers) return keep_numbers(column, is_kept, rows, arena, error);
    int32_t *codes = arena_try_alloc(arena, rows + 1, sizeof *codes, error);
    if (!codes) return false;
    column->missing = 0;
    for (int64_t row = 0; row < rows; row++) {
        codes[row] = is_kept[row] ? column->codes[row] : -1;
        column->missing += codes[row] < 0;
    }
    column->codes = codes;
    return true;
}

const Dataset *dataset_select_columns(const Dataset *dataset, const Column *const *columns, int column_count,
                                      Arena *arena) {
    Column *selected = arena_alloc(arena, (size_t)column_count + 1, sizeof *selected);
    ColumnSchema *schemas = arena_alloc(arena, (size_t)column_count + 1, sizeof *schemas);
    for (int i = 0; i < column_count; i++) {
        selected[i] = *columns[i];
        schemas[i] = dataset->storage->schemas[columns[i] - dataset->columns];
    }
    const Dataset *view = dataset_of_columns(selected, column_count, dataset->rows, arena);
    view->storage->schemas = schemas;
    view->storage->directory = dataset->storage->directory;
    return view;
}
