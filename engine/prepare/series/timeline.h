/* A forecast's rows as they were sent, in the order of group and time. A Series is laid out from this. */
#pragma once

#include "engine/prepare/labels.h"

typedef struct {
    double group, time; /* the group as a number that sorts it */
    int32_t row;        /* in the dataset */
} TimedRow;

/* One group's rows, from its first that has a target. Those from `future` on come after its last target. */
typedef struct {
    const TimedRow *first, *future, *end;
} TimelineGroup;

typedef struct {
    const Dataset *dataset;
    const Target *target;
    const Column *times, *groups; /* `groups` may be NULL */
    Labels given;                 /* by row of the dataset, one step each and in their own units */
    const TimelineGroup *items;
    int64_t group_count;
    double usual_step; /* the median time from one row to the next; 0 if no group has two */
    /* Where the work on it goes: */
    Arena *arena;
    const char *scratch_folder; /* may be NULL; see arena_scratch */
    json_t *warnings;
    Error *error;
} Timeline;

/* Fills in one that has its dataset, its target and those last four. It warns of the rows that it leaves out. */
bool timeline_open(Timeline *timeline, bool reads_weights);

/* By code, the place of a group with a name. Its spellings have one rank, and none depends on the order of the rows. */
int32_t *timeline_rank_groups(const Column *groups, int64_t rows, Match match, Arena *arena);

static inline const double *timeline_targets(const Timeline *timeline, const TimedRow *moment) {
    return timeline->given.values + moment->row * timeline->target->columns.count;
}

static inline bool timeline_has_target(const Timeline *timeline, const TimedRow *moment) {
    return !isnan(*timeline_targets(timeline, moment));
}

/* On the row's own clock. */
static inline double timeline_local_time(const Timeline *timeline, const TimedRow *moment) {
    return timeline->times->local_times ? timeline->times->local_times[moment->row] : moment->time;
}

static inline bool column_lacks_cell(const Column *column, int64_t row) {
    if (column->numbers) return isnan(column->numbers[row]);
    return column->codes && column->codes[row] < 0;
}

static inline bool column_has_same_cells(const Column *column, int64_t a, int64_t b) {
    if (column->codes) return column->codes[a] == column->codes[b];
    return !column->numbers || column->numbers[a] == column->numbers[b] ||
           (isnan(column->numbers[a]) && isnan(column->numbers[b]));
}

const char *timeline_spell_cell(const Timeline *timeline, const Column *column, const TimedRow *moment);
/* Such as: 2024-03-01 in "north". */
const char *timeline_spell_moment(const Timeline *timeline, const TimedRow *moment);

/* spacing.c. The first gives the step on which the rows lie, or STEP_ROW if they are irregular. The second adds all
 * else to a calendar that has its step, and is false if the rows are closer together than that. */
Calendar timeline_find_step(const Timeline *timeline);
bool timeline_fit_calendar(const Timeline *timeline, Calendar *calendar);

/* seasons.c. Their lengths in steps, the shortest first: those of the calendar, or else one that the values show. */
IntegerList timeline_find_seasons(const Timeline *timeline, const Calendar *calendar);

/* known.c. The columns that have values after a group's last target, and that change within a group. */
Names timeline_find_future_columns(const Timeline *timeline);
