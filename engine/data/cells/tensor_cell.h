/* A cell that is a JSON array or object. It is a tensor if it is nested arrays of numbers and nulls, all of one shape.
 * An object {"index": number} is a row of a sparse tensor. */
#pragma once

#include "engine/data/import.h"
#include "engine/data/json_scanner.h"

typedef struct {
    Span json; /* its text, borrowed from the source */
    bool is_object;
    bool is_tensor;
    Shape shape;    /* of an array, going by its first items */
    Buffer numbers; /* doubles: an array's elements, with NaN for null, or an object's pairs of index and value */

    int depth;                      /* of its opening bracket */
    int64_t counts[SHAPE_MAX_RANK]; /* of the items so far in each array that is open */
} TensorCell;

/* Starts a zeroed or used cell anew from its opening bracket. The caller frees `numbers` after the last use. */
void tensor_cell_begin(TensorCell *cell, const JsonToken *bracket);
/* Takes each later token. Returns true for the cell's closing bracket. */
bool tensor_cell_add(TensorCell *cell, const JsonToken *token);
/* Both at once. False unless the text is one array or object. */
bool tensor_cell_parse(TensorCell *cell, Span json);
/* Appends the cell as compact JSON, which is how it is kept in a column of labels. */
void tensor_cell_print(const TensorCell *cell, Buffer *text);

/* As a cell it is missing, except among labels, where it says that the row has none. */
#define EMPTY_LIST SPAN("[]")

/* The shapes of a column's arrays of numbers. */
typedef struct {
    Shape first;
    int64_t count, ragged; /* all of them, and those of another shape than the first */
    bool has_other_than_ids;
} ShapeTally;

void shape_tally_add(ShapeTally *tally, Shape shape, bool are_whole);
/* Whether they are lists of labels' numbers, such as [3] and [0, 14], and not a tensor with a few broken rows. */
bool shape_tally_shows_labels(const ShapeTally *tally);
bool tensor_cell_is_whole(const TensorCell *cell);

/* Appends a row of float64; a NULL cell is missing. False if the cell does not fit the column's shape. */
bool tensor_cell_write(ColumnBuilder *builder, const TensorCell *cell);

/* A row of a sparse column is written as its entries, with their indices ascending, and then its end. */
void sparse_add_entry(ColumnBuilder *builder, int32_t index, double value);
void sparse_end_row(ColumnBuilder *builder);
