/* An answer as a line of CSV: the kept columns, and then a column for each number or label. One function makes both
 * the header and the lines, so that they cannot disagree. */
#include "engine/base/csv.h"
#include "engine/base/memory.h"
#include "engine/model/answer.h"

enum { ALL_STEPS = -1 };

typedef struct {
    AnswerWriter *writer;
    const Answer *answer;
    int64_t step; /* of a forecast that has a line for each; else ALL_STEPS */
    bool is_header;
    Buffer *text;
    int cell_count;
} Line;

/* In the header it writes the title, and returns false. Otherwise the caller writes the cell. */
static bool begin_cell(Line *line, const char *prefix, const char *name) {
    if (line->cell_count++ > 0) buffer_append_text(line->text, ",");
    if (!line->is_header) return true;
    SCOPED_BUFFER title = {.limit = SIZE_HUGE};
    buffer_format(&title, "%s%s", prefix, name);
    csv_append_text(line->text, buffer_text(&title), line->writer->options->is_text_exact);
    return false;
}

static void write_value(Line *line, const char *prefix, const char *name, const json_t *value) {
    if (begin_cell(line, prefix, name)) csv_append_value(line->text, value, line->writer->options->is_text_exact);
}

static void write_number(Line *line, const char *prefix, const char *name, ElementType type, double number) {
    if (begin_cell(line, prefix, name)) answer_append_number(line->writer, type, number, line->text);
}

static void write_list(Line *line, const char *title, void (*append)(AnswerWriter *, const double *, Buffer *)) {
    if (!begin_cell(line, "", title)) return;
    SCOPED_BUFFER list = {.limit = SIZE_HUGE};
    append(line->writer, line->answer->numbers, &list);
    csv_append_text(line->text, buffer_text(&list), line->writer->options->is_text_exact);
}

static bool has_values(const Line *line) {
    return !line->writer->output && !target_outcomes(line->writer->target);
}

static int64_t steps_in(const Line *line) {
    return line->step == ALL_STEPS ? line->writer->target->sequence.horizon : 1;
}

static int64_t count_values(const Line *line) {
    const Target *target = line->writer->target;
    return target->width / target->sequence.horizon * steps_in(line);
}

/* What follows "value" in a title: nothing for a lone value, and else such as "_sales", or in a forecast "_2" or
 * "_sales_2" for the second step. */
static const char *suffix_of_value(const Line *line, int64_t index) {
    if (!line->is_header || count_values(line) == 1) return "";
    Arena *arena = &line->writer->arena;
    Names columns = line->writer->target->columns;
    const char *column = columns.items[index / steps_in(line)];
    long long step = index % steps_in(line) + 1;
    if (steps_in(line) == 1) return arena_format(arena, "_%s", column);
    return columns.count == 1 ? arena_format(arena, "_%lld", step) : arena_format(arena, "_%s_%lld", column, step);
}

static void write_values(Line *line) {
    const Answer *answer = line->answer;
    for (int64_t i = 0; i < count_values(line); i++) {
        int64_t at = line->step == ALL_STEPS ? i : i * line->writer->target->sequence.horizon + line->step;
        const char *suffix = suffix_of_value(line, i);
        write_number(line, "value", suffix, ELEMENT_FLOAT64, answer->numbers[at]);
        if (answer->deviations) write_number(line, "std", suffix, ELEMENT_FLOAT64, answer->deviations[at]);
        if (!answer->intervals) continue;
        write_number(line, "low", suffix, ELEMENT_FLOAT64, answer->intervals[at].low);
        write_number(line, "high", suffix, ELEMENT_FLOAT64, answer->intervals[at].high);
    }
}

/* The likeliest classes differ from row to row, so their columns go by rank: top_1, top_1_probability, top_2. */
static void write_top(Line *line) {
    AnswerWriter *writer = line->writer;
    const double *probabilities = line->answer->numbers;
    int64_t count = answer_shown_count(writer);
    SCOPED int64_t *order = answer_rank(probabilities, target_prediction_width(writer->target), count);
    for (int64_t rank = 0; rank < count; rank++) {
        const char *title = line->is_header ? arena_format(&writer->arena, "top_%lld", (long long)rank + 1) : "";
        if (begin_cell(line, title, "")) buffer_append_text(line->text, answer_outcome(writer, order[rank])->name);
        write_number(line, title, "_probability", writer->dtype, probabilities[order[rank]]);
    }
}

