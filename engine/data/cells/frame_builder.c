#include "engine/data/cells/frame_builder.h"

#include "engine/base/memory.h"
#include "engine/data/cells/codes.h"
#include "engine/data/cells/writer.h"

enum { SAMPLE_CELLS = 200000, RUN_CELLS = 256, DICTIONARY_BYTES = 96 << 20, SMALLEST_DICTIONARY_BYTES = 64 << 10 };

/* One past the limit, so that a file with too many is noticed. */
static const int64_t ALL_ROWS = DATA_MAX_ROWS + 1;

typedef struct {
    ColumnProfile profile;
    ColumnWriter writer;
    int64_t rows;    /* how many cells it has had in this scan */
    bool is_written; /* this scan writes its cells; otherwise it only profiles them */
    bool is_final;   /* it is written as all its rows call for, so later scans skip it */
} FrameColumn;

struct FrameBuilder {
    Import *import;
    const char *unit;
    bool has_semicolons;
    FrameColumn **columns;
    int column_count;
    int64_t rows, row_limit, place;
    int64_t row_bytes; /* what frame_check_density() counts for each row */
    int cells_in_row;
    RowReader *read;
    void *reader;
};

FrameBuilder *frame_builder_new(Import *import, const char *unit, bool has_semicolons) {
    FrameBuilder *frame = arena_alloc(&import->arena, 1, sizeof *frame);
    *frame = (FrameBuilder){.import = import, .unit = unit, .has_semicolons = has_semicolons};
    return frame;
}

void frame_builder_free(FrameBuilder *frame) {
    for (int i = 0; i < frame->column_count; i++)
        writer_free(&frame->columns[i]->writer);
}

/* The rows of a prediction are nearly always read as training's were, and then a few of them need only one scan. */
static void write_as_in_training(FrameColumn *column) {
    ColumnSchema schema = column->writer.hint.schema;
    if (schema.type == COLUMN_TENSOR) schema.element = ELEMENT_FLOAT64;
    writer_restart(&column->writer, &schema);
    column->writer.dictionary.memory_limit = SMALLEST_DICTIONARY_BYTES;
    column->is_written = true;
}

/* A model's scalar columns are left out, since it may well be sent rows that name only a few of them. */
static void count_row_bytes(FrameBuilder *frame, const FrameColumn *column) {
    const ColumnSchema *schema = &column->writer.builder->schema;
    if (schema->type == COLUMN_TENSOR ? !schema->is_sparse : !column->writer.hint.is_trained)
        frame->row_bytes += shape_count(schema->shape) * (int64_t)sizeof(double);
}

/* An absent cell takes no room in a file, and as much as any other in its column. */
bool frame_check_density(const FrameBuilder *frame, int64_t more_rows) {
    Import *import = frame->import;
    int64_t limit = DATA_FREE_BYTES + DATA_MAX_TABLE_RATIO * (import->source_bytes + import->unpacked);
    return size_multiply(frame->rows + more_rows, frame->row_bytes) <= limit ||
           import_refuse_size(import, "dataset_too_large",
                              "nearly all cells are absent, so the columns would take more than %.0f MB, which is the "
                              "limit for a file of this size; leave out the rare columns, or send the rows as LIBSVM",
                              (double)limit / 1e6);
}

int frame_add_column(FrameBuilder *frame, Span name) {
    Import *import = frame->import;
    ColumnBuilder *builder = import_add_column(import, name);
    if (!builder) return -1;
    FrameColumn *column = arena_alloc(&import->arena, 1, sizeof *column);
    writer_init(&column->writer, import, builder, frame->unit);
    column->rows = frame->rows;
    if (column->writer.hint.is_trained && frame->rows == 0) write_as_in_training(column);
    count_row_bytes(frame, column);
    /* Many thousands of unused keys take memory even with no rows, so that counts against the store's limit. */
    if (column->writer.hint.is_unused) import->store.held += sizeof *column + sizeof *builder;
    *ARENA_PUSH(&import->arena, frame->columns, frame->column_count) = column;
    return spool_store_has_room(&import->store, 0) ? frame->column_count - 1 : -1;
}

void frame_set_position(FrameBuilder *frame, int column, int position, int width) {
    ColumnSchema *schema = &frame->columns[column]->writer.hint.schema;
    schema->position = position;
    schema->width = width;
}

