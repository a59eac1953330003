#include "engine/prepare/series.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/prepare/reorder.h"

#include <math.h>

enum { MOST_SAMPLED_STEPS = 10000, MOST_NAMED_GROUPS = 5 };
/* Months and the days on which clocks change are uneven by less than the first. A few repeated times are slips, but
 * more than the second mean that the rows are of several series. */
static const double LEAST_GAP_STEPS = 1.5, MOST_REPEATED_SHARE = 0.05;

typedef struct Moment {
    double group, time; /* the group as a number that sorts it */
    int32_t row, known; /* in the dataset: its own, and the latest of its group up to it that has the target */
} Moment;

/* The rows on their way into order. */
typedef struct {
    Series *series;
    const Dataset *dataset;
    const SequenceSpec *sequence;
    SeriesExtent extent;
    const Column *times, *groups;
    Moment *moments;
    int64_t count;
    Arena *arena;
    json_t *warnings;
    Error *error;
} Sorting;

static bool find_columns(Sorting *sorting) {
    const SequenceSpec *sequence = sorting->sequence;
    const Column *times = sorting->times = dataset_match_column(sorting->dataset, sequence->time);
    if (!times)
        return error_set(sorting->error, ERROR_INVALID, "no_time", "the rows lack the time column \"%.200s\"",
                         sequence->time);
    if (!times->numbers)
        return error_set(sorting->error, ERROR_INVALID, "invalid_time",
                         "the time \"%.200s\" is a %s, not a date or a number; if it holds dates, upload it with "
                         "?types=%.200s:datetime",
                         times->name, column_type_name(times->type), times->name);
    if (!sequence->group) return true;
    const Column *groups = sorting->groups = dataset_match_column(sorting->dataset, sequence->group);
    if (!groups)
        warning_add(sorting->warnings, "absent_column", "\"%.200s\" is absent, so the rows are taken as one group",
                    sequence->group);
    return !groups || groups->type != COLUMN_TENSOR ||
           error_set(sorting->error, ERROR_INVALID, "invalid_group", "the group \"%.200s\" is a tensor", groups->name);
}

static int by_text(const void *left, const void *right, void *texts) {
    return strverscmp(text_list_at(texts, *(const int32_t *)left), text_list_at(texts, *(const int32_t *)right));
}

/* By code. The spellings of a group have one rank, and no rank depends on the order of the rows. */
static int32_t *rank_groups(const Sorting *sorting) {
    TextList texts = sorting->groups->texts;
    int32_t *codes = arena_alloc(sorting->arena, 2 * (size_t)texts.count, sizeof *codes), *ranks = codes + texts.count;
    for (int32_t code = 0; code < texts.count; code++)
        codes[code] = code;
    qsort_r(codes, (size_t)texts.count, sizeof *codes, by_text, &texts);
    for (int32_t rank = 0; rank < texts.count; rank++)
        ranks[codes[rank]] = rank;
    const int32_t *merged = spellings_merge_codes(sorting->groups, sorting->dataset->rows,
                                                  sorting->series->target->group_match, sorting->arena);
    for (int32_t code = 0; code < texts.count; code++)
        ranks[code] = ranks[merged[code]];
    return ranks;
}

static int by_group_and_time(const void *left, const void *right) {
    const Moment *a = left, *b = right;
    if (a->group != b->group) return a->group < b->group ? -1 : 1;
    if (a->time != b->time) return a->time < b->time ? -1 : 1;
    return a->row - b->row;
}

static void sort_rows(Sorting *sorting) {
    const Column *groups = sorting->groups;
    const int32_t *ranks = groups && !groups->numbers ? rank_groups(sorting) : NULL;
    for (int32_t row = 0; row < sorting->dataset->rows; row++) {
        double time = sorting->times->numbers[row], group = groups && groups->numbers ? groups->numbers[row] : 0;
        if (ranks) group = groups->codes[row] < 0 ? NAN : (double)ranks[groups->codes[row]];
        if (!isnan(group) && !isnan(time)) sorting->moments[sorting->count++] = (Moment){group, time, row};
    }
    qsort(sorting->moments, (size_t)sorting->count, sizeof(Moment), by_group_and_time);
    if (sorting->count < sorting->dataset->rows)
        warning_add(sorting->warnings, "rows_without_time", "%lld row(s) have no time%s, and are left out",
                    (long long)(sorting->dataset->rows - sorting->count), groups ? " or no group" : "");
}

