/* Parquet and Arrow IPC. The module (arrow/module.h) decodes them, and their columns fill a frame as a CSV's would. */
#include "engine/base/memory.h"
#include "engine/base/module.h"
#include "engine/base/text.h"
#include "engine/data/arrow/module.h"
#include "engine/data/cells/frame_builder.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/formats/formats.h"

#include <dlfcn.h>

/* A stream's messages each start with the first of these, and one of no length ends it. */
#define MESSAGE_MARK SPAN("\xFF\xFF\xFF\xFF")
#define END_OF_STREAM SPAN("\xFF\xFF\xFF\xFF\0\0\0\0")

static const char RAGGED[] = "its lists differ in length; pad them to make it a tensor";

typedef struct Reader Reader;

typedef struct {
    Reader *reader;
    const ArrowField *field;
    ColumnHint hint;
    int64_t rows; /* that it has had in this pass */

    /* from the survey */
    const char *unfit; /* why it is left out; NULL if it is not */
    ShapeTally lists;
    bool has_words;

    int index; /* in the frame */
    Zone zone;
    bool has_infinite_elements;
    int64_t long_row; /* the first whose text is too long; 0 if there is none */
} SourceColumn;

struct Reader {
    Import *import;
    Blob *blob;
    ArrowFormat format;
    const ArrowModule *module;
    ArrowTable *table;
    int64_t counted; /* of what the table unpacks, as several passes count only once */
    SourceColumn *columns;
    void **wanted; /* for each field, its column if it is being read */
    FrameBuilder *frame;
};

static const char *name_of(ArrowFormat format) {
    static const char *const NAMES[] = {"Parquet file", "Arrow file", "Arrow stream"};
    return NAMES[format];
}

/* PAR1 could be a column's name, but then text follows it. PARE starts a file whose footer is encrypted. */
static bool is_parquet(Span bytes) {
    Span magic = span_first(bytes, 4);
    if (bytes.length <= 4 || !(span_equals(magic, SPAN("PAR1")) || span_equals(magic, SPAN("PARE")))) return false;
    return bytes.bytes[4] == '\x15' || memchr(bytes.bytes, 0, (size_t)size_min(bytes.length, 4096));
}

static bool is_ipc_file(Span bytes) {
    return span_starts_with(bytes, SPAN("ARROW1\0\0"));
}

bool arrow_matches(Span bytes) {
    return is_parquet(bytes) || is_ipc_file(bytes) || span_starts_with(bytes, MESSAGE_MARK);
}

/* Arrow itself takes a stream that stops between two messages for whole. */
static bool has_end(Span bytes, ArrowFormat format) {
    if (format == ARROW_IPC_STREAM) return span_ends_with(bytes, END_OF_STREAM);
    Span magic = span_first(bytes, format == ARROW_PARQUET ? 4 : 6);
    return span_ends_with(span_after(bytes, magic.length), magic);
}

static bool check_is_whole(const Reader *reader) {
    Span bytes = reader->blob->span;
    if (!arrow_matches(bytes))
        return import_refuse(reader->import, "wrong_format",
                             "format=%s was given, but the file is neither Parquet nor Arrow IPC",
                             reader->import->options.format);
    if (span_starts_with(bytes, SPAN("PARE")))
        return import_refuse(reader->import, "unsupported_format",
                             "the Parquet file is encrypted; save it without encryption");
    return has_end(bytes, reader->format) ||
           import_refuse(reader->import, "broken_file", "the %s lacks its end, so it has been cut short or is damaged",
                         name_of(reader->format));
}

static const ArrowModule *load_module(Import *import, ArrowFormat format) {
    Error fault = {0};
    const ArrowModule *module = module_load("arrow", ARROW_MODULE_SYMBOL, RTLD_LAZY, &fault);
    if (module && module->version == ARROW_MODULE_VERSION) return module;
    import_refuse(
        import, "unsupported_format",
        "the %s cannot be read, as %s; save it as CSV, or build traind with `docker/install.sh build && make`",
        name_of(format), module ? "traind-arrow.so is from another version of traind" : fault.detail);
    return NULL;
}

