/* A multilabel target: how its cells give a row's labels, and which labels there are. */
#include "engine/base/memory.h"
#include "engine/prepare/label_list.h"
#include "engine/prepare/label_sets.h"
#include "engine/prepare/preparer.h"

/* The first rows are enough to tell a column's form, and fewer if the cells that are no lists take a clear lead. */
enum { MOST_SURVEYED_ROWS = 100000, CLEAR_LEAD = 1000 };

/* What a column's cells show, when they are read as lists in brackets. */
typedef struct {
    int64_t lists, others;
    size_t first_length;
    bool lengths_vary, has_texts, has_other_than_flags;
} ListSurvey;

static ListSurvey survey_lists(const Dataset *dataset, const Column *column) {
    ListSurvey survey = {0};
    int64_t rows = size_min(dataset->rows, MOST_SURVEYED_ROWS);
    for (int64_t row = 0; row < rows && survey.others < survey.lists + CLEAR_LEAD; row++) {
        json_auto_t *items = label_set_of_cell(&(LabelForm){0}, column, row);
        survey.others += !items && !label_set_is_missing(&(LabelForm){0}, column, row) && !column->elements;
        if (!items) continue;
        if (survey.lists++ == 0) survey.first_length = json_array_size(items);
        survey.lengths_vary |= json_array_size(items) != survey.first_length;
        for (size_t i = 0; i < json_array_size(items); i++)
            survey.has_other_than_flags |= !label_is_flag(json_array_get(items, i));
        survey.has_texts |= column->codes && strchr("\"'", text_list_at(&column->texts, column->codes[row])[1]);
    }
    return survey;
}

static bool are_flags(ListSurvey survey) {
    return survey.first_length > 1 && !survey.lengths_vary && !survey.has_other_than_flags;
}

static bool may_hold_lists(const Column *column) {
    return column->codes || (column->elements && column->shape.rank == 1);
}

/* Bare items, as many in each cell, are likelier to name a class, as the range [0, 10] does. */
bool column_lists_labels(const Dataset *dataset, const Column *column) {
    if (!may_hold_lists(column)) return false;
    ListSurvey survey = survey_lists(dataset, column);
    return survey.lists > survey.others && (survey.lengths_vary || survey.has_texts || are_flags(survey));
}

/* A label may hold any of the later ones. */
static const char *column_label_separator(const Column *column) {
    static const char *const SEPARATORS[] = {"|", ";", "\n", ",", " "};
    for (size_t i = 0; i < COUNT_OF(SEPARATORS); i++)
        for (int64_t code = 0; code < column->texts.count; code++)
            if (strstr(text_list_at(&column->texts, code), SEPARATORS[i])) return SEPARATORS[i];
    return SEPARATORS[0];
}

/* Fewer labels than classes show that the classes are their combinations. */
void prepare_warn_of_joined_labels(const Preparer *preparer, const Column *column) {
    const json_t *classes = preparer->prepared->target.classes;
    const char *separator = column_label_separator(column);
    if (text_equals(separator, " ")) return;
    SCOPED_ARENA arena = {0};
    NameMap labels = {0};
    NumberText room;
    for (size_t i = 0; i < json_array_size(classes); i++) {
        json_auto_t *items = label_list_between(class_text(json_array_get(classes, i), &room), separator);
        for (size_t k = 0; k < json_array_size(items); k++)
            name_map_add(&labels, &arena, class_text(json_array_get(items, k), &room), 0);
    }
    if (labels.count < (int64_t)json_array_size(classes))
        warning_add(preparer->findings.warnings, "maybe_labels",
                    "the %zu classes of \"%.200s\" are combinations of %lld labels; to predict each label, set "
                    "\"task\": \"multilabel\"",
                    json_array_size(classes), column->name, (long long)labels.count);
}

typedef struct {
    NameMap counts;
    json_t *first_seen; /* as the cells had them, in the order of the counts */
} LabelCounts;

/* The counts are of rows, though a cell may list a label twice. */
static void count_labels(LabelCounts *counted, const LabelForm *form, const Dataset *dataset, const Column *column,
                         Arena *arena) {
    NumberText room;
    SCOPED_ARENA scratch = {0};
    NameMap last_rows = {0}; /* from 1 */
    for (int64_t row = 0; row < dataset->rows && counted->counts.count <= MOST_LABELS; row++) {
        json_auto_t *items = label_set_of_cell(form, column, row);
        for (size_t i = 0; i < json_array_size(items); i++) {
            const char *text = class_text(json_array_get(items, i), &room);
            int64_t *last_row = name_map_slot(&last_rows, &scratch, text);
            if (*last_row == row + 1) continue;
            *last_row = row + 1;
            if ((*name_map_slot(&counted->counts, arena, text))++ == 0)
                json_array_append(counted->first_seen, json_array_get(items, i));
        }
    }
}

