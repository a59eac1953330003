/* A dataset as a forecast reads it: group by group, and each group in the order of time.
 *
 * A window goes by its last row. So row r stands for the window that ends there, and its label is the targets of the
 * rows after it. All that works on rows then works on windows. */
#pragma once

#include "engine/prepare/labels.h"

typedef enum {
    SERIES_WHOLE,  /* for training and scoring */
    SERIES_RECENT, /* for predicting: only the last window of each group */
} SeriesExtent;

typedef struct {
    /* Every column, in the new order. A missing target is the last known one, and a group starts and ends with a known
     * one. It borrows from the dataset, and is not to be closed. */
    Dataset ordered;
    const Column *times, *groups; /* among its columns; `groups` may be NULL */
    int64_t group_count;
    const int64_t *starts; /* group g has the rows from starts[g] to starts[g + 1] */
    double step;           /* the usual time from one row to the next; 0 if no group has two */
    const Target *target;
    /* Private: */
    Labels given;           /* by row of the dataset, one step each and in their own units */
    struct Moment *moments; /* by row */
} Series;

/* Warns of gaps, and of the rows and the groups that it leaves out. It is an error if no group is long enough.
 * The dataset and the target must outlive it. The folder may be NULL; see arena_scratch. */
Series *series_open(const Dataset *dataset, const Target *target, SeriesExtent extent, Arena *arena,
                    const char *scratch_folder, json_t *warnings, Error *error);

/* The dataset's own number for a row. */
int32_t series_origin_of(const Series *series, int64_t row);

/* By row, the next `horizon` values of each target. A row has no label unless a whole window ends at it and all of
 * those are known. */
bool series_read_labels(const Series *series, Labels *labels, Arena *arena, const char *scratch_folder, Error *error);
/* The label that says that nothing changes after this row. */
void series_last_values(const Series *series, int64_t row, double *label);
