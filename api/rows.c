/* A page of a dataset's rows. */
#include "api/handlers.h"
#include "api/limits.h"
#include "api/request.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"

#include <string.h>

enum { IN_MEMORY_BYTES = 4 << 20 };

/* A sparse tensor is counted by the entries that it has in those rows. */
static int64_t count_cells(const Dataset *dataset, int64_t first, int64_t end) {
    int64_t cells = 0;
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++) {
        int64_t width = column->type == COLUMN_TENSOR ? shape_count(column->shape) : 1;
        bool is_sparse = column->type == COLUMN_TENSOR && !column->elements;
        cells = size_add(cells, is_sparse ? column->sparse.starts[end] - column->sparse.starts[first]
                                          : size_multiply(width, end - first));
    }
    return cells;
}

/* Every row repeats the columns' names. */
static bool has_too_much_text(const Dataset *dataset, int64_t first, int64_t end) {
    int64_t bytes = 0;
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++)
        for (int64_t row = first; row < end; row++) {
            bytes += (int64_t)strlen(column->name);
            if (column->codes && column->codes[row] >= 0)
                bytes += (int64_t)strlen(text_list_at(&column->texts, column->codes[row]));
            if (bytes > LIMIT_REPLY_TEXT_BYTES) return true;
        }
    return false;
}

/* One row at a time, since a tree of them all would take many times the memory of their text. */
static void reply_with_rows(Request *request, const Dataset *dataset, int64_t first, int64_t end) {
    Path scratch = store_scratch_folder(request->store);
    Spool spool = {scratch.text, &request->error, {.limit = IN_MEMORY_BYTES}, request->api->reply_disk_budget.used};
    FILE *stream = spool_open_stream(&spool);
    if (!stream) return;
    fputs("{\"rows\":[", stream);
    for (int64_t row = first; row < end && !ferror(stream); row++) {
        json_auto_t *rows = dataset_rows_json(dataset, row, 1);
        if (row > first) putc(',', stream);
        json_write(stream, json_array_get(rows, 0));
    }
    fputs("]}\n", stream);
    fclose(stream);
    reply_spool(request, JSON_TYPE, &spool);
}

static void read_rows(Request *request) {
    Path folder;
    if (!datasets_locate(request->store, request->arguments[0], &folder, &request->error)) return;
    Dataset *dataset = integrity_open_dataset(request, request->arguments[0], folder.text);
    if (!dataset) return;
    int64_t first = size_min(json_integer_at(request->query, "offset"), dataset->rows);
    int64_t end = size_min(first + json_integer_at(request->query, "limit"), dataset->rows);
    if (count_cells(dataset, first, end) > LIMIT_REPLY_CELLS)
        error_set(&request->error, ERROR_INVALID, "too_many_cells",
                  "a reply holds at most %d values: lower ?limit=", LIMIT_REPLY_CELLS);
    else if (has_too_much_text(dataset, first, end))
        error_set(&request->error, ERROR_INVALID, "too_many_cells",
                  "a reply holds at most %d bytes of names and texts: lower ?limit=", LIMIT_REPLY_TEXT_BYTES);
    else
        reply_with_rows(request, dataset, first, end);
    dataset_close(dataset);
}

void handle_get_rows(Request *request) {
    Path folder;
    if (datasets_locate(request->store, request->arguments[0], &folder, &request->error))
        request_continue(request, WORK_ROWS, file_stats(folder.text).bytes, read_rows);
}