ColumnBuilder *frame_column_builder(const FrameBuilder *frame, int column) {
    return frame->columns[column]->writer.builder;
}

void frame_expect_labels(FrameBuilder *frame, int column) {
    ColumnWriter *writer = &frame->columns[column]->writer;
    if (writer->hint.has_type) return;
    writer->hint.has_type = writer->dictionary.must_be_category = true;
    writer->hint.schema.type = COLUMN_CATEGORY;
    writer->hint.schema.missing = "";
}

void frame_expect_durations(FrameBuilder *frame, int column, DurationForm form) {
    ColumnHint *hint = &frame->columns[column]->writer.hint;
    if (!hint->is_trained && hint->schema.type == COLUMN_NUMBER) hint->schema.durations = form;
}

void frame_begin_row(FrameBuilder *frame, int64_t place) {
    frame->place = place;
    frame->cells_in_row = 0;
}

/* Counts a cell of this row in the column. NULL if the column is final, or already has its cell. */
static FrameColumn *claim(FrameBuilder *frame, int index) {
    FrameColumn *column = frame->columns[index];
    if (column->rows > frame->rows) return NULL;
    column->rows++;
    frame->cells_in_row++;
    return column->is_final ? NULL : column;
}

static const char *missing_spellings(const FrameColumn *column) {
    return column->writer.hint.schema.missing;
}

static void put_cell(FrameColumn *column, const ParsedCell *parsed, int64_t place) {
    profile_add(&column->profile, parsed, place);
    if (column->is_written) writer_add(&column->writer, parsed, &column->profile, place);
}

bool frame_check_cell(FrameBuilder *frame, int column, int64_t place, Span text) {
    if (text.length <= DATA_MAX_CELL_BYTES) return true;
    return import_refuse_size(frame->import, "cell_too_long",
                              "in %s %" PRId64 ", the cell of column \"%s\" is longer than %" PRId64 " bytes",
                              frame->unit, place, frame_column_builder(frame, column)->name, DATA_MAX_CELL_BYTES);
}

/* In a CSV, a tensor is a cell of JSON text. */
static void put_tensor_text(FrameColumn *column, const ParsedCell *parsed, int64_t place) {
    TensorCell cell = {0};
    ParsedCell tensor = {.kind = CELL_TENSOR, .text = SPAN(""), .tensor = &cell};
    put_cell(column, tensor_cell_parse(&cell, parsed->text) ? &tensor : parsed, place);
    buffer_free(&cell.numbers);
}

static void put_text(FrameColumn *column, Span text, int64_t place) {
    ParsedCell parsed;
    cell_from_text(&parsed, text, missing_spellings(column));
    if (column->writer.hint.schema.is_year_first) cell_reparse_year_first(&parsed);
    if (column->writer.hint.schema.type == COLUMN_TENSOR)
        put_tensor_text(column, &parsed, place);
    else
        put_cell(column, &parsed, place);
}

void frame_put_text(FrameBuilder *frame, int index, Span text) {
    FrameColumn *column = claim(frame, index);
    if (!column || !frame_check_cell(frame, index, frame->place, text)) return;
    int repeated_kind = dictionary_repeat_one(&column->writer.dictionary, text);
    if (repeated_kind)
        column->profile.kinds[repeated_kind].count++;
    else
        put_text(column, text, frame->place);
}

/* Whether a finite number or date is written as it is, and changes nothing in the profile but the count of its kind. */
static bool takes_runs(const FrameColumn *column, ColumnType type) {
    const ColumnSchema *schema = &column->writer.builder->schema;
    return column->is_written && schema->type == type && !schema->missing &&
           profile_count(&column->profile, type == COLUMN_NUMBER ? CELL_NUMBER : CELL_DATE) > 0;
}

void frame_put_number(FrameBuilder *frame, int index, double number) {
    FrameColumn *column = claim(frame, index);
    if (!column) return;
    if (isfinite(number) && takes_runs(column, COLUMN_NUMBER)) {
        column->profile.kinds[CELL_NUMBER].count++;
        column_builder_add_number(column->writer.builder, number);
        return;
    }
    ParsedCell parsed;
    cell_from_number(&parsed, number, missing_spellings(column));
    put_cell(column, &parsed, frame->place);
}

