/* The warnings about a column: what was guessed, and what the user may have meant otherwise. */
#pragma once

#include "engine/data/cells/survey.h"

/* The draft is written as the survey decided. `unit` is what a place counts: "line". */
void doubts_report(const Survey *survey, const Expectation *expectation, const Draft *draft, const char *unit,
                   Import *import);
