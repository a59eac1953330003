/* Some of the series in a forecast's data. They are picked before anything is sorted or forecast, so one series of ten
 * thousand costs little more than it would alone. */
#pragma once

#include "engine/model.h"
#include "engine/prepare/target.h"

typedef struct {
    Dataset rows;  /* of the series that were picked; it borrows from the dataset, and is not to be closed */
    int64_t total; /* the series that match, before the offset and the limit */
    /* Private: */
    const Target *target;
    int64_t count;
    const int64_t *starts; /* series i has the rows from starts[i] to starts[i + 1], in the order of the dataset */
} Subset;

/* Whether the options call for one. */
static inline bool subset_is_wanted(const SeriesOptions *options) {
    return options->group || options->search || options->offset || options->limit || options->history;
}

/* It is an error if the options name a group that is not there. */
Subset *subset_open(const Dataset *dataset, const Target *target, const SeriesOptions *options, Arena *arena,
                    Error *error);

/* {times, values}: the latest `most` known targets of the series that has this one of the subset's rows. Several
 * targets have all the values of the first, and then those of the next. */
json_t *subset_history(const Subset *subset, int64_t row, int64_t most);
