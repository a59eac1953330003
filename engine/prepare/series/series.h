/* A dataset as a forecast reads it: group by group, with a row for each step of the calendar. A gap has a row too, and
 * so has each step of the horizon after a group's last target.
 *
 * Row r stands for the window that ends there, which is the *origin* of a forecast, and its label is the targets of the
 * rows after it. All that works on rows then works on windows. */
#pragma once

#include "engine/prepare/series/timeline.h"

typedef enum {
    SERIES_WHOLE,  /* for training and scoring */
    SERIES_RECENT, /* for predicting: only as much of each group's end as a model reads */
} SeriesExtent;

typedef struct Series {
    /* Every column, in the new order. A row that was not sent repeats the one before, and a missing target is the last
     * known one. It borrows from the dataset, and is not to be closed. */
    Dataset ordered;
    const Column *times, *groups; /* among its columns; `groups` may be NULL */
    const Target *target;
    int64_t group_count;
    const int64_t *starts; /* group g has the rows from starts[g] to starts[g + 1] */
    const double *values;  /* [row, target's column] in their own units, or a class's index; NaN where there is none */
    const double *scales;  /* [group, target's column]: its mean change over a season, which is MASE's unit */
    /* Private: */
    const int32_t *sources; /* by row: its number in the dataset, or the complement of the one that it repeats */
    const double *weights;  /* by row of the dataset; may be NULL */
} Series;

/* Warns of gaps, and of the rows and the groups that it leaves out. It is an error if no group is long enough.
 * The dataset and the target must outlive it. The folder may be NULL; see arena_scratch. */
Series *series_open(const Dataset *dataset, const Target *target, SeriesExtent extent, Arena *arena,
                    const char *scratch_folder, json_t *warnings, Error *error);
/* The same from an open timeline. */
Series *series_lay_out(const Timeline *timeline, SeriesExtent extent);

int64_t series_group_of(const Series *series, int64_t row);

static inline const double *series_scales_at(const Series *series, int64_t row) {
    return series->scales + series_group_of(series, row) * series->target->columns.count;
}

static inline bool series_was_sent(const Series *series, int64_t row) {
    return series->sources[row] >= 0;
}

/* The dataset's own number for a row, or for the one that it repeats. */
static inline int32_t series_source_of(const Series *series, int64_t row) {
    return series_was_sent(series, row) ? series->sources[row] : ~series->sources[row];
}

static inline double series_value(const Series *series, int64_t row, int64_t column) {
    return series->values[row * series->target->columns.count + column];
}

static inline bool series_has_target(const Series *series, int64_t row) {
    return !isnan(series_value(series, row, 0));
}

/* Of a row that has a target. */
static inline double series_weight(const Series *series, int64_t row) {
    return series->weights ? series->weights[series->sources[row]] : 1;
}

/* That of a group's last target. */
static inline int64_t series_last_row(const Series *series, int64_t group) {
    return series->starts[group + 1] - 1 - series->target->sequence.horizon;
}

static inline double series_local_time(const Series *series, int64_t row) {
    return series->times->local_times ? series->times->local_times[row] : series->times->numbers[row];
}

/* windows.c */

/* Fills `scales`, with room for them all. */
void series_measure_scales(const Series *series, double *scales);

/* Means over the steps up to an origin: of the change over a season, and of the magnitude. Both are positive.
 * A count has a unit of its own, and a magnitude of 1. */
typedef struct {
    double change, magnitude;
} RecentSizes;

RecentSizes series_recent_sizes(const Series *series, int64_t origin, int64_t column);

/* The origins that can be scored, in order. A model that reads the history can start from less than a whole window, and
 * where a series is short, `least_share` of its origins do. */
bool series_list_origins(const Series *series, double least_share, RowSet *origins, Arena *arena,
                         const char *scratch_folder, Error *error);
/* An even sample of no more than `most` origins, in order. */
RowSet series_sample_origins(RowSet origins, int64_t most, Arena *arena);

/* Makes room for every row's label. None is written yet, and those that never are take no memory. */
bool series_open_labels(const Series *series, Labels *labels, Arena *arena, const char *scratch_folder, Error *error);
/* For each origin, the next `horizon` values of each target. In a gap it has the value of a season before, which can be
 * trained on but is not scored. */
void series_write_labels(const Series *series, RowSet origins, Labels *labels);
/* The label that repeats the last season up to an origin. A season of 1 says that nothing changes. */
void series_repeat_season(const Series *series, int64_t origin, int64_t season, double *label);

/* known.c. Writes for each row the dataset's row that has its value of a known column. Where none was sent, that is
 * the usual one for its place in the season. */
void series_find_known_cells(const Series *series, const Column *column, int32_t *sources);
/* Warns of future rows that a model lacks, or cannot use. */
void series_check_future(const Series *series, const Timeline *timeline);