static void put_container(FrameBuilder *frame, int index, const TensorCell *cell, int64_t place) {
    FrameColumn *column = frame->columns[index];
    bool is_expected = column->writer.hint.schema.type == COLUMN_TENSOR;
    bool is_empty_array = !cell->is_object && cell->counts[0] == 0;
    if (is_empty_array || is_expected || (cell->is_tensor && !cell->is_object)) {
        ParsedCell tensor = {.kind = CELL_TENSOR, .text = SPAN(""), .tensor = cell}, empty = {CELL_MISSING, EMPTY_LIST};
        put_cell(column, is_empty_array ? &empty : &tensor, place);
        return;
    }
    SCOPED_BUFFER printed = {.limit = SIZE_HUGE};
    tensor_cell_print(cell, &printed);
    Span text = {buffer_text(&printed), (int64_t)printed.length};
    if (frame_check_cell(frame, index, place, text)) put_text(column, text, place);
}

void frame_put_container(FrameBuilder *frame, int index, const TensorCell *cell) {
    if (claim(frame, index)) put_container(frame, index, cell, frame->place);
}

/* JSON has types of its own, so an id that was sent as the text "42" goes back as that. */
static void expect_texts_if_passed_through(ColumnHint *hint) {
    if (!hint->is_passed_through || hint->has_type) return;
    hint->has_type = true;
    hint->schema.type = COLUMN_TEXT;
    hint->schema.missing = "";
}

void frame_count_json(FrameBuilder *frame, int index, int count, bool are_strings, bool are_long_integers) {
    FrameColumn *column = frame->columns[index];
    column->profile.json_texts += are_strings ? count : 0;
    column->profile.json_others += are_strings ? 0 : count;
    if (are_strings || are_long_integers) expect_texts_if_passed_through(&column->writer.hint);
}

void frame_put_json(FrameBuilder *frame, int index, const JsonToken *token) {
    if (token->kind == TOKEN_NULL || frame->columns[index]->is_final) return;
    double number = token->kind == TOKEN_NUMBER ? json_token_number(token) : NAN;
    bool is_long_integer = json_token_is_long_integer(token, number); /* as text, it keeps its digits */
    frame_count_json(frame, index, 1, token->kind == TOKEN_STRING, is_long_integer);
    if (isnan(number) || is_long_integer)
        frame_put_text(frame, index, token->text);
    else
        frame_put_number(frame, index, number);
}

/* Each column of labels gets an equal share of memory, so that none depends on when the others fill theirs. */
static void share_dictionaries(FrameBuilder *frame) {
    int64_t sharers = 0;
    for (int i = 0; i < frame->column_count; i++) {
        ColumnType type = frame_column_builder(frame, i)->schema.type;
        sharers += type == COLUMN_CATEGORY || type == COLUMN_TEXT;
    }
    for (int i = 0; i < frame->column_count && sharers > 0; i++)
        frame->columns[i]->writer.dictionary.memory_limit =
            size_max(DICTIONARY_BYTES / sharers, SMALLEST_DICTIONARY_BYTES);
}

/* A sample is of no use where all columns are written as in training, so that scan goes on to the end. */
static void extend_needless_sample(FrameBuilder *frame) {
    for (int i = 0; i < frame->column_count; i++)
        if (!frame->columns[i]->is_written || frame->columns[i]->writer.dictionary.is_full) return;
    frame->row_limit = ALL_ROWS;
    share_dictionaries(frame);
}

static bool count_rows(FrameBuilder *frame, int64_t count) {
    frame->rows += count;
    if (frame->rows == frame->row_limit && frame->column_count > 0) extend_needless_sample(frame);
    return frame->rows < frame->row_limit && frame_check_density(frame, 0) && !error_is_set(frame->import->error);
}

bool frame_end_row(FrameBuilder *frame) {
    for (int i = 0; frame->cells_in_row < frame->column_count; i++)
        frame_put_text(frame, i, SPAN(""));
    return count_rows(frame, 1);
}

/* Short numbers, ISO dates and labels that were seen before are nearly all cells of a large file. These three give them
 * the result that they would have as a ParsedCell, in a fraction of the time. */
