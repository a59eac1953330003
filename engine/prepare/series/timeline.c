#include "engine/prepare/series/timeline.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"

enum { MOST_SAMPLED_STEPS = 10000 };
/* A few repeated times are slips, but more mean that the rows are of several series. */
static const double MOST_REPEATED_SHARE = 0.05;

typedef LIST_OF(TimedRow) TimedRows;

static bool find_columns(Timeline *timeline) {
    const SequenceSpec *sequence = &timeline->target->sequence;
    const Column *times = timeline->times = dataset_match_column(timeline->dataset, sequence->time);
    if (!times)
        return error_set(timeline->error, ERROR_INVALID, "no_time", "the rows lack the time column \"%.200s\"",
                         sequence->time);
    if (!times->numbers)
        return error_set(timeline->error, ERROR_INVALID, "invalid_time",
                         "the time \"%.200s\" is a %s, not a date or a number; if it holds dates, upload it with "
                         "?types=%.200s:datetime",
                         times->name, column_type_name(times->type), times->name);
    if (!sequence->group) return true;
    const Column *groups = timeline->groups = dataset_match_column(timeline->dataset, sequence->group);
    if (!groups)
        warning_add(timeline->warnings, "absent_column", "\"%.200s\" is absent, so the rows are taken as one group",
                    sequence->group);
    return !groups || groups->type != COLUMN_TENSOR ||
           error_set(timeline->error, ERROR_INVALID, "invalid_group", "the group \"%.200s\" is a tensor", groups->name);
}

static int by_text(const void *left, const void *right, void *texts) {
    return strverscmp(text_list_at(texts, *(const int32_t *)left), text_list_at(texts, *(const int32_t *)right));
}

int32_t *timeline_rank_groups(const Column *groups, int64_t rows, Match match, Arena *arena) {
    TextList texts = groups->texts;
    int32_t *codes = arena_alloc(arena, 2 * (size_t)texts.count, sizeof *codes), *ranks = codes + texts.count;
    for (int32_t code = 0; code < texts.count; code++)
        codes[code] = code;
    qsort_r(codes, (size_t)texts.count, sizeof *codes, by_text, &texts);
    for (int32_t rank = 0; rank < texts.count; rank++)
        ranks[codes[rank]] = rank;
    const int32_t *merged = spellings_merge_codes(groups, rows, match, arena);
    for (int32_t code = 0; code < texts.count; code++)
        ranks[code] = ranks[merged[code]];
    return ranks;
}

static int by_group_and_time(const void *left, const void *right) {
    const TimedRow *a = left, *b = right;
    if (a->group != b->group) return a->group < b->group ? -1 : 1;
    if (a->time != b->time) return a->time < b->time ? -1 : 1;
    return a->row - b->row;
}

static void sort_rows(const Timeline *timeline, TimedRows *moments) {
    const Column *groups = timeline->groups;
    const int32_t *ranks =
        groups && !groups->numbers
            ? timeline_rank_groups(groups, timeline->dataset->rows, timeline->target->group_match, timeline->arena)
            : NULL;
    for (int32_t row = 0; row < timeline->dataset->rows; row++) {
        double time = timeline->times->numbers[row], group = groups && groups->numbers ? groups->numbers[row] : 0;
        if (ranks) group = groups->codes[row] < 0 ? NAN : (double)ranks[groups->codes[row]];
        if (!isnan(group) && !isnan(time)) moments->items[moments->count++] = (TimedRow){group, time, row};
    }
    qsort(moments->items, (size_t)moments->count, sizeof(TimedRow), by_group_and_time);
    if (moments->count < timeline->dataset->rows)
        warning_add(timeline->warnings, "rows_without_time", "%lld row(s) have no time%s, and are left out",
                    (long long)(timeline->dataset->rows - moments->count), groups ? " or no group" : "");
}

const char *timeline_spell_cell(const Timeline *timeline, const Column *column, const TimedRow *moment) {
    json_auto_t *cell = dataset_cell_json(timeline->dataset, column, moment->row);
    NumberText room;
    return arena_format(timeline->arena, "%.60s", class_text(cell, &room));
}

const char *timeline_spell_moment(const Timeline *timeline, const TimedRow *moment) {
    const char *time = timeline_spell_cell(timeline, timeline->times, moment);
    if (!timeline->groups) return time;
    return arena_format(timeline->arena, "%s in \"%s\"", time, timeline_spell_cell(timeline, timeline->groups, moment));
}

static bool drop_repeats(const Timeline *timeline, TimedRows *moments) {
    const char *example = NULL;
    int64_t kept = 0, rows = moments->count;
    for (const TimedRow *moment = moments->items, *end = moment + rows; moment < end; moment++) {
        if (moment + 1 == end || moment[1].group != moment->group || moment[1].time != moment->time)
            moments->items[kept++] = *moment;
        else if (!example)
            example = timeline_spell_moment(timeline, moment);
    }
    moments->count = kept;
    if ((double)(rows - kept) > MOST_REPEATED_SHARE * (double)rows)
        return error_set(timeline->error, ERROR_INVALID, "repeated_times",
                         "%lld row(s) have the time of another, such as %s; a forecast needs one row for each time, "
                         "and the column that tells the series apart as its group",
                         (long long)(rows - kept), example);
    if (example)
        warning_add(timeline->warnings, "repeated_times",
                    "%lld row(s) have the time of a row further down, such as %s, and are left out",
                    (long long)(rows - kept), example);
    return true;
}

/* A group with no target is all future. */
static void list_groups(Timeline *timeline, TimedRows moments) {
    TimelineGroup *groups = NULL;
    for (const TimedRow *first = moments.items, *last = first + moments.count, *end; first < last; first = end) {
        TimelineGroup group = {first, first};
        for (end = first; end < last && end->group == first->group; end++) {
            if (!timeline_has_target(timeline, end)) continue;
            if (group.future == first) group.first = end;
            group.future = end + 1;
        }
        group.end = end;
        *ARENA_PUSH(timeline->arena, groups, timeline->group_count) = group;
    }
    timeline->items = groups;
}

static double median_step(const Timeline *timeline) {
    SCOPED double *steps = memory_alloc((size_t)size_min(timeline->dataset->rows, MOST_SAMPLED_STEPS), sizeof *steps);
    size_t count = 0;
    for (const TimelineGroup *group = timeline->items; group < timeline->items + timeline->group_count; group++)
        for (const TimedRow *moment = group->future - 1; moment > group->first && count < MOST_SAMPLED_STEPS; moment--)
            steps[count++] = moment->time - moment[-1].time;
    qsort(steps, count, sizeof *steps, compare_doubles);
    return count ? steps[(count - 1) / 2] : 0;
}

bool timeline_open(Timeline *timeline, bool reads_weights) {
    const Dataset *dataset = timeline->dataset;
    Target plain = target_of_one_row(timeline->target, timeline->arena);
    if (!reads_weights) plain.weight_column = NULL;
    if (!find_columns(timeline) ||
        !labels_read(&timeline->given, &plain, dataset, timeline->arena, timeline->scratch_folder, timeline->error))
        return false;
    TimedRows moments = {
        arena_scratch(timeline->arena, timeline->scratch_folder, dataset->rows, sizeof(TimedRow), timeline->error)};
    if (!moments.items) return false;
    sort_rows(timeline, &moments);
    if (!drop_repeats(timeline, &moments)) return false;
    list_groups(timeline, moments);
    timeline->usual_step = median_step(timeline);
    return true;
}
