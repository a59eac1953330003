#include "engine/data/cells/table.h"

#include "engine/base/memory.h"
#include "engine/data/cells/writer.h"

enum { SAMPLE_CELLS = 200000, RUN_CELLS = 256, DICTIONARY_BYTES = 96 << 20, SMALLEST_DICTIONARY_BYTES = 64 << 10 };

typedef struct {
    Survey survey;
    ColumnWriter writer;
    int64_t rows;    /* that it has had in this scan */
    bool is_written; /* in this scan; a column that first appears in it is only surveyed */
    bool is_settled; /* it is written the way that all rows call for */
} TableColumn;

struct Table {
    Import *import;
    const char *unit;
    bool is_continental;
    TableColumn **columns;
    int column_count;
    int64_t rows, row_limit, place;
    int64_t row_bytes; /* at most, in the columns that no model asks for */
    int cells_in_row;
    TableRead *read;
    void *reader;
};

Table *table_new(Import *import, const char *unit, bool is_continental) {
    Table *table = arena_alloc(&import->arena, 1, sizeof *table);
    *table = (Table){.import = import, .unit = unit, .is_continental = is_continental};
    return table;
}

void table_free(Table *table) {
    for (int i = 0; i < table->column_count; i++)
        writer_free(&table->columns[i]->writer);
}

/* The rows of a prediction are nearly always read as training's were, and then a few of them need only one scan. */
static void write_as_in_training(TableColumn *column) {
    Reading reading = column->writer.expectation.reading;
    if (reading.type == COLUMN_TENSOR) reading.element = ELEMENT_FLOAT64;
    writer_restart(&column->writer, &reading);
    column->writer.dictionary.memory_limit = SMALLEST_DICTIONARY_BYTES;
    column->is_written = true;
}

static void count_row_bytes(Table *table, const TableColumn *column) {
    if (!column->writer.expectation.is_trained)
        table->row_bytes += shape_count(column->writer.draft->reading.shape) * (int64_t)sizeof(double);
}

/* An absent cell takes no room in a file, and as much as any other in its column. */
static bool check_density(const Table *table) {
    Import *import = table->import;
    int64_t limit = DATA_FREE_BYTES + DATA_MAX_TABLE_RATIO * (import->source_bytes + import->unpacked);
    return size_multiply(table->rows, table->row_bytes) <= limit ||
           import_refuse_size(import, "dataset_too_large",
                              "nearly all cells are absent, so the columns would take more than %.0f MB, which is the "
                              "limit for a file of this size; leave out the rare columns, or send the rows as LIBSVM",
                              (double)limit / 1e6);
}

int table_add_column(Table *table, Span name) {
    Import *import = table->import;
    Draft *draft = import_add_column(import, name);
    if (!draft) return -1;
    TableColumn *column = arena_alloc(&import->arena, 1, sizeof *column);
    writer_init(&column->writer, import, draft, table->unit);
    column->rows = table->rows;
    if (column->writer.expectation.is_trained && table->rows == 0) write_as_in_training(column);
    count_row_bytes(table, column);
    /* Many thousands of unused keys take memory even with no rows, so that counts against the store's limit. */
    if (column->writer.expectation.is_unwanted) import->store.held += sizeof *column + sizeof *draft;
    *ARENA_PUSH(&import->arena, table->columns, table->column_count) = column;
    return spool_store_has_room(&import->store, 0) ? table->column_count - 1 : -1;
}

void table_set_position(Table *table, int column, int position, int width) {
    Reading *reading = &table->columns[column]->writer.expectation.reading;
    reading->position = position;
    reading->width = width;
}

Draft *table_draft(const Table *table, int column) {
    return table->columns[column]->writer.draft;
}

void table_expect_labels(Table *table, int column) {
    ColumnWriter *writer = &table->columns[column]->writer;
    if (writer->expectation.has_type) return;
    writer->expectation.has_type = writer->dictionary.must_be_category = true;
    writer->expectation.reading.type = COLUMN_CATEGORY;
    writer->expectation.reading.missing = "";
}

void table_begin_row(Table *table, int64_t place) {
    table->place = place;
    table->cells_in_row = 0;
}

/* NULL if the column needs nothing from this row. */
static TableColumn *claim(Table *table, int index) {
    TableColumn *column = table->columns[index];
    if (column->rows > table->rows) return NULL;
    column->rows++;
    table->cells_in_row++;
    return column->is_settled ? NULL : column;
}

static const char *missing_spellings(const TableColumn *column) {
    return column->writer.expectation.reading.missing;
}

static void put_value(TableColumn *column, const Value *value, int64_t place) {
    survey_add(&column->survey, value, place);
    if (column->is_written) writer_add(&column->writer, value, &column->survey, place);
}

bool table_check_cell(Table *table, int column, int64_t place, Span text) {
    if (text.length <= DATA_MAX_CELL_BYTES) return true;
    return import_refuse_size(table->import, "cell_too_long",
                              "in %s %" PRId64 ", the cell of column \"%s\" is longer than %" PRId64 " bytes",
                              table->unit, place, table_draft(table, column)->name, DATA_MAX_CELL_BYTES);
}

