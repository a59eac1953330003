#include "engine/data/cells/writer.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/column_warnings.h"
#include "engine/data/cells/unicode.h"

void writer_init(ColumnWriter *writer, Import *import, ColumnBuilder *builder, const char *unit) {
    ColumnHint hint = import_column_hint(import, builder->name);
    *writer = (ColumnWriter){
        .import = import,
        .builder = builder,
        .unit = unit,
        .hint = hint,
        .dictionary = {import, builder, .must_be_category = hint.schema.type == COLUMN_CATEGORY},
        .label = {.limit = SIZE_HUGE},
    };
}

void writer_free(ColumnWriter *writer) {
    dictionary_free(&writer->dictionary);
    buffer_free(&writer->label);
}

void writer_restart(ColumnWriter *writer, const ColumnSchema *schema) {
    writer_free(writer);
    column_builder_clear(writer->builder);
    writer->builder->schema = *schema;
    writer->rejected = (Occurrences){0};
    writer->has_local_times = schema->clock == CLOCK_LOCAL || (schema->clock == CLOCK_PLAIN && writer->hint.is_trained);
}

/* Where the type was given, a cell that fits only the other convention can mean only one thing. */
static double pick(const ColumnWriter *writer, const double results[2], int convention) {
    int chosen = convention > 0;
    return isnan(results[chosen]) && writer->hint.has_type ? results[!chosen] : results[chosen];
}

static double read_number(const ColumnWriter *writer, const ParsedCell *cell) {
    if (cell->kind == CELL_NUMBER) return pick(writer, cell->numeral.values, writer->builder->schema.decimal);
    DurationForm form = writer->builder->schema.durations;
    if (cell->kind == CELL_DURATION && form) return cell->duration.seconds[form == DURATIONS_HOURS_FIRST];
    bool is_spelled_out = cell->kind == CELL_BOOLEAN && (cell->pair & (PAIR_TRUE_FALSE | PAIR_YES_NO));
    return is_spelled_out && writer->hint.has_type ? (double)cell->truth : NAN;
}

static double read_date(const ColumnWriter *writer, const ParsedCell *cell) {
    const ColumnSchema *schema = &writer->builder->schema;
    double fiscal_year = schema->has_fiscal_years ? date_parse_fiscal_year(cell->text) : NAN;
    if (!isnan(fiscal_year)) return fiscal_year;
    if (cell->kind == CELL_DATE && cell->date.short_month && !schema->has_short_months) return NAN;
    if (cell->kind == CELL_DATE) return pick(writer, cell->date.seconds, schema->date_order);
    if (cell->kind != CELL_NUMBER || !writer->hint.has_type) return NAN;
    return date_from_number(cell->numeral.values[MARK_POINT]);
}

static bool is_absent(const ParsedCell *cell) {
    return cell->kind == CELL_MISSING || cell->kind == CELL_PLACEHOLDER;
}

static void add_scalar(ColumnWriter *writer, double scalar, const ParsedCell *cell, int64_t place) {
    if (isnan(scalar) && !is_absent(cell)) occurrences_add(&writer->rejected, cell, place);
    column_builder_add_number(writer->builder, scalar);
}

/* Appends the time on the cell's own clock, and returns it in UTC. A time that does not tell its clock, having no zone
 * or that of UTC, is taken to be from the place of the training rows. */
static double add_local_time(ColumnWriter *writer, const ParsedCell *cell, double seconds) {
    bool is_date = cell->kind == CELL_DATE;
    int offset = is_date ? cell->date.offsets[seconds != cell->date.seconds[ORDER_MONTH_FIRST]] : 0;
    if (offset == 0 && writer->hint.is_trained) {
        offset = writer->builder->schema.utc_offset;
        if (is_date && !cell->date.has_zone) seconds -= offset;
    }
    double local = seconds + offset;
    spool_append(&writer->builder->parts[PART_LOCAL_TIMES], &local, sizeof local);
    return seconds;
}

static void add_date(ColumnWriter *writer, const ParsedCell *cell, int64_t place) {
    double seconds = read_date(writer, cell);
    if (writer->has_local_times) seconds = add_local_time(writer, cell, seconds);
    if (!writer->builder->has_time_of_day && !isnan(seconds))
        writer->builder->has_time_of_day = seconds != floor(seconds / SECONDS_PER_DAY) * SECONDS_PER_DAY;
    add_scalar(writer, seconds, cell, place);
}

static Span label_of(const Buffer *label) {
    return (Span){buffer_text(label), (int64_t)label->length};
}