/* In their commonest spellings, and sorted. NULL if there are too many. */
static json_t *collect_labels(Preparer *preparer, const char *name) {
    Prepared *prepared = preparer->prepared;
    Target *target = &prepared->target;
    Arena *arena = preparer->arena;
    LabelCounts counted = {.first_seen = arena_keep_json(arena, json_array())};
    for (const Examples *shard = prepared->shards; shard < prepared->shards + prepared->shard_count; shard++)
        count_labels(&counted, &target->label_form, shard->dataset, dataset_column(shard->dataset, name), arena);
    if (remote_any(prepared->remote, counted.counts.count > MOST_LABELS)) return NULL;
    remote_sum_counts(prepared->remote,
                      (RemoteCounts){"names of classes", &counted.counts, MOST_LABELS, counted.first_seen}, arena);
    if (spec_merges_spellings(preparer->spec)) target->match = spellings_choose_match(&counted.counts);
    NameMap merged = spellings_merge(&counted.counts, target->match, arena);
    json_auto_t *kept = json_array();
    for (int64_t i = 0; i < counted.counts.count; i++)
        if (name_map_has(&merged, key_at(counted.counts, i)))
            json_array_append(kept, json_array_get(counted.first_seen, (size_t)i));
    if (merged.count < counted.counts.count)
        warning_add(preparer->findings.warnings, "merged_classes",
                    "in \"%.200s\", %lld spelling(s) of a label join a commoner one; to keep them apart, set "
                    "preprocessing.spellings to \"exact\"",
                    name, (long long)(counted.counts.count - merged.count));
    return classes_sort(kept, arena);
}

static json_t *count_from_zero(size_t count, Arena *arena) {
    json_t *numbers = arena_keep_json(arena, json_array());
    for (size_t i = 0; i < count; i++)
        json_array_append_new(numbers, json_integer((json_int_t)i));
    return numbers;
}

static bool settle_lists(Preparer *preparer, const Column *column, const Target *inherited) {
    Target *target = &preparer->prepared->target;
    json_t *mistakes = preparer->findings.mistakes;
    if (!may_hold_lists(column))
        return mistake_add(mistakes, "/target",
                           "\"%.200s\" is a %s, and a multilabel task needs lists of labels or several two-valued "
                           "columns; if its cells are lists like 3,7 then upload it with types=%.200s:category",
                           column->name, column_type_name(column->type), column->name);
    ListSurvey survey = survey_lists(preparer->examples->dataset, column);
    target->label_form.has_flags = are_flags(survey);
    if (column->codes && survey.lists <= survey.others) target->label_form.separator = column_label_separator(column);
    json_t *own = are_flags(survey) ? count_from_zero(survey.first_length, preparer->arena)
                                    : collect_labels(preparer, column->name);
    if (own && inherited && inherited->label_names) own = prepare_join_classes(preparer, inherited->label_names, own);
    if (!own || json_array_size(own) > MOST_LABELS)
        return mistake_add(mistakes, "/target", "\"%.200s\" has more than %d different labels", column->name,
                           MOST_LABELS);
    target->label_names = own;
    return json_array_size(own) > 0 || mistake_add(mistakes, "/target", "\"%.200s\" has no labels", column->name);
}

/* [no, yes]. In a column that is either ticked or empty, the first is null. */
static json_t *pair_of(Preparer *preparer, const Column *column, const char *pointer) {
    json_t *values = column->type == COLUMN_TENSOR ? NULL : prepare_distinct_values(preparer, column, 2);
    if (json_array_size(values) == 1 && remote_any(preparer->prepared->remote, column->missing > 0) &&
        !class_says_no(json_array_get(values, 0), preparer->arena))
        return json_pack("[n, O]", json_array_get(values, 0));
    if (json_array_size(values) == 2) {
        size_t positive = (size_t)classes_usual_positive(values, preparer->arena);
        return json_pack("[O, O]", json_array_get(values, 1 - positive), json_array_get(values, positive));
    }
    mistake_add(preparer->findings.mistakes, pointer,
                "\"%.200s\" has %s than two values, and each column of a multilabel task says yes or no", column->name,
                values ? "fewer" : "more");
    return NULL;
}

static bool settle_columns(Preparer *preparer) {
    Target *target = &preparer->prepared->target;
    if (target->columns.count > MOST_LABELS)
        return mistake_add(preparer->findings.mistakes, "/target", "has more than %d labels", MOST_LABELS);
    json_t *pairs = target->label_form.pairs = arena_keep_json(preparer->arena, json_array());
    for (int64_t i = 0; i < target->columns.count; i++) {
        const Column *column = dataset_column(preparer->examples->dataset, target->columns.items[i]);
        json_array_append_new(pairs, pair_of(preparer, column, pointer_to_item("/target", (size_t)i).text));
    }
    target->label_names = arena_keep_json(preparer->arena, names_to_json(target->columns));
    return (int64_t)json_array_size(pairs) == target->columns.count;
}

bool prepare_multilabel(Preparer *preparer, const Column *column, const Target *inherited) {
    Target *target = &preparer->prepared->target;
    if (target_is_forecast(target))
        return mistake_add(preparer->findings.mistakes, "/sequence", "a forecast cannot have several labels to a row");
    target->positive = 1;
    return target->columns.count > 1 ? settle_columns(preparer) : settle_lists(preparer, column, inherited);
}
