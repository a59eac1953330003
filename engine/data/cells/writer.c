#include "engine/data/cells/writer.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/doubts.h"
#include "engine/data/cells/unicode.h"

void writer_init(ColumnWriter *writer, Import *import, Draft *draft, const char *unit) {
    Expectation expectation = import_expectation(import, draft->name);
    *writer = (ColumnWriter){
        .import = import,
        .draft = draft,
        .unit = unit,
        .expectation = expectation,
        .dictionary = {import, draft, .must_be_category = expectation.reading.type == COLUMN_CATEGORY},
        .label = {.limit = SIZE_HUGE},
    };
}

void writer_free(ColumnWriter *writer) {
    dictionary_free(&writer->dictionary);
    buffer_free(&writer->label);
}

void writer_restart(ColumnWriter *writer, const Reading *reading) {
    writer_free(writer);
    draft_clear(writer->draft);
    writer->draft->reading = *reading;
    writer->misfits = (Sighting){0};
}

/* Where the type was given, a cell that fits only the other convention can mean only one thing. */
static double pick(const ColumnWriter *writer, const double results[2], int convention) {
    int chosen = convention > 0;
    return isnan(results[chosen]) && writer->expectation.has_type ? results[!chosen] : results[chosen];
}

static double read_number(const ColumnWriter *writer, const Value *value) {
    if (value->kind == VALUE_NUMBER) return pick(writer, value->numeral.values, writer->draft->reading.decimal);
    bool is_spelled_out = value->kind == VALUE_BOOLEAN && (value->pair & (PAIR_TRUE_FALSE | PAIR_YES_NO));
    return is_spelled_out && writer->expectation.has_type ? (double)value->truth : NAN;
}

static double read_date(const ColumnWriter *writer, const Value *value) {
    if (value->kind == VALUE_DATE) return pick(writer, value->date.seconds, writer->draft->reading.date_order);
    if (value->kind != VALUE_NUMBER || !writer->expectation.has_type) return NAN;
    return date_from_number(value->numeral.values[MARK_POINT]);
}

static bool is_absent(const Value *value) {
    return value->kind == VALUE_MISSING || value->kind == VALUE_PLACEHOLDER;
}

static void add_scalar(ColumnWriter *writer, double scalar, const Value *value, int64_t place) {
    if (isnan(scalar) && !is_absent(value)) sighting_add(&writer->misfits, value, place);
    draft_add_number(writer->draft, scalar);
}

static void add_date(ColumnWriter *writer, const Value *value, int64_t place) {
    double seconds = read_date(writer, value);
    if (!writer->draft->has_time_of_day && !isnan(seconds))
        writer->draft->has_time_of_day = seconds != floor(seconds / SECONDS_PER_DAY) * SECONDS_PER_DAY;
    add_scalar(writer, seconds, value, place);
}

static Span label_of(const Buffer *label) {
    return (Span){buffer_text(label), (int64_t)label->length};
}

/* A spreadsheet or a JSON client turns the level 02134 into 2134, and 2 into 2.0. Training's spelling is restored. */
static Span spell_number(ColumnWriter *writer, const Value *value) {
    const Reading *reading = &writer->draft->reading;
    double number = value->numeral.values[MARK_POINT];
    bool has_text = value->text.length > 0, is_whole = number == trunc(number) && fabs(number) < 0x1p53;
    if (reading->booleans[true][0] && (number == 0 || number == 1)) return span_of(reading->booleans[number == 1]);
    bool is_plain = value->numeral.is_digits ? !value->numeral.is_code || reading->digits > 0
                                             : span_ends_with(value->text, SPAN(".0"));
    bool is_respelled = writer->expectation.is_trained && reading->type == COLUMN_CATEGORY &&
                        !reading->keeps_numerals && is_whole && is_plain;
    if (has_text && !is_respelled) return value->text;
    buffer_clear(&writer->label);
    if (is_whole)
        buffer_format(&writer->label, "%0*.0f%s", reading->digits, number, reading->ends_in_point_nil ? ".0" : "");
    else
        buffer_append_text(&writer->label, text_from_double(number).text);
    return label_of(&writer->label);
}

static Span read_label(ColumnWriter *writer, const Value *value) {
    const Reading *reading = &writer->draft->reading;
    if (value->kind == VALUE_MISSING) return SPAN("");
    if (value->kind == VALUE_NUMBER) return span_trim(spell_number(writer, value));
    if (value->kind == VALUE_BOOLEAN && reading->booleans[true][0]) return span_of(reading->booleans[value->truth]);
    if (value->kind != VALUE_TENSOR) return unicode_normalise(value->text, &writer->label);
    buffer_clear(&writer->label);
    tensor_cell_print(value->tensor, &writer->label);
    return label_of(&writer->label);
}

static void add_tensor(ColumnWriter *writer, const Value *value, int64_t place) {
    if (is_absent(value)) {
        tensor_cell_write(writer->draft, NULL);
        return;
    }
    /* A lone number fits a shape whose sizes are all 1. */
    double number = value->kind == VALUE_NUMBER ? value->numeral.values[MARK_POINT] : NAN;
    TensorCell scalar = {.is_tensor = value->kind == VALUE_NUMBER, .numbers = {(char *)&number, sizeof number}};
    const TensorCell *cell = value->kind == VALUE_TENSOR ? value->tensor : &scalar;
    if (tensor_cell_write(writer->draft, cell)) return;
    sighting_add(&writer->misfits, value, place);
    if (writer->misfits.count == 1)
        writer->misfit_shape = cell->is_tensor && !cell->is_object ? cell->shape : (Shape){-1};
}