static const char *spell_cell(const Sorting *sorting, const Column *column, const Moment *moment) {
    json_auto_t *cell = dataset_cell_json(sorting->dataset, column, moment->row);
    NumberText room;
    return arena_format(sorting->arena, "%.60s", class_text(cell, &room));
}

/* Such as: 2024-03-01 in "north". */
static const char *spell_moment(const Sorting *sorting, const Moment *moment) {
    const char *time = spell_cell(sorting, sorting->times, moment);
    if (!sorting->groups) return time;
    return arena_format(sorting->arena, "%s in \"%s\"", time, spell_cell(sorting, sorting->groups, moment));
}

static bool drop_repeats(Sorting *sorting) {
    const char *example = NULL;
    int64_t kept = 0, rows = sorting->count;
    for (const Moment *moment = sorting->moments, *end = moment + rows; moment < end; moment++) {
        if (moment + 1 == end || moment[1].group != moment->group || moment[1].time != moment->time)
            sorting->moments[kept++] = *moment;
        else if (!example)
            example = spell_moment(sorting, moment);
    }
    sorting->count = kept;
    if ((double)(rows - kept) > MOST_REPEATED_SHARE * (double)rows)
        return error_set(sorting->error, ERROR_INVALID, "repeated_times",
                         "%lld row(s) have the time of another, such as %s; a forecast needs one row for each time, "
                         "and the column that tells the series apart as its group",
                         (long long)(rows - kept), example);
    if (example)
        warning_add(sorting->warnings, "repeated_times",
                    "%lld row(s) have the time of a row further down, such as %s, and are left out",
                    (long long)(rows - kept), example);
    return true;
}

static bool has_target(const Series *series, const Moment *moment) {
    return !isnan(series->given.values[moment->row * (series->target->width / series->target->sequence.horizon)]);
}

static int64_t rows_needed(const Sorting *sorting) {
    return sorting->sequence->window + (sorting->extent == SERIES_RECENT ? 0 : sorting->sequence->horizon);
}

/* Moves the group's rows that count down to `*kept`. False if they are too few. */
static bool keep_group(Sorting *sorting, const Moment *first, const Moment *end, int64_t *kept) {
    const Series *series = sorting->series;
    int64_t window = sorting->sequence->window;
    bool is_recent = sorting->extent == SERIES_RECENT;
    while (first < end && !has_target(series, first))
        first++;
    while (first < end && !has_target(series, end - 1))
        end--;
    if (end - first < rows_needed(sorting)) return false;
    int32_t known = first->row;
    for (const Moment *moment = first; moment < end; moment++) {
        if (has_target(series, moment)) known = moment->row;
        if (!is_recent || end - moment <= window)
            sorting->moments[(*kept)++] = (Moment){moment->group, moment->time, moment->row, known};
    }
    return true;
}

static bool report_short_groups(const Sorting *sorting, int64_t count, const char *names) {
    bool is_recent = sorting->extent == SERIES_RECENT;
    const char *need = arena_format(sorting->arena, "the %lld row(s) with a target that a window%s",
                                    (long long)rows_needed(sorting), is_recent ? " takes" : " and its horizon take");
    if (sorting->count == 0)
        return error_set(sorting->error, ERROR_INVALID, "too_few_rows", "%s %s",
                         sorting->groups ? "no group has" : "the series is shorter than", need);
    if (count > 0)
        warning_add(sorting->warnings, "short_groups", "%lld group(s) have fewer than %s, and are left out: %s%s",
                    (long long)count, need, names, count > MOST_NAMED_GROUPS ? " and more" : "");
    return true;
}

