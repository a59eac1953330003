/* The fast path for the commonest cell of a large file, a "short numeral": up to 19 digits, with perhaps a minus before
 * them and one decimal mark among them. It gives the same values as numeral.h. */
#pragma once

#include "engine/data/column_schema.h"

/* What a ColumnProfile needs to know about a run of short numerals. */
typedef struct {
    int fractions;         /* cells with a decimal mark */
    int ambiguous;         /* of those, the ones like 1.234, whose mark could also separate thousands */
    int digit_cells;       /* cells with neither mark nor sign */
    int bits;              /* of those, the 0s and 1s */
    unsigned digit_counts; /* a bit for each length that those have */
    int padded;            /* cells like 007 and 007.2 */
    uint64_t endings;      /* a bit for each numeral_ending() of the fractions */
} NumeralCounts;

/* Parses cells into `values` until one is not a short numeral, and returns how many it parsed. It may read
 * CELL_PADDING bytes past the end of each. */
int short_numerals_parse(const Span *cells, int count, DecimalMark mark, double *values, NumeralCounts *tally);
