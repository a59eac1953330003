/* Builds a data frame, which is a set of typed columns, from rows of cells. Every reader of tables feeds one.
 *
 * A column's type depends on all its rows, yet most files are parsed only once:
 *   1. A scan of the first rows gives each column a provisional schema.
 *   2. A scan of all rows writes them by that schema, and profiles them (profile.h) on the way.
 *   3. Only if a column's full profile calls for another schema is it written again, in a further scan.
 * So a reader must be able to go through its rows several times. */
#pragma once

#include "engine/data/cells/batcher.h"
#include "engine/data/cells/tensor_cell.h"
#include "engine/data/cells/zone.h"
#include "engine/data/import.h"

typedef struct FrameBuilder FrameBuilder;

/* A reader's scan: it puts its rows, from the first, until they end or frame_end_row() returns false. */
typedef void RowScan(FrameBuilder *frame, void *reader);

/* Messages say where a row is by a `place`, which is a number, and this `unit`, such as "line" or "row".
 * `has_semicolons` says that those delimit the file's cells, which suggests decimal commas and day-first dates. */
FrameBuilder *frame_builder_new(Import *import, const char *unit, bool has_semicolons);
/* Runs the scans, adds the warnings about each column, and sets the import's number of rows. */
bool frame_fill(FrameBuilder *frame, RowScan *scan, void *reader);
/* The number of rows in the first scan. */
int64_t frame_sample_rows(int columns);
/* For a reader that finds, at the end of its first scan of all rows, that some were no data: it is scanned again. */
void frame_discard_scan(FrameBuilder *frame);
void frame_builder_free(FrameBuilder *frame);

/* Returns the column's index, or -1 after an error. During a scan, the new column is missing in the earlier rows. */
int frame_add_column(FrameBuilder *frame, Span name);
/* For a file with no header: records that this is its column `position`, from 1, of `width`. */
void frame_set_position(FrameBuilder *frame, int column, int position, int width);
ColumnBuilder *frame_column_builder(const FrameBuilder *frame, int column);
/* Makes it a category in which even "NA" is a level, unless the user or the model has given it a type. */
void frame_expect_labels(FrameBuilder *frame, int column);
/* Its numbers are seconds, so a model of it will also take 1:05:07. */
void frame_expect_durations(FrameBuilder *frame, int column, DurationForm form);

/* To put a row: begin it, put at most one cell in each column, and end it. The other columns get a missing value. */
void frame_begin_row(FrameBuilder *frame, int64_t place);
void frame_put_text(FrameBuilder *frame, int index, Span text);
void frame_put_number(FrameBuilder *frame, int index, double number);
/* For a JSON null, boolean, number or string. */
void frame_put_json(FrameBuilder *frame, int index, const JsonToken *token);
/* For a JSON array or object. One that is no tensor is kept as its text. */
void frame_put_container(FrameBuilder *frame, int index, const TensorCell *cell);
bool frame_end_row(FrameBuilder *frame);

/* Adds a reader's next row to the batch. False at the end, and after an error. Calls come from several threads, but
 * never two at once. */
typedef bool RowReader(FrameBuilder *frame, void *reader, CellBatch *batch);

/* What a RowScan calls instead of putting cells one by one, if they are all texts and all columns have been added. It
 * is several times as fast, and uses several threads. */
void frame_scan_batches(FrameBuilder *frame, RowReader *read, void *reader);
/* Refuses a cell that is too long. A RowReader calls it for each cell that may be. */
bool frame_check_cell(FrameBuilder *frame, int column, int64_t place, Span text);

/* For a RowScan that has its cells column by column: it puts the same number of rows, at most frame_rows_wanted(), in
 * each column that is not final, and then ends them. Threads may fill different columns at once. A row's place is its
 * number. NaN, an empty text and a NULL tensor are missing. Texts must be padded (batcher.h), and not too long. */
int64_t frame_rows_wanted(const FrameBuilder *frame);
bool frame_is_sampling(const FrameBuilder *frame);
/* Refuses a table whose cells are nearly all absent, if it would be too large with so many more rows. */
bool frame_check_density(const FrameBuilder *frame, int64_t more_rows);
bool frame_is_final(const FrameBuilder *frame, int column);
void frame_append_numbers(FrameBuilder *frame, int index, const double *numbers, int count);
/* Seconds since 1970 in UTC, which the clocks of `zone` showed. With NULL they have no zone. */
void frame_append_dates(FrameBuilder *frame, int index, const double *seconds, int count, const Zone *zone);
void frame_append_texts(FrameBuilder *frame, int index, const Span *texts, int count);
void frame_append_tensor(FrameBuilder *frame, int index, const TensorCell *cell);
void frame_append_container(FrameBuilder *frame, int index, const TensorCell *cell);
void frame_append_missing(FrameBuilder *frame, int index, int count);
/* Call it before appending cells that JSON gave as strings, numbers or booleans. */
void frame_count_json(FrameBuilder *frame, int index, int count, bool are_strings, bool are_long_integers);
bool frame_end_rows(FrameBuilder *frame, int64_t count);