/* A level that is its cell as it came is tagged with the cell's kind, so that a repeat needs no second look. */
static void add_label(ColumnWriter *writer, const Value *value, const Survey *survey) {
    Span label = read_label(writer, value);
    bool may_repeat = survey_only_counts(survey, value) && span_equals(label, value->text);
    dictionary_add(&writer->dictionary, label, may_repeat ? (int)value->kind : 0);
}

void writer_add(ColumnWriter *writer, const Value *value, const Survey *survey, int64_t place) {
    switch (writer->draft->reading.type) {
    case COLUMN_NUMBER: add_scalar(writer, read_number(writer, value), value, place); break;
    case COLUMN_DATETIME: add_date(writer, value, place); break;
    case COLUMN_TENSOR: add_tensor(writer, value, place); break;
    default: add_label(writer, value, survey); break;
    }
}

static bool same_convention(int a, int b, const Votes *votes) {
    return (a > 0) == (b > 0) || votes->only[0] + votes->only[1] + votes->either.count == 0;
}

bool writer_adopt(ColumnWriter *writer, const Reading *reading, const Survey *survey) {
    Reading *written = &writer->draft->reading;
    bool has_bare_numbers = survey->kinds[VALUE_NUMBER].count > survey->digit_cells;
    bool spells_alike = written->digits == reading->digits && written->ends_in_point_nil == reading->ends_in_point_nil;
    if (written->type != reading->type || !shape_equals(written->shape, reading->shape) ||
        memcmp(written->booleans, reading->booleans, sizeof reading->booleans) != 0 ||
        (has_bare_numbers && !spells_alike) || !same_convention(written->decimal, reading->decimal, &survey->marks) ||
        !same_convention(written->date_order, reading->date_order, &survey->orders))
        return false;
    *written = *reading;
    return true;
}

static void finish_labels(ColumnWriter *writer) {
    Draft *draft = writer->draft;
    const Dictionary *dictionary = &writer->dictionary;
    if (dictionary->is_full && dictionary->must_be_category)
        import_refuse_size(writer->import, "too_many_levels",
                           "column \"%s\" has too many different values for a category; pass types=%s:text",
                           draft->name, draft->name);
    if (dictionary->is_full && !writer->expectation.has_type && !writer->expectation.is_unwanted &&
        !dictionary_looks_like_text(dictionary))
        import_warn(writer->import, "many_levels",
                    "column \"%s\" has so many different values that it is read as text; if they are levels, pass "
                    "types=%s:category",
                    draft->name, draft->name);
    if (!writer->expectation.has_type && (dictionary->is_full || dictionary_looks_like_text(dictionary))) {
        Reading text = reading_of_type(COLUMN_TEXT);
        text.missing = draft->reading.missing;
        text.position = draft->reading.position;
        text.width = draft->reading.width;
        draft->reading = text;
    }
    if (draft->reading.type == COLUMN_CATEGORY && !writer->import->schema) dictionary_report_lookalikes(dictionary);
    if (writer->import->is_described) draft->statistics = dictionary_statistics(dictionary);
}

static void finish_tensor(ColumnWriter *writer) {
    const Draft *draft = writer->draft;
    const Sighting *misfits = &writer->misfits;
    ShapeText shape = shape_text(draft->reading.shape);
    const char *source = writer->expectation.is_trained ? "the model takes" : "its first value has";
    if (draft->reading.shape.rank == 0)
        import_refuse(writer->import, "not_a_tensor", "column \"%s\" holds no JSON arrays of numbers", draft->name);
    else if (misfits->count && writer->misfit_shape.rank < 0)
        import_refuse(writer->import, "wrong_shape",
                      "in %s %" PRId64 ", column \"%s\" is not an array of numbers, but %s the shape %s", writer->unit,
                      misfits->place, draft->name, source, shape.text);
    else if (misfits->count)
        import_refuse(writer->import, "wrong_shape", "in %s %" PRId64 ", column \"%s\" has the shape %s, but %s %s%s",
                      writer->unit, misfits->place, draft->name, shape_text(writer->misfit_shape).text, source,
                      shape.text,
                      writer->expectation.is_trained ? "" : "; pad the arrays, or make it text with types=");
}

static void report_misfits(const ColumnWriter *writer) {
    const Sighting *misfits = &writer->misfits;
    if (misfits->count == 0) return;
    import_warn(writer->import, "unreadable_cells",
                "in column \"%s\", %" PRId64 " %s not a %s and %s read as missing, such as \"%s\" in %s %" PRId64,
                writer->draft->name, misfits->count, misfits->count == 1 ? "cell is" : "cells are",
                writer->draft->reading.type == COLUMN_NUMBER ? "finite number" : "date",
                misfits->count == 1 ? "is" : "are", misfits->example.text, writer->unit, misfits->place);
}

void writer_finish(ColumnWriter *writer, const Survey *survey) {
    ColumnType type = writer->draft->reading.type;
    if (type == COLUMN_TENSOR) {
        finish_tensor(writer);
        return;
    }
    if (type == COLUMN_CATEGORY || type == COLUMN_TEXT) finish_labels(writer);
    if (writer->expectation.is_unwanted) return;
    report_misfits(writer);
    doubts_report(survey, &writer->expectation, writer->draft, writer->unit, writer->import);
}
