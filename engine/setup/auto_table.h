/* The auto model for a table: a few candidates, each a network that bets on another kind of data. */
#pragma once

#include "engine/setup/defaults.h"

/* What a table has, as far as the rules go by it. */
typedef struct {
    int64_t rows;
    int64_t numbers;         /* that have more than two values, and dates */
    int64_t rare_categories; /* whose usual level has too few rows to learn from */
    int64_t levels;          /* of all the categories */
    int64_t texts, features;
    bool stops_early;
} Census;

/* How a candidate reads the columns. */
typedef struct {
    bool has_bins;
    bool is_for_text; /* else a text is one column among others, and gives only its commonest words */
} Reading;

/* In auto_encodings.c. */
Census census_take(const Setup *setup);
/* For each number; 0 if the table is too wide or too long to afford any. */
int64_t census_bins(Census census);
/* Adds an encoding for each feature that the spec gives none. */
void setup_choose_encodings(Setup *setup, Census census, Reading reading);