/* Passes on the module's fault, and what it has unpacked. */
static bool check_table(Reader *reader) {
    Import *import = reader->import;
    ArrowTable *table = reader->table;
    if (table->fault == ARROW_TOO_LARGE)
        return import_refuse_size(import, "unpacked_too_large",
                                  "decoded, the %s is larger than %.0f MB, which is the limit for its size, or has a "
                                  "list of more than %" PRId64 " numbers; send fewer rows, or send them as CSV",
                                  name_of(reader->format), (double)import->unpacked_limit / 1e6, DATA_MAX_ROW_ELEMENTS);
    if (table->fault == ARROW_BROKEN) {
        text_repair_utf8(table->detail, strlen(table->detail));
        return import_refuse(import, "broken_file", "the %s cannot be read: %s", name_of(reader->format),
                             table->detail);
    }
    int64_t more = size_max(table->unpacked - reader->counted, 0);
    reader->counted += more;
    return import_count_unpacked(import, more) && !error_is_set(import->error);
}

static void begin_pass(Reader *reader) {
    reader->module->rewind(reader->table);
    for (int i = 0; i < reader->table->field_count; i++)
        reader->columns[i].rows = 0;
}

static void survey_texts(void *context, const Span *texts, int count) {
    SourceColumn *column = context;
    for (const Span *text = texts; text < texts + count && !column->unfit && !column->has_words; text++) {
        size_t length = (size_t)text->length;
        if (column->field->kind == ARROW_DICTIONARY)
            column->has_words = length > 0 && isnan(numeral_parse_plain(*text));
        else if (text_valid_utf8_length(text->bytes, length) < length || memchr(text->bytes, 0, length))
            column->unfit = "its bytes are not text";
    }
}

static bool is_absent(const Shape *shape) {
    return !shape || (shape->rank == 1 && shape->sizes[0] == 0);
}

static void survey_tensor(void *context, const Shape *shape, double *elements) {
    (void)elements;
    SourceColumn *column = context;
    if (!is_absent(shape)) shape_tally_add(&column->lists, *shape, column->field->kind == ARROW_ID_LISTS);
    if (column->lists.ragged > 0 && column->lists.has_other_than_ids) column->unfit = RAGGED;
}

/* Such lists are kept as texts, as they are in JSON. */
static bool lists_labels(const SourceColumn *column) {
    ColumnType type = column->hint.schema.type;
    if (column->field->kind != ARROW_ID_LISTS) return false;
    return column->hint.has_type ? type == COLUMN_CATEGORY || type == COLUMN_TEXT
                                 : shape_tally_shows_labels(&column->lists);
}

/* A tensor that the model or the user asks for is not left out: the frame refuses it, and names the row. */
static bool needs_survey(const SourceColumn *column) {
    ArrowKind kind = column->field->kind;
    if (column->unfit || kind == ARROW_SCALARS || kind == ARROW_TEXT_LISTS) return false;
    return kind == ARROW_BYTES || (!column->hint.has_type && !column->has_words);
}

/* Reads the few columns whose type does not tell what they hold, for as long as that is open. */
static bool survey(Reader *reader) {
    static const ArrowSink SINK = {.texts = survey_texts, .tensor = survey_tensor, .skips_elements = true};
    for (begin_pass(reader); check_table(reader);) {
        bool is_open = false;
        for (int i = 0; i < reader->table->field_count; i++) {
            reader->wanted[i] = needs_survey(&reader->columns[i]) ? &reader->columns[i] : NULL;
            is_open |= reader->wanted[i] != NULL;
        }
        if (!is_open || reader->module->select(reader->table, DATA_MAX_ROWS) == 0) break;
        reader->module->read(reader->table, &SINK, reader->wanted);
        blob_release(reader->blob, reader->blob->span.bytes + reader->table->passed_bytes);
    }
    blob_release_all(reader->blob);
    return check_table(reader);
}

static void put_numbers(void *context, const double *numbers, int count) {
    SourceColumn *column = context;
    frame_append_numbers(column->reader->frame, column->index, numbers, count);
    column->rows += count;
    spool_store_write_waiting(&column->reader->import->store);
}

static void put_dates(void *context, const double *seconds, int count) {
    SourceColumn *column = context;
    const Zone *zone = *column->field->zone ? &column->zone : NULL;
    frame_append_dates(column->reader->frame, column->index, seconds, count, zone);
    spool_store_write_waiting(&column->reader->import->store);
}

static void put_texts(void *context, const Span *texts, int count) {
    SourceColumn *column = context;
    for (int i = 0; i < count && !column->long_row; i++)
        if (texts[i].length > DATA_MAX_CELL_BYTES) column->long_row = column->rows + i + 1;
    if (!column->long_row) frame_append_texts(column->reader->frame, column->index, texts, count);
    column->rows += count;
    spool_store_write_waiting(&column->reader->import->store);
}

