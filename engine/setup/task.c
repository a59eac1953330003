/* The target: its task, classes, loss, weights and scale. */
#include "engine/base/memory.h"
#include "engine/features/spread.h"
#include "engine/setup/defaults.h"
#include "engine/setup/forecast.h"
#include "engine/setup/parties.h"
#include "engine/setup/tensor_traits.h"

#include <math.h>

/* A whole-number target with no more values than this may have been meant as classes. */
enum { FEW_VALUES = 20 };

/* Known from the spec alone, since the task must be known before the network is built. 0 if it is not. */
static int64_t last_layer_width(const json_t *model) {
    const json_t *layers = json_object_get(model, "layers");
    for (size_t i = json_array_size(layers); i-- > 0;) {
        const json_t *layer = json_array_get(layers, i);
        int64_t width = json_integer_at(layer, "units") + json_integer_at(layer, "filters");
        if (width > 0 || json_object_get(layer, "layer")) return width;
    }
    return 0;
}

/* The features are chosen after the task, but none leaves out a tensor unasked. */
static bool may_be_feature(const Setup *setup, const Column *column) {
    const json_t *features = setup_section(setup, "features");
    return features ? json_lists_text(features, column->name)
                    : !json_lists_text(setup_section(setup, "ignore"), column->name);
}

/* Picture sets and recordings nearly always number their classes, so for those the auto model may choose a last layer
 * that is as wide as the target has values. */
static bool chooses_network_for_tensors(const Setup *setup) {
    const Dataset *dataset = setup->table.dataset;
    if (!setup_model_is(setup, &AUTO_FAMILY) || setup->kept || setup_section(setup, "sequence")) return false;
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++)
        if (column->elements && may_be_feature(setup, column) && tensor_traits(dataset, column).kind != TENSOR_PLAIN)
            return true;
    return false;
}

/* Whole numbers that count up from 0 or 1: a few of them, or any number under the usual name. */
static bool numbers_classes(const Setup *setup, const Column *column) {
    if (!column->is_whole) return false;
    bool is_named_so = !strcasecmp(column->name, "label") || !strcasecmp(column->name, "class");
    json_auto_t *values = parties_classes(setup, column, is_named_so ? MOST_CLASSES : FEW_VALUES);
    size_t count = json_array_size(values);
    double least = json_number_value(json_array_get(values, 0)),
           most = json_number_value(json_array_get(values, count - 1));
    return (least == 0 || least == 1) && (double)count == most - least + 1;
}

static Task infer_task(Setup *setup, const Column *column, size_t target_count) {
    int loss = choice_index(LOSS_NAMES, json_text_at(setup->spec, "loss"));
    if (loss == LOSS_POISSON || setup_section(setup, "exposure")) return TASK_COUNT;
    if (target_count > 1 || (loss >= 0 && loss <= LOSS_HUBER)) return TASK_REGRESSION;
    if (column->numbers && json_integer_at(setup_section(setup, "sequence"), "horizon") > 1) return TASK_REGRESSION;
    bool takes_origins_model = setup->kept && setup_model_is(setup, &AUTO_FAMILY);
    int64_t width = last_layer_width(json_object_get(takes_origins_model ? setup->kept->record : setup->spec, "model"));
    json_auto_t *values = parties_classes(setup, column, size_min(MOST_CLASSES, size_max(width, FEW_VALUES)));
    int64_t count = (int64_t)json_array_size(values);
    if (count == 2) return TASK_BINARY;
    if (column->type != COLUMN_NUMBER || loss >= 0 || (column->is_whole && count > 2 && count == width))
        return TASK_MULTICLASS;
    if (chooses_network_for_tensors(setup) && numbers_classes(setup, column)) {
        warning_add(setup->warnings, "taken_as_classes",
                    "the numbers in \"%.200s\" are taken as classes; if they are amounts, set \"task\": \"regression\"",
                    column->name);
        return TASK_MULTICLASS;
    }
    if (column->is_whole && count > 2 && count <= FEW_VALUES)
        warning_add(setup->warnings, "maybe_classes",
                    "\"%.200s\" is a number, so this is a regression; if its %lld values are classes, set \"task\": "
                    "\"multiclass\"",
                    column->name, (long long)count);
    return TASK_REGRESSION;
}

/* The origin's target, if this job goes on predicting the same thing. */
static const Target *kept_target(const Setup *setup, const json_t *columns) {
    return setup->kept && json_equal(setup->kept->target.columns, columns) ? &setup->kept->target : NULL;
}

