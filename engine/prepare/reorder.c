#include "engine/prepare/reorder.h"

#include <string.h>

typedef struct {
    RowSet rows;
    Arena *arena;
    const char *scratch_folder;
    Error *error;
} Reordering;

static void *make_room(Reordering how, int64_t count, size_t size) {
    return arena_scratch(how.arena, how.scratch_folder, count, size, how.error);
}

static const void *copy_rows(Reordering how, const void *values, int64_t row_bytes) {
    char *copy = make_room(how, how.rows.count, (size_t)row_bytes);
    for (int64_t i = 0; copy && i < how.rows.count; i++)
        memcpy(copy + i * row_bytes, (const char *)values + row_set_at(how.rows, i) * row_bytes, (size_t)row_bytes);
    return copy;
}

static SparseRows copy_sparse_rows(Reordering how, SparseRows from) {
    int64_t entries = 0;
    for (int64_t i = 0; i < how.rows.count; i++)
        entries += from.starts[row_set_at(how.rows, i) + 1] - from.starts[row_set_at(how.rows, i)];
    int64_t *starts = make_room(how, how.rows.count + 1, sizeof *starts);
    double *values = make_room(how, entries, sizeof *values);
    int32_t *indices = make_room(how, entries, sizeof *indices);
    if (!starts || !values || !indices) return (SparseRows){0};
    for (int64_t i = 0; i < how.rows.count; i++) {
        const int64_t *start = from.starts + row_set_at(how.rows, i);
        size_t count = (size_t)(start[1] - start[0]);
        memcpy(values + starts[i], from.values + start[0], count * sizeof *values);
        memcpy(indices + starts[i], from.indices + start[0], count * sizeof *indices);
        starts[i + 1] = starts[i] + (int64_t)count;
    }
    return (SparseRows){starts, indices, values};
}

Column column_reorder(const Column *column, RowSet rows, Arena *arena, const char *scratch_folder, Error *error) {
    Reordering how = {rows, arena, scratch_folder, error};
    Column copy = *column;
    if (column->local_times) copy.local_times = copy_rows(how, column->local_times, sizeof(double));
    if (column->numbers)
        copy.numbers = copy_rows(how, column->numbers, sizeof(double));
    else if (column->type != COLUMN_TENSOR)
        copy.codes = copy_rows(how, column->codes, sizeof(int32_t));
    else if (column->elements)
        copy.elements = copy_rows(how, column->elements, shape_count(column->shape) * element_bytes(column->element));
    else
        copy.sparse = copy_sparse_rows(how, column->sparse);
    return copy;
}