/* A spreadsheet or a JSON client turns the level 02134 into 2134, and 2 into 2.0. Training's spelling is restored. */
static Span spell_number(ColumnWriter *writer, const ParsedCell *cell) {
    const ColumnSchema *schema = &writer->builder->schema;
    double number = cell->numeral.values[MARK_POINT];
    bool has_text = cell->text.length > 0, is_whole = number == trunc(number) && fabs(number) < 0x1p53;
    if (schema->booleans[true][0] && (number == 0 || number == 1)) return span_of(schema->booleans[number == 1]);
    bool is_plain =
        cell->numeral.is_digits ? !cell->numeral.is_code || schema->digits > 0 : span_ends_with(cell->text, SPAN(".0"));
    bool is_respelled =
        writer->hint.is_trained && schema->type == COLUMN_CATEGORY && !schema->keeps_numerals && is_whole && is_plain;
    if (has_text && !is_respelled) return cell->text;
    buffer_clear(&writer->label);
    if (is_whole)
        buffer_format(&writer->label, "%0*.0f%s", schema->digits, number, schema->ends_in_point_zero ? ".0" : "");
    else
        buffer_append_text(&writer->label, text_from_double(number).text);
    return label_of(&writer->label);
}

/* Whether a cell that would be missing elsewhere has a meaning among this column's labels. */
static bool is_kept_as_label(const ColumnSchema *schema, Span text) {
    if (span_equals(text, EMPTY_LIST)) return !schema->is_legacy && !schema->booleans[true][0];
    return schema->keeps_na && span_equals(text, SPAN("NA"));
}

static Span read_label(ColumnWriter *writer, const ParsedCell *cell) {
    const ColumnSchema *schema = &writer->builder->schema;
    if (cell->kind == CELL_MISSING) return is_kept_as_label(schema, cell->text) ? cell->text : SPAN("");
    if (cell->kind == CELL_NUMBER) return span_trim(spell_number(writer, cell));
    if (cell->kind == CELL_BOOLEAN && schema->booleans[true][0]) return span_of(schema->booleans[cell->truth]);
    if (cell->kind != CELL_TENSOR) return unicode_normalise(cell->text, &writer->label);
    buffer_clear(&writer->label);
    tensor_cell_print(cell->tensor, &writer->label);
    return label_of(&writer->label);
}

static void add_tensor(ColumnWriter *writer, const ParsedCell *cell, int64_t place) {
    if (is_absent(cell)) {
        tensor_cell_write(writer->builder, NULL);
        return;
    }
    /* A lone number fits a shape whose sizes are all 1. */
    double number = cell->kind == CELL_NUMBER ? cell->numeral.values[MARK_POINT] : NAN;
    TensorCell scalar = {.is_tensor = cell->kind == CELL_NUMBER, .numbers = {(char *)&number, sizeof number}};
    const TensorCell *tensor = cell->kind == CELL_TENSOR ? cell->tensor : &scalar;
    if (tensor_cell_write(writer->builder, tensor)) return;
    occurrences_add(&writer->rejected, cell, place);
    if (writer->rejected.count == 1)
        writer->rejected_shape = tensor->is_tensor && !tensor->is_object ? tensor->shape : (Shape){-1};
}

/* A level that is its cell as it came is tagged with the cell's kind, so that a repeat needs no second look. */
static void add_label(ColumnWriter *writer, const ParsedCell *cell, const ColumnProfile *profile) {
    Span label = read_label(writer, cell);
    bool is_as_written = span_equals(label, cell->text),
         may_repeat = is_as_written && profile_is_count_only(profile, cell);
    if (!is_as_written && !writer->import->is_for_prediction)
        raw_spellings_add_cell(&writer->builder->spellings, cell->text, label);
    dictionary_add(&writer->dictionary, label, may_repeat ? (int)cell->kind : 0);
}

void writer_add(ColumnWriter *writer, const ParsedCell *cell, const ColumnProfile *profile, int64_t place) {
    switch (writer->builder->schema.type) {
    case COLUMN_NUMBER: add_scalar(writer, read_number(writer, cell), cell, place); break;
    case COLUMN_DATETIME: add_date(writer, cell, place); break;
    case COLUMN_TENSOR: add_tensor(writer, cell, place); break;
    default: add_label(writer, cell, profile); break;
    }
}

static bool same_convention(int a, int b, const Votes *votes) {
    return (a > 0) == (b > 0) || votes->only[0] + votes->only[1] + votes->either.count == 0;
}

static bool read_times_alike(const ColumnSchema *a, const ColumnSchema *b) {
    return a->durations == b->durations && (a->clock == CLOCK_LOCAL) == (b->clock == CLOCK_LOCAL) &&
           a->has_short_months == b->has_short_months && a->has_fiscal_years == b->has_fiscal_years;
}