static void write_classes(Line *line) {
    AnswerWriter *writer = line->writer;
    const Target *target = writer->target;
    const double *probabilities = line->answer->numbers;
    if (target->label_names)
        write_list(line, "labels", answer_append_labels);
    else if (isnan(probabilities[0]))
        write_number(line, "", "label", writer->dtype, NAN);
    else if (begin_cell(line, "", "label"))
        buffer_append_text(line->text, answer_outcome(writer, answer_class(target, probabilities))->value);
    if (writer->options->detail.has_top) {
        write_top(line);
        return;
    }
    NumberText room;
    for (int64_t i = 0; i < target_prediction_width(target); i++) {
        const char *name = line->is_header ? class_text(json_array_get(target_outcomes(target), (size_t)i), &room) : "";
        write_number(line, "probability_", name, writer->dtype, probabilities[i]);
    }
}

static void write_origin(Line *line) {
    json_t *origin = (json_t *)line->answer->origin, *member;
    const char *key;
    json_object_foreach (origin, key, member) {
        if (text_equals(key, "times") && line->step != ALL_STEPS) {
            write_value(line, "", "time", json_array_get(member, (size_t)line->step));
            if (begin_cell(line, "", "step")) buffer_format(line->text, "%lld", (long long)line->step + 1);
        } else if (text_equals(key, "actual") && has_values(line) && json_is_array(member)) {
            for (size_t i = 0; i < json_array_size(member); i++)
                write_value(line, "actual", suffix_of_value(line, (int64_t)i), json_array_get(member, i));
        } else if (!text_equals(key, "times") && !(text_equals(key, "after") && line->step != ALL_STEPS)) {
            write_value(line, "", key, member);
        }
    }
}

static void write_explanation(Line *line) {
    const json_t *explanation = json_object_get(line->answer->explained, "explanation");
    if (!explanation) {
        write_value(line, "", "explanations", json_object_get(line->answer->explained, "explanations"));
        return;
    }
    const char *name;
    json_t *value;
    write_value(line, "", "base", json_object_get(explanation, "base"));
    json_object_foreach (json_object_get(explanation, "contributions"), name, value)
        write_value(line, "contribution_", name, value);
    json_object_foreach (json_object_get(explanation, "words"), name, value)
        write_value(line, "words_", name, value);
}

/* Whether a kept column's title could be taken for one of the answer's, or for a member of its JSON. */
static bool is_own_title(const Line *line, const char *name) {
    const AnswerWriter *writer = line->writer;
    const Answer *answer = line->answer;
    bool has_outcomes = !writer->output && target_outcomes(writer->target), is_long = line->step != ALL_STEPS;
    bool has_one = has_values(line) && count_values(line) == 1, has_several = has_values(line) && !has_one;
    bool has_probabilities = has_outcomes && answer_shown_count(writer) > 0;
    bool is_explained = json_object_get(answer->explained, "explanation") != NULL;
    const struct {
        bool is_there;
        const char *titles[4]; /* one that ends with an underscore stands for all that start so */
    } PARTS[] = {
        {true, {"kept"}},
        {writer->output != NULL, {"output"}},
        {has_outcomes, {writer->target->label_names ? "labels" : "label"}},
        {has_probabilities, {"probabilities", "probability_"}},
        {writer->options->detail.has_top, {"top_"}},
        {has_one, {"value"}},
        {has_one && answer->deviations, {"std"}},
        {has_one && answer->intervals, {"interval", "low", "high"}},
        {has_several, {"values", "value_"}},
        {has_several && answer->deviations, {"stds", "std_"}},
        {has_several && answer->intervals, {"intervals", "low_", "high_"}},
        {is_explained, {"base", "contribution_", "words_"}},
        {is_long, {"time", "step"}},
    };
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        for (const char *const *title = PARTS[i].titles; PARTS[i].is_there && *title; title++)
            if ((*title)[strlen(*title) - 1] == '_' ? text_starts_with(name, *title) : text_equals(name, *title))
                return true;
    if (is_long && (text_equals(name, "after") || text_equals(name, "times"))) return false;
    return json_object_get(answer->origin, name) || json_object_get(answer->explained, name);
}

static void write_line(Line line) {
    const Answer *answer = line.answer;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)answer->kept, name, value)
        write_value(&line, line.is_header && is_own_title(&line, name) ? "kept_" : "", name, value);
    if (answer->origin) write_origin(&line);
    if (line.writer->output)
        write_list(&line, "output", answer_append_output);
    else if (has_values(&line))
        write_values(&line);
    else
        write_classes(&line);
    if (answer->explained) write_explanation(&line);
    buffer_append_text(line.text, "\n");
}

void answer_write_csv(AnswerWriter *writer, const Answer *answer, bool is_first, Buffer *text) {
    bool is_long = writer->options->series.is_long;
    int64_t first = is_long ? 0 : ALL_STEPS, last = is_long ? writer->target->sequence.horizon - 1 : ALL_STEPS;
    if (is_first) write_line((Line){writer, answer, first, true, text});
    for (int64_t step = first; step <= last; step++)
        write_line((Line){writer, answer, step, false, text});
}
