#include "engine/data/import.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/unicode.h"

#include <stdarg.h>

enum { MOST_WARNINGS = 100 };

static int64_t allowance(int64_t source_bytes, int64_t ratio, int64_t most) {
    return size_min(size_add(DATA_FREE_BYTES, size_multiply(source_bytes, ratio)), most);
}

Import *import_begin(const json_t *options, const json_t *schema, const char *folder, int64_t source_bytes,
                     Error *error) {
    Import *import = memory_alloc(1, sizeof *import);
    *import = (Import){
        .schema = json_array_size(schema) > 0 ? schema : NULL,
        .error = error,
        .store = {.folder = folder,
                  .limit = allowance(source_bytes, DATA_MAX_STORED_RATIO, DATA_MAX_STORED_BYTES),
                  .error = error,
                  .descriptor = -1,
                  .lock = PTHREAD_MUTEX_INITIALIZER,
                  .writing = PTHREAD_MUTEX_INITIALIZER,
                  .file_length = CACHE_LINE /* for the header */},
        .source_bytes = source_bytes,
        .unpacked_limit = allowance(source_bytes, DATA_MAX_UNPACKED_RATIO, DATA_MAX_UNPACKED_BYTES),
        .rows = -1,
        .warnings = json_array(),
    };
    for (size_t i = 0; i < json_array_size(schema); i++) {
        const char *name = json_text_at(json_array_get(schema, i), "name");
        name_index_add(&import->schema_names, &import->arena, span_of(name ? name : ""));
    }
    options_decode(&import->options, options, &import->arena, error);
    return import;
}

static bool refuse_unknown_column(Import *import, Span name) {
    Suggestion suggestion = {.word = arena_format(&import->arena, "%.*s", (int)name.length, name.bytes)};
    for (int i = 0; i < import->draft_count; i++)
        suggestion_offer(&suggestion, import->drafts[i]->name);
    return import_refuse(import, "unknown_column", "types= names \"%s\", which is not a column; %s", suggestion.word,
                         suggestion_advice(&suggestion).text);
}

bool import_finish(Import *import) {
    if (error_is_set(import->error)) return false;
    if (import->rows <= 0) return import_refuse(import, "no_rows", "there are no rows of data");
    if (import->draft_count == 0) return import_refuse(import, "no_columns", "the rows have no columns");
    for (int i = 0; i < import->options.type_count && !import->schema; i++)
        if (!import->options.types[i].is_used) return refuse_unknown_column(import, import->options.types[i].name);
    for (int i = 0; i < import->draft_count && !import->schema; i++)
        import->drafts[i]->reading.encoding = import->detected_encoding;
    if (import->options.picture_height && !import->has_pictures)
        import_warn(import, "unused_option", "image_size= is ignored, as only PNG and JPEG pictures are resized");
    if (import->options.sheet && !import->has_workbook)
        import_warn(import, "unused_option", "sheet= is ignored, as the file is not a workbook");
    return true;
}

void import_free(Import *import) {
    if (!import) return;
    spool_store_close(&import->store); /* first, as clearing a spool would also take it out of the file */
    for (int i = 0; i < import->draft_count; i++)
        draft_clear(import->drafts[i]);
    name_index_free(&import->schema_names);
    name_index_free(&import->names);
    json_decref(import->warnings);
    arena_free(&import->arena);
    free(import);
}

/* A line break in a header cell is only there to make it fit. */
static char *clean_name(Import *import, Span name) {
    if (name.length == 0) return arena_format(&import->arena, "column_%d", import->draft_count + 1);
    Buffer scratch = {.limit = SIZE_HUGE};
    name = unicode_normalise(name, &scratch);
    char *text = arena_alloc(&import->arena, (size_t)name.length + 1, 1);
    size_t length = 0;
    for (int64_t i = 0; i < name.length; i++) {
        if ((unsigned char)name.bytes[i] >= ' ')
            text[length++] = name.bytes[i];
        else if (length > 0 && text[length - 1] != ' ')
            text[length++] = ' ';
    }
    buffer_free(&scratch);
    text_repair_utf8(text, length);
    return text;
}

