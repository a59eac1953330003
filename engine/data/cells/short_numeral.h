/* The commonest cell of a large file: a minus perhaps, and up to 19 digits with one mark or none among them. */
#pragma once

#include "engine/data/reading.h"

/* What a survey needs to know of a run of them. */
typedef struct {
    int fractions;         /* have the mark */
    int ambiguous;         /* of those, the ones like 1.234 */
    int point_nils;        /* and the ones like 2.0 */
    int digit_cells;       /* have neither mark nor sign */
    int padded, bits;      /* of those, the ones like 007, and the 0s and 1s */
    unsigned digit_counts; /* a bit for each length that those have */
} ShortTally;

/* Reads cells, each of which has CELL_PADDING, until one is not a short numeral. Returns how many it read. */
int short_numerals_parse(const Span *cells, int count, DecimalMark mark, double *values, ShortTally *tally);