/* In a table of text, a tensor is written as JSON. */
static void put_tensor_text(TableColumn *column, const Value *value, int64_t place) {
    TensorCell cell = {0};
    Value tensor = {.kind = VALUE_TENSOR, .text = SPAN(""), .tensor = &cell};
    put_value(column, tensor_cell_parse(&cell, value->text) ? &tensor : value, place);
    buffer_free(&cell.numbers);
}

static void put_text(TableColumn *column, Span text, int64_t place) {
    Value value;
    value_from_text(&value, text, missing_spellings(column));
    if (column->writer.expectation.reading.is_year_first) value_put_year_first(&value);
    if (column->writer.expectation.reading.type == COLUMN_TENSOR)
        put_tensor_text(column, &value, place);
    else
        put_value(column, &value, place);
}

void table_put_text(Table *table, int index, Span text) {
    TableColumn *column = claim(table, index);
    if (column && table_check_cell(table, index, table->place, text)) put_text(column, text, table->place);
}

void table_put_number(Table *table, int index, double number) {
    TableColumn *column = claim(table, index);
    if (!column) return;
    Value value;
    value_from_number(&value, number, missing_spellings(column));
    put_value(column, &value, table->place);
}

void table_put_container(Table *table, int index, const TensorCell *cell) {
    bool is_expected = table->columns[index]->writer.expectation.reading.type == COLUMN_TENSOR;
    bool is_empty_array = !cell->is_object && cell->counts[0] == 0;
    if (is_empty_array) return;
    if (is_expected || (cell->is_tensor && !cell->is_object)) {
        TableColumn *column = claim(table, index);
        if (column) put_value(column, &(Value){.kind = VALUE_TENSOR, .text = SPAN(""), .tensor = cell}, table->place);
        return;
    }
    Buffer text = {.limit = SIZE_HUGE};
    tensor_cell_print(cell, &text);
    table_put_text(table, index, (Span){buffer_text(&text), (int64_t)text.length});
    buffer_free(&text);
}

/* JSON has types of its own, so an id that was sent as the text "42" goes back as that. */
static void expect_texts_if_copied(Expectation *expectation) {
    if (!expectation->is_copied || expectation->has_type) return;
    expectation->has_type = true;
    expectation->reading.type = COLUMN_TEXT;
    expectation->reading.missing = "";
}

void table_put_json(Table *table, int index, const JsonToken *token) {
    if (token->kind == TOKEN_NULL || table->columns[index]->is_settled) return;
    if (token->kind == TOKEN_STRING) expect_texts_if_copied(&table->columns[index]->writer.expectation);
    double number = token->kind == TOKEN_NUMBER ? json_token_number(token) : NAN;
    /* As text, a long integer keeps the digits that a double would lose. */
    if (isnan(number) || (fabs(number) >= 0x1p53 && json_token_is_integer(token)))
        table_put_text(table, index, token->text);
    else
        table_put_number(table, index, number);
}

bool table_end_row(Table *table) {
    for (int i = 0; table->cells_in_row < table->column_count; i++)
        table_put_text(table, i, SPAN(""));
    return ++table->rows < table->row_limit && check_density(table) && !error_is_set(table->import->error);
}

/* Short numbers, ISO dates and labels that were seen before are nearly all cells of a large file. These three give them
 * the result that they would have as a Value, in a fraction of the time. */
static void put_numbers(TableColumn *column, const Span *cells, const int64_t *places, int rows) {
    Draft *draft = column->writer.draft;
    DecimalMark mark = draft->reading.decimal == MARK_COMMA ? MARK_COMMA : MARK_POINT;
    double values[RUN_CELLS];
    ShortTally tally;
    for (int row = 0; row < rows;) {
        int wanted = (int)size_min(rows - row, RUN_CELLS),
            run = short_numerals_parse(cells + row, wanted, mark, values, &tally);
        int end = row + run + (run < wanted);
        if (run > 0 && survey_add_run(&column->survey, run, &tally, mark)) {
            draft_add_numbers(draft, values, run, tally.fractions > 0);
            row += run;
        }
        for (; row < end; row++)
            put_text(column, cells[row], places[row]);
    }
}

static void put_dates(TableColumn *column, const Span *cells, const int64_t *places, int rows) {
    Sighting *dates = &column->survey.kinds[VALUE_DATE];
    for (int row = 0; row < rows; row++) {
        double seconds = date_parse_iso(cells[row]);
        if (isnan(seconds) || dates->count == 0) {
            put_text(column, cells[row], places[row]);
            continue;
        }
        dates->count++;
        column->writer.draft->has_time_of_day |= (int64_t)seconds % SECONDS_PER_DAY != 0;
        draft_add_number(column->writer.draft, seconds);
    }
}

