/* What a forecast prepares in its own way: its sequence, and a split that holds out the latest windows. */
#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/prepare/preparer.h"

enum { LEAST_WINDOWS_TO_VALIDATE = 10 };

static void check_column(Preparer *preparer, const char *name, const char *pointer) {
    if (name && prepare_find_column(preparer, name, pointer) && names_have(preparer->prepared->target.columns, name))
        mistake_add(preparer->findings.mistakes, pointer, "\"%.200s\" is the target", name);
}

/* Whether most of the rows that ignoring case would move to another group have a time that it has already. Their
 * groups then run side by side, as "aB3x" and "Ab3X" may. */
static bool case_tells_series_apart(const Column *groups, const Column *times, int64_t rows) {
    SCOPED_ARENA arena = {0};
    const int32_t *own = spellings_merge_codes(groups, rows, MATCH_TRIMMED, &arena);
    const int32_t *joined = spellings_merge_codes(groups, rows, MATCH_CASELESS, &arena);
    bool *has_cases = arena_alloc(&arena, (size_t)groups->texts.count, sizeof *has_cases); /* by joined code */
    for (int64_t code = 0; code < groups->texts.count; code++)
        has_cases[joined[code]] |= own[code] != own[joined[code]];
    NameMap first_by_moment = {0};
    int64_t moved = 0, clashing = 0;
    for (int64_t row = 0; row < rows; row++) {
        int32_t code = groups->codes[row];
        if (code < 0 || !has_cases[joined[code]] || isnan(times->numbers[row])) continue;
        char moment[64];
        snprintf(moment, sizeof moment, "%d %a", joined[code], times->numbers[row]);
        name_map_add(&first_by_moment, &arena, moment, own[code]);
        moved += own[code] != own[joined[code]];
        clashing += name_map_find(&first_by_moment, moment) != own[code];
    }
    return 2 * clashing > moved;
}

static Match choose_group_match(const Preparer *preparer, const SequenceSpec *sequence) {
    if (!sequence->group || !spec_merges_spellings(preparer->spec)) return MATCH_EXACT;
    const Dataset *dataset = preparer->examples->dataset;
    const Column *groups = dataset_column(dataset, sequence->group), *times = dataset_column(dataset, sequence->time);
    if (!groups || !groups->codes || !times || !times->numbers) return MATCH_EXACT;
    if (case_tells_series_apart(groups, times, dataset->rows)) return MATCH_TRIMMED;
    return spellings_choose_column_match(groups, dataset->rows);
}

bool prepare_sequence(Preparer *preparer, const Target *inherited) {
    Spec *spec = preparer->spec;
    Target *target = &preparer->prepared->target;
    json_t *mistakes = preparer->findings.mistakes;
    if (!spec->sequence && !mistakes_under(mistakes, "/sequence") && inherited && target_is_forecast(inherited))
        spec->sequence = &inherited->sequence;
    if (!spec->sequence) return !mistakes_under(mistakes, "/sequence");
    if (preparer->prepared->is_sharded)
        return mistake_add(mistakes, "/sequence", "cannot go with \"federated\": parties do not train forecasts");
    target->sequence = *spec->sequence;
    check_column(preparer, target->sequence.time, "/sequence/time");
    check_column(preparer, target->sequence.group, "/sequence/group");
    if (text_equals(target->sequence.time, target->sequence.group))
        mistake_add(mistakes, "/sequence/group", "is the time column too");
    if (target->columns.count * target->sequence.horizon > MOST_UNITS)
        mistake_add(mistakes, "/sequence/horizon", "would make more than %d outputs", MOST_UNITS);
    if (spec->exposure)
        return mistake_add(mistakes, "/exposure", "cannot go with a sequence, as the next rows' is not known");
    if (mistakes_under(mistakes, "/sequence")) return false;
    target->group_match = choose_group_match(preparer, &target->sequence);
    return true;
}

static double choose_fraction(const Preparer *preparer) {
    const Examples *examples = preparer->examples;
    double windows = (double)examples->rows.count;
    /* So many windows for each group are on neither side, as their targets lie across the cut. */
    double lost = (double)((preparer->prepared->target.sequence.horizon - 1) * examples->series->group_count);
    if (windows >= LEAST_WINDOWS_TO_VALIDATE + 2 * lost) return usual_validation_fraction(windows);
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

bool split_windows(Examples *examples, double fraction, Findings findings) {
    const double *times = examples->series->times->numbers;
    double cut = choose_cut(examples, fraction, findings.error);
    bool trains = false;
    for (int64_t i = 0; i < examples->rows.count; i++) {
        int64_t row = row_set_at(examples->rows, i);
        examples->parts[row] = times[row + 1] >= cut ? HELD_PART : UNUSED_PART;
        if (times[row + examples->series->target->sequence.horizon] < cut) examples->parts[row] = TRAINED_PART;
        trains |= examples->parts[row] == TRAINED_PART;
    }
    return !isnan(cut) && (trains || mistake_add(findings.mistakes, "/validation/fraction",
                                                 "leaves no earlier window to train on; use a smaller one, or a "
                                                 "shorter window or horizon"));
}
