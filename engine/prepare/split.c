/* Which rows train, and which validate. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/prepare/effective_rows.h"
#include "engine/prepare/preparer.h"

/* Fewer rows than the first cannot spare any. */
enum { LEAST_ROWS_TO_VALIDATE = 10, USUAL_FOLDS = 5, LEAST_FOLDED_ROWS = 25 };

/* The auto model cross-validates on a table. A job that goes on from several folds' models keeps them all. */
static int choose_folds(const Preparer *preparer) {
    const Prepared *prepared = preparer->prepared;
    int64_t rows = preparer->examples->rows.count;
    if (spec_ranks(preparer->spec) > 1 || prepared->is_sharded) return 0;
    int inherited = prepared->inherited ? prepared->inherited->fold_count : 1;
    if (inherited > 1 && inherited <= rows) return inherited;
    bool is_free = preparer->request->model.is_auto && spec_allows_many_fits(preparer->spec);
    bool suits = prepared->kind == DATA_TABLE && rows >= LEAST_FOLDED_ROWS && rows <= MOST_FOLDED_ROWS;
    return is_free && suits ? USUAL_FOLDS : 0;
}

static ValidationSpec choose_section(const Preparer *preparer) {
    int folds = choose_folds(preparer);
    double rows = (double)preparer->examples->rows.count;
    if (folds) return (ValidationSpec){.folds = some_integer(folds)};
    return (ValidationSpec){some_number(rows < LEAST_ROWS_TO_VALIDATE ? 0 : usual_validation_fraction(rows))};
}

static void check_section(const ValidationSpec *section, json_t *mistakes) {
    bool keeps_together = section->time_column || section->group_column;
    bool takes_a_part = section->fraction.is_set || section->folds.is_set || section->shuffle.is_set || keeps_together;
    if (section->dataset && takes_a_part)
        mistake_add(mistakes, "/validation", "takes a dataset or a part of the rows, not both");
    if (section->folds.is_set && section->fraction.is_set)
        mistake_add(mistakes, "/validation", "takes folds or a fraction of the rows, not both");
    if (section->folds.is_set && section->time_column)
        mistake_add(mistakes, "/validation/folds",
                    "would train on rows later than those that they score; with a time_column, hold out a fraction");
    if (section->time_column && section->shuffle.value)
        mistake_add(mistakes, "/validation/shuffle", "cannot go with a time_column, which holds out the latest rows");
    if (section->fraction.is_set && section->fraction.value == 0 && keeps_together)
        mistake_add(mistakes, "/validation/fraction", "is 0, so the %s would do nothing",
                    section->time_column ? "time_column" : "group_column");
}

static void check_refit(const Spec *spec, json_t *mistakes) {
    const ValidationSpec *section = spec->validation;
    if (!section->refit.value) return;
    if (section->dataset || (!section->folds.is_set && section->fraction.value == 0))
        mistake_add(mistakes, "/validation/refit", "would do nothing, as none of the dataset's rows is held out");
    else if (spec->federated || spec_ranks(spec) > 1)
        mistake_add(mistakes, "/validation/refit",
                    "a %s job trains one model; for all the rows, train its spec again with a fraction of 0",
                    spec->federated ? "federated" : "distributed");
}

/* The column's name, if it will do. */
static const char *check_column(Preparer *preparer, const char *name, const char *pointer, bool is_time) {
    const Column *column = name ? prepare_find_column(preparer, name, pointer) : NULL;
    if (!column) return NULL;
    if (column->numbers || (column->codes && !is_time)) return name;
    mistake_add(preparer->findings.mistakes, pointer, "\"%.200s\" is a %s, and a %s", name,
                column_type_name(column->type), is_time ? "time is a datetime or a number" : "group has one value");
    return NULL;
}

static const ValidationSpec *settle_section(Preparer *preparer) {
    ValidationSpec section = preparer->spec->validation ? *preparer->spec->validation : choose_section(preparer);
    check_section(&section, preparer->findings.mistakes);
    if (section.dataset) return ARENA_COPY(preparer->arena, &section);
    section.group_column = check_column(preparer, section.group_column, "/validation/group_column", false);
    section.time_column = check_column(preparer, section.time_column, "/validation/time_column", true);
    if (!section.folds.is_set && !section.fraction.is_set) section.fraction = some_number(USUAL_VALIDATION_FRACTION);
    if (!section.shuffle.is_set) section.shuffle = some_flag(!section.time_column);
    return ARENA_COPY(preparer->arena, &section);
}

