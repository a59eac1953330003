#include "engine/prepare/target.h"

#include "engine/base/memory.h"

#include <math.h>

static const char *const READING_NAMES[] = {"windows", "history", "both", NULL};
static const Field SEQUENCE_RECORD = {SECTION_ITEM(SequenceSpec), .fields = SEQUENCE_FIELDS,
                                      .ignores_unknown_keys = true};

void target_complete(Target *target, Arena *arena) {
    if (!target_is_forecast(target)) target->sequence = (SequenceSpec){.horizon = 1};
    target->width = target->columns.count * target->sequence.horizon;
    if (target->label_names) target->width = (int64_t)json_array_size(target->label_names);
    target->class_count = (int64_t)json_array_size(target->classes);
    target->centers = arena_alloc(arena, (size_t)target->width, sizeof *target->centers);
    target->spreads = arena_alloc(arena, (size_t)target->width, sizeof *target->spreads);
    target->floors = arena_alloc(arena, (size_t)target->width, sizeof *target->floors);
    for (int64_t i = 0; i < target->width; i++) {
        target->spreads[i] = 1;
        target->floors[i] = -INFINITY;
    }
}

json_t *target_sequence_json(const Target *target) {
    return target_is_forecast(target) ? field_encode(&SEQUENCE_RECORD, &target->sequence) : NULL;
}

static json_t *numbers_json(const double *numbers, int64_t count) {
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(list, json_real(numbers[i]));
    return list;
}

static json_t *forecast_record(const Target *target) {
    json_t *never_negative = json_array();
    for (int64_t i = 0; i < target->width; i += target->sequence.horizon)
        json_array_append_new(never_negative, json_boolean(target->floors[i] == 0));
    return json_pack("{s:o, s:o*, s:s, s:o}", "time_step", json_from_double(target->time_step), "calendar",
                     calendar_to_record(&target->calendar), "reading", READING_NAMES[target->reading], "never_negative",
                     never_negative);
}

static json_t *labels_to_record(const Target *target) {
    const LabelForm *form = &target->label_form;
    return json_pack("{s:O, s:{s:s*, s:b, s:O*}}", "labels", target->label_names, "label_form", "separator",
                     form->separator, "flags", form->has_flags, "pairs", form->pairs);
}

json_t *target_to_record(const Target *target) {
    json_t *record =
        json_pack("{s:s, s:o, s:O*, s:s*, s:s*, s:o*}", "task", TASK_NAMES[target->task], "columns",
                  names_to_json(target->columns), "classes", target->classes, "sample_weight", target->weight_column,
                  "exposure", target->exposure_column, "sequence", target_sequence_json(target));
    if (target->task == TASK_BINARY) json_object_set_new(record, "positive", json_integer(target->positive));
    if (target->label_names) json_object_update_new(record, labels_to_record(target));
    if (target->threshold.is_set) json_object_set_new(record, "threshold", json_real(target->threshold.value));
    if (target->quantile > 0) json_object_set_new(record, "quantile", json_real(target->quantile));
    if (target->match != MATCH_EXACT) json_object_set_new(record, "match", json_string(MATCH_NAMES[target->match]));
    if (target->group_match != MATCH_EXACT)
        json_object_set_new(record, "group_match", json_string(MATCH_NAMES[target->group_match]));
    if (target_is_forecast(target)) json_object_update_new(record, forecast_record(target));
    if (target->task != TASK_REGRESSION) return record;
    json_object_set_new(record, "centers", numbers_json(target->centers, target->width));
    json_object_set_new(record, "spreads", numbers_json(target->spreads, target->width));
    return record;
}

static bool read_columns_and_sequence(Target *target, const json_t *record, Arena *arena) {
    const json_t *columns = json_object_get(record, "columns"), *section = json_object_get(record, "sequence");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        if (!json_is_string(json_array_get(columns, i))) return false;
        names_add(&target->columns, arena, json_string_value(json_array_get(columns, i)));
    }
    json_auto_t *mistakes = json_array();
    const SequenceSpec *sequence = section ? field_decode(&SEQUENCE_RECORD, section, "/", arena, mistakes) : NULL;
    if (sequence) target->sequence = *sequence;
    return json_array_size(mistakes) == 0 &&
           target->columns.count * size_max(1, target->sequence.horizon) <= MOST_UNITS;
}

static bool read_scale(Target *target, const json_t *record) {
    for (size_t i = 0; i < (size_t)target->width; i++) {
        const json_t *spread = json_array_get(json_object_get(record, "spreads"), i);
        target->centers[i] = json_number_value(json_array_get(json_object_get(record, "centers"), i));
        if (json_is_number(spread)) target->spreads[i] = json_number_value(spread);
        if (target->spreads[i] <= 0) return false;
    }
    return true;
}

