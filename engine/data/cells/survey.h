/* Type inference: what a column's cells have been, and the Reading that follows from it. */
#pragma once

#include "engine/data/cells/short_numeral.h"
#include "engine/data/cells/value.h"
#include "engine/data/import.h"

/* Cells of one sort, and the first of them for a message. */
typedef struct {
    int64_t count, place;
    Excerpt example;
} Sighting;

static inline void sighting_add(Sighting *sighting, const Value *value, int64_t place) {
    if (sighting->count++ > 0) return;
    sighting->place = place;
    sighting->example = value_excerpt(value);
}

/* Which of two conventions (a DecimalMark or a DateOrder) the cells speak for. */
typedef struct {
    int64_t only[2];
    Sighting either; /* cells that give another value in each */
} Votes;

typedef struct {
    /* The only field to set: the file has semicolons between its cells, as where the comma is the decimal mark and the
     * day comes first. */
    bool is_continental;

    Sighting kinds[VALUE_KIND_COUNT];
    Votes marks, orders;
    Sighting percents, with_units, spelled_na, guessed_zones;
    uint32_t currencies;
    bool has_dates_with_points;
    int64_t maybe_year_first;

    /* how whole numbers are written */
    int64_t codes, digit_cells, bits, point_nils;
    uint64_t digit_counts; /* a bit for each length that a cell of digits has */

    unsigned pairs;
    char booleans[2][8];
    Sighting respelled_booleans;

    bool has_other_words; /* than pairs of capitals like "FR", among which "NA" may be Namibia */
    Shape shape;
    bool is_ragged;
} Survey;

/* What the file as a whole suggests, for columns whose own cells leave it open. */
typedef struct {
    DecimalMark decimal;
    DateOrder date_order;
} Customs;

void survey_add(Survey *survey, const Value *value, int64_t place);
/* The same for a run of short numerals. False if one is the first of its sort, and so is needed as an example. */
bool survey_add_run(Survey *survey, int count, const ShortTally *tally, DecimalMark mark);
/* Whether all that the value adds to the survey, were it to come again, is one to the count of its kind. */
bool survey_only_counts(const Survey *survey, const Value *value);

static inline int64_t survey_count(const Survey *survey, ValueKind kind) {
    return survey->kinds[kind].count;
}

/* The cells that count for or against a type, as placeholders and infinities do not. */
int64_t survey_count_telling(const Survey *survey);
/* Whether the numbers that can be read in two ways are like 1,234, and not like 1.234. */
bool survey_ambiguity_has_comma(const Survey *survey);
/* The convention that a column's own cells decide, or -1. */
int votes_winner(const Votes *votes);
/* A category here may still turn out to be text, which is stored in the same way. */
ColumnType survey_type(const Survey *survey, const Expectation *expectation);
Reading survey_decide(const Survey *survey, const Expectation *expectation, const Options *options,
                      const Customs *customs);