Split split_of_spec(const Prepared *prepared, const Dataset *dataset) {
    const ValidationSpec *section = prepared->spec.validation;
    Split split = {.key = random_key(spec_seed(&prepared->spec, 0), RANDOM_SPLIT, 0)};
    if (section->dataset) return split;
    split.folds = prepared->fold_count;
    split.fraction = split.folds ? 0 : section->fraction.value;
    split.shuffles = !section->time_column && section->shuffle.value;
    split.is_stratified = split.shuffles && prepared->target.classes;
    split.class_count = prepared->target.class_count;
    split.merges_spellings = spec_merges_spellings(&prepared->spec);
    if (section->group_column) split.groups = dataset_column(dataset, section->group_column);
    if (section->time_column) split.times = dataset_column(dataset, section->time_column);
    return split;
}

/* A range can be read in place. */
static RowSet as_range_if_possible(RowSet rows) {
    bool is_range = rows.count > 0 && rows.list[rows.count - 1] - rows.list[0] + 1 == rows.count;
    return is_range ? (RowSet){NULL, rows.list[0], rows.count} : rows;
}

static bool list_labelled_rows(Preparer *preparer, Examples *examples) {
    int64_t rows = examples->dataset->rows, count = 0;
    examples->rows = examples->series ? as_range_if_possible(examples->rows) : (RowSet){.count = rows};
    if (examples->series || examples->labels.missing + examples->labels.unknown == 0) return true;
    int32_t *list =
        arena_scratch(preparer->arena, preparer->request->scratch_folder, rows, sizeof *list, preparer->findings.error);
    if (!list) return false;
    for (int32_t row = 0; row < rows; row++)
        if (labels_has_row(&examples->labels, &preparer->prepared->target, row)) list[count++] = row;
    examples->rows = as_range_if_possible((RowSet){list, 0, count});
    return true;
}

static bool label_rows_of_shard(Preparer *preparer, Examples *shard, Findings findings) {
    if (!list_labelled_rows(preparer, shard)) return false;
    if (shard->rows.count > 0) return true;
    if (shard->series)
        return mistake_add(findings.mistakes, "/sequence", "no window is followed by a whole horizon of known targets");
    return mistake_add(findings.mistakes, "/target", "no row has a target");
}

static bool label_validation_rows(Preparer *preparer) {
    Examples *held = preparer->held;
    if (!held || !list_labelled_rows(preparer, held)) return !held;
    return held->rows.count > 0 || mistake_add(preparer->findings.mistakes, "/validation/dataset", "%s",
                                               held->series ? "has no window that known targets follow"
                                                            : "none of its rows has a target that training knows");
}

/* The rows whose part is, or is not, from `first` up to `end`. */
static RowSet list_parts(const Examples *examples, int first, int end, bool is_inside, int32_t *list) {
    int64_t count = 0;
    for (int64_t i = 0; i < examples->rows.count; i++) {
        int64_t row = row_set_at(examples->rows, i);
        int part = examples->parts[row];
        list[count] = (int32_t)row; /* with no branch, which would be a coin toss */
        count += (part != UNUSED_PART) & ((part >= first && part < end) == is_inside);
    }
    return as_range_if_possible((RowSet){list, 0, count});
}

static int32_t *make_list(const Prepared *prepared, const Examples *examples, Arena *arena, Error *error) {
    return arena_scratch(arena, prepared->scratch_folder, examples->rows.count + 1, sizeof(int32_t), error);
}

bool split_list_fold(const Prepared *prepared, const Examples *examples, int index, Fold *fold, Arena *arena,
                     Error *error) {
    int32_t *list = make_list(prepared, examples, arena, error);
    if (!list) return false;
    *fold = (Fold){index, examples, examples, list_parts(examples, index, index + 1, false, list)};
    fold->validation = list_parts(examples, index, index + 1, true, list + fold->training.count);
    return true;
}

bool prepared_fold(const Prepared *prepared, int index, Fold *fold, Arena *arena, Error *error) {
    *fold = prepared->first;
    return index == 0 || split_list_fold(prepared, prepared->first.examples, index, fold, arena, error);
}