static void put_numbers(FrameColumn *column, const Span *cells, const int64_t *places, int rows) {
    ColumnBuilder *builder = column->writer.builder;
    DecimalMark mark = builder->schema.decimal == MARK_COMMA ? MARK_COMMA : MARK_POINT;
    double values[RUN_CELLS];
    NumeralCounts tally;
    for (int row = 0; row < rows;) {
        int wanted = (int)size_min(rows - row, RUN_CELLS),
            run = short_numerals_parse(cells + row, wanted, mark, values, &tally);
        int end = row + run + (run < wanted);
        if (run > 0 && profile_add_run(&column->profile, run, &tally, mark)) {
            column_builder_add_numbers(builder, values, run, tally.fractions > 0);
            row += run;
        }
        for (; row < end; row++)
            put_text(column, cells[row], places[row]);
    }
}

static void put_dates(FrameColumn *column, const Span *cells, const int64_t *places, int rows) {
    Occurrences *dates = &column->profile.kinds[CELL_DATE];
    bool has_local_times = column->writer.has_local_times;
    for (int row = 0; row < rows; row++) {
        double seconds = date_parse_iso(cells[row]);
        if (isnan(seconds) || dates->count == 0) {
            put_text(column, cells[row], places[row]);
            continue;
        }
        dates->count++;
        column->writer.builder->has_time_of_day |= (int64_t)seconds % SECONDS_PER_DAY != 0;
        column_builder_add_number(column->writer.builder, seconds);
        if (has_local_times) spool_append(&column->writer.builder->parts[PART_LOCAL_TIMES], &seconds, sizeof seconds);
    }
}

static void put_others(FrameColumn *column, const Span *cells, const int64_t *places, int rows) {
    int64_t repeats[CELL_KIND_COUNT] = {0};
    for (int row = 0; row < rows; row++) {
        row += dictionary_repeat(&column->writer.dictionary, cells + row, rows - row, repeats);
        if (row < rows) put_text(column, cells[row], places[row]);
    }
    for (CellKind kind = 0; kind < CELL_KIND_COUNT; kind++)
        column->profile.kinds[kind].count += repeats[kind];
}

static void put_batch(void *context, int index, const Span *cells, const int64_t *places, int rows) {
    FrameColumn *column = ((FrameBuilder *)context)->columns[index];
    const ColumnSchema *schema = &column->writer.builder->schema;
    if (column->is_final) return;
    bool has_fast_path = column->is_written && !schema->missing;
    if (has_fast_path && schema->type == COLUMN_NUMBER)
        put_numbers(column, cells, places, rows);
    else if (has_fast_path && schema->type == COLUMN_DATETIME && schema->utc_offset == 0)
        put_dates(column, cells, places, rows);
    else
        put_others(column, cells, places, rows);
}

static bool fill_batch(void *context, CellBatch *batch) {
    FrameBuilder *frame = context;
    while (!batch_is_full(batch))
        if (!frame->read(frame, frame->reader, batch) || ++frame->rows == frame->row_limit) return false;
    return frame_check_density(frame, 0) && spool_store_has_room(&frame->import->store, 0);
}

/* Only spools can fail in the work on a batch. They report to an Error of their own, which the reader leaves alone. */
void frame_scan_batches(FrameBuilder *frame, RowReader *read, void *reader) {
    Import *import = frame->import;
    Error fault = {0};
    frame->read = read;
    frame->reader = reader;
    import->store.error = &fault;
    batcher_run(frame->column_count, fill_batch, put_batch, frame, &import->store);
    import->store.error = import->error;
    if (!error_is_set(import->error)) *import->error = fault;
}

int64_t frame_rows_wanted(const FrameBuilder *frame) {
    return frame->row_limit - frame->rows;
}

bool frame_is_sampling(const FrameBuilder *frame) {
    return frame->row_limit < ALL_ROWS;
}

bool frame_is_final(const FrameBuilder *frame, int column) {
    return frame->columns[column]->is_final;
}

