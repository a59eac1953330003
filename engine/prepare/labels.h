/* What a dataset's rows say of a target. */
#pragma once

#include "engine/base/rows.h"
#include "engine/prepare/target.h"

#include <math.h>

/* For every row of a dataset. */
typedef struct {
    double *values;  /* `width` for each row: a class's index, flags, standardised values or a count; NaN first if
                        unusable */
    double *weights; /* NULL if all are 1 */
    double *offsets; /* log exposure; NULL if there is none */
    int64_t missing, unknown;    /* rows with no target, and with a class that the model lacks */
    const struct Series *series; /* NULL unless they are a forecast's */
    int weight_exponent;         /* the weights are the data's over this power of two */
} Labels;

/* Absent weight and exposure columns are all 1. The folder may be NULL; see arena_scratch. */
bool labels_read(Labels *labels, const Target *target, const Dataset *dataset, Arena *arena, const char *scratch_folder,
                 Error *error);
/* The target's column with this index; NULL, with an error, if the dataset lacks it. */
const Column *labels_find_column(const Target *target, const Dataset *dataset, int64_t index, Error *error);
/* Warns of the rows that are left out. `whose` is "" or, say, "validation ". */
void labels_report_unusable(const Labels *labels, const char *whose, json_t *warnings);

static inline bool labels_has_row(const Labels *labels, const Target *target, int64_t row) {
    return !isnan(labels->values[row * target->width]);
}

static inline double labels_weight(const Labels *labels, int64_t row) {
    return labels->weights ? labels->weights[row] : 1;
}

static inline double labels_offset(const Labels *labels, int64_t row) {
    return labels->offsets ? labels->offsets[row] : 0;
}

/* The weighted mean of these rows' labels, for each unit of exposure: `width` numbers. With `by_class`, each class's
 * share instead. */
void labels_average(const Labels *labels, const Target *target, RowSet rows, bool by_class, double *means);

/* Adds to `labels` the column's values that `seen` lacks, and counts their rows there, by text. It gives up
 * beyond `most`. */
void labels_collect(const Dataset *dataset, const Column *column, int64_t most, NameMap *seen, Arena *arena,
                    json_t *labels);

/* Only their ratios count, so they are brought near 1, where float32 holds them. A power of two changes no digit.
 * Returns its exponent. */
int weights_rescale(double *weights, int64_t count);
