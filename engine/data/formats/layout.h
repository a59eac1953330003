/* Where a table starts among the first rows of a file: titles, perhaps a header, perhaps units, and then the data. */
#pragma once

#include "engine/data/formats/sample.h"

typedef struct {
    int header;     /* an index into the sample's rows, or -1 */
    int first_data; /* the sample's row count if the data starts after it */
} Layout;

/* The sample has at least one row. */
Layout layout_find(Import *import, const Sample *sample);
