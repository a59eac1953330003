/* The target: its task, classes, loss and scale. */
#include "engine/base/memory.h"
#include "engine/prepare/preparer.h"
#include "engine/prepare/spread.h"
#include "engine/prepare/tensor_traits.h"

/* A whole-number target with no more values than this may have been meant as classes. */
enum { FEW_VALUES = 20 };

/* The features are chosen after the task, but none leaves out a tensor unasked. */
static bool may_be_feature(const Spec *spec, const Column *column) {
    return spec->features.items ? names_have(spec->features, column->name) : !names_have(spec->ignore, column->name);
}

/* Picture sets and recordings nearly always number their classes, so for those the auto model may choose a last layer
 * that is as wide as the target has values. */
static bool chooses_network_for_tensors(const Preparer *preparer) {
    const Dataset *dataset = preparer->examples->dataset;
    if (!preparer->request->model.is_auto || preparer->request->inherited || preparer->spec->sequence) return false;
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++)
        if (column->elements && may_be_feature(preparer->spec, column) &&
            tensor_traits(dataset, column).kind != TENSOR_PLAIN)
            return true;
    return false;
}

/* Whole numbers that count up from 0 or 1: a few of them for such a network, or any number under a name that says so.
 */
static bool numbers_classes(const Preparer *preparer, const Column *column) {
    static const char *const CLASS_WORDS[] = {"label", "class", "category", "type", "cluster", "id", "code", NULL};
    const RemoteShards *remote = preparer->prepared->remote;
    if (remote_any(remote, !column->is_whole)) return false;
    bool is_named_so = column_name_ends_in(column, CLASS_WORDS) && preparer->request->model.output_width == 0;
    if (!is_named_so && !remote_any(remote, chooses_network_for_tensors(preparer))) return false;
    double rows = (double)preparer->examples->dataset->rows;
    remote_sum(remote, "row counts", &rows, 1);
    int64_t most_named = (int64_t)fmin(MOST_CLASSES, fmax(FEW_VALUES, rows / 2));
    const json_t *values = prepare_distinct_values(preparer, column, is_named_so ? most_named : FEW_VALUES);
    size_t count = json_array_size(values);
    if (count == 0) return false;
    NumberText room;
    double least = strtod(class_text(json_array_get(values, 0), &room), NULL);
    double most = strtod(class_text(json_array_get(values, count - 1), &room), NULL);
    return (least == 0 || least == 1) && (double)count == most - least + 1;
}

static bool is_for_regression(NamedLoss loss) {
    return loss == NAMED_SQUARED_ERROR || loss == NAMED_ABSOLUTE_ERROR || loss == NAMED_HUBER || loss == NAMED_QUANTILE;
}

static Task infer_task(const Preparer *preparer, const Column *column) {
    const Spec *spec = preparer->spec;
    json_t *warnings = preparer->findings.warnings;
    const RemoteShards *remote = preparer->prepared->remote;
    if (spec_targets(spec).count == 1 && remote_any(remote, column_lists_labels(preparer->examples->dataset, column)))
        return TASK_MULTILABEL;
    if ((spec->loss.is_set && spec->loss.value == NAMED_POISSON) || spec->exposure) return TASK_COUNT;
    if (spec_targets(spec).count > 1 || (spec->loss.is_set && is_for_regression(spec->loss.value)))
        return TASK_REGRESSION;
    if (column->numbers && spec->sequence && spec->sequence->horizon > 1) return TASK_REGRESSION;
    int64_t width = preparer->request->model.output_width;
    const json_t *values =
        prepare_distinct_values(preparer, column, size_min(MOST_CLASSES, size_max(width, FEW_VALUES)));
    /* Two common numbers among rare ones are no two classes. */
    bool is_partial =
        values && column->numbers && json_array_size(values) <= 2 && prepare_hides_values(preparer, column, values);
    int64_t count = is_partial ? 0 : (int64_t)json_array_size(values);
    bool is_whole = !remote_any(remote, !column->is_whole);
    if (count == 2) return TASK_BINARY;
    if (column->type != COLUMN_NUMBER || spec->loss.is_set || (is_whole && count > 2 && count == width))
        return TASK_MULTICLASS;
    if (count != 1 && !is_partial && numbers_classes(preparer, column)) {
        warning_add(warnings, "taken_as_classes",
                    "the numbers in \"%.200s\" are taken as classes; if they are amounts, set \"task\": \"regression\"",
                    column->name);
        return TASK_MULTICLASS;
    }
    if (is_whole && count > 2 && count <= FEW_VALUES)
        warning_add(warnings, "maybe_classes",
                    "\"%.200s\" is a number, so this is a regression; if its %lld values are classes, set \"task\": "
                    "\"multiclass\"",
                    column->name, (long long)count);
    return TASK_REGRESSION;
}

