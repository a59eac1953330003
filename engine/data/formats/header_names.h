/* Names the columns under a header of several rows, such as groups over years over "low" and "high". */
#pragma once

#include "engine/data/formats/sample.h"

/* Rows of the sample. */
typedef struct {
    int first, last;
    int main; /* the one that names most columns */
} HeaderRows;

/* Adds the rows around `main` that name a column which it leaves blank, or that tell its repeated names apart. */
HeaderRows header_rows_around(const RowSample *sample, int main, Arena *arena);
/* A row with a name for each column: that of the main row if it will do alone, and otherwise all, from the top down. */
SampleRow header_rows_join(const RowSample *sample, HeaderRows rows, Arena *arena);
