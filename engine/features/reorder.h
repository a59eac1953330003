#pragma once

#include "engine/base/files.h"
#include "engine/base/rows.h"
#include "engine/data/dataset.h"

/* A column of just these rows, whose values are in `room`. It borrows the rest, such as the texts, and keeps the
 * statistics of all the rows. After an error it is of no use. The folder may be NULL; see files.h. */
Column column_reorder(const Column *column, RowSet rows, Mapping *room, const char *scratch_folder, Error *error);
