#pragma once

#include "engine/base/arena.h"
#include "engine/base/rows.h"
#include "engine/data/dataset.h"

/* A column of just these rows, whose values are in the arena. It borrows the rest, such as the texts, and keeps the
 * statistics of all the rows. After an error it is of no use. The folder may be NULL; see arena_scratch. */
Column column_reorder(const Column *column, RowSet rows, Arena *arena, const char *scratch_folder, Error *error);
