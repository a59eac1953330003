/* Telling copies of a row from rows that only happen to agree, as they do in a table of a few categories. */
#pragma once

#include "engine/base/rows.h"
#include "engine/data/dataset.h"
#include "engine/spec/spec.h"

/* The cells by which rows are compared. A column that the dataset lacks counts as missing in every row. */
typedef struct {
    const Dataset *dataset;
    Names features, targets;
    RowSet rows;
} ComparedRows;

/* A 64-bit hash of each row's values, which does not depend on the order of the rows, the columns or a category's
 * levels. Fingerprints are stored, so the function must never change. */
void fingerprint_rows(ComparedRows compared, uint64_t *fingerprints);

/* The probabilities that two rows agree in every column. */
typedef struct {
    double observed;
    double by_chance; /* as the columns' values would have it if no row were a copy */
    double pairs;     /* that agreed, in the sample on which the two rest */
} Agreement;

/* It reads a bounded sample of the rows. Where none of those agree, all three are 0. */
Agreement agreement_measure(ComparedRows compared);

/* Whether rows repeat far more often than chance explains. */
bool agreement_shows_copies(Agreement agreement);
/* Whether a row that has the fingerprint of one of so many others is most likely that same row. */
bool agreement_identifies_rows(Agreement agreement, int64_t others);

/* The share of some rows that have a match among others, from samples of both; 0 where chance explains the matches. */
double overlap_measure(ComparedRows some, ComparedRows others);

/* For qsort and bsearch. */
int compare_fingerprints(const void *left, const void *right);
