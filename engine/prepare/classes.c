/* A target's classes, and which of two is the positive one. */
#include "engine/base/memory.h"
#include "engine/prepare/preparer.h"

/* Classes that are texts keep their commonest spellings. */
static json_t *merge_spellings(Preparer *preparer, const Column *column, const json_t *labels,
                               const Target *inherited) {
    Prepared *prepared = preparer->prepared;
    Arena *arena = preparer->arena;
    NameMap counts = {0};
    for (const Examples *shard = prepared->shards; shard < prepared->shards + prepared->shard_count; shard++)
        spellings_count(dataset_column(shard->dataset, column->name), (RowSet){.count = shard->dataset->rows}, &counts,
                        arena);
    remote_sum_counts(prepared->remote, (RemoteCounts){"names of classes", &counts, MOST_CLASSES}, arena);
    bool heeds_case = inherited && inherited->match == MATCH_TRIMMED;
    prepared->target.match = heeds_case ? MATCH_TRIMMED : spellings_choose_match(&counts);
    NameMap merged = spellings_merge(&counts, prepared->target.match, arena);
    json_t *kept = arena_keep_json(arena, json_array());
    const char *example = NULL;
    for (size_t i = 0; i < json_array_size(labels); i++) {
        const char *text = json_string_value(json_array_get(labels, i));
        if (text && !name_map_has(&merged, text))
            example = text;
        else
            json_array_append(kept, json_array_get(labels, i));
    }
    if (!example) return kept;
    LabelIndex index = label_index_of(classes_index(kept, arena), prepared->target.match, arena);
    NumberText room;
    const json_t *label = json_array_get(kept, (size_t)label_index_find(&index, example));
    warning_add(preparer->findings.warnings, "merged_classes",
                "in \"%.200s\", %zu spelling(s) join a commoner one, as \"%.100s\" joins \"%.100s\"; to keep them "
                "apart, set preprocessing.spellings to \"exact\"",
                column->name, json_array_size(labels) - json_array_size(kept), example, class_text(label, &room));
    return kept;
}

json_t *prepare_join_classes(const Preparer *preparer, const json_t *inherited, json_t *own) {
    Arena *arena = preparer->arena;
    json_t *merged = arena_keep_json(arena, json_deep_copy(inherited));
    LabelIndex known = label_index_of(classes_index(merged, arena), preparer->prepared->target.match, arena);
    NumberText room;
    for (size_t i = 0; i < json_array_size(own); i++)
        if (label_index_find(&known, class_text(json_array_get(own, i), &room)) < 0)
            json_array_append(merged, json_array_get(own, i));
    size_t count = json_array_size(merged), own_count = json_array_size(own);
    ModelNeeds model = preparer->request->model;
    bool fits_own = model.output_width == 1 ? own_count == 2 : model.output_width == (int64_t)own_count;
    bool has_own_head = !model.is_auto && count != own_count && fits_own;
    bool shares_none = count == own_count + json_array_size(inherited);
    return shares_none || has_own_head ? own : merged;
}

json_t *prepare_distinct_values(const Preparer *preparer, const Column *column, int64_t most) {
    const Prepared *prepared = preparer->prepared;
    json_auto_t *labels = json_array();
    NameMap seen = {0};
    for (const Examples *shard = prepared->shards; shard < prepared->shards + prepared->shard_count; shard++)
        labels_collect(shard->dataset, dataset_column(shard->dataset, column->name), most, &seen, preparer->arena,
                       labels);
    if (remote_any(prepared->remote, seen.count > most)) return NULL;
    remote_sum_counts(prepared->remote, (RemoteCounts){"names of classes", &seen, most, labels}, preparer->arena);
    return seen.count <= most ? classes_sort(labels, preparer->arena) : NULL;
}

bool prepare_hides_values(const Preparer *preparer, const Column *column, const json_t *values) {
    if (!preparer->prepared->remote) return false;
    SCOPED_ARENA arena = {0};
    NameMap seen = classes_index(values, &arena);
    json_auto_t *others = json_array();
    labels_collect(preparer->examples->dataset, column, seen.count, &seen, &arena, others);
    return remote_any(preparer->prepared->remote, json_array_size(others) > 0);
}

bool prepare_classes(Preparer *preparer, const Column *column, const Target *inherited) {
    Target *target = &preparer->prepared->target;
    json_t *mistakes = preparer->findings.mistakes, *own = prepare_distinct_values(preparer, column, MOST_CLASSES);
    if (!own)
        return mistake_add(mistakes, "/target", "\"%.200s\" has more than %d different values, too many for classes",
                           column->name, MOST_CLASSES);
    if (column->codes && spec_merges_spellings(preparer->spec)) own = merge_spellings(preparer, column, own, inherited);
    own = prepare_order_classes(preparer, column, own);
    target->classes = inherited && inherited->classes ? prepare_join_classes(preparer, inherited->classes, own) : own;
    size_t count = json_array_size(target->classes);
    if (count < 2 && preparer->prepared->remote)
        return mistake_add(mistakes, "/target", "\"%.200s\" needs two classes that each have %d rows at some party",
                           column->name, LEAST_SHARED_ROWS);
    if (count < 2)
        return mistake_add(mistakes, "/target", "\"%.200s\" has %s, so there is nothing to tell apart", column->name,
                           count ? "only one value" : "no values");
    if (!preparer->spec->task.is_set) target->task = count == 2 ? TASK_BINARY : TASK_MULTICLASS;
    if (target->task == TASK_BINARY && count > 2)
        return mistake_add(mistakes, "/task", "a binary task has two classes, but \"%.200s\" has %zu", column->name,
                           count);
    return true;
}

