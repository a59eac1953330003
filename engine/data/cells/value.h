/* What one cell could be, before its column's type is known. */
#pragma once

#include "engine/data/cells/date.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/cells/tensor_cell.h"

typedef enum {
    VALUE_MISSING,
    VALUE_PLACEHOLDER, /* "None" or "-": missing among numbers and dates, but a level among words */
    VALUE_NUMBER,
    VALUE_INFINITE,
    VALUE_DATE,
    VALUE_BOOLEAN,
    VALUE_WORDS,
    VALUE_TENSOR,
    VALUE_KIND_COUNT,
} ValueKind;

/* Pairs of words for false and true, as bits. */
enum { PAIR_TRUE_FALSE = 1, PAIR_YES_NO = 2, PAIR_Y_N = 4, PAIR_T_F = 8, PAIR_ON_OFF = 16 };

typedef struct {
    ValueKind kind;
    Span text; /* as it was given; empty for a tensor, and for a number that came as one */
    union {
        Numeral numeral;
        Date date;
        struct {
            bool truth;
            unsigned pair;
        };
        const TensorCell *tensor;
    };
} Value;

/* `missing` lists the spellings of a missing value between commas; NULL stands for the usual ones. */
void value_from_text(Value *value, Span text, const char *missing);
/* Reads a value that came from a text again, if it is a date like 24/03/15. */
void value_put_year_first(Value *value);
void value_from_number(Value *value, double number, const char *missing);
/* The cell, for a message. */
Excerpt value_excerpt(const Value *value);
