#include "engine/model/answer.h"

#include "engine/base/csv.h"
#include "engine/base/memory.h"

static int compare_by_number(const void *left, const void *right, void *numbers) {
    int64_t i = *(const int64_t *)left, j = *(const int64_t *)right;
    double a = ((const double *)numbers)[i], b = ((const double *)numbers)[j];
    return a > b || a < b ? (a < b) - (a > b) : (i > j) - (i < j);
}

/* It gathers twice as many as are wanted, keeps the better half, and passes over what is below those. */
int64_t *answer_rank(const double *numbers, int64_t count, int64_t top) {
    int64_t *indices = memory_alloc(2 * (size_t)top + 1, sizeof *indices), gathered = 0;
    double least = NAN;
    for (int64_t i = 0; i < count && top > 0; i++) {
        if (numbers[i] <= least) continue;
        indices[gathered++] = i;
        if (gathered < 2 * top) continue;
        qsort_r(indices, (size_t)gathered, sizeof *indices, compare_by_number, (void *)numbers);
        gathered = top;
        least = numbers[indices[top - 1]];
    }
    qsort_r(indices, (size_t)gathered, sizeof *indices, compare_by_number, (void *)numbers);
    return indices;
}

static const char *spell(AnswerWriter *writer, const json_t *value) {
    SCOPED_BUFFER text = {.limit = SIZE_HUGE};
    if (writer->options->as_csv)
        csv_append_value(&text, value, writer->options->is_text_exact);
    else
        json_append(&text, value);
    return memcpy(arena_alloc(&writer->arena, text.length + 1, 1), buffer_text(&text), text.length);
}

const OutcomeTexts *answer_outcome(AnswerWriter *writer, int64_t index) {
    const json_t *outcomes = target_outcomes(writer->target);
    if (!writer->outcomes)
        writer->outcomes = arena_alloc(&writer->arena, json_array_size(outcomes), sizeof *writer->outcomes);
    OutcomeTexts *texts = &writer->outcomes[index];
    if (texts->value) return texts;
    const json_t *outcome = json_array_get(outcomes, (size_t)index);
    json_auto_t *name = json_string_nocheck(class_text(outcome, &(NumberText){""}));
    *texts = (OutcomeTexts){spell(writer, outcome), spell(writer, name)};
    return texts;
}

int64_t answer_shown_count(const AnswerWriter *writer) {
    PredictionDetail detail = writer->options->detail;
    int64_t width = target_prediction_width(writer->target);
    return detail.has_top ? size_min(detail.top, width) : width;
}

/* A large float is laid out as the double with the same digits is, which stays longer without an exponent. */
static NumberText text_of_number(ElementType type, double number) {
    if (type != ELEMENT_FLOAT32) return text_from_double(number);
    NumberText digits = text_from_float((float)number);
    return fabs(number) < 1e6 ? digits : text_from_double(text_to_double(digits.text, strlen(digits.text), '.'));
}

bool answer_append_number(AnswerWriter *writer, ElementType type, double number, Buffer *text) {
    bool is_finite = type == ELEMENT_FLOAT32 ? isfinite((float)number) : isfinite(number);
    if (is_finite) buffer_append_text(text, text_of_number(type, number).text);
    writer->has_null |= !is_finite;
    return is_finite;
}

static void append_number(AnswerWriter *writer, ElementType type, double number, Buffer *text) {
    if (!answer_append_number(writer, type, number, text)) buffer_append_text(text, "null");
}

static void append_nested(AnswerWriter *writer, int axis, const double **numbers, Buffer *text) {
    if (axis == writer->output->rank) {
        append_number(writer, writer->dtype, *(*numbers)++, text);
        return;
    }
    buffer_append_text(text, "[");
    for (int64_t i = 0; i < writer->output->sizes[axis]; i++) {
        if (i > 0) buffer_append_text(text, ",");
        append_nested(writer, axis + 1, numbers, text);
    }
    buffer_append_text(text, "]");
}

void answer_append_output(AnswerWriter *writer, const double *numbers, Buffer *text) {
    append_nested(writer, 0, &numbers, text);
}

