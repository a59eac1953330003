/* Finds where a table starts. Above its data, a file may have titles, then a header, and then a row of units. */
#pragma once

#include "engine/data/formats/header_names.h"

typedef struct {
    HeaderRows rows; /* all -1 if there is no header */
    SampleRow names; /* those rows as one */
    int first_data;  /* the sample's number of rows if the data starts after the sample */
} HeaderPosition;

/* The sample must have at least one row. */
HeaderPosition header_find(Import *import, const RowSample *sample);