bool writer_adopt(ColumnWriter *writer, const ColumnSchema *schema, const ColumnProfile *profile) {
    ColumnSchema *written = &writer->builder->schema;
    bool has_bare_numbers = profile->kinds[CELL_NUMBER].count > profile->digit_cells;
    bool spells_alike = written->digits == schema->digits && written->ends_in_point_zero == schema->ends_in_point_zero;
    if (written->type != schema->type || written->keeps_na != schema->keeps_na || !read_times_alike(written, schema) ||
        !shape_equals(written->shape, schema->shape) ||
        memcmp(written->booleans, schema->booleans, sizeof schema->booleans) != 0 ||
        (has_bare_numbers && !spells_alike) || !same_convention(written->decimal, schema->decimal, &profile->marks) ||
        !same_convention(written->date_order, schema->date_order, &profile->orders))
        return false;
    *written = *schema;
    return true;
}

static void finish_labels(ColumnWriter *writer) {
    ColumnBuilder *builder = writer->builder;
    const Dictionary *dictionary = &writer->dictionary;
    if (dictionary->is_full && dictionary->must_be_category)
        import_refuse_size(writer->import, "too_many_levels",
                           "column \"%s\" has too many different values for a category; pass types=%s:text",
                           builder->name, builder->name);
    if (dictionary->is_full && !writer->hint.has_type && !writer->hint.is_unused &&
        !dictionary_looks_like_text(dictionary))
        import_warn(writer->import, "many_levels",
                    "column \"%s\" has so many different values that it is read as text; if they are levels, pass "
                    "types=%s:category",
                    builder->name, builder->name);
    if (!writer->hint.has_type && (dictionary->is_full || dictionary_looks_like_text(dictionary))) {
        ColumnSchema text = column_schema_of_type(COLUMN_TEXT);
        text.missing = builder->schema.missing;
        text.keeps_na = builder->schema.keeps_na;
        text.position = builder->schema.position;
        text.width = builder->schema.width;
        builder->schema = text;
    }
    if (builder->schema.type == COLUMN_CATEGORY && !writer->import->training_schema)
        dictionary_report_lookalikes(dictionary);
    if (writer->import->is_described) builder->statistics = dictionary_statistics(dictionary);
}

static void finish_tensor(ColumnWriter *writer) {
    const ColumnBuilder *builder = writer->builder;
    const Occurrences *rejected = &writer->rejected;
    ShapeText shape = shape_text(builder->schema.shape);
    const char *source = writer->hint.is_trained ? "the model takes" : "its first value has";
    if (builder->schema.shape.rank == 0)
        import_refuse(writer->import, "not_a_tensor", "column \"%s\" holds no JSON arrays of numbers", builder->name);
    else if (rejected->count && writer->rejected_shape.rank < 0)
        import_refuse(writer->import, "wrong_shape",
                      "in %s %" PRId64 ", column \"%s\" is not an array of numbers, but %s the shape %s", writer->unit,
                      rejected->place, builder->name, source, shape.text);
    else if (rejected->count)
        import_refuse(writer->import, "wrong_shape", "in %s %" PRId64 ", column \"%s\" has the shape %s, but %s %s%s",
                      writer->unit, rejected->place, builder->name, shape_text(writer->rejected_shape).text, source,
                      shape.text, writer->hint.is_trained ? "" : "; pad the arrays, or make it text with types=");
}

static void report_rejected(const ColumnWriter *writer) {
    const Occurrences *rejected = &writer->rejected;
    if (rejected->count == 0) return;
    import_warn(writer->import, "unreadable_cells",
                "in column \"%s\", %" PRId64 " %s not a %s and %s read as missing, such as \"%s\" in %s %" PRId64,
                writer->builder->name, rejected->count, rejected->count == 1 ? "cell is" : "cells are",
                writer->builder->schema.type == COLUMN_NUMBER ? "finite number" : "date",
                rejected->count == 1 ? "is" : "are", rejected->example.text, writer->unit, rejected->place);
}

void writer_finish(ColumnWriter *writer, const ColumnProfile *profile) {
    ColumnType type = writer->builder->schema.type;
    if (type == COLUMN_TENSOR) {
        finish_tensor(writer);
        return;
    }
    if (type == COLUMN_CATEGORY || type == COLUMN_TEXT) finish_labels(writer);
    if (writer->hint.is_unused) return;
    report_rejected(writer);
    column_warnings_report(profile, &writer->hint, writer->builder, writer->unit, writer->import);
}