static bool keep_long_groups(Sorting *sorting) {
    Series *series = sorting->series;
    const char *names = "";
    int64_t *starts = NULL, start_count = 0, kept = 0, short_count = 0;
    *ARENA_PUSH(sorting->arena, starts, start_count) = 0;
    for (const Moment *first = sorting->moments, *last = first + sorting->count, *end; first < last; first = end) {
        for (end = first; end < last && end->group == first->group;)
            end++;
        if (keep_group(sorting, first, end, &kept))
            *ARENA_PUSH(sorting->arena, starts, start_count) = kept;
        else if (short_count++ < MOST_NAMED_GROUPS && sorting->groups)
            names = arena_format(sorting->arena, "%s%s\"%s\"", names, *names ? ", " : "",
                                 spell_cell(sorting, sorting->groups, first));
    }
    sorting->count = kept;
    series->starts = starts;
    series->group_count = start_count - 1;
    return report_short_groups(sorting, short_count, names);
}

/* 0 for the first row of a group. */
static double time_before(const Sorting *sorting, int64_t row) {
    const Moment *moment = &sorting->moments[row];
    return row > 0 && moment[-1].group == moment->group ? moment->time - moment[-1].time : 0;
}

static double median_step(const Sorting *sorting) {
    SCOPED double *steps = memory_alloc((size_t)size_min(sorting->count, MOST_SAMPLED_STEPS), sizeof *steps);
    size_t count = 0;
    for (int64_t row = 1; row < sorting->count && count < MOST_SAMPLED_STEPS; row++)
        if (time_before(sorting, row) > 0) steps[count++] = time_before(sorting, row);
    qsort(steps, count, sizeof *steps, compare_doubles);
    return count ? steps[(count - 1) / 2] : 0;
}

static const char *spell_duration(const Sorting *sorting, double duration) {
    static const struct {
        const char *name;
        double seconds;
    } UNITS[] = {{"day", 86400}, {"hour", 3600}, {"minute", 60}, {"second", 1}};
    if (sorting->times->type != COLUMN_DATETIME) return arena_format(sorting->arena, "%g", duration);
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(UNITS) && duration < UNITS[unit].seconds)
        unit++;
    double count = duration / UNITS[unit].seconds;
    return arena_format(sorting->arena, "%.4g %s%s", count, UNITS[unit].name, count == 1 ? "" : "s");
}

static void report_unevenness(const Sorting *sorting) {
    double step = sorting->series->step, trained = sorting->series->target->time_step;
    int64_t gaps = 0, widest = 0, unknown = 0;
    for (int64_t row = 0; row < sorting->count; row++) {
        gaps += time_before(sorting, row) > LEAST_GAP_STEPS * step;
        unknown += sorting->moments[row].known != sorting->moments[row].row;
        if (time_before(sorting, row) > time_before(sorting, widest)) widest = row;
    }
    if (step > 0 && trained > 0 && fmax(step / trained, trained / step) > LEAST_GAP_STEPS)
        warning_add(sorting->warnings, "other_time_step", "the rows are %s apart, and those of training were %s apart",
                    spell_duration(sorting, step), spell_duration(sorting, trained));
    if (gaps)
        warning_add(sorting->warnings, "time_gaps",
                    "\"%.200s\" has %lld gap(s) in rows that are usually %s apart; the widest is %s, after %s. Windows "
                    "count rows, so they read across gaps",
                    sorting->times->name, (long long)gaps, spell_duration(sorting, step),
                    spell_duration(sorting, time_before(sorting, widest)),
                    spell_moment(sorting, &sorting->moments[widest - 1]));
    if (unknown)
        warning_add(sorting->warnings, "rows_without_target",
                    "%lld row(s) have no target; a window reads the last known one in its place", (long long)unknown);
}

static bool is_target(const Sorting *sorting, const Column *column) {
    Names names = sorting->series->target->columns;
    for (int64_t i = 0; i < names.count; i++)
        if (dataset_match_column(sorting->dataset, names.items[i]) == column) return true;
    return false;
}

