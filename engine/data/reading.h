/* How a column's cells were turned into values. It is stored with the column and, as its schema, travels with a
 * model, so that a few rows sent later are read the way that all the training rows were. */
#pragma once

#include "engine/data/dataset.h"
#include "engine/data/span.h"

/* The two conventions that the same cell can be read in. Each indexes an array of the two results. */
typedef enum { MARK_UNKNOWN = -1, MARK_POINT, MARK_COMMA } DecimalMark;
typedef enum { ORDER_UNKNOWN = -1, ORDER_MONTH_FIRST, ORDER_DAY_FIRST } DateOrder;

typedef struct {
    ColumnType type;
    const char *missing;  /* the `missing` option, borrowed; NULL for the usual spellings */
    const char *encoding; /* borrowed; what the file was detected to be in, unless Unicode or Windows-1252 */
    int position, width;  /* in a file with no header: its place, from 1, among so many columns */

    bool counts_from_zero; /* its LIBSVM file had an index 0 */

    /* number, datetime */
    DecimalMark decimal;
    DateOrder date_order;
    bool is_year_first; /* where the year has two digits; `date_order` is then for the dates that end in four */
    bool is_percent;
    bool is_guessed; /* the cells allowed both conventions, and they give other values */

    /* category */
    char booleans[2][8];    /* the levels that false and true stand for, if it is that kind of column */
    int digits;             /* whole numbers are padded with zeros to this length: 02134 */
    bool ends_in_point_nil; /* whole numbers are written 2.0 */
    bool keeps_numerals;    /* both 7 and 8.0 are levels, so neither spelling is changed */

    /* tensor */
    Shape shape;
    ElementType element;
    bool is_sparse;
} Reading;

static inline Reading reading_of_type(ColumnType type) {
    return (Reading){.type = type, .decimal = MARK_UNKNOWN, .date_order = ORDER_UNKNOWN};
}

json_t *reading_to_json(const Reading *reading, const char *name);
/* False if it is not a column's schema. The reading borrows from the JSON. */
bool reading_from_json(const json_t *entry, Reading *reading);
/* Whether a stored column already holds what reading it the wanted way would give. */
bool reading_agrees(const Reading *stored, const Reading *wanted);

bool column_type_from_name(Span name, ColumnType *type);