/* The origin's classes keep their places, and new ones follow; but not where the job brings a head for its own. */
static json_t *merge_classes(const Setup *setup, const Target *kept, json_t *own) {
    json_t *merged = json_deep_copy(kept->classes);
    json_auto_t *known = classes_index(kept->classes);
    NumberText room;
    for (size_t i = 0; i < json_array_size(own); i++)
        if (!json_object_get(known, class_text(json_array_get(own, i), &room)))
            json_array_append(merged, json_array_get(own, i));
    size_t count = json_array_size(merged), own_count = json_array_size(own);
    int64_t width = last_layer_width(setup_section(setup, "model"));
    bool shares_none = count == own_count + (size_t)kept->class_count;
    bool has_own_head = count != own_count && (width == 1 ? own_count == 2 : width == (int64_t)own_count);
    if (!shares_none && !has_own_head) return merged;
    json_decref(merged);
    return json_incref(own);
}

static bool choose_classes(Setup *setup, json_t *record, const Column *column, const Target *kept, Task *task) {
    json_auto_t *own = parties_classes(setup, column, MOST_CLASSES);
    if (!own)
        return mistake_add(setup->mistakes, "/target",
                           "\"%.200s\" has more than %d different values, too many for classes", column->name,
                           MOST_CLASSES);
    json_t *classes = kept && kept->classes ? merge_classes(setup, kept, own) : json_incref(own);
    json_object_set_new(record, "classes", classes);
    size_t count = json_array_size(classes);
    if (count < 2)
        return mistake_add(setup->mistakes, "/target", "\"%.200s\" has %s, so there is nothing to tell apart",
                           column->name, count ? "only one value" : "no values");
    if (!setup_section(setup, "task")) *task = count == 2 ? TASK_BINARY : TASK_MULTICLASS;
    if (*task == TASK_BINARY && count > 2)
        return mistake_add(setup->mistakes, "/task", "a binary task has two classes, but \"%.200s\" has %zu",
                           column->name, count);
    return true;
}

/* −1, with a mistake, if there is none. */
static int64_t find_class(Setup *setup, json_t *index_by_text, const char *text, const char *pointer) {
    json_t *index = json_object_get(index_by_text, text);
    if (index) return json_integer_value(index);
    if (json_array_size(setup->mistakes) >= MOST_MISTAKES) return -1;
    Suggestion suggestion = {.word = text};
    const char *known;
    json_object_foreach (index_by_text, known, index)
        suggestion_offer(&suggestion, known);
    mistake_add_unknown(setup->mistakes, pointer, "class", suggestion);
    return -1;
}

static void choose_positive_class(Setup *setup, json_t *record, Task task, const Target *kept) {
    const json_t *given = setup_section(setup, "positive_class"), *classes = json_object_get(record, "classes");
    if (task != TASK_BINARY) {
        if (given) mistake_add(setup->mistakes, "/positive_class", "would do nothing in a %s task", TASK_NAMES[task]);
        return;
    }
    NumberText room;
    json_auto_t *index_by_text = classes_index(classes);
    int64_t positive = kept && kept->task == TASK_BINARY && json_equal(kept->classes, classes) ? kept->positive : 1;
    if (given) positive = size_max(0, find_class(setup, index_by_text, class_text(given, &room), "/positive_class"));
    json_object_set_new(record, "positive", json_integer(positive));
    json_object_set(setup->spec, "positive_class", json_array_get(classes, (size_t)positive));
}

static void choose_loss(Setup *setup, Task task) {
    const char *usual = task == TASK_REGRESSION ? "squared_error" : task == TASK_COUNT ? "poisson" : "cross_entropy";
    const char *loss = json_string_value(spec_choose(setup->spec, "loss", "\"%s\"", usual));
    bool suits = task == TASK_REGRESSION ? choice_index(LOSS_NAMES, loss) <= LOSS_HUBER : text_equals(loss, usual);
    if (!suits)
        mistake_add(setup->mistakes, "/loss", "a %s task takes %s%s, not %s", TASK_NAMES[task], usual,
                    task == TASK_REGRESSION ? ", absolute_error or huber" : "", loss);
    if (task != TASK_COUNT && setup_section(setup, "exposure"))
        mistake_add(setup->mistakes, "/exposure", "would do nothing in a %s task; it is for counts", TASK_NAMES[task]);
    if (task != TASK_MULTICLASS && text_equals(json_text_at(setup_section(setup, "model"), "multiclass"), "ovr"))
        mistake_add(setup->mistakes, "/model/multiclass", "would do nothing in a %s task", TASK_NAMES[task]);
}

/* `earlier` is the set of the targets before it. */
static bool check_target_column(Setup *setup, const char *name, const char *pointer, json_t *earlier) {
    const Column *column = setup_find_column(setup, name, pointer);
    if (!column) return false;
    if (json_object_get(earlier, name))
        return mistake_add(setup->mistakes, pointer, "\"%.200s\" is listed twice", name);
    json_object_set_new(earlier, name, json_true());
    if (column->type != COLUMN_TENSOR && column->type != COLUMN_DATETIME) return true;
    return mistake_add(setup->mistakes, pointer, "\"%.200s\" is a %s, and a target is a number or a category", name,
                       column_type_name(column->type));
}