static void put_others(TableColumn *column, const Span *cells, const int64_t *places, int rows) {
    int64_t repeats[VALUE_KIND_COUNT] = {0};
    for (int row = 0; row < rows; row++) {
        row += dictionary_repeat(&column->writer.dictionary, cells + row, rows - row, repeats);
        if (row < rows) put_text(column, cells[row], places[row]);
    }
    for (ValueKind kind = 0; kind < VALUE_KIND_COUNT; kind++)
        column->survey.kinds[kind].count += repeats[kind];
}

static void put_batch(void *context, int index, const Span *cells, const int64_t *places, int rows) {
    TableColumn *column = ((Table *)context)->columns[index];
    const Reading *reading = &column->writer.draft->reading;
    if (column->is_settled) return;
    bool has_shortcut = column->is_written && !reading->missing;
    if (has_shortcut && reading->type == COLUMN_NUMBER)
        put_numbers(column, cells, places, rows);
    else if (has_shortcut && reading->type == COLUMN_DATETIME)
        put_dates(column, cells, places, rows);
    else
        put_others(column, cells, places, rows);
}

static bool fill_batch(void *context, Batch *batch) {
    Table *table = context;
    while (!batch_is_full(batch))
        if (!table->read(table, table->reader, batch) || ++table->rows == table->row_limit) return false;
    return check_density(table) && spool_store_has_room(&table->import->store, 0);
}

/* Only spools can fail in the work on a batch. They report to an Error of their own, which the reader leaves alone. */
void table_scan_batches(Table *table, TableRead *read, void *reader) {
    Import *import = table->import;
    Error fault = {0};
    table->read = read;
    table->reader = reader;
    import->store.error = &fault;
    batcher_run(table->column_count, fill_batch, put_batch, table, &import->store);
    import->store.error = import->error;
    if (!error_is_set(import->error)) *import->error = fault;
}

static bool scan_rows(Table *table, TableScan *scan, void *reader, int64_t row_limit) {
    table->rows = table->row_bytes = 0;
    table->row_limit = row_limit;
    for (int i = 0; i < table->column_count; i++) {
        TableColumn *column = table->columns[i];
        column->rows = 0;
        count_row_bytes(table, column);
        if (!column->is_settled) column->survey = (Survey){.is_continental = table->is_continental};
    }
    if (!error_is_set(table->import->error)) scan(table, reader);
    return !error_is_set(table->import->error);
}

/* The convention of the columns of this type that decide one, if they all agree; otherwise -1. */
static int common_convention(const Table *table, ColumnType type) {
    bool is_used[2] = {false, false};
    for (int i = 0; i < table->column_count; i++) {
        const Survey *survey = &table->columns[i]->survey;
        int winner = votes_winner(type == COLUMN_NUMBER ? &survey->marks : &survey->orders);
        if (winner >= 0 && survey_type(survey, &table->columns[i]->writer.expectation) == type) is_used[winner] = true;
    }
    return is_used[0] == is_used[1] ? -1 : is_used[1];
}

/* Each column of labels gets an equal share of memory, so that none depends on when the others fill theirs. */
static void share_dictionaries(Table *table) {
    int64_t sharers = 0;
    for (int i = 0; i < table->column_count; i++) {
        ColumnType type = table_draft(table, i)->reading.type;
        sharers += type == COLUMN_CATEGORY || type == COLUMN_TEXT;
    }
    for (int i = 0; i < table->column_count && sharers > 0; i++)
        table->columns[i]->writer.dictionary.memory_limit =
            size_max(DICTIONARY_BYTES / sharers, SMALLEST_DICTIONARY_BYTES);
}

/* Settles each column that is written the way its survey calls for, and starts the others anew.
 * Returns whether all are settled. */
static bool decide(Table *table) {
    Customs customs = {common_convention(table, COLUMN_NUMBER), common_convention(table, COLUMN_DATETIME)};
    bool are_settled = true;
    for (int i = 0; i < table->column_count; i++) {
        TableColumn *column = table->columns[i];
        if (column->is_settled) continue;
        Reading reading =
            survey_decide(&column->survey, &column->writer.expectation, &table->import->options, &customs);
        column->is_settled = column->is_written && writer_adopt(&column->writer, &reading, &column->survey);
        if (!column->is_settled) writer_restart(&column->writer, &reading);
        column->is_written = true;
        are_settled &= column->is_settled;
    }
    share_dictionaries(table);
    return are_settled;
}

bool table_fill(Table *table, TableScan *scan, void *reader) {
    int64_t sample_rows = size_max(SAMPLE_CELLS / size_max(table->column_count, 100), 1);
    if (!scan_rows(table, scan, reader, sample_rows)) return false;
    for (int i = 0; i < table->column_count && table->rows == sample_rows; i++)
        table->columns[i]->is_written = false; /* more rows may follow the sample */
    while (!decide(table) || table->rows == table->row_limit) {
        if (table->rows > DATA_MAX_ROWS) break;
        if (!scan_rows(table, scan, reader, DATA_MAX_ROWS + 1)) return false;
    }
    for (int i = 0; i < table->column_count; i++)
        writer_finish(&table->columns[i]->writer, &table->columns[i]->survey);
    return import_set_rows(table->import, table->rows);
}
