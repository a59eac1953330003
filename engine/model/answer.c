#include "engine/model/answer.h"

#include "engine/base/csv.h"
#include "engine/base/memory.h"

json_t *answer_number(ElementType type, double value) {
    return type == ELEMENT_FLOAT32 ? json_from_float((float)value) : json_from_double(value);
}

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

static json_t *list_labels(const Target *target, const double *probabilities) {
    json_t *labels = json_array();
    for (int64_t i = 0; i < target->width; i++)
        if (target_gives_label(target, probabilities[i]))
            json_array_append_new(labels, json_deep_copy(json_array_get(target->label_names, (size_t)i)));
    return labels;
}

json_t *answer_of_classes(const Target *target, const double *probabilities, ElementType type,
                          PredictionDetail detail) {
    int64_t width = target_prediction_width(target), count = detail.has_top ? size_min(detail.top, width) : width;
    SCOPED int64_t *order = detail.has_top ? answer_rank(probabilities, width, count) : NULL;
    json_t *by_class = count > 0 ? json_object() : NULL;
    NumberText room;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = order ? order[i] : i;
        json_object_set_new(by_class, class_text(json_array_get(target_outcomes(target), (size_t)index), &room),
                            answer_number(type, probabilities[index]));
    }
    if (target->label_names)
        return json_pack("{s:o, s:o*}", "labels", list_labels(target, probabilities), "probabilities", by_class);
    const json_t *label = json_array_get(target->classes, (size_t)answer_class(target, probabilities));
    return json_pack("{s:o, s:o*}", "label", isnan(probabilities[0]) ? json_null() : json_deep_copy(label),
                     "probabilities", by_class);
}

void answer_add_for_target(const Target *target, json_t *answer, const char *key, const char *plural, json_t *value) {
    if (target->width == 1) {
        json_object_set_new(answer, key, value);
        return;
    }
    if (!json_object_get(answer, plural)) json_object_set_new(answer, plural, json_array());
    json_array_append_new(json_object_get(answer, plural), value);
}

typedef struct {
    FILE *stream;
    bool is_header, is_text_exact;
    int count;
} CsvLine;

static void write_cell(CsvLine *line, const char *prefix, const char *name, const json_t *value) {
    if (line->count++) putc(',', line->stream);
    json_auto_t *title = line->is_header ? json_sprintf("%s%s", prefix, name) : NULL;
    csv_write_value(line->stream, line->is_header ? title : value, line->is_text_exact);
}

static void write_target_cells(CsvLine *line, const json_t *prediction, size_t index, const char *name) {
    const json_t *interval = json_array_get(json_object_get(prediction, "intervals"), index);
    write_cell(line, "value_", name, json_array_get(json_object_get(prediction, "values"), index));
    if (!interval) return;
    if (json_object_get(prediction, "stds"))
        write_cell(line, "std_", name, json_array_get(json_object_get(prediction, "stds"), index));
    write_cell(line, "low_", name, json_array_get(interval, 0));
    write_cell(line, "high_", name, json_array_get(interval, 1));
}

/* Such as "sales", or in a forecast "2" or "sales_2" for the second step. */
static json_t *name_of_value(const Target *target, size_t index) {
    size_t horizon = (size_t)target->sequence.horizon;
    const char *column = target->columns.items[index / horizon];
    if (horizon == 1) return json_string(column);
    return target->columns.count == 1 ? json_sprintf("%zu", index + 1)
                                      : json_sprintf("%s_%zu", column, index % horizon + 1);
}

/* Whether a kept column's title could be taken for one of the prediction's. */
static bool is_own_title(const json_t *prediction, const PredictOptions *options, const char *name) {
    static const char *const PREFIXES[][2] = {{"probability_", "probabilities"},
                                              {"value_", "values"},
                                              {"std_", "stds"},
                                              {"low_", "intervals"},
                                              {"high_", "intervals"},
                                              {"contribution_", "explanation"},
                                              {"words_", "explanation"}};
    if (options->detail.has_top && text_starts_with(name, "top_")) return true;
    if (text_equals(name, "base")) return json_object_get(prediction, "explanation");
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        if (text_starts_with(name, PREFIXES[i][0]) && json_object_get(prediction, PREFIXES[i][1])) return true;
    return json_object_get(prediction, text_equals(name, "low") || text_equals(name, "high") ? "interval" : name);
}

/* The likeliest classes differ from row to row, so their columns go by rank: top_1, top_1_probability, top_2. */
static void write_top_cells(CsvLine *line, json_t *probabilities) {
    const char *name;
    json_t *value;
    int rank = 0;
    json_object_foreach (probabilities, name, value) {
        char title[32];
        json_auto_t *label = json_string(name);
        snprintf(title, sizeof title, "top_%d", ++rank);
        write_cell(line, title, "", label);
        write_cell(line, title, "_probability", value);
    }
}

static void write_explanation_cells(CsvLine *line, const json_t *explanation) {
    const char *name;
    json_t *value;
    write_cell(line, "", "base", json_object_get(explanation, "base"));
    json_object_foreach (json_object_get(explanation, "contributions"), name, value)
        write_cell(line, "contribution_", name, value);
    json_object_foreach (json_object_get(explanation, "words"), name, value)
        write_cell(line, "words_", name, value);
}

static void write_csv_line(const Target *target, json_t *prediction, const PredictOptions *options, bool is_header,
                           FILE *stream) {
    CsvLine line = {stream, is_header, options->is_text_exact, 0};
    const char *key, *name;
    json_t *member, *value;
    json_object_foreach (json_object_get(prediction, "kept"), name, value)
        write_cell(&line, is_header && is_own_title(prediction, options, name) ? "kept_" : "", name, value);
    json_object_foreach (prediction, key, member) {
        if (text_equals(key, "probabilities") && options->detail.has_top) {
            write_top_cells(&line, member);
        } else if (text_equals(key, "probabilities")) {
            json_object_foreach (member, name, value)
                write_cell(&line, "probability_", name, value);
        } else if (text_equals(key, "values")) {
            for (size_t i = 0; i < json_array_size(member); i++) {
                json_auto_t *title = is_header ? name_of_value(target, i) : NULL;
                write_target_cells(&line, prediction, i, json_string_value(title));
            }
        } else if (text_equals(key, "actual") && json_is_array(member) && json_object_get(prediction, "values")) {
            for (size_t i = 0; i < json_array_size(member); i++) {
                json_auto_t *title = is_header ? name_of_value(target, i) : NULL;
                write_cell(&line, "actual_", json_string_value(title), json_array_get(member, i));
            }
        } else if (text_equals(key, "explanation")) {
            write_explanation_cells(&line, member);
        } else if (text_equals(key, "interval")) {
            write_cell(&line, "", "low", json_array_get(member, 0));
            write_cell(&line, "", "high", json_array_get(member, 1));
        } else if (!text_equals(key, "times") && !text_equals(key, "kept") && !text_equals(key, "stds") &&
                   !text_equals(key, "intervals")) {
            write_cell(&line, "", key, member);
        }
    }
    putc('\n', stream);
}

void answer_write_csv(const Target *target, json_t *answer, const PredictOptions *options, bool is_first,
                      FILE *stream) {
    if (is_first) write_csv_line(target, answer, options, true, stream);
    write_csv_line(target, answer, options, false, stream);
}