static bool read_forecast(Target *target, const json_t *record) {
    const json_t *never_negative = json_object_get(record, "never_negative");
    for (int64_t i = 0; i < target->width; i++)
        if (json_is_true(json_array_get(never_negative, (size_t)(i / target->sequence.horizon)))) target->floors[i] = 0;
    target->reading = (Reading)size_max(READS_WINDOWS, choice_index(READING_NAMES, json_text_at(record, "reading")));
    return target->sequence.window > 0 && seasons_ascend(target->sequence.seasons) &&
           calendar_from_record(&target->calendar, target->sequence.step, json_object_get(record, "calendar"));
}

static bool read_labels(Target *target, const json_t *record) {
    const json_t *form = json_object_get(record, "label_form");
    target->positive = 1;
    target->label_names = json_object_get(record, "labels");
    target->label_form =
        (LabelForm){json_text_at(form, "separator"), json_flag_at(form, "flags"), json_object_get(form, "pairs")};
    int64_t count = (int64_t)json_array_size(target->label_names);
    return count >= 1 && count <= MOST_LABELS && !target_is_forecast(target) &&
           target->columns.count == (target->label_form.pairs ? count : 1);
}

static Match read_match(const json_t *record, const char *key) {
    return (Match)size_max(MATCH_EXACT, choice_index(MATCH_NAMES, json_text_at(record, key)));
}

bool target_from_record(Target *target, const json_t *record, Arena *arena) {
    int task = choice_index(TASK_NAMES, json_text_at(record, "task"));
    const json_t *threshold = json_object_get(record, "threshold");
    *target = (Target){
        .task = (Task)task,
        .classes = task == TASK_BINARY || task == TASK_MULTICLASS ? json_object_get(record, "classes") : NULL,
        .positive = json_integer_at(record, "positive"),
        .threshold = {json_number_value(threshold),
                      (task == TASK_BINARY || task == TASK_MULTILABEL) && json_is_number(threshold)},
        .quantile = json_number_value(json_object_get(record, "quantile")),
        .weight_column = json_text_at(record, "sample_weight"),
        .exposure_column = task == TASK_COUNT ? json_text_at(record, "exposure") : NULL,
        .time_step = json_number_value(json_object_get(record, "time_step")),
        .match = read_match(record, "match"),
        .group_match = read_match(record, "group_match"),
    };
    if (!read_columns_and_sequence(target, record, arena)) return false;
    if (task == TASK_MULTILABEL && !read_labels(target, record)) return false;
    target_complete(target, arena);
    if (!read_scale(target, record) || (target_is_forecast(target) && !read_forecast(target, record))) return false;
    switch (task) {
    case TASK_BINARY:
        return target->width == 1 && target->class_count == 2 && (target->positive == 0 || target->positive == 1);
    case TASK_MULTICLASS: return target->width == 1 && target->class_count >= 2;
    case TASK_MULTILABEL:
    case TASK_REGRESSION: return target->width >= 1;
    case TASK_COUNT: return target->columns.count == 1;
    default: return false;
    }
}

Target target_of_one_row(const Target *target, Arena *arena) {
    Target own = *target;
    own.sequence.time = NULL;
    target_complete(&own, arena);
    return own;
}

const char *class_text(const json_t *label, NumberText *room) {
    if (json_is_string(label)) return json_string_value(label);
    if (json_is_boolean(label)) return json_is_true(label) ? "true" : "false";
    *room = text_from_double(json_number_value(label));
    return room->text;
}

NameMap classes_index(const json_t *classes, Arena *arena) {
    NameMap index = {0};
    NumberText room;
    for (size_t i = 0; i < json_array_size(classes); i++)
        name_map_add(&index, arena, class_text(json_array_get(classes, i), &room), (int64_t)i);
    return index;
}

typedef struct {
    json_t *label;
    const char *text;
    double number;
} SortedClass;

static int compare_classes(const void *left, const void *right) {
    const SortedClass *a = left, *b = right;
    return a->number != b->number ? (a->number > b->number) - (a->number < b->number) : strcmp(a->text, b->text);
}

json_t *classes_sort(const json_t *labels, Arena *arena) {
    size_t count = json_array_size(labels);
    SortedClass *classes = arena_alloc(arena, count, sizeof *classes);
    bool are_numbers = true;
    for (size_t i = 0; i < count; i++) {
        char *end;
        const char *text = class_text(json_array_get(labels, i), ARENA_NEW(arena, NumberText));
        classes[i] = (SortedClass){json_array_get(labels, i), text, strtod(text, &end)};
        are_numbers &= *end == '\0' && isfinite(classes[i].number);
    }
    for (size_t i = 0; !are_numbers && i < count; i++)
        classes[i].number = 0;
    qsort(classes, count, sizeof *classes, compare_classes);
    json_t *sorted = arena_keep_json(arena, json_array());
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, classes[i].label);
    return sorted;
}