static const char *unique_name(Import *import, const char *name) {
    int first = name_index_find(&import->names, span_of(name));
    if (first < 0) return name;
    const char *unique;
    do
        unique = arena_format(&import->arena, "%s_%d", name, ++import->drafts[first]->repeats + 1);
    while (name_index_find(&import->names, span_of(unique)) >= 0);
    import_warn(import, "repeated_name", "a second column named \"%s\" is now \"%s\"", name, unique);
    return unique;
}

Draft *import_add_column(Import *import, Span name) {
    name = span_trim(name);
    if (import->draft_count == DATA_MAX_COLUMNS)
        import_refuse_size(import, "too_many_columns", "there are more than %d columns; send wide data as a tensor",
                           DATA_MAX_COLUMNS);
    if (name.length > DATA_MAX_NAME_BYTES)
        import_refuse(import, "name_too_long",
                      "the column name \"%s\" is longer than %d bytes; if the first row is data, pass header=false",
                      span_excerpt(name).text, DATA_MAX_NAME_BYTES);
    if (error_is_set(import->error)) return NULL;
    Draft *draft = arena_alloc(&import->arena, 1, sizeof *draft);
    draft->name = unique_name(import, clean_name(import, name));
    name_index_add(&import->names, &import->arena, span_of(draft->name));
    draft->reading = reading_of_type(COLUMN_NUMBER);
    for (int part = 0; part < PART_COUNT; part++)
        draft->parts[part].store = &import->store;
    *ARENA_PUSH(&import->arena, import->drafts, import->draft_count) = draft;
    return draft;
}

void import_drop_last_column(Import *import) {
    name_index_remove_last(&import->names);
    draft_clear(import->drafts[--import->draft_count]);
}

static TypeOverride *find_override(const Options *options, Span name) {
    TypeOverride *loose = NULL;
    for (int i = 0; i < options->type_count; i++) {
        if (span_equals(options->types[i].name, name)) return &options->types[i];
        if (!options->types[i].is_used && column_names_match(options->types[i].name, name)) loose = &options->types[i];
    }
    return loose;
}

const json_t *import_find_trained(const Import *import, Span name, size_t hint) {
    const NameIndex *names = &import->schema_names;
    bool is_hinted = hint < (size_t)names->count && span_equals(name_index_at(names, (int)hint), name);
    int position = is_hinted ? (int)hint : name_index_match(names, name);
    return position >= 0 ? json_array_get(import->schema, (size_t)position) : NULL;
}

Expectation import_expectation(Import *import, const char *name) {
    Expectation expectation = {0};
    const json_t *entry = import_find_trained(import, span_of(name), (size_t)size_max(import->draft_count - 1, 0));
    expectation.is_trained = reading_from_json(entry, &expectation.reading);
    expectation.is_unwanted = import->schema && !expectation.is_trained;
    expectation.is_copied = expectation.is_unwanted && import->is_for_one_use;
    TypeOverride *override = find_override(&import->options, span_of(name));
    if (override) override->is_used = true;
    if (!expectation.is_trained) expectation.reading = reading_of_type(override ? override->type : COLUMN_NUMBER);
    expectation.has_type = expectation.is_trained || override;
    if (import->options.missing) expectation.reading.missing = import->options.missing;
    if (import->options.is_year_first || import->options.date_order != ORDER_UNKNOWN)
        expectation.reading.is_year_first = import->options.is_year_first;
    return expectation;
}

const char *import_only_trained(const Import *import, ColumnType type, Reading *reading) {
    const char *name = NULL;
    for (size_t i = 0; i < json_array_size(import->schema); i++) {
        const json_t *entry = json_array_get(import->schema, i);
        Reading candidate;
        if (!reading_from_json(entry, &candidate) || candidate.type != type) continue;
        if (name) return NULL;
        name = json_text_at(entry, "name");
        *reading = candidate;
    }
    return name;
}

bool import_set_rows(Import *import, int64_t rows) {
    if (rows > DATA_MAX_ROWS)
        return import_refuse_size(import, "too_many_rows", "there are more than %" PRId64 " rows", DATA_MAX_ROWS);
    if (import->rows >= 0 && rows != import->rows && import->draft_count > 0)
        return import_refuse(import, "unequal_rows",
                             "\"%s\" has %" PRId64 " rows but \"%s\" has %" PRId64
                             "; columns need the same number (in an .npz, choose arrays with member=a,b)",
                             import->drafts[0]->name, import->rows, import->drafts[import->draft_count - 1]->name,
                             rows);
    import->rows = rows;
    return !error_is_set(import->error);
}

