/* Intervals for a regression or a count, by conformal calibration on held-out rows.
 *
 * A row's error is measured in units of its own scale, which a small model of the errors' sizes gives. The interval
 * reaches as many of those units as held the asked share of the held-out errors (normalised conformal prediction:
 * Papadopoulos et al., 2002). So the coverage holds whether or not that model is any good. */
#pragma once

#include "engine/families/family.h"

enum { MOST_CALIBRATED_TARGETS = 100 };

/* A count's low end that is under this becomes 0. It would shut out the commonest count by a hair. */
#define NEARLY_NO_COUNT 0.5

/* A factor of the scale, which depends on one input. That falls in a bin by `edges` or by `levels`; the last bin is for
 * a missing value and for any other level. */
typedef struct {
    const char *column; /* NULL for the prediction itself */
    NumberList edges;   /* ascending; a value that equals one is in the bin above it */
    Names levels;
    NumberList logs; /* of the factor, by bin */
} ScaleTerm;

typedef LIST_OF(const ScaleTerm *) ScaleTerms;

/* That of one target. */
typedef struct {
    ScaleTerms terms;
    double below, above;           /* the usual errors on each side, in units of the scale */
    NumberList coverages, reaches; /* both ascending: so many usual errors give that coverage */
    bool is_never_negative;
} Calibration;

typedef struct {
    int64_t rows;
    LIST_OF(const Calibration *) targets;
    NumberList growth; /* in a forecast, whose steps share their target's calibration: each step's factor */
} Intervals;

/* As a model file keeps them. Reading gives NULL, with a mistake, for a record that makes no sense. */
json_t *intervals_to_record(const Intervals *intervals);
const Intervals *intervals_from_record(const json_t *record, const Target *target, Arena *arena, json_t *mistakes);

/* The highest that its rows support, to three places. */
double intervals_max_coverage(const Intervals *intervals);

/* The scale before its terms: a count's is Poisson's, and a model that gives deviations has those. */
double intervals_base_scale(const Link *link, const double *outputs, double value, int64_t target);

/* A term at work on a dataset. */
typedef struct {
    const ScaleTerm *term;
    const Column *column; /* NULL if the dataset lacks it */
    LabelIndex levels;
} TermReader;

TermReader term_reader_open(const ScaleTerm *term, const Dataset *dataset, Arena *arena);
int64_t term_reader_bin(const TermReader *reader, int64_t row, double value);

static inline int64_t term_bin_count(const ScaleTerm *term) {
    return term->levels.items ? term->levels.count + 1 : term->edges.count + 2;
}

/* Intervals of one coverage, for the rows of a dataset. */
typedef struct IntervalReader IntervalReader;

/* ERROR_INVALID if `intervals` is NULL, or rests on too few rows for that coverage. It lives in the arena. */
IntervalReader *intervals_open(const Intervals *intervals, const Link *link, double coverage, const Dataset *dataset,
                               Arena *arena, Error *error);

typedef struct {
    double low, high;
} PredictionInterval;

/* Around a row's value for one of the targets. */
PredictionInterval intervals_get(const IntervalReader *reader, int64_t row, const double *outputs, double value,
                                 int64_t target);
/* The same for one of a forecast's values from an origin. Its scale is the series' recent change, and the terms read
 * the value as a multiple of the series' recent magnitude. */
PredictionInterval intervals_get_step(const IntervalReader *reader, const Series *series, int64_t origin, int64_t index,
                                      double value);

/* calibration.c */

/* What a model that had not seen a row made of one of its targets. */
typedef struct {
    double value, error; /* the actual value is their sum */
    double scale;        /* see intervals_base_scale */
    double weight;       /* above 0 */
    uint64_t unit;       /* is the same for rows that are not independent */
} Residual;

typedef struct {
    const Dataset *dataset;
    Names features;
    RowSet rows; /* at least one */
    const Residual *items;
    bool are_counts;
} Residuals;

/* It lives in the arena, and leaves `is_never_negative` to the caller. */
Calibration *calibration_fit(Residuals residuals, Arena *arena);
