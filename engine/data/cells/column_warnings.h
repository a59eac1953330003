/* The warnings about a finished column: what had to be guessed, and which option says otherwise. */
#pragma once

#include "engine/data/cells/profile.h"

/* `unit` is "line" or "row". */
void column_warnings_report(const ColumnProfile *profile, const ColumnHint *hint, const ColumnBuilder *builder,
                            const char *unit, Import *import);