/* Appends the leading finite values, if the column takes them as they are. Returns how many it appended. */
static int append_run(FrameColumn *column, ColumnType type, const double *values, int count) {
    ColumnBuilder *builder = column->writer.builder;
    Occurrences *seen = &column->profile.kinds[type == COLUMN_NUMBER ? CELL_NUMBER : CELL_DATE];
    if (!takes_runs(column, type)) return 0;
    int run = 0;
    while (run < count && isfinite(values[run]))
        run++;
    for (int i = 0; i < run && type == COLUMN_DATETIME && !builder->has_time_of_day; i++)
        builder->has_time_of_day = values[i] != floor(values[i] / SECONDS_PER_DAY) * SECONDS_PER_DAY;
    if (run > 0) column_builder_add_numbers(builder, values, run, true);
    seen->count += run;
    column->rows += run;
    return run;
}

static void append_number(FrameColumn *column, double number) {
    ParsedCell parsed;
    cell_from_number(&parsed, number, missing_spellings(column));
    put_cell(column, &parsed, ++column->rows);
}

void frame_append_numbers(FrameBuilder *frame, int index, const double *numbers, int count) {
    FrameColumn *column = frame->columns[index];
    for (int row = 0; row < count; row++) {
        row += append_run(column, COLUMN_NUMBER, numbers + row, count - row);
        if (row < count) append_number(column, numbers[row]);
    }
}

static void append_date(FrameColumn *column, double seconds, const Zone *zone) {
    int offset = zone ? zone_offset_at(zone, seconds) : 0;
    ParsedCell parsed = {CELL_DATE, SPAN(""), .date = {{seconds, seconds}}};
    DateText date;
    bool needs_text = column->writer.builder->schema.type != COLUMN_DATETIME || missing_spellings(column) ||
                      column->profile.kinds[CELL_DATE].count == 0;
    if (needs_text) {
        date = date_text(seconds, zone || fmod(seconds, SECONDS_PER_DAY) != 0);
        cell_from_text(&parsed, span_of(date.text), missing_spellings(column));
    }
    if (parsed.kind != CELL_MISSING) /* even in a year that no text may have, such as 0001 */
        parsed = (ParsedCell){CELL_DATE, parsed.text, .date = {{seconds, seconds}, {offset, offset}, .has_zone = zone}};
    put_cell(column, &parsed, ++column->rows);
}

void frame_append_dates(FrameBuilder *frame, int index, const double *seconds, int count, const Zone *zone) {
    static const double LATEST = 1e15;
    FrameColumn *column = frame->columns[index];
    bool is_plain = !column->writer.has_local_times && (!zone || (!zone->rules && zone->offset == 0));
    for (int row = 0; row < count; row++) {
        if (is_plain) row += append_run(column, COLUMN_DATETIME, seconds + row, count - row);
        if (row == count) return;
        if (fabs(seconds[row]) < LATEST)
            append_date(column, seconds[row], zone);
        else
            append_number(column, seconds[row]);
    }
}

void frame_append_texts(FrameBuilder *frame, int index, const Span *texts, int count) {
    int64_t places[RUN_CELLS] = {0};
    for (int first = 0; first < count; first += RUN_CELLS) {
        int run = (int)size_min(count - first, RUN_CELLS);
        for (int i = 0; i < run; i++)
            places[i] = frame->columns[index]->rows + i + 1;
        put_batch(frame, index, texts + first, places, run);
        frame->columns[index]->rows += run;
    }
}

void frame_append_tensor(FrameBuilder *frame, int index, const TensorCell *cell) {
    FrameColumn *column = frame->columns[index];
    ParsedCell parsed = {.kind = cell ? CELL_TENSOR : CELL_MISSING, .text = SPAN(""), .tensor = cell};
    put_cell(column, &parsed, ++column->rows);
}

void frame_append_container(FrameBuilder *frame, int index, const TensorCell *cell) {
    put_container(frame, index, cell, ++frame->columns[index]->rows);
}

void frame_append_missing(FrameBuilder *frame, int index, int count) {
    for (int i = 0; i < count; i++)
        put_text(frame->columns[index], SPAN(""), ++frame->columns[index]->rows);
}

bool frame_end_rows(FrameBuilder *frame, int64_t count) {
    for (int i = 0; i < frame->column_count; i++)
        frame->columns[i]->rows = frame->rows + count; /* the final ones were passed over */
    return count_rows(frame, count);
}