static Task choose_task(const Preparer *preparer, const Column *column, const Target *inherited) {
    if (preparer->spec->task.is_set) return preparer->spec->task.value;
    return inherited && !preparer->spec->loss.is_set ? inherited->task : infer_task(preparer, column);
}

/* That of init.from, if this job goes on predicting the same thing. */
static const Target *inherited_target(const Prepared *prepared) {
    const Target *target = prepared->inherited ? prepared->inherited->target : NULL;
    return target && names_equal(target->columns, prepared->target.columns) ? target : NULL;
}

static void choose_loss(Preparer *preparer, Task task) {
    static const NamedLoss USUAL[] = {[TASK_BINARY] = NAMED_CROSS_ENTROPY,
                                      [TASK_MULTICLASS] = NAMED_CROSS_ENTROPY,
                                      [TASK_REGRESSION] = NAMED_SQUARED_ERROR,
                                      [TASK_COUNT] = NAMED_POISSON,
                                      [TASK_MULTILABEL] = NAMED_CROSS_ENTROPY};
    Spec *spec = preparer->spec;
    json_t *mistakes = preparer->findings.mistakes;
    if (!spec->loss.is_set) spec->loss = some_choice(USUAL[task]);
    NamedLoss loss = spec->loss.value;
    if (task == TASK_REGRESSION ? !is_for_regression(loss) : loss != USUAL[task])
        mistake_add(mistakes, "/loss", "a %s task takes %s%s, not %s", TASK_NAMES[task], LOSS_NAMES[USUAL[task]],
                    task == TASK_REGRESSION ? ", absolute_error, huber or quantile" : "", LOSS_NAMES[loss]);
    if (loss == NAMED_QUANTILE && !spec->quantile.is_set && !mistakes_under(mistakes, "/quantile"))
        mistake_add(mistakes, "/quantile", "is needed for the quantile loss: 0.5 is the median");
    if (loss != NAMED_QUANTILE && spec->quantile.is_set)
        mistake_add(mistakes, "/quantile", "would do nothing without \"loss\": \"quantile\"");
    if (loss == NAMED_QUANTILE) preparer->prepared->target.quantile = spec->quantile.value;
    if (task != TASK_COUNT && spec->exposure)
        mistake_add(mistakes, "/exposure", "would do nothing in a %s task; it is for counts", TASK_NAMES[task]);
}

static bool check_target_column(Preparer *preparer, const char *name, const char *pointer, NameMap *earlier) {
    json_t *mistakes = preparer->findings.mistakes;
    const Column *column = prepare_find_column(preparer, name, pointer);
    if (!column) return false;
    if (!name_map_add(earlier, preparer->arena, name, 0))
        return mistake_add(mistakes, pointer, "\"%.200s\" is listed twice", name);
    if (column->type != COLUMN_TENSOR && column->type != COLUMN_DATETIME) return true;
    const Spec *spec = preparer->spec;
    bool takes_lists = spec->task.is_set ? spec->task.value == TASK_MULTILABEL
                                         : column_lists_labels(preparer->examples->dataset, column);
    if (takes_lists && spec_targets(spec).count == 1) return true;
    return mistake_add(mistakes, pointer, "\"%.200s\" is a %s, and a target is a number or a category", name,
                       column_type_name(column->type));
}

/* The name of the sample weight or the exposure, if it will do. */
static const char *check_factor_column(Preparer *preparer, const char *name, const char *pointer) {
    if (!name || !prepare_find_column(preparer, name, pointer)) return NULL;
    if (!names_have(preparer->prepared->target.columns, name)) return name;
    mistake_add(preparer->findings.mistakes, pointer, "\"%.200s\" is the target", name);
    return NULL;
}

/* Returns the first of them, if all are there. */
static const Column *find_target_columns(Preparer *preparer) {
    Target *target = &preparer->prepared->target;
    const Spec *spec = preparer->spec;
    NameMap earlier = {0};
    target->columns = spec_targets(spec);
    if (target->columns.count == 0) return NULL;
    bool are_right = true;
    for (int64_t i = 0; i < target->columns.count; i++) {
        Pointer pointer = spec->target.one ? (Pointer){"/target"} : pointer_to_item("/target", (size_t)i);
        are_right &= check_target_column(preparer, target->columns.items[i], pointer.text, &earlier);
    }
    target->weight_column = check_factor_column(preparer, spec->sample_weight, "/sample_weight");
    target->exposure_column = check_factor_column(preparer, spec->exposure, "/exposure");
    return are_right ? dataset_column(preparer->examples->dataset, target->columns.items[0]) : NULL;
}

bool prepare_labels(Preparer *preparer, Examples *examples, const char *whose, json_t *warnings, Error *error) {
    const Target *target = &preparer->prepared->target;
    const char *folder = preparer->request->scratch_folder;
    if (!prepare_drop_wild_targets(preparer, &examples->dataset, whose, warnings, error)) return false;
    if (target_is_forecast(target)) return prepare_series(preparer, examples, warnings, error);
    if (!labels_read(&examples->labels, target, examples->dataset, preparer->arena, folder, error)) return false;
    labels_report_unusable(&examples->labels, whose, warnings);
    return true;
}