int64_t prepare_find_class(Preparer *preparer, const LabelIndex *classes, const char *text, const char *pointer) {
    int64_t index = label_index_find(classes, text);
    if (index >= 0 || mistakes_are_full(preparer->findings.mistakes)) return index;
    Suggestion suggestion = {.word = text};
    for (int64_t i = 0; i < classes->by_text.count; i++)
        suggestion_offer(&suggestion, key_at(classes->by_text, i));
    mistake_add_unknown(preparer->findings.mistakes, pointer, "class", suggestion);
    return -1;
}

/* As class_text has it; NULL if it is left out. */
static const char *label_text(ClassLabel label, NumberText *room) {
    if (label.flag.is_set) return label.flag.value ? "true" : "false";
    *room = text_from_double(label.number.value);
    return label.number.is_set ? room->text : label.text;
}

static const char *const NEGATIVES[] = {"no",  "n",   "false", "off", "negative", "neg", "-",      "absent", "nein",
                                        "non", "não", "nee",   "nej", "нет",      "否",  "いいえ", NULL};
static const char *const AFFIRMATIVES[] = {"yes", "y",   "true", "t",  "on", "positive", "pos", "+",    "present",
                                           "ja",  "oui", "sim",  "sí", "si", "да",       "是",  "はい", NULL};

/* As "not spam", "non-fraud" and "unpaid" do. */
static bool denies(const char *text, const char *other) {
    static const char *const PREFIXES[] = {"not", "non", "no", "un"};
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++) {
        if (!text_starts_with(text, PREFIXES[i])) continue;
        const char *rest = text + strlen(PREFIXES[i]);
        if (text_equals(rest + strspn(rest, " _-"), other)) return true;
    }
    return false;
}

/* 1 for a class that says yes, −1 for one that says no, and else 0. */
static int sign_of(const char *text, const char *other) {
    if (choice_index(AFFIRMATIVES, text) >= 0) return 1;
    return choice_index(NEGATIVES, text) >= 0 || denies(text, other) ? -1 : 0;
}

bool class_says_no(const json_t *label, Arena *arena) {
    NumberText room;
    const char *text = spelling_fold(class_text(label, &room), arena);
    return text_equals(text, "0") || choice_index(NEGATIVES, text) >= 0;
}

static json_t *fold_pair(const json_t *classes, Arena *arena) {
    json_t *folded = arena_keep_json(arena, json_array());
    NumberText room;
    for (size_t i = 0; i < 2; i++)
        json_array_append_new(folded, json_string(spelling_fold(class_text(json_array_get(classes, i), &room), arena)));
    return folded;
}

/* By how much more the second says yes. */
static int lead_of_second(const json_t *folded) {
    const char *first = json_string_value(json_array_get(folded, 0));
    const char *second = json_string_value(json_array_get(folded, 1));
    return sign_of(second, first) - sign_of(first, second);
}

int64_t classes_usual_positive(const json_t *classes, Arena *arena) {
    const json_t *folded = fold_pair(classes, arena);
    int lead = lead_of_second(folded);
    if (lead != 0) return lead > 0;
    return json_equal(json_array_get(classes_sort(folded, arena), 1), json_array_get(folded, 1));
}

bool classes_tell_positive(const json_t *classes, Arena *arena) {
    const json_t *folded = fold_pair(classes, arena);
    bool are_numbers = true;
    for (size_t i = 0; i < 2; i++) {
        char *end;
        are_numbers &= isfinite(strtod(json_string_value(json_array_get(folded, i)), &end)) && *end == '\0';
    }
    return are_numbers || lead_of_second(folded) != 0;
}

void prepare_positive_class(Preparer *preparer, const Target *inherited) {
    Target *target = &preparer->prepared->target;
    NumberText room;
    const char *given = label_text(preparer->spec->positive_class, &room);
    if (given && target->task != TASK_BINARY)
        mistake_add(preparer->findings.mistakes, "/positive_class", "would do nothing in a %s task",
                    TASK_NAMES[target->task]);
    if (target->task != TASK_BINARY) return;
    bool inherits = inherited && inherited->task == TASK_BINARY && json_equal(inherited->classes, target->classes);
    LabelIndex classes = target_index_classes(target, preparer->arena);
    target->positive = inherits ? inherited->positive : prepare_loaded_positive_class(preparer);
    if (target->positive < 0) target->positive = classes_usual_positive(target->classes, preparer->arena);
    if (given) target->positive = size_max(0, prepare_find_class(preparer, &classes, given, "/positive_class"));
    prepare_set_positive_class(preparer, target->positive);
}

void prepare_set_positive_class(Preparer *preparer, int64_t index) {
    Target *target = &preparer->prepared->target;
    const json_t *label = json_array_get(target->classes, (size_t)index);
    target->positive = index;
    preparer->spec->positive_class = (ClassLabel){json_string_value(label),
                                                  {json_number_value(label), json_is_number(label)},
                                                  {json_is_true(label), json_is_boolean(label)}};
}
