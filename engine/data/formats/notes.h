/* Finds the footnotes and headings that stand among a table's rows, with empty cells after them. A row is one only if
 * it is unlike the others: it has words where they have numbers or dates, or a sentence where they have labels. */
#pragma once

#include "engine/data/formats/splitter.h"
#include "engine/data/formats/totals.h"

typedef struct NoteFinder NoteFinder;

/* `is_valued` tells for each column whether it holds numbers, dates or durations, and `is_text` whether a model reads
 * it as text. The finder borrows both. */
NoteFinder *note_finder_new(int width, const bool *is_valued, const bool *is_text, Arena *arena);
/* Takes the rows in order. `follows_gap` says that an empty or a skipped line is above this one. */
void note_finder_add(NoteFinder *finder, const Splitter *row, bool follows_gap);
/* The notes, in order. Most must follow the table's last row, so those are found only if all rows were added. */
Lines note_finder_finish(const NoteFinder *finder, bool is_whole);
/* Whether this row would be a note if it came after those that were added. */
bool note_finder_suspects(const NoteFinder *finder, const Splitter *row, bool follows_gap);
