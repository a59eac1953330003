/* Converts a column's parsed cells to the values that its schema calls for, and appends them to its ColumnBuilder. */
#pragma once

#include "engine/data/cells/dictionary.h"
#include "engine/data/cells/profile.h"

typedef struct {
    Import *import;
    ColumnBuilder *builder;
    const char *unit; /* "line" or "row", for messages */
    ColumnHint hint;
    Dictionary dictionary; /* for a category or a text */
    bool has_local_times;  /* a datetime column writes PART_LOCAL_TIMES too */
    Buffer label;          /* scratch space for a label whose spelling must change */
    Occurrences rejected;  /* cells that do not fit the schema */
    Shape rejected_shape;  /* of the first such cell in a tensor column; its rank is -1 if it is no array of numbers */
} ColumnWriter;

void writer_init(ColumnWriter *writer, Import *import, ColumnBuilder *builder, const char *unit);
/* Drops what was written, and starts again with this schema. */
void writer_restart(ColumnWriter *writer, const ColumnSchema *schema);
/* Appends one row. The cell must already be in the profile. */
void writer_add(ColumnWriter *writer, const ParsedCell *cell, const ColumnProfile *profile, int64_t place);
/* Changes to this schema and returns true, if it would have given the same values for the cells in the profile. */
bool writer_adopt(ColumnWriter *writer, const ColumnSchema *schema, const ColumnProfile *profile);
/* After the last row: decides between category and text, and adds the column's warnings or sets an error. */
void writer_finish(ColumnWriter *writer, const ColumnProfile *profile);
void writer_free(ColumnWriter *writer);