static bool order_columns(const Sorting *sorting, const char *scratch_folder) {
    Series *series = sorting->series;
    const Dataset *dataset = sorting->dataset;
    Column *columns = arena_alloc(sorting->arena, (size_t)dataset->column_count, sizeof *columns);
    SCOPED int32_t *own = memory_try_alloc(2 * sorting->count, sizeof *own, sorting->error);
    if (!own) return false;
    int32_t *known = own + sorting->count;
    for (int64_t row = 0; row < sorting->count; row++) {
        own[row] = sorting->moments[row].row;
        known[row] = sorting->moments[row].known;
    }
    for (int i = 0; i < dataset->column_count && !error_is_set(sorting->error); i++) {
        RowSet rows = {is_target(sorting, &dataset->columns[i]) ? known : own, 0, sorting->count};
        columns[i] = column_reorder(&dataset->columns[i], rows, sorting->arena, scratch_folder, sorting->error);
    }
    series->ordered.rows = sorting->count;
    series->ordered.columns = columns;
    series->times = &columns[sorting->times - dataset->columns];
    series->groups = sorting->groups ? &columns[sorting->groups - dataset->columns] : NULL;
    return !error_is_set(sorting->error);
}

/* As those of a model that is no forecast. */
static bool read_given_labels(const Sorting *sorting, const char *scratch_folder) {
    Series *series = sorting->series;
    Target plain = target_of_one_row(series->target, sorting->arena);
    if (sorting->extent == SERIES_RECENT) plain.weight_column = NULL;
    return labels_read(&series->given, &plain, sorting->dataset, sorting->arena, scratch_folder, sorting->error);
}

static bool arrange(Sorting *sorting, const char *scratch_folder) {
    Series *series = sorting->series;
    if (!find_columns(sorting) || !read_given_labels(sorting, scratch_folder)) return false;
    series->moments = sorting->moments =
        arena_scratch(sorting->arena, scratch_folder, sorting->dataset->rows, sizeof(Moment), sorting->error);
    if (!series->moments) return false;
    sort_rows(sorting);
    if (!drop_repeats(sorting) || !keep_long_groups(sorting)) return false;
    series->step = median_step(sorting);
    report_unevenness(sorting);
    return order_columns(sorting, scratch_folder);
}

Series *series_open(const Dataset *dataset, const Target *target, SeriesExtent extent, Arena *arena,
                    const char *scratch_folder, json_t *warnings, Error *error) {
    Series *series = ARENA_NEW(arena, Series);
    *series = (Series){.ordered = *dataset, .target = target};
    Sorting sorting = {series, dataset, &target->sequence, extent, .arena = arena, warnings, error};
    return arrange(&sorting, scratch_folder) ? series : NULL;
}

int32_t series_origin_of(const Series *series, int64_t row) {
    return series->moments[row].row;
}

/* Element `index` of a label, were the dataset's row `row` the one that it is about. */
static double label_from(const Series *series, int64_t row, int64_t index) {
    const Target *target = series->target;
    int64_t horizon = target->sequence.horizon;
    double value = series->given.values[row * (target->width / horizon) + index / horizon];
    return (value - target->centers[index]) / target->spreads[index];
}

static bool write_label(const Series *series, int64_t row, double *label) {
    for (int64_t index = 0; index < series->target->width; index++) {
        const Moment *later = &series->moments[row + 1 + index % series->target->sequence.horizon];
        if (later->known != later->row) return false;
        label[index] = label_from(series, later->row, index);
    }
    return true;
}

bool series_read_labels(const Series *series, Labels *labels, Arena *arena, const char *scratch_folder, Error *error) {
    const SequenceSpec *sequence = &series->target->sequence;
    int64_t rows = series->ordered.rows, width = series->target->width;
    int64_t count = size_multiply(rows, width + (series->given.weights != NULL));
    *labels = (Labels){arena_scratch(arena, scratch_folder, count, sizeof(double), error)};
    if (!labels->values) return false;
    labels->weights = series->given.weights ? labels->values + rows * width : NULL;
    for (const int64_t *start = series->starts; start < series->starts + series->group_count; start++) {
        for (int64_t row = start[0]; row < start[1]; row++) {
            bool has_room = row + 1 - sequence->window >= start[0] && row + sequence->horizon < start[1];
            if (!has_room || !write_label(series, row, labels->values + row * width))
                labels->values[row * width] = NAN;
            else if (labels->weights)
                labels->weights[row] = series->given.weights[series->moments[row + 1].row];
        }
    }
    return true;
}

void series_last_values(const Series *series, int64_t row, double *label) {
    for (int64_t index = 0; index < series->target->width; index++)
        label[index] = label_from(series, series->moments[row].known, index);
}