static void find_factor_column(Setup *setup, json_t *record, const char *role, const json_t *targets) {
    const char *name = json_text_at(setup->spec, role);
    Pointer pointer = pointer_to_member("", role);
    if (!name || !setup_find_column(setup, name, pointer.text)) return;
    if (json_object_get(targets, name))
        mistake_add(setup->mistakes, pointer.text, "\"%.200s\" is the target", name);
    else
        json_object_set_new(record, role, json_string(name));
}

/* Returns the first of them, if all are there. */
static const Column *find_target_columns(Setup *setup, json_t *record) {
    json_t *given = setup_section(setup, "target");
    json_t *names = json_is_array(given) ? json_deep_copy(given) : json_pack("[O]", given);
    json_auto_t *targets = json_object();
    json_object_set_new(record, "columns", names);
    bool are_right = true;
    for (size_t i = 0; i < json_array_size(names); i++) {
        Pointer pointer = json_is_array(given) ? pointer_to_item("/target", i) : (Pointer){"/target"};
        are_right &= check_target_column(setup, json_string_value(json_array_get(names, i)), pointer.text, targets);
    }
    find_factor_column(setup, record, "sample_weight", targets);
    find_factor_column(setup, record, "exposure", targets);
    return are_right ? dataset_column(setup->table.dataset, json_string_value(json_array_get(names, 0))) : NULL;
}

bool setup_read_labels(Setup *setup, Table *table, Error *error) {
    labels_close(&table->labels);
    if (target_is_forecast(&setup->target)) return forecast_read_labels(setup, table, error);
    return labels_read(&table->labels, &setup->target, table->dataset, setup->environment->scratch_folder, error);
}

static bool read_labels(Setup *setup, Table *table) {
    static const char *const POINTERS[][2] = {
        {"invalid_exposure", "/exposure"},    {"invalid_weight", "/sample_weight"}, {"invalid_time", "/sequence/time"},
        {"invalid_group", "/sequence/group"}, {"repeated_times", "/sequence"},      {"too_few_rows", "/sequence"},
    };
    Error error = {0};
    if (setup_read_labels(setup, table, &error)) return true;
    if (setup->parties) return setup_blame(setup, party_pointer(setup->largest_party).text, &error);
    for (size_t i = 0; i < COUNT_OF(POINTERS); i++)
        if (text_equals(error.code, POINTERS[i][0])) return setup_blame(setup, POINTERS[i][1], &error);
    return setup_blame(setup, "/target", &error);
}

bool setup_choose_target(Setup *setup) {
    json_t *record = json_object();
    json_object_set_new(setup->record, "target", record);
    const Column *column = setup_section(setup, "target") ? find_target_columns(setup, record) : NULL;
    /* What follows from a guessed task would be blamed on settings that are right. */
    if (!column || mistakes_under(setup->mistakes, "/task") || mistakes_under(setup->mistakes, "/loss")) return false;
    const json_t *columns = json_object_get(record, "columns");
    const Target *kept = kept_target(setup, columns);
    if (!forecast_choose(setup, record, kept)) return false;
    int named = choice_index(TASK_NAMES, json_text_at(setup->spec, "task"));
    Task task = named >= 0                              ? (Task)named
                : kept && !setup_section(setup, "loss") ? kept->task
                                                        : infer_task(setup, column, json_array_size(columns));
    if (task != TASK_REGRESSION && json_array_size(columns) > 1)
        return mistake_add(setup->mistakes, "/target",
                           "only a regression can have several targets, and this is a %s task", TASK_NAMES[task]);
    if (!forecast_check_task(setup, task)) return false;
    if ((task == TASK_BINARY || task == TASK_MULTICLASS) && !choose_classes(setup, record, column, kept, &task))
        return false;
    json_object_set_new(record, "task", json_string(TASK_NAMES[task]));
    json_object_set_new(setup->spec, "task", json_string(TASK_NAMES[task]));
    choose_positive_class(setup, record, task, kept);
    choose_loss(setup, task);
    target_open(&setup->target, &setup->arena, record);
    if (!read_labels(setup, &setup->table)) return false;
    labels_report_unusable(&setup->table.labels, "", setup->warnings);
    return true;
}

/* Returns the total. */
static double count_classes(const Setup *setup, double *counts) {
    double total = 0;
    for (const Setup *party = first_party(setup); party; party = next_party(setup, party)) {
        RowSet rows = setup_fitting_rows(party);
        for (int64_t i = 0; i < rows.count; i++)
            counts[(int64_t)party->table.labels.values[row_set_at(rows, i)]]++;
        total += (double)rows.count;
    }
    return total;
}

