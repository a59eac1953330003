/* The options with which a user overrides what the readers would detect; docs/data.md lists them. Texts are borrowed
 * from the JSON. One that was not given is NULL, 0 or UNKNOWN. */
#pragma once

#include "engine/base/arena.h"
#include "engine/data/column_schema.h"

enum {
    DELIMITER_SPACES = ' ', /* any run of spaces and tabs */
    DELIMITER_NONE = '\n',  /* a line is one cell */
    QUOTE_NONE = '\n',
};

typedef enum { HEADER_UNKNOWN, HEADER_PRESENT, HEADER_ABSENT } HeaderChoice;

/* One item of types=. */
typedef struct {
    Span name;
    ColumnType type;
    bool is_used; /* a column has matched it */
} TypeOverride;

typedef struct {
    const char *format, *encoding, *missing, *sheet, *member;
    char delimiter, quote;
    HeaderChoice header;
    int64_t skipped_lines;
    bool has_skip;
    bool keeps_all_rows; /* even those that look like totals and notes */
    DecimalMark decimal;
    DateOrder date_order;
    bool is_year_first;
    int picture_height, picture_width;
    TypeOverride *types;
    int type_count;
} ReadOptions;

/* `texts` is an object, such as a request's query, or NULL. Keys that are not options are ignored. */
bool options_decode(ReadOptions *options, const json_t *texts, Arena *arena, Error *error);