int64_t prepared_count_held(const Prepared *prepared, int fold) {
    const Examples *examples = prepared->first.examples;
    if (fold == 0) return prepared->first.validation.count;
    int64_t count = 0;
    for (int64_t i = 0; i < examples->rows.count; i++)
        count += examples->parts[row_set_at(examples->rows, i)] == fold;
    return count;
}

bool prepared_held_rows(const Prepared *prepared, int fold_count, RowSet *rows, Arena *arena, Error *error) {
    *rows = prepared->first.validation;
    if (!prepared->fold_count) return true;
    int32_t *list = make_list(prepared, prepared->first.examples, arena, error);
    if (list) *rows = list_parts(prepared->first.examples, 0, fold_count, true, list);
    return list != NULL;
}

static bool are_one_class(const Labels *labels, RowSet rows) {
    for (int64_t i = 1; i < rows.count; i++)
        if (labels->values[row_set_at(rows, i)] != labels->values[row_set_at(rows, 0)]) return false;
    return rows.count > 0;
}

static bool some_fold_has_one_class(const Examples *examples, int fold_count) {
    double lowest[MOST_FOLDS], highest[MOST_FOLDS];
    for (int fold = 0; fold < fold_count; fold++)
        lowest[fold] = highest[fold] = NAN;
    for (int64_t i = 0; i < examples->rows.count; i++) {
        int64_t row = row_set_at(examples->rows, i);
        int fold = examples->parts[row];
        if (fold == fold_count) continue;
        lowest[fold] = fmin(lowest[fold], examples->labels.values[row]);
        highest[fold] = fmax(highest[fold], examples->labels.values[row]);
    }
    for (int fold = 0; fold < fold_count; fold++)
        if (lowest[fold] == highest[fold]) return true;
    return false;
}

bool prepared_validates_one_class(const Prepared *prepared) {
    const Fold *first = &prepared->first;
    if (!prepared->target.classes) return false;
    if (prepared->fold_count) return some_fold_has_one_class(first->examples, prepared->fold_count);
    if (prepared->spec.validation->dataset)
        return are_one_class(&first->validation_examples->labels, first->validation);
    return prepared->totals.validate_one_class;
}

static void warn_of_one_class(const Prepared *prepared, const Fold *fold, json_t *warnings) {
    if (!prepared->fold_count && prepared->target.classes && !fold->examples->series &&
        are_one_class(&fold->validation_examples->labels, fold->validation))
        warning_add(warnings, "one_class_in_validation",
                    "all the validation rows are of one class, so their metrics say little");
}

static bool deal_rows(const PrepareRequest *request, Examples *shard, Split split, Findings findings) {
    if (shard->series) return split_windows(shard, split.fraction, findings);
    if (request->saved_parts && request->saved_rows == shard->dataset->rows) {
        memcpy(shard->parts, request->saved_parts, (size_t)request->saved_rows);
        return true;
    }
    if (split.groups || split.times) return split_groups(shard, split, findings);
    return split_single_rows(shard, split, findings);
}

static bool holds_enough(const Prepared *prepared, const Examples *shard, Error *error) {
    SCOPED_ARENA arena = {0};
    Fold fold;
    return split_list_fold(prepared, shard, 0, &fold, &arena, error) &&
           rows_are_enough_to_share(&shard->labels, fold.validation, NULL);
}

/* The scores of a few rows would show their values, and with a time_column those are that column's largest. */
static bool hold_enough_to_share(const Preparer *preparer, Examples *shard, Split split, Findings findings) {
    while (split.fraction > 0 && !holds_enough(preparer->prepared, shard, findings.error)) {
        if (error_is_set(findings.error)) return false;
        split.fraction = fmax(1.1 * split.fraction, LEAST_SHARED_ROWS / (double)shard->rows.count);
        if (split.fraction >= 1)
            return mistake_add(
                findings.mistakes, "/validation",
                "cannot hold out %d of a party's rows, where those of little weight or exposure count for less",
                LEAST_SHARED_ROWS);
        if (!deal_rows(preparer->request, shard, split, findings)) return false;
    }
    return true;
}