static void weigh_classes(Setup *setup) {
    const Target *target = &setup->target;
    json_t *given = setup_section(setup, "class_weight"), *weight;
    if (given && !target->classes)
        mistake_add(setup->mistakes, "/class_weight", "would do nothing in a %s task", TASK_NAMES[target->task]);
    if (!given || !target->classes) return;
    double *weights = setup->class_weights = arena_alloc(&setup->arena, (size_t)target->class_count, sizeof(double));
    double total = json_is_string(given) ? count_classes(setup, weights) : 0;
    for (int64_t i = 0; i < target->class_count; i++)
        weights[i] = weights[i] > 0 ? total / (double)target->class_count / weights[i] : 1;
    json_auto_t *index_by_text = classes_index(target->classes);
    const char *text;
    json_object_foreach (given, text, weight) {
        int64_t index = find_class(setup, index_by_text, text, pointer_to_member("/class_weight", text).text);
        if (index >= 0) weights[index] = json_number_value(weight);
    }
    weights_rescale(weights, target->class_count);
}

static bool has_some_weight(const Labels *labels, RowSet rows, const double *class_weights) {
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        if ((!labels->weights || labels->weights[row] > 0) &&
            (!class_weights || class_weights[(int64_t)labels->values[row]] > 0))
            return true;
    }
    return false;
}

/* Of the rows that train and validate now. Class weights have no part in the metrics. */
static void check_weights(Setup *setup, const char *whose) {
    const Labels *labels = &setup->table.labels;
    if (!has_some_weight(labels, setup->training_rows, setup->class_weights))
        mistake_add(setup->mistakes,
                    has_some_weight(labels, setup->training_rows, NULL) ? "/class_weight" : "/sample_weight",
                    "gives every training row%s a weight of 0", whose);
    else if (setup->validation_rows.count > 0 &&
             !has_some_weight(&setup->validation_table->labels, setup->validation_rows, NULL))
        warning_add(setup->warnings, "weightless_validation",
                    "every validation row%s has a sample weight of 0, so those rows give no metrics", whose);
}

static void check_weights_of_all(Setup *setup) {
    for (const Setup *party = setup->parties; party && party < setup->parties + setup->party_count; party++)
        if (!has_some_weight(&party->table.labels, party->training_rows, setup->class_weights))
            mistake_add(setup->mistakes, party_pointer(party - setup->parties).text,
                        "every training row has a weight of 0");
    if (setup->parties || !setup_has_weights(setup)) return;
    if (!setup->fold_count) check_weights(setup, "");
    size_t earlier = json_array_size(setup->mistakes);
    for (int fold = 0; fold < setup->fold_count && json_array_size(setup->mistakes) == earlier; fold++) {
        setup_hold_out_part(setup, fold);
        check_weights(setup, arena_format(&setup->arena, " of fold %d", fold + 1));
    }
    if (setup->fold_count) setup_hold_out_part(setup, setup->fold);
}

static Spread measure_target(const Setup *setup, const char *name) {
    SpreadSums sums = {0};
    for (const Setup *party = first_party(setup); party; party = next_party(setup, party))
        spread_add(&sums, dataset_column(party->table.dataset, name)->numbers, 1, setup_fitting_rows(party));
    return spread_from(sums);
}

/* Until now the labels were in the target's own units. A forecast's target gets the scale that it has as a feature. */
static bool standardise_target(Setup *setup) {
    Target *target = &setup->target;
    const Target *kept = kept_target(setup, target->columns);
    bool keeps = kept && kept->task == TASK_REGRESSION;
    if (!keeps && !setup_scales(setup)) return true;
    json_t *record = json_object_get(setup->record, "target"), *centers = json_array(), *spreads = json_array();
    Spread spread = {0};
    for (int64_t i = 0; i < target->width; i++) {
        int64_t index = i / target->sequence.horizon;
        const char *name = json_string_value(json_array_get(target->columns, (size_t)index));
        if (i % target->sequence.horizon == 0)
            spread = keeps ? (Spread){kept->centers[index * kept->sequence.horizon],
                                      kept->spreads[index * kept->sequence.horizon]}
                           : measure_target(setup, name);
        json_array_append_new(centers, json_real(target->centers[i] = spread.mean));
        json_array_append_new(spreads, json_real(target->spreads[i] = spread.deviation));
    }
    json_object_set_new(record, "centers", centers);
    json_object_set_new(record, "spreads", spreads);
    return read_labels(setup, &setup->table) &&
           (!setup->other_table.dataset || read_labels(setup, &setup->other_table));
}

bool setup_fit_target(Setup *setup) {
    weigh_classes(setup);
    check_weights_of_all(setup);
    return setup->target.task != TASK_REGRESSION || standardise_target(setup);
}