void answer_append_labels(AnswerWriter *writer, const double *probabilities, Buffer *text) {
    buffer_append_text(text, "[");
    for (int64_t i = 0, count = 0; i < writer->target->width; i++) {
        if (!target_gives_label(writer->target, probabilities[i])) continue;
        if (count++ > 0) buffer_append_text(text, ",");
        json_append(text, json_array_get(writer->target->label_names, (size_t)i));
    }
    buffer_append_text(text, "]");
}

static void append_classes(AnswerWriter *writer, const double *probabilities, Buffer *text) {
    const Target *target = writer->target;
    buffer_append_text(text, target->label_names ? "\"labels\":" : "\"label\":");
    if (target->label_names)
        answer_append_labels(writer, probabilities, text);
    else if (isnan(probabilities[0]))
        append_number(writer, writer->dtype, NAN, text);
    else
        buffer_append_text(text, answer_outcome(writer, answer_class(target, probabilities))->value);

    int64_t count = answer_shown_count(writer);
    SCOPED int64_t *order =
        writer->options->detail.has_top ? answer_rank(probabilities, target_prediction_width(target), count) : NULL;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = order ? order[i] : i;
        buffer_append_text(text, i == 0 ? ",\"probabilities\":{" : ",");
        buffer_append_text(text, answer_outcome(writer, index)->name);
        buffer_append_text(text, ":");
        append_number(writer, writer->dtype, probabilities[index], text);
    }
    if (count > 0) buffer_append_text(text, "}");
}

static void append_interval(AnswerWriter *writer, PredictionInterval interval, Buffer *text) {
    buffer_append_text(text, "[");
    append_number(writer, ELEMENT_FLOAT64, interval.low, text);
    buffer_append_text(text, ",");
    append_number(writer, ELEMENT_FLOAT64, interval.high, text);
    buffer_append_text(text, "]");
}

/* What goes before a target's item. Several targets have a list, under the plural. */
static void begin_item(const Target *target, const char *key, int64_t index, Buffer *text) {
    buffer_append_text(text, index == 0 ? key : ",");
    if (index == 0) buffer_append_text(text, target->width == 1 ? "\":" : "s\":[");
}

static void end_items(const Target *target, Buffer *text) {
    if (target->width > 1) buffer_append_text(text, "]");
}

/* A large mean with a small spread needs a double's digits, whatever the model's type. */
static void append_by_target(AnswerWriter *writer, const char *key, const double *numbers, Buffer *text) {
    for (int64_t i = 0; i < writer->target->width; i++) {
        begin_item(writer->target, key, i, text);
        append_number(writer, ELEMENT_FLOAT64, numbers[i], text);
    }
    end_items(writer->target, text);
}

static void append_values(AnswerWriter *writer, const Answer *answer, Buffer *text) {
    append_by_target(writer, "\"value", answer->numbers, text);
    if (answer->deviations) append_by_target(writer, ",\"std", answer->deviations, text);
    if (!answer->intervals) return;
    for (int64_t i = 0; i < writer->target->width; i++) {
        begin_item(writer->target, ",\"interval", i, text);
        append_interval(writer, answer->intervals[i], text);
    }
    end_items(writer->target, text);
}

static void write_json(AnswerWriter *writer, const Answer *answer, bool is_first, Buffer *text) {
    buffer_append_text(text, is_first ? "{" : ",{");
    if (answer->origin && json_append_members(text, "", answer->origin)) buffer_append_text(text, ",");
    if (writer->output) {
        buffer_append_text(text, "\"output\":");
        answer_append_output(writer, answer->numbers, text);
    } else if (target_outcomes(writer->target)) {
        append_classes(writer, answer->numbers, text);
    } else {
        append_values(writer, answer, text);
    }
    if (answer->explained) json_append_members(text, ",", answer->explained);
    if (answer->kept && buffer_append_text(text, ",\"kept\":")) json_append(text, answer->kept);
    if (answer->history && buffer_append_text(text, ",\"history\":")) json_append(text, answer->history);
    buffer_append_text(text, "}");
}

void answer_write(AnswerWriter *writer, const Answer *answer, bool is_first, Buffer *text) {
    if (writer->options->as_csv)
        answer_write_csv(writer, answer, is_first, text);
    else
        write_json(writer, answer, is_first, text);
}

void answer_writer_free(AnswerWriter *writer) {
    arena_free(&writer->arena);
    writer->outcomes = NULL;
}