static void put_ids(SourceColumn *column, const Shape *shape, const double *ids) {
    SCOPED_BUFFER text = {.limit = SIZE_HUGE};
    for (int64_t i = 0; shape && i < shape->sizes[0]; i++)
        if (!isnan(ids[i])) buffer_format(&text, "%s%.0f", text.length ? "," : "[", ids[i]);
    if (shape) buffer_append_text(&text, text.length ? "]" : "[]");
    int64_t length = (int64_t)text.length;
    buffer_append(&text, (char[CELL_PADDING]){0}, CELL_PADDING);
    put_texts(column, &(Span){text.bytes, length}, 1);
}

static void put_tensor(void *context, const Shape *shape, double *elements) {
    SourceColumn *column = context;
    if (lists_labels(column)) {
        put_ids(column, shape, elements);
        return;
    }
    if (is_absent(shape)) shape = NULL;
    TensorCell cell = {.is_tensor = shape && shape->rank > 0};
    int64_t count = cell.is_tensor ? shape_count(*shape) : 0;
    if (cell.is_tensor) cell.shape = *shape;
    for (int64_t i = 0; i < count; i++) {
        if (!isinf(elements[i])) continue;
        elements[i] = NAN;
        column->has_infinite_elements = true;
    }
    cell.numbers = (Buffer){(char *)elements, (size_t)count * sizeof *elements};
    frame_append_tensor(column->reader->frame, column->index, shape ? &cell : NULL);
}

static bool check_cells(const Reader *reader) {
    for (const SourceColumn *column = reader->columns; column < reader->columns + reader->table->field_count; column++)
        if (column->long_row)
            return frame_check_cell(reader->frame, column->index, column->long_row, (Span){"", SIZE_HUGE});
    return true;
}

/* Then no column has to move in the file, which costs more than writing it. */
static void foresee_length(ColumnBuilder *builder, int64_t rows) {
    ColumnType type = builder->schema.type;
    if (type == COLUMN_NUMBER || type == COLUMN_DATETIME)
        builder->parts[PART_VALUES].foreseen_length = rows * (int64_t)sizeof(double);
    if (type == COLUMN_CATEGORY || type == COLUMN_TEXT)
        builder->parts[PART_CODES].foreseen_length = rows * (int64_t)sizeof(int32_t);
}

static void scan_rows(FrameBuilder *frame, void *context) {
    static const ArrowSink SINK = {put_numbers, put_dates, put_texts, put_tensor};
    Reader *reader = context;
    ArrowTable *table = reader->table;
    for (int i = 0; i < table->field_count; i++) {
        SourceColumn *column = &reader->columns[i];
        reader->wanted[i] = column->unfit || frame_is_final(frame, column->index) ? NULL : column;
        if (reader->wanted[i]) foresee_length(frame_column_builder(frame, column->index), table->declared_rows);
    }
    begin_pass(reader);
    double passed = 0; /* before the selected rows: too small a share leaves only a hole in the file */
    for (int64_t rows; (rows = reader->module->select(table, frame_rows_wanted(frame))) > 0;) {
        import_advance(reader->import, reader->blob, reader->blob->span.bytes + table->passed_bytes);
        reader->import->store.progress = passed > 0 ? passed : table->progress;
        passed = table->progress;
        reader->module->read(table, &SINK, reader->wanted);
        if (!check_table(reader) || !check_cells(reader) || !frame_end_rows(frame, rows)) return;
    }
    check_table(reader);
}

static void describe_column(Reader *reader, int index) {
    Import *import = reader->import;
    const ArrowField *field = &reader->table->fields[index];
    SourceColumn *column = &reader->columns[index];
    const char *name = span_copy(span_trim(field->name), &import->arena).bytes;
    *column = (SourceColumn){.reader = reader, .field = field, .hint = import_column_hint(import, name)};
    if (field->kind == ARROW_UNREAD)
        column->unfit = arena_format(&import->arena, "its type is %s", span_excerpt(span_of(field->type)).text);
}

/* In a cell, CET is winter time. As a column's zone it is a region, like EET, MET and WET, and has a summer time. */
static bool find_zone(Span name, Zone *zone) {
    bool is_european = name.length == 3 && byte_is_letter(name.bytes[0]) && span_ends_with(name, SPAN("ET"));
    *zone = (Zone){.rules = is_european ? zone_rules_find(name) : NULL};
    return zone->rules || zone_parse(name, zone);
}

