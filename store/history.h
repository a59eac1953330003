/* A job's metrics over time. */
#pragma once

#include "store/store.h"

/* These numbers are in the database, so they cannot change. */
typedef enum { SERIES_EPOCHS = 1, SERIES_STEPS = 2 } HistorySeries;

/* {"epochs", "steps"}, each thinned evenly to at most so many records, with its first and its last among them. */
json_t *history_get(Store *store, const char *job, int64_t epoch_points, int64_t step_points, Error *error);
