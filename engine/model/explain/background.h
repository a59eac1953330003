/* The rows that an explanation compares a row with. They are made up from what the model's file says of each column
 * alone, such as its deciles, so no training row is stored or shown. */
#pragma once

#include "engine/model/model.h"

typedef struct {
    const char *name;
    ColumnType type;
    Shape shape;
    bool is_sparse, has_words;
    double *numbers;    /* by row: a number, a date, or what a tensor is filled with; NaN for a missing one */
    NumberList means;   /* what a tensor is filled with instead, over and over, if the model has them */
    const char **texts; /* by row: a category's level; NULL for a missing one, and for every text */
} BackgroundColumn;

typedef struct {
    BackgroundColumn *columns; /* all that any member reads */
    int column_count;
    NameMap index_by_name;
    int64_t rows;
} Background;

/* With its columns, and no rows yet. */
Background background_open(const Model *model, Arena *arena);
/* Each column's values are spread evenly over its distribution, in an order of its own: a Latin hypercube. */
void background_draw(Background *background, const Model *model, int64_t rows, Arena *arena);