static bool scan_rows(FrameBuilder *frame, RowScan *scan, void *reader, int64_t row_limit) {
    frame->rows = frame->row_bytes = 0;
    frame->row_limit = row_limit;
    for (int i = 0; i < frame->column_count; i++) {
        FrameColumn *column = frame->columns[i];
        column->rows = 0;
        count_row_bytes(frame, column);
        if (!column->is_final) column->profile = (ColumnProfile){.has_semicolons = frame->has_semicolons};
    }
    if (!error_is_set(frame->import->error)) scan(frame, reader);
    return !error_is_set(frame->import->error);
}

/* The convention of the columns of this type that decide one, if they all agree; otherwise -1. */
static int common_convention(const FrameBuilder *frame, ColumnType type) {
    bool is_used[2] = {false, false};
    for (int i = 0; i < frame->column_count; i++) {
        const ColumnProfile *profile = &frame->columns[i]->profile;
        int winner = votes_winner(type == COLUMN_NUMBER ? &profile->marks : &profile->orders);
        if (winner >= 0 && profile_type(profile, &frame->columns[i]->writer.hint) == type) is_used[winner] = true;
    }
    return is_used[0] == is_used[1] ? -1 : is_used[1];
}

static FileConventions find_conventions(const FrameBuilder *frame) {
    FileConventions conventions = {common_convention(frame, COLUMN_NUMBER), common_convention(frame, COLUMN_DATETIME)};
    for (int i = 0; i < frame->column_count; i++) {
        const FrameColumn *column = frame->columns[i];
        conventions.is_na_missing |= column->profile.spelled_na.count > 0 &&
                                     profile_type(&column->profile, &column->writer.hint) != COLUMN_CATEGORY;
    }
    return conventions;
}

/* Numbers that may be codes have been written as labels, which show whether they are. */
static void check_codes(FrameColumn *column) {
    ColumnWriter *writer = &column->writer;
    ColumnHint as_amounts = writer->hint;
    as_amounts.holds_amounts = true;
    if (!column->is_written || writer->builder->schema.type != COLUMN_CATEGORY ||
        profile_type(&column->profile, &as_amounts) == profile_type(&column->profile, &writer->hint))
        return;
    Span example;
    if (codes_find(&writer->dictionary, &example))
        column->profile.dotted_code = span_excerpt(example);
    else
        writer->hint = as_amounts;
}

/* After a scan: makes each column final that was written as its profile calls for, and restarts the others with their
 * new schemas. Returns whether all are final. */
static bool decide(FrameBuilder *frame) {
    FileConventions conventions = find_conventions(frame);
    bool are_final = true;
    for (int i = 0; i < frame->column_count; i++) {
        FrameColumn *column = frame->columns[i];
        if (column->is_final) continue;
        check_codes(column);
        ColumnSchema schema =
            profile_decide(&column->profile, &column->writer.hint, &frame->import->options, &conventions);
        column->is_final = column->is_written && writer_adopt(&column->writer, &schema, &column->profile);
        if (!column->is_final) writer_restart(&column->writer, &schema);
        column->is_written = true;
        are_final &= column->is_final;
    }
    share_dictionaries(frame);
    return are_final;
}

void frame_discard_scan(FrameBuilder *frame) {
    for (int i = 0; i < frame->column_count; i++)
        frame->columns[i]->is_written = false;
}

int64_t frame_sample_rows(int columns) {
    return size_max(SAMPLE_CELLS / size_max(columns, 100), 1);
}

bool frame_fill(FrameBuilder *frame, RowScan *scan, void *reader) {
    int64_t sample_rows = frame_sample_rows(frame->column_count);
    if (!scan_rows(frame, scan, reader, sample_rows)) return false;
    bool has_more = frame_is_sampling(frame) && frame->rows == sample_rows;
    if (has_more) frame_discard_scan(frame); /* so that none becomes final on a part of its rows */
    for (; !decide(frame) || has_more; has_more = false)
        if (!scan_rows(frame, scan, reader, ALL_ROWS)) return false;
    for (int i = 0; i < frame->column_count; i++)
        writer_finish(&frame->columns[i]->writer, &frame->columns[i]->profile);
    return import_set_rows(frame->import, frame->rows);
}