static bool add_column(Reader *reader, SourceColumn *column) {
    Import *import = reader->import;
    const ArrowField *field = column->field;
    if (column->lists.ragged > 0 && !lists_labels(column)) column->unfit = RAGGED;
    if (column->unfit) {
        if (!column->hint.is_unused)
            import_warn(import, "skipped_column", "column \"%s\" is left out, as %s", span_excerpt(field->name).text,
                        column->unfit);
        return true;
    }
    column->index = frame_add_column(reader->frame, field->name);
    if (column->index < 0) return false;
    const char *name = frame_column_builder(reader->frame, column->index)->name;
    ColumnHint hint = import_column_hint(import, name);
    bool has_tensors = field->kind == ARROW_LISTS || (field->kind == ARROW_ID_LISTS && !lists_labels(column));
    if (has_tensors && hint.has_type && hint.schema.type != COLUMN_TENSOR)
        return import_refuse(import, "wrong_shape", "\"%s\" holds lists of numbers, so it cannot be a %s column", name,
                             column_type_name(hint.schema.type));
    if (field->kind == ARROW_DICTIONARY && !column->has_words) frame_expect_labels(reader->frame, column->index);
    if (text_starts_with(field->type, "duration["))
        frame_expect_durations(reader->frame, column->index, DURATIONS_MINUTES_FIRST);
    if (text_starts_with(field->type, "time32[") || text_starts_with(field->type, "time64["))
        frame_expect_durations(reader->frame, column->index, DURATIONS_HOURS_FIRST);
    if (!find_zone(span_trim(span_of(field->zone)), &column->zone)) {
        column->zone = (Zone){0};
        import_warn(import, "unknown_time_zone", "in column \"%s\", the time zone \"%s\" is not known, so UTC is used",
                    name, span_excerpt(span_of(field->zone)).text);
    }
    return true;
}

/* Where the file tells its rows ahead, one that would not fit is refused before any is read. */
static bool check_room(const Reader *reader, int column_count) {
    int64_t rows = reader->table->declared_rows;
    if (rows > DATA_MAX_ROWS) return import_set_rows(reader->import, rows);
    return spool_store_has_room(&reader->import->store, rows * column_count * (int64_t)sizeof(int32_t));
}

static bool fill_frame(Reader *reader) {
    Import *import = reader->import;
    int earlier_columns = import->column_count;
    for (int i = 0; i < reader->table->field_count; i++)
        if (!add_column(reader, &reader->columns[i])) return false;
    if (import->column_count == earlier_columns && reader->table->field_count > 0)
        return import_refuse(import, "no_columns", "no column of the %s can be read; \"%s\" is left out, as %s",
                             name_of(reader->format), span_excerpt(reader->columns[0].field->name).text,
                             reader->columns[0].unfit);
    if (!check_room(reader, import->column_count - earlier_columns) || !frame_fill(reader->frame, scan_rows, reader))
        return false;
    for (const SourceColumn *column = reader->columns; column < reader->columns + reader->table->field_count; column++)
        if (column->has_infinite_elements && !column->hint.is_unused)
            import_warn(import, "unreadable_cells", "in column \"%s\", infinite numbers are read as missing",
                        frame_column_builder(reader->frame, column->index)->name);
    return true;
}

static bool read_table(Reader *reader) {
    Import *import = reader->import;
    int count = reader->table->field_count;
    if (count > DATA_MAX_COLUMNS)
        return import_refuse_size(import, "too_many_columns", "there are more than %d columns; send wide data as lists",
                                  DATA_MAX_COLUMNS);
    reader->columns = arena_alloc(&import->arena, (size_t)count, sizeof *reader->columns);
    reader->wanted = arena_alloc(&import->arena, (size_t)count, sizeof *reader->wanted);
    for (int i = 0; i < count; i++)
        describe_column(reader, i);
    if (!survey(reader)) return false;
    reader->frame = frame_builder_new(import, "row", false);
    bool is_read = fill_frame(reader);
    frame_builder_free(reader->frame);
    return is_read && !error_is_set(import->error);
}

bool arrow_read(Import *import, Blob *blob) {
    Reader reader = {.import = import, .blob = blob, .format = ARROW_IPC_STREAM};
    if (is_parquet(blob->span)) reader.format = ARROW_PARQUET;
    if (is_ipc_file(blob->span)) reader.format = ARROW_IPC_FILE;
    import->format = reader.format == ARROW_PARQUET ? "parquet" : "arrow";
    if (!check_is_whole(&reader)) return false;
    reader.module = load_module(import, reader.format);
    if (!reader.module) return false;
    reader.table = reader.module->open(blob->span, reader.format, import->unpacked_limit - import->unpacked);
    bool is_read = check_table(&reader) && read_table(&reader);
    reader.module->close(reader.table);
    return is_read;
}
