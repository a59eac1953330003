/* Arrow's numbers, dates and durations as the doubles that their text in a CSV would give. */
#pragma once

#include <arrow/type_fwd.h>

/* Whether to_doubles() takes it, and it is neither a date nor a duration. Booleans are 0 and 1. */
bool is_number(const arrow::DataType &type);
bool is_date(const arrow::DataType &type);
/* Converts `count` values from `first`. Nulls become NaN, and dates, times and durations become seconds. */
void to_doubles(const arrow::Array &array, int64_t first, int64_t count, double *doubles);
/* All the digits of an integer or a decimal. */
std::string to_digits(const arrow::Array &array, int64_t index);
