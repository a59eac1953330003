/* A forecast's `sequence`: its checks, and what the data settles of it. */
#include "engine/base/memory.h"
#include "engine/prepare/preparer.h"

enum { NETWORK_WINDOW = 28, LEAST_USUAL_WINDOW = 16 };
/* Of a short series' origins, this share is trained and scored on though they have less than a window before them. */
static const double LEAST_ORIGIN_SHARE = 0.5;
/* With more zeros than this, the median of most steps is 0, and it takes their mean to forecast anything. */
static const double MOST_ZERO_SHARE = 0.6;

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

/* NULL for a column that can be known ahead. */
static const char *why_not_known(const Preparer *preparer, const Column *column) {
    const Spec *spec = preparer->spec;
    const char *name = column->name;
    if (names_have(preparer->prepared->target.columns, name)) return "is the target";
    if (text_equals(name, spec->sequence->time) || text_equals(name, spec->sequence->group))
        return "is the sequence's time or group, which is always known";
    if (text_equals(name, spec->sample_weight)) return "is the sample weight";
    if (names_have(spec->ignore, name)) return "is ignored";
    return column->type == COLUMN_NUMBER || column->type == COLUMN_CATEGORY ? NULL : "is not a number or a category";
}

static void check_known(Preparer *preparer, Names known) {
    NameMap seen = {0};
    for (int64_t i = 0; i < known.count; i++) {
        Pointer pointer = pointer_to_item("/sequence/known", (size_t)i);
        const Column *column = prepare_find_column(preparer, known.items[i], pointer.text);
        const char *fault = column ? why_not_known(preparer, column) : NULL;
        if (!name_map_add(&seen, preparer->arena, known.items[i], 0)) fault = "is listed twice";
        if (fault) mistake_add(preparer->findings.mistakes, pointer.text, "\"%.200s\" %s", known.items[i], fault);
    }
}

