/* Type inference. A ColumnProfile counts the kinds of cell that a column holds, and its schema is decided from that. */
#pragma once

#include "engine/data/cells/parsed_cell.h"
#include "engine/data/cells/short_numeral.h"
#include "engine/data/import.h"

/* How many cells were of some sort, with the first of them and its line or row, for a warning to quote. */
typedef struct {
    int64_t count, place;
    Excerpt example;
} Occurrences;

static inline void occurrences_add(Occurrences *occurrences, const ParsedCell *cell, int64_t place) {
    if (occurrences->count++ > 0) return;
    occurrences->place = place;
    occurrences->example = cell_excerpt(cell);
}

/* The evidence for each of two conventions, which are DecimalMarks or DateOrders. */
typedef struct {
    int64_t only[2];    /* cells that fit only that one: 0,5 or 13/02/2024 */
    Occurrences either; /* cells that fit both, with different values: 1,234 or 01/02/2024 */
} Votes;

typedef struct {
    bool has_semicolons; /* the only field to set; see frame_builder_new() */

    Occurrences kinds[CELL_KIND_COUNT];

    /* numbers */
    Votes marks;
    Occurrences percents;
    uint32_t currencies;             /* a bit for each Numeral.currency */
    int64_t digit_cells;             /* nothing but digits */
    int64_t bits;                    /* of those, the 0s and 1s */
    uint64_t digit_counts;           /* a bit for each length that those have */
    int64_t codes;                   /* cells that a number would not keep, such as 007 */
    uint64_t endings;                /* a bit for each numeral_ending() */
    Excerpt dotted_code;             /* a cell that shows them to be codes, once codes.h has found one */
    int64_t json_texts, json_others; /* cells that JSON gave as strings, and as numbers or booleans */

    /* durations */
    unsigned duration_signs; /* DURATION_ bits */
    Excerpt duration_pair;   /* the first like 12:30 */

    /* dates */
    Votes orders;
    Occurrences guessed_zones;
    bool has_dates_with_points;
    int64_t maybe_year_first; /* like 24-01-31 */
    bool starts_with_zone;    /* the first has one, if only UTC */
    Range offsets;            /* from UTC, of the times that have one other than 0 */
    double latest_time;       /* of those, */
    int latest_offset;        /* and its offset */
    Range short_years;        /* of the cells like Jan-19, which could also be days */
    unsigned month_names;     /* a bit for each month among those */
    Range fiscal_years;       /* of the cells like 2010-11, be they dates or words */

    /* booleans */
    unsigned pairs;                 /* the PAIR_ bits of their spellings */
    char booleans[2][8];            /* the first spellings of false and true */
    Occurrences respelled_booleans; /* those that are spelled otherwise */

    /* words */
    Occurrences with_units; /* like "12 kg" */
    Occurrences spelled_na; /* "NA", which is mostly missing, but may be Namibia or North America */
    bool has_letter_pairs;  /* like FR */
    bool has_regions;       /* like EMEA */
    bool has_continents;    /* like Europe */
    bool has_america;       /* North America is spelled out, so NA is not that */
    bool has_other_words;   /* some word is no short run of capitals */

    ShapeTally tensors;
} ColumnProfile;

/* What the file's other columns agree on, for a column whose own cells leave it open. */
typedef struct {
    DecimalMark decimal;  /* may be unknown */
    DateOrder date_order; /* may be unknown */
    bool is_na_missing;   /* a column of numbers or dates has NA */
} FileConventions;

void profile_add(ColumnProfile *profile, const ParsedCell *cell, int64_t place);
/* Adds `count` cells that short_numerals_parse() has read. It adds none and returns false if one of them would be the
 * example of some Occurrences; the caller then adds them one by one. */
bool profile_add_run(ColumnProfile *profile, int count, const NumeralCounts *tally, DecimalMark mark);
/* Whether a repeat of this cell would change nothing but the count of its kind, and so need not be parsed again. */
bool profile_is_count_only(const ColumnProfile *profile, const ParsedCell *cell);

static inline int64_t profile_count(const ColumnProfile *profile, CellKind kind) {
    return profile->kinds[kind].count;
}

/* The cells that are evidence of a type: all but missing ones, placeholders and infinities. */
int64_t profile_count_informative(const ColumnProfile *profile);
/* Whether the numbers that fit both decimal marks are like 1,234, and not like 1.234. */
bool profile_ambiguity_has_comma(const ColumnProfile *profile);
/* The convention that more cells require, or -1 if no cell requires either. */
int votes_winner(const Votes *votes);
/* Whether the numbers are spelled as codes may be, like 4.1 and 4.10 or like 007.2. profile_type() then makes them
 * labels, so that codes.h can look at them, until the hint says that they are amounts. */
bool profile_may_hold_dotted_codes(const ColumnProfile *profile);
/* Whether the cells like Jan-19 are likelier to be days than months. */
bool profile_has_days_without_years(const ColumnProfile *profile);
/* Whether NA is among labels like it: pairs of capitals, or continents that lack North America. */
bool profile_may_have_na_label(const ColumnProfile *profile);
/* Whether the cells are years like 2010-11 and 2011-12. */
bool profile_has_fiscal_years(const ColumnProfile *profile);
/* An inferred category may still become text, which is stored in the same way, once its levels are known. */
ColumnType profile_type(const ColumnProfile *profile, const ColumnHint *hint);
ColumnSchema profile_decide(const ColumnProfile *profile, const ColumnHint *hint, const ReadOptions *options,
                            const FileConventions *conventions);
