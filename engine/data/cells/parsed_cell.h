/* One cell, parsed on its own: what it could be, before its column's type and conventions are known. */
#pragma once

#include "engine/data/cells/date.h"
#include "engine/data/cells/duration.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/cells/tensor_cell.h"

typedef enum {
    CELL_MISSING,
    CELL_PLACEHOLDER, /* "None" or "-": missing among numbers and dates, but a level in a category */
    CELL_NUMBER,
    CELL_INFINITE,
    CELL_DATE,
    CELL_DURATION,
    CELL_BOOLEAN,
    CELL_WORDS,  /* any other text */
    CELL_TENSOR, /* a JSON array or object, which may yet turn out to be no tensor */
    CELL_KIND_COUNT,
} CellKind;

static inline bool cell_kind_is_value(CellKind kind) {
    return kind == CELL_NUMBER || kind == CELL_DATE || kind == CELL_DURATION;
}

/* The pairs of words that spell a boolean, each with a bit of its own. */
enum { PAIR_TRUE_FALSE = 1, PAIR_YES_NO = 2, PAIR_Y_N = 4, PAIR_T_F = 8, PAIR_ON_OFF = 16 };

typedef struct {
    CellKind kind;
    Span text; /* as it was given; empty for a tensor, and for a number that was not given as text */
    union {    /* by kind */
        Numeral numeral;
        Date date;
        Duration duration;
        struct {
            bool truth;
            unsigned pair;
        };
        const TensorCell *tensor;
    };
} ParsedCell;

/* `missing` lists the spellings of a missing value, between commas; NULL stands for the usual ones. */
void cell_from_text(ParsedCell *cell, Span text, const char *missing);
void cell_from_number(ParsedCell *cell, double number, const char *missing);
/* If the cell's text is a date like 24/03/15, makes it a day of 2024. Other cells stay as they are. */
void cell_reparse_year_first(ParsedCell *cell);
/* The cell, shortened for a message. */
Excerpt cell_excerpt(const ParsedCell *cell);
