#pragma once

#include "engine/base/rows.h"

/* A row's place among rows in ascending order; −1 if it is not one of them. */
static inline int64_t row_set_find(RowSet rows, int64_t row) {
    int64_t low = 0, high = rows.count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (row_set_at(rows, middle) < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low < rows.count && row_set_at(rows, low) == row ? low : -1;
}