static void check_step(Preparer *preparer, const SequenceSpec *sequence) {
    json_t *mistakes = preparer->findings.mistakes;
    const Column *times = dataset_column(preparer->examples->dataset, sequence->time);
    Calendar *calendar = &preparer->prepared->target.calendar;
    if (!seasons_ascend(sequence->seasons)) mistake_add(mistakes, "/sequence/seasons", "must go from short to long");
    if (!sequence->step || !times || !times->numbers) return;
    bool has_dates = times->type == COLUMN_DATETIME;
    if (!calendar_parse_step(calendar, sequence->step) ||
        (calendar->unit != STEP_ROW && has_dates == (calendar->unit == STEP_NUMBER)))
        mistake_add(mistakes, "/sequence/step", "must be \"1 row\" or, as the time is a %s",
                    has_dates
                        ? "date, a count of seconds, minutes, hours, days, weeks, months, quarters or years, such "
                          "as \"1 day\""
                        : "number, a positive number such as \"1\"");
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
    check_known(preparer, target->sequence.known);
    check_step(preparer, &target->sequence);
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

void prepare_reading(Preparer *preparer, const Column *column, const Target *inherited) {
    Target *target = &preparer->prepared->target;
    const ModelNeeds *model = &preparer->request->model;
    bool has_numbers = target->task == TASK_REGRESSION || target->task == TASK_COUNT;
    if (!target_is_forecast(target) || !has_numbers) return;
    target->reading = model->is_auto && inherited ? inherited->reading : model->reading;
    if (!target_reads_history(target) || target->task == TASK_COUNT || preparer->spec->loss.is_set) return;
    int64_t rows = preparer->examples->dataset->rows, zeros = 0;
    for (int64_t row = 0; column->numbers && row < rows; row++)
        zeros += column->numbers[row] == 0;
    bool is_mostly_zero = (double)zeros > MOST_ZERO_SHARE * (double)(rows - column->missing);
    preparer->spec->loss = some_choice(is_mostly_zero ? NAMED_SQUARED_ERROR : NAMED_ABSOLUTE_ERROR);
}

/* Enough of the longest season that recurs within weeks or that there is, but no more than half the longest series. */
static int64_t choose_window(const Timeline *timeline) {
    const Target *target = timeline->target;
    if (!target_reads_history(target)) return NETWORK_WINDOW;
    int64_t season = calendar_day_steps(&target->calendar) > 1 ? target_longest_season(target) : target_season(target);
    int64_t window = (season >= 5 && season <= WEEK_DAYS ? 8 : 3) * season, longest = 0;
    for (const TimelineGroup *group = timeline->items; group < timeline->items + timeline->group_count; group++)
        longest = size_max(longest, group->future - group->first);
    window = size_max(window, size_max(LEAST_USUAL_WINDOW, target->sequence.horizon));
    return size_min(MOST_WINDOW, size_min(window, size_max(season, longest / 2)));
}

/* A few rows whose target has not come in yet tell nothing of the other columns. */
static bool has_future_rows(const Timeline *timeline) {
    const TimelineGroup *end = timeline->items + timeline->group_count;
    double latest = -INFINITY;
    int64_t current = 0, with_future = 0;
    for (const TimelineGroup *group = timeline->items; group < end; group++)
        if (group->future > group->first) latest = fmax(latest, group->future[-1].time);
    for (const TimelineGroup *group = timeline->items; group < end; group++) {
        current += group->end[-1].time >= latest;
        with_future += group->end[-1].time > latest;
    }
    return 2 * with_future >= current;
}

static Names choose_known(const Preparer *preparer, const Timeline *timeline) {
    Names known = {0}, features = preparer->spec->features;
    bool can_tell = target_reads_history(timeline->target) && has_future_rows(timeline);
    Names future = can_tell ? timeline_find_future_columns(timeline) : (Names){0};
    for (int64_t i = 0; i < future.count && known.count < MOST_KNOWN_COLUMNS; i++) {
        const Column *column = dataset_column(timeline->dataset, future.items[i]);
        if (!why_not_known(preparer, column) && !column_is_id(column, timeline->dataset->rows) &&
            (!features.items || names_have(features, column->name)))
            names_add(&known, preparer->arena, column->name);
    }
    if (!known.items) known.items = ARENA_NEW(preparer->arena, const char *);
    return known;
}

/* The floors of a job that release 1.0.0 queued stay as they were. */
static void find_floors(Target *target, const Dataset *dataset) {
    for (int64_t i = 0; target->sequence.step && !target->classes && i < target->width; i++)
        if (dataset_column(dataset, target->columns.items[i / target->sequence.horizon])->minimum >= 0)
            target->floors[i] = 0;
}

static bool settle_sequence(Preparer *preparer, const Timeline *timeline) {
    Target *target = &preparer->prepared->target;
    SequenceSpec *sequence = &target->sequence;
    Calendar *calendar = &target->calendar;
    bool is_open = preparer->request->is_submitted, is_given = sequence->step != NULL;
    if (is_open && !is_given) *calendar = timeline_find_step(timeline);
    if (!timeline_fit_calendar(timeline, calendar))
        return error_set(timeline->error, ERROR_INVALID, "invalid_step",
                         "is longer than the %s that the rows are apart",
                         calendar_spell_duration(timeline->usual_step, calendar->unit != STEP_NUMBER, preparer->arena));
    target->time_step = calendar->unit == STEP_ROW ? timeline->usual_step : calendar_step_duration(calendar);
    if (is_open) sequence->step = calendar_spell_step(calendar, preparer->arena);
    if (is_open && !sequence->seasons.items) sequence->seasons = timeline_find_seasons(timeline, calendar);
    if (is_open && !sequence->known.items) sequence->known = choose_known(preparer, timeline);
    if (!sequence->window) sequence->window = choose_window(timeline);
    find_floors(target, timeline->dataset);
    preparer->spec->sequence = sequence;
    return true;
}

bool prepare_series(Preparer *preparer, Examples *examples, json_t *warnings, Error *error) {
    const Target *target = &preparer->prepared->target;
    const char *folder = preparer->request->scratch_folder;
    Arena *arena = preparer->arena;
    bool trains = examples == preparer->examples;
    Timeline timeline = {examples->dataset, target, .arena = arena, folder, warnings, error};
    if (!timeline_open(&timeline, true) || (trains && !settle_sequence(preparer, &timeline))) return false;
    const Series *series = examples->series = series_lay_out(&timeline, SERIES_WHOLE);
    if (!series || !series_open_labels(series, &examples->labels, arena, folder, error) ||
        !series_list_origins(series, trains ? LEAST_ORIGIN_SHARE : 0, &examples->rows, arena, folder, error))
        return false;
    examples->dataset = &series->ordered;
    if (!trains) examples->rows = prepare_scored_origins(target, examples->rows, arena);
    if (target_reads_windows(target)) series_write_labels(series, examples->rows, &examples->labels);
    return true;
}

/* Where the history is read, a kiosk's labels keep their digits beside a nation's only if they are not centred. */
void prepare_history_labels(Preparer *preparer) {
    Prepared *prepared = preparer->prepared;
    Target *target = &prepared->target;
    Examples *scored = preparer->held ? preparer->held : preparer->examples;
    for (int64_t i = 0; target->task == TASK_REGRESSION && i < target->width; i++) {
        const Column *column =
            dataset_column(prepared_dataset(prepared), target->columns.items[i / target->sequence.horizon]);
        int exponent;
        frexp(fmax(-column->minimum, column->maximum), &exponent);
        target->spreads[i] = ldexp(1, exponent - 1);
    }
    series_write_labels(scored->series, prepared_baseline_rows(&prepared->first, preparer->arena), &scored->labels);
}
