/* The labels that each row of a dataset has, in a multilabel task. */
#pragma once

#include "engine/prepare/labels.h"

/* The items of one cell, in a column of lists or a tensor; NULL if it is missing, or is no list of this form. */
json_t *label_set_of_cell(const LabelForm *form, const Column *column, int64_t row);

static inline bool label_set_is_missing(const LabelForm *form, const Column *column, int64_t row) {
    return column->codes && column->codes[row] < 0 && !form->separator;
}

static inline bool label_is_flag(const json_t *item) {
    double number = json_is_number(item) ? json_number_value(item) : NAN;
    return json_is_boolean(item) || number == 0 || number == 1;
}

/* Fills labels->values, and counts the rows that are of no use. */
bool label_sets_read(Labels *labels, const Target *target, const Dataset *dataset, Error *error);