bool import_count_unpacked(Import *import, int64_t bytes) {
    import->unpacked = size_add(import->unpacked, bytes);
    if (import->unpacked <= import->unpacked_limit) return true;
    return import_refuse_size(import, "unpacked_too_large",
                              "decompressed, the upload is larger than %.0f MB, which is the limit for its size; send "
                              "it uncompressed or, if it is pictures, make them smaller",
                              (double)import->unpacked_limit / 1e6);
}

void import_warn(Import *import, const char *code, const char *format, ...) {
    size_t count = json_array_size(import->warnings);
    if (count == MOST_WARNINGS)
        warning_add(import->warnings, "more_warnings", "only the first %d warnings are listed", MOST_WARNINGS);
    if (count >= MOST_WARNINGS) return;
    char detail[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    warning_add(import->warnings, code, "%s", detail);
}

/* In lanes, so that no comparison or addition waits for the one before it. It may overlook fractions. */
static void range_add_all(Range *range, const double *values, int64_t count) {
    enum { LANES = 4 };
    double minima[LANES], maxima[LANES], sums[LANES] = {0};
    for (int lane = 0; lane < LANES; lane++)
        minima[lane] = maxima[lane] = values[0];
    int64_t at = 0;
    for (; count - at >= LANES; at += LANES) {
#pragma GCC unroll 4
        for (int lane = 0; lane < LANES; lane++) {
            double value = values[at + lane];
            minima[lane] = minima[lane] < value ? minima[lane] : value;
            maxima[lane] = maxima[lane] > value ? maxima[lane] : value;
            sums[lane] += value;
        }
    }
    if (range->count == 0) range->minimum = range->maximum = values[0];
    for (int lane = 0; lane < LANES; lane++) {
        range->minimum = minima[lane] < range->minimum ? minima[lane] : range->minimum;
        range->maximum = maxima[lane] > range->maximum ? maxima[lane] : range->maximum;
        range->sum += sums[lane];
    }
    range->count += at;
    for (; at < count; at++)
        range_add(range, values[at]);
}

void draft_add_numbers(Draft *draft, const double *values, int64_t count, bool may_have_fractions) {
    Range *range = &draft->range;
    range_add_all(range, values, count);
    for (int64_t i = 0; i < count && may_have_fractions && !range->has_fraction; i++)
        range->has_fraction = values[i] != trunc(values[i]);
    spool_append(&draft->parts[PART_VALUES], values, count * (int64_t)sizeof *values);
}

void draft_add_bytes(Draft *draft, const uint8_t *bytes, int64_t count) {
    uint8_t minimum = UINT8_MAX, maximum = 0;
#pragma omp simd reduction(min : minimum) reduction(max : maximum)
    for (int64_t i = 0; i < count; i++) {
        minimum = bytes[i] < minimum ? bytes[i] : minimum;
        maximum = bytes[i] > maximum ? bytes[i] : maximum;
    }
    range_add(&draft->range, minimum);
    range_add(&draft->range, maximum);
    spool_append(&draft->parts[PART_VALUES], bytes, count);
}

void draft_clear(Draft *draft) {
    for (int part = 0; part < PART_COUNT; part++)
        spool_clear(&draft->parts[part]);
    json_decref(draft->statistics);
    draft->statistics = NULL;
    draft->missing = 0;
    draft->range = (Range){0};
    draft->has_time_of_day = false;
}

Column draft_column(const Draft *draft) {
    const Reading *reading = &draft->reading;
    bool has_values = draft->range.count > 0;
    return (Column){
        .name = draft->name,
        .type = reading->type,
        .missing = draft->missing,
        .minimum = has_values ? draft->range.minimum : NAN,
        .maximum = has_values ? draft->range.maximum : NAN,
        .is_whole = has_values && !draft->range.has_fraction,
        .has_time_of_day = draft->has_time_of_day,
        .is_boolean = text_equals(reading->booleans[true], "true"),
        .shape = reading->shape,
        .element = reading->element,
    };
}