static bool split_shard(Preparer *preparer, Examples *shard, Findings findings) {
    Prepared *prepared = preparer->prepared;
    Fold *fold = &prepared->shard_folds[shard - prepared->shards];
    Split split = split_of_spec(prepared, shard->dataset);
    const SeenRows *seen = prepared->is_sharded ? NULL : preparer->request->seen_by_origin;
    shard->parts = arena_scratch(preparer->arena, prepared->scratch_folder, shard->dataset->rows, 1, findings.error);
    if (!shard->parts || !deal_rows(preparer->request, shard, split, findings) ||
        (prepared->remote && !hold_enough_to_share(preparer, shard, split, findings)) ||
        (!preparer->held && !split_keep_unseen(prepared, seen, shard, preparer->arena, findings)) ||
        !split_list_fold(prepared, shard, 0, fold, preparer->arena, findings.error))
        return false;
    if (prepared->remote && !rows_are_enough_to_share(&shard->labels, fold->training, NULL))
        return mistake_add(findings.mistakes, "/target",
                           "a party needs %d rows to train on, with a class or a value that it may share, and as many "
                           "more unless validation.fraction is 0; those of little weight or exposure count for less",
                           LEAST_SHARED_ROWS);
    if (split.fraction > 0 && fold->validation.count == 0)
        warning_add(findings.warnings, "no_validation", "there are too few rows to hold any out for validation");
    warn_of_one_class(prepared, fold, findings.warnings);
    return true;
}

/* Validation rows are all of one class just when the variance of their classes' numbers is 0. */
static void count_totals(Prepared *prepared, json_t *warnings) {
    enum { TRAINING, VALIDATION, CLASS, CLASS_SQUARED, UNKNOWN, SUMS };
    double sums[SUMS] = {0}, fewest = INFINITY;
    for (const Fold *fold = prepared->shard_folds; fold < prepared->shard_folds + prepared->shard_count; fold++) {
        sums[TRAINING] += (double)fold->training.count;
        sums[VALIDATION] += (double)fold->validation.count;
        sums[UNKNOWN] += (double)fold->examples->labels.unknown;
        fewest = fmin(fewest, (double)fold->training.count);
        for (int64_t i = 0; prepared->target.classes && i < fold->validation.count; i++) {
            double label = fold->examples->labels.values[row_set_at(fold->validation, i)];
            sums[CLASS] += label;
            sums[CLASS_SQUARED] += label * label;
        }
    }
    remote_sum(prepared->remote, "row counts", sums, SUMS);
    for (int i = 0; i < SUMS; i++)
        sums[i] = fmin(fmax(sums[i], 0), 0x1p62);
    if (prepared->remote) fewest = ceil(sums[TRAINING] / prepared->remote->count); /* no shard's own count may show */
    prepared->totals = (ShardTotals){(int64_t)sums[TRAINING], (int64_t)sums[VALIDATION], (int64_t)fewest,
                                     sums[VALIDATION] * sums[CLASS_SQUARED] == sums[CLASS] * sums[CLASS]};
    if (prepared->remote && sums[UNKNOWN] > 0)
        warning_add(warnings, "rare_classes_left_out",
                    "%.0f row(s) are left out, as no party has %d rows of their class", sums[UNKNOWN],
                    LEAST_SHARED_ROWS);
}

bool prepare_split(Preparer *preparer) {
    Prepared *prepared = preparer->prepared;
    if (!prepare_each_shard(preparer, label_rows_of_shard) || !label_validation_rows(preparer)) return false;
    bool is_forecast = target_is_forecast(&prepared->target);
    const ValidationSpec *section = is_forecast ? prepare_forecast_validation(preparer) : settle_section(preparer);
    preparer->spec->validation = section;
    check_refit(preparer->spec, preparer->findings.mistakes);
    if (!is_forecast && !section->dataset) prepared->fold_count = (int)section->folds.value;
    prepared->shard_folds = arena_alloc(preparer->arena, (size_t)prepared->shard_count, sizeof(Fold));
    if (!prepare_each_shard(preparer, split_shard)) return false;
    prepared->first = prepared->shard_folds[preparer->examples - prepared->shards];
    count_totals(prepared, preparer->findings.warnings);
    if (!preparer->held) return true;
    if (!split_keep_unseen(prepared, preparer->request->seen_by_origin, preparer->held, preparer->arena,
                           preparer->findings))
        return false;
    prepared->first.validation_examples = preparer->held;
    prepared->first.validation = preparer->held->rows;
    warn_of_one_class(prepared, &prepared->first, preparer->findings.warnings);
    return true;
}
