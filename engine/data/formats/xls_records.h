/* The stream of an .xls workbook is a list of records, in the format that [MS-XLS] calls BIFF. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

typedef struct {
    Import *import;
    bool is_unicode;    /* as since Excel 97 */
    char code_page[16]; /* of the texts otherwise, as iconv names it */
    int type;           /* of the current record */
    Span fields;        /* what is left of it */
    Span rest;          /* of the stream */
    Buffer units;
    Blob text;
} Records;

/* Goes to the next record. False after an error, which the end of the stream is too. */
bool records_next(Records *records);
/* These take the next field, also from a record that continues the current one. Past the end they set the error. */
uint64_t records_take(Records *records, int bytes);
void records_skip(Records *records, int64_t bytes);
/* A text after its length, which has one or two bytes. It is in UTF-8 with a NUL, and lasts until the next one. */
Span records_take_text(Records *records, int length_bytes);
void records_free(Records *records);
