#pragma once

#include "engine/graph/backend.h"

typedef struct {
    double mean;      /* 0 if there are no values */
    double deviation; /* 1 if they do not vary, so that it is safe to divide by */
} Spread;

/* Of values[row·stride] over the rows, NaNs left out. */
Spread spread_of(const double *values, int64_t stride, RowSet rows);
