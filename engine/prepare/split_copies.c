/* Copies of a row on both sides of a split, which let a model score well by heart. */
#include "engine/prepare/preparer.h"

/* For each row, on average. Fewer move no score by much. */
static const double LEAST_COPIES = 0.02;

/* A split by group or by time already says which rows belong together. */
static bool has_copies_across_split(const Prepared *prepared) {
    const ValidationSpec *section = prepared->spec.validation;
    const Examples *examples = prepared->first.examples;
    if (prepared->is_sharded || examples->series || section->dataset || section->group_column || section->time_column ||
        prepared->first.validation.count == 0)
        return false;
    Agreement agreement = agreement_measure(prepared_compared_rows(prepared, examples, examples->rows));
    return agreement_shows_copies(agreement) && agreement.observed * (double)examples->rows.count >= LEAST_COPIES;
}

/* A column that has the same number for the copies of a row. */
static bool number_copies(const Prepared *prepared, Column *column, Arena *arena, Error *error) {
    const Examples *examples = prepared->first.examples;
    uint64_t *prints = arena_scratch(arena, prepared->scratch_folder, examples->rows.count, sizeof *prints, error);
    double *numbers = arena_scratch(arena, prepared->scratch_folder, examples->dataset->rows, sizeof *numbers, error);
    if (!prints || !numbers) return false;
    fingerprint_rows(prepared_compared_rows(prepared, examples, examples->rows), prints);
    for (int64_t i = 0; i < examples->rows.count; i++)
        numbers[row_set_at(examples->rows, i)] = (double)prints[i];
    *column = (Column){"", COLUMN_NUMBER, .numbers = numbers};
    return true;
}

static bool deal_copies(const Prepared *prepared, Examples *examples, Error *error) {
    Arena arena = {0};
    Column copies;
    Split split = split_of_spec(prepared, examples->dataset);
    split.groups = &copies;
    Findings unreported = {arena_keep_json(&arena, json_array()), .error = error};
    bool is_dealt = number_copies(prepared, &copies, &arena, error) && split_groups(examples, split, unreported);
    arena_free(&arena);
    return is_dealt;
}

const Prepared *prepared_keep_copies_together(const Prepared *prepared, Arena *arena, Error *error) {
    if (spec_ranks(&prepared->spec) > 1 || !has_copies_across_split(prepared)) return NULL;
    Prepared *regrouped = ARENA_COPY(arena, prepared);
    Examples *examples = regrouped->shards = ARENA_COPY(arena, prepared->shards);
    regrouped->shard_folds = &regrouped->first;
    regrouped->keeps_copies_together = true;
    examples->parts = arena_scratch(arena, prepared->scratch_folder, examples->dataset->rows, 1, error);
    bool is_split =
        examples->parts && deal_copies(prepared, examples, error) &&
        split_keep_unseen(regrouped, prepared->seen_by_origin, examples, arena, (Findings){.error = error}) &&
        split_list_fold(regrouped, examples, 0, &regrouped->first, arena, error);
    return is_split && !regrouped->is_unscored ? regrouped : NULL;
}

static void warn_of_overlap(const Prepared *prepared, json_t *warnings) {
    const Fold *fold = &prepared->first;
    if (fold->validation_examples == fold->examples || fold->examples->series || prepared->is_sharded) return;
    double share = overlap_measure(prepared_compared_rows(prepared, fold->validation_examples, fold->validation),
                                   prepared_compared_rows(prepared, fold->examples, fold->training));
    if (share > 0)
        warning_add(warnings, "validation_overlap",
                    "the validation dataset overlaps the training dataset: about %.0f of its %lld rows are copies of "
                    "training rows, so the scores flatter the model; take them out of one of the two",
                    share * (double)fold->validation.count, (long long)fold->validation.count);
}

void prepared_warn_of_copies(const Prepared *prepared, json_t *warnings) {
    warn_of_overlap(prepared, warnings);
    if (!has_copies_across_split(prepared)) return;
    if (spec_ranks(&prepared->spec) > 1)
        warning_add(
            warnings, "copies_not_kept_together",
            "some rows are copies of others, and a distributed job has no pass that keeps them together, so its "
            "scores flatter the model; name a validation.group_column, or remove the copies");
    else
        warning_add(
            warnings, "copied_rows",
            "some rows are identical far more often than chance explains, so the scores come from a further "
            "pass that keeps copies on one side of the split; the model itself is trained on the ordinary split");
}
