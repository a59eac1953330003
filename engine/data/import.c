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

const DecodedSchema *dataset_decode_schema(const json_t *schema, Arena *arena) {
    size_t count = json_array_size(schema);
    DecodedSchema decoded = {count > 0 ? schema : NULL, .columns = arena_alloc(arena, count, sizeof *decoded.columns)};
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(schema, i);
        const char *name = json_text_at(entry, "name");
        name_index_add(&decoded.names, arena, span_of(name ? name : ""));
        ColumnSchema column;
        if (column_schema_from_json(entry, &column)) decoded.columns[i] = ARENA_COPY(arena, &column);
    }
    return ARENA_COPY(arena, &decoded);
}

static Import *begin(const json_t *options, const DecodedSchema *schema, Arena arena, const char *folder,
                     int64_t source_bytes, Error *error) {
    Import *import = memory_alloc(1, sizeof *import);
    *import = (Import){
        .training_schema = schema->entries,
        .decoded = schema,
        .error = error,
        .arena = arena,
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
    options_decode(&import->options, options, &import->arena, error);
    if (!json_text_at(options, "all_rows"))
        import->options.keeps_all_rows = json_flag_at(json_array_get(schema->entries, 0), "all_rows");
    return import;
}

Import *import_begin(const json_t *options, const json_t *schema, const char *folder, int64_t source_bytes,
                     Error *error) {
    Arena arena = {0};
    const DecodedSchema *decoded = dataset_decode_schema(schema, &arena);
    return begin(options, decoded, arena, folder, source_bytes, error);
}

Import *import_begin_decoded(const json_t *options, const DecodedSchema *schema, const char *folder,
                             int64_t source_bytes, Error *error) {
    return begin(options, schema, (Arena){0}, folder, source_bytes, error);
}

static bool refuse_unknown_column(Import *import, Span name) {
    Suggestion suggestion = {.word = arena_format(&import->arena, "%.*s", (int)name.length, name.bytes)};
    for (int i = 0; i < import->column_count; i++)
        suggestion_offer(&suggestion, import->builders[i]->name);
    return import_refuse(import, "unknown_column", "types= names \"%s\", which is not a column; %s", suggestion.word,
                         suggestion_advice(&suggestion).text);
}

bool import_finish(Import *import) {
    if (error_is_set(import->error)) return false;
    if (import->rows <= 0) return import_refuse(import, "no_rows", "there are no rows of data");
    if (import->column_count == 0) return import_refuse(import, "no_columns", "the rows have no columns");
    for (int i = 0; i < import->options.type_count && !import->training_schema; i++)
        if (!import->options.types[i].is_used) return refuse_unknown_column(import, import->options.types[i].name);
    for (int i = 0; i < import->column_count && !import->training_schema; i++) {
        import->builders[i]->schema.encoding = import->detected_encoding;
        import->builders[i]->schema.keeps_all_rows = import->options.keeps_all_rows;
    }
    if (import->options.picture_height && !import->has_pictures)
        import_warn(import, "unused_option", "image_size= is ignored, as only pictures are resized");
    if (import->options.sheet && !import->has_workbook)
        import_warn(import, "unused_option", "sheet= is ignored, as the file is not a workbook");
    return true;
}

void import_free(Import *import) {
    if (!import) return;
    spool_store_close(&import->store); /* first, as clearing a spool would also take it out of the file */
    for (int i = 0; i < import->column_count; i++)
        column_builder_clear(import->builders[i]);
    json_decref(import->warnings);
    arena_free(&import->arena);
    free(import);
}

/* A line break in a header cell is only there to make it fit. */
static char *clean_name(Import *import, Span name) {
    if (name.length == 0) return arena_format(&import->arena, "column_%d", import->column_count + 1);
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
        unique = arena_format(&import->arena, "%s_%d", name, ++import->builders[first]->repeats + 1);
    while (name_index_find(&import->names, span_of(unique)) >= 0);
    import_warn(import, "repeated_name", "a second column named \"%s\" is now \"%s\"", name, unique);
    return unique;
}

ColumnBuilder *import_add_column(Import *import, Span name) {
    name = span_trim(name);
    if (import->column_count == DATA_MAX_COLUMNS)
        import_refuse_size(import, "too_many_columns", "there are more than %d columns; send wide data as a tensor",
                           DATA_MAX_COLUMNS);
    if (name.length > DATA_MAX_NAME_BYTES)
        import_refuse(import, "name_too_long",
                      "the column name \"%s\" is longer than %d bytes; if the first row is data, pass header=false",
                      span_excerpt(name).text, DATA_MAX_NAME_BYTES);
    if (error_is_set(import->error)) return NULL;
    ColumnBuilder *builder = arena_alloc(&import->arena, 1, sizeof *builder);
    builder->name = unique_name(import, clean_name(import, name));
    name_index_add(&import->names, &import->arena, span_of(builder->name));
    builder->schema = column_schema_of_type(COLUMN_NUMBER);
    for (int part = 0; part < PART_COUNT; part++)
        builder->parts[part].store = &import->store;
    *ARENA_PUSH(&import->arena, import->builders, import->column_count) = builder;
    return builder;
}

void import_drop_last_column(Import *import) {
    name_index_remove_last(&import->names, &import->arena);
    column_builder_clear(import->builders[--import->column_count]);
}

static TypeOverride *find_override(const ReadOptions *options, Span name) {
    TypeOverride *loose = NULL;
    for (int i = 0; i < options->type_count; i++) {
        if (span_equals(options->types[i].name, name)) return &options->types[i];
        if (!options->types[i].is_used && column_names_match(options->types[i].name, name)) loose = &options->types[i];
    }
    return loose;
}

/* -1 if there is none. */
static int find_trained(const Import *import, Span name, size_t likeliest) {
    const NameIndex *names = &import->decoded->names;
    bool is_likeliest = likeliest < (size_t)names->count && span_equals(name_index_at(names, (int)likeliest), name);
    return is_likeliest ? (int)likeliest : name_index_match(names, name);
}

const json_t *import_find_trained(const Import *import, Span name, size_t likeliest) {
    int position = find_trained(import, name, likeliest);
    return position >= 0 ? json_array_get(import->training_schema, (size_t)position) : NULL;
}

ColumnHint import_column_hint(Import *import, const char *name) {
    int position = find_trained(import, span_of(name), (size_t)size_max(import->column_count - 1, 0));
    const ColumnSchema *trained = position >= 0 ? import->decoded->columns[position] : NULL;
    ColumnHint hint = {.is_trained = trained != NULL};
    if (trained) hint.schema = *trained;
    hint.is_unused = import->training_schema && !hint.is_trained;
    hint.is_passed_through = hint.is_unused && import->is_for_prediction;
    TypeOverride *override = find_override(&import->options, span_of(name));
    if (override) override->is_used = true;
    if (!hint.is_trained) hint.schema = column_schema_of_type(override ? override->type : COLUMN_NUMBER);
    hint.has_type = hint.is_trained || override;
    if (import->options.missing) hint.schema.missing = import->options.missing;
    if (import->options.is_year_first || import->options.date_order != ORDER_UNKNOWN)
        hint.schema.is_year_first = import->options.is_year_first;
    return hint;
}

const char *import_only_trained(const Import *import, ColumnType type, ColumnSchema *schema) {
    const char *name = NULL;
    for (size_t i = 0; i < json_array_size(import->training_schema); i++) {
        const json_t *entry = json_array_get(import->training_schema, i);
        ColumnSchema candidate;
        if (!column_schema_from_json(entry, &candidate) || candidate.type != type) continue;
        if (name) return NULL;
        name = json_text_at(entry, "name");
        *schema = candidate;
    }
    return name;
}

bool import_is_legacy(const Import *import) {
    ColumnSchema first;
    return column_schema_from_json(json_array_get(import->training_schema, 0), &first) && first.is_legacy;
}

bool import_set_rows(Import *import, int64_t rows) {
    if (rows > DATA_MAX_ROWS)
        return import_refuse_size(import, "too_many_rows", "there are more than %" PRId64 " rows", DATA_MAX_ROWS);
    if (import->rows >= 0 && rows != import->rows && import->column_count > 0)
        return import_refuse(import, "unequal_rows",
                             "\"%s\" has %" PRId64 " rows but \"%s\" has %" PRId64
                             "; columns need the same number (in an .npz, choose arrays with member=a,b)",
                             import->builders[0]->name, import->rows, import->builders[import->column_count - 1]->name,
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

void column_builder_add_numbers(ColumnBuilder *builder, const double *values, int64_t count, bool may_have_fractions) {
    Range *range = &builder->range;
    range_add_all(range, values, count);
    for (int64_t i = 0; i < count && may_have_fractions && !range->has_fraction; i++)
        range->has_fraction = values[i] != trunc(values[i]);
    spool_append(&builder->parts[PART_VALUES], values, count * (int64_t)sizeof *values);
}

void column_builder_add_bytes(ColumnBuilder *builder, const uint8_t *bytes, int64_t count) {
    uint8_t minimum = UINT8_MAX, maximum = 0;
#pragma omp simd reduction(min : minimum) reduction(max : maximum)
    for (int64_t i = 0; i < count; i++) {
        minimum = bytes[i] < minimum ? bytes[i] : minimum;
        maximum = bytes[i] > maximum ? bytes[i] : maximum;
    }
    range_add(&builder->range, minimum);
    range_add(&builder->range, maximum);
    spool_append(&builder->parts[PART_VALUES], bytes, count);
}

void column_builder_clear(ColumnBuilder *builder) {
    for (int part = 0; part < PART_COUNT; part++)
        spool_clear(&builder->parts[part]);
    json_decref(builder->statistics);
    builder->statistics = NULL;
    raw_spellings_free(&builder->spellings);
    builder->missing = 0;
    builder->range = (Range){0};
    builder->has_time_of_day = false;
}

Column column_builder_view(const ColumnBuilder *builder) {
    const ColumnSchema *schema = &builder->schema;
    bool has_values = builder->range.count > 0;
    return (Column){
        .name = builder->name,
        .type = schema->type,
        .missing = builder->missing,
        .minimum = has_values ? builder->range.minimum : NAN,
        .maximum = has_values ? builder->range.maximum : NAN,
        .is_whole = has_values && !builder->range.has_fraction,
        .has_time_of_day = builder->has_time_of_day,
        .is_boolean = text_equals(schema->booleans[true], "true"),
        .shape = schema->shape,
        .element = schema->element,
    };
}
