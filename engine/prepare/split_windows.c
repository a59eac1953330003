/* A forecast's split, which holds out the latest origins. */
#include "engine/base/vectors.h"
#include "engine/prepare/preparer.h"

enum { LEAST_WINDOWS_TO_VALIDATE = 10, LEAST_ORIGINS_TO_VALIDATE = 5 };
/* Neighbouring origins share most of their horizon, so a model that reads the history, and takes long for each, is
 * scored on a sample: about so many for each horizon of the held-out steps. */
enum { ORIGINS_PER_HORIZON = 4, LEAST_SCORED_ORIGINS = 400, MOST_SCORED_ORIGINS = 4000 };

static double choose_fraction(const Preparer *preparer) {
    const Examples *examples = preparer->examples;
    const Target *target = &preparer->prepared->target;
    double windows = (double)examples->rows.count;
    /* So many windows for each group are on neither side, as their targets lie across the cut. */
    double lost = (double)((target->sequence.horizon - 1) * examples->series->group_count);
    if (windows >= (target_reads_history(target) ? LEAST_ORIGINS_TO_VALIDATE : LEAST_WINDOWS_TO_VALIDATE + 2 * lost))
        return target_reads_history(target) ? USUAL_VALIDATION_FRACTION : usual_validation_fraction(windows);
    warning_add(preparer->findings.warnings, "no_validation",
                "there are only %.0f window(s), too few to hold any out for validation; a shorter window or horizon "
                "gives more",
                windows);
    return 0;
}

const ValidationSpec *prepare_forecast_validation(Preparer *preparer) {
    static const char REASON[] = "cannot go with a sequence, which validates on its latest rows";
    const ValidationSpec *given = preparer->spec->validation;
    json_t *mistakes = preparer->findings.mistakes;
    ValidationSpec section = given ? *given : (ValidationSpec){some_number(choose_fraction(preparer))};
    if (section.folds.is_set) mistake_add(mistakes, "/validation/folds", REASON);
    if (section.time_column) mistake_add(mistakes, "/validation/time_column", REASON);
    if (section.group_column) mistake_add(mistakes, "/validation/group_column", REASON);
    if (section.shuffle.value) mistake_add(mistakes, "/validation/shuffle", REASON);
    if (section.dataset && section.fraction.is_set)
        mistake_add(mistakes, "/validation", "takes a dataset or a part of the rows, not both");
    if (!section.dataset && !section.fraction.is_set) section.fraction = some_number(USUAL_VALIDATION_FRACTION);
    if (!section.dataset) section.shuffle = some_flag(false);
    /* The latest rows tell the most of what comes next. */
    bool gains_rows = !section.dataset && section.fraction.value > 0;
    if (!section.refit.is_set)
        section.refit = some_flag(gains_rows && spec_ranks(preparer->spec) == 1 && preparer->request->may_refit);
    return ARENA_COPY(preparer->arena, &section);
}

/* The time from which on targets are held out. It is one for all groups, since one group's future tells another's.
 * NaN after an error. */
static double choose_cut(const Examples *examples, double fraction, Error *error) {
    int64_t count = examples->rows.count;
    if (fraction == 0) return INFINITY;
    SCOPED double *firsts = memory_try_alloc(count, sizeof *firsts, error); /* the time of each window's first target */
    if (!firsts) return NAN;
    for (int64_t i = 0; i < count; i++)
        firsts[i] = examples->series->times->numbers[row_set_at(examples->rows, i) + 1];
    qsort(firsts, (size_t)count, sizeof *firsts, compare_doubles);
    return firsts[count - size_max(1, llround(fraction * (double)count))];
}

RowSet prepare_scored_origins(const Target *target, RowSet origins, Arena *arena) {
    int64_t usual = ORIGINS_PER_HORIZON * origins.count / target->sequence.horizon;
    if (!target_reads_history(target)) return origins;
    return series_sample_origins(origins, size_max(LEAST_SCORED_ORIGINS, size_min(usual, MOST_SCORED_ORIGINS)), arena);
}

/* Those origins train whose first so many steps are before the cut. False if there are none. */
static bool mark_training(Examples *examples, int64_t steps) {
    bool trains = false;
    for (int64_t i = 0; i < examples->rows.count; i++) {
        int64_t row = row_set_at(examples->rows, i);
        bool is_before = examples->series->times->numbers[row + steps] < examples->cut;
        examples->parts[row] = is_before ? TRAINED_PART : UNUSED_PART;
        trains |= is_before;
    }
    return trains;
}

static bool mark_held(Examples *examples, Error *error) {
    SCOPED_ARENA arena = {0};
    int32_t *list = arena_try_alloc(&arena, examples->rows.count, sizeof *list, error);
    RowSet held = {list};
    for (int64_t i = 0; list && i < examples->rows.count; i++)
        if (examples->series->times->numbers[row_set_at(examples->rows, i) + 1] >= examples->cut)
            list[held.count++] = (int32_t)row_set_at(examples->rows, i);
    held = prepare_scored_origins(examples->series->target, held, &arena);
    for (int64_t i = 0; i < held.count; i++)
        examples->parts[row_set_at(held, i)] = HELD_PART;
    return list != NULL;
}

/* A model that reads the history trains on all that is before the cut, and needs no whole horizon there. */
bool split_windows(Examples *examples, double fraction, Findings findings) {
    const Target *target = examples->series->target;
    examples->cut = choose_cut(examples, fraction, findings.error);
    if (isnan(examples->cut)) return false;
    bool trains = mark_training(examples, target->sequence.horizon);
    if (!trains && !target_reads_history(target))
        return mistake_add(findings.mistakes, "/validation/fraction",
                           "leaves no earlier window to train on; use a smaller one, or a shorter window or horizon");
    if (!trains && !mark_training(examples, 1)) {
        examples->cut = INFINITY;
        mark_training(examples, 1);
    }
    return mark_held(examples, findings.error);
}

RowSet prepared_baseline_rows(const Fold *fold, Arena *arena) {
    const Series *series = fold->examples->series;
    if (fold->validation.count > 0) return fold->validation;
    return series ? prepare_scored_origins(series->target, fold->training, arena) : fold->training;
}
