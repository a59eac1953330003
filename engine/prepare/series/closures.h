/* The times at which one series is closed while others go on, as a store may be on Sundays or at night. */
#pragma once

#include "engine/prepare/series/series.h"

/* Whether the origin's series has of late had no rows at the time of the day or of the week of a row after it. */
bool series_is_closed(const Series *series, int64_t origin, int64_t row);