static bool label_shard(Preparer *preparer, Examples *shard, Findings findings) {
    static const char *const POINTER_BY_CODE[][2] = {
        {"invalid_exposure", "/exposure"},    {"invalid_weight", "/sample_weight"}, {"invalid_time", "/sequence/time"},
        {"invalid_group", "/sequence/group"}, {"repeated_times", "/sequence"},      {"too_few_rows", "/sequence"},
        {"invalid_step", "/sequence/step"},   {"too_sparse", "/sequence/step"},
    };
    Error error = {0};
    if (prepare_labels(preparer, shard, "", findings.warnings, &error)) return true;
    for (size_t i = 0; i < COUNT_OF(POINTER_BY_CODE); i++)
        if (text_equals(error.code, POINTER_BY_CODE[i][0]))
            return findings_blame(findings, POINTER_BY_CODE[i][1], &error);
    return findings_blame(findings, "/target", &error);
}

bool prepare_target(Preparer *preparer) {
    Target *target = &preparer->prepared->target;
    json_t *mistakes = preparer->findings.mistakes;
    const Column *column = find_target_columns(preparer);
    /* What follows from a guessed task would be blamed on settings that are right. */
    if (!column || mistakes_under(mistakes, "/task") || mistakes_under(mistakes, "/loss")) return false;
    const Target *inherited = inherited_target(preparer->prepared);
    if (!prepare_sequence(preparer, inherited)) return false;
    target->task = choose_task(preparer, column, inherited);
    if (target->task == TASK_MULTILABEL && !prepare_multilabel(preparer, column, inherited)) return false;
    if (target->task != TASK_REGRESSION && target->task != TASK_MULTILABEL && target->columns.count > 1)
        return mistake_add(mistakes, "/target",
                           "only a regression or a multilabel task can have several targets, and this is a %s task",
                           TASK_NAMES[target->task]);
    if (target->task != TASK_REGRESSION && target->task != TASK_COUNT && target->sequence.horizon > 1)
        return mistake_add(mistakes, "/sequence/horizon",
                           "only a regression or a count predicts more than one step, and this is a %s task",
                           TASK_NAMES[target->task]);
    bool has_classes = target->task == TASK_BINARY || target->task == TASK_MULTICLASS;
    if (has_classes && !prepare_classes(preparer, column, inherited)) return false;
    if (has_classes && column->codes && !preparer->spec->task.is_set) prepare_warn_of_joined_labels(preparer, column);
    if (target->task != TASK_COUNT) target->exposure_column = NULL;
    preparer->spec->task = some_choice(target->task);
    prepare_positive_class(preparer, inherited);
    prepare_reading(preparer, column, inherited);
    choose_loss(preparer, target->task);
    target_complete(target, preparer->arena);
    return prepare_each_shard(preparer, label_shard);
}

static Spread measure_target(const Prepared *prepared, const char *name) {
    if (prepared->remote) return spread_from(prepared_pooled_column(prepared, name)->spread);
    SpreadSums sums = {0};
    for (const Fold *fold = prepared->shard_folds; fold < prepared->shard_folds + prepared->shard_count; fold++)
        spread_merge(&sums, spread_sums_of(dataset_column(fold->examples->dataset, name)->numbers, 1,
                                           prepared_fitting_rows(prepared, fold)));
    return spread_from(sums);
}

static void standardise_labels(Examples *examples, const Target *target) {
    double *label = examples->labels.values;
    for (int64_t row = 0; row < examples->dataset->rows; row++)
        for (int64_t i = 0; i < target->width; i++, label++)
            *label = (*label - target->centers[i]) / target->spreads[i];
}

/* Until now the labels were in the target's own units. A forecast's target gets the scale that it has as a feature. */
void prepare_scale(Preparer *preparer) {
    Prepared *prepared = preparer->prepared;
    Target *target = &prepared->target;
    const Target *inherited = inherited_target(prepared);
    if (inherited && inherited->task != TASK_REGRESSION) inherited = NULL;
    if (target->task != TASK_REGRESSION || (!inherited && !spec_scales(preparer->spec))) return;
    for (int64_t column = 0, horizon = target->sequence.horizon; column < target->columns.count; column++) {
        int64_t theirs = inherited ? column * inherited->sequence.horizon : 0;
        Spread spread = inherited ? (Spread){inherited->centers[theirs], inherited->spreads[theirs]}
                                  : measure_target(prepared, target->columns.items[column]);
        for (int64_t i = column * horizon; i < (column + 1) * horizon; i++) {
            target->centers[i] = spread.mean;
            target->spreads[i] = spread.deviation;
        }
    }
    for (int i = 0; i < prepared->shard_count; i++)
        standardise_labels(&prepared->shards[i], target);
    if (preparer->held) standardise_labels(preparer->held, target);
}
