/* Parses short numerals of up to eight bytes after their sign, four at a time with AVX2. */
#pragma once

#include "engine/data/cells/short_numeral.h"

/* As short_numerals_parse(), but it adds to the tally, and stops at the first four cells that are not all of that
 * kind. On a processor with no AVX2 it reads none. */
int word_numerals_parse(const Span *cells, int count, char mark, double *values, NumeralCounts *tally);
