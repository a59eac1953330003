/* What formats/arrow.c asks of the Arrow module, which has Apache Arrow decode a file, and hands over its columns as
 * runs of numbers, dates, texts and tensors. No other part of traind sees Arrow. */
#pragma once

#include "engine/base/shape.h"
#include "engine/data/span.h"

#define ARROW_MODULE_SYMBOL "TRAIND_ARROW"

enum { ARROW_MODULE_VERSION = 2 };

typedef enum { ARROW_PARQUET, ARROW_IPC_FILE, ARROW_IPC_STREAM } ArrowFormat;

typedef enum {
    ARROW_SCALARS,    /* numbers, dates, booleans or texts */
    ARROW_DICTIONARY, /* texts that the file declares to be a set of choices */
    ARROW_BYTES,      /* which come as texts, but need not be UTF-8 */
    ARROW_LISTS,      /* of numbers, at any depth, which come as tensors */
    ARROW_ID_LISTS,   /* the same, where they are flat lists of integers */
    ARROW_TEXT_LISTS, /* which come as the texts of JSON arrays */
    ARROW_UNREAD,     /* structs, maps, other lists, unions and intervals */
} ArrowKind;

typedef struct {
    Span name;
    ArrowKind kind;
    const char *type; /* as Arrow spells it */
    const char *zone; /* of timestamps: Europe/Paris or +05:30; otherwise empty */
} ArrowField;

/* Gets a column's cells in order. NaN and an empty text are missing. Threads call it for different columns at once. */
typedef struct {
    void (*numbers)(void *column, const double *numbers, int count);
    /* Seconds since 1970 in UTC. Those outside the years 1 to 9999 are infinite. */
    void (*dates)(void *column, const double *seconds, int count);
    /* Padded as batcher.h asks. Booleans and whole numbers that a double would round come as texts too. */
    void (*texts)(void *column, const Span *texts, int count);
    /* One row. `shape` is NULL if it is missing and [0] if it is empty; its rank is -1 if the inner lists differ in
     * length. */
    void (*tensor)(void *column, const Shape *shape, double *elements);
    bool skips_elements; /* `tensor` needs only the shape */
} ArrowSink;

typedef enum { ARROW_SOUND, ARROW_BROKEN, ARROW_TOO_LARGE } ArrowFault;

/* The module keeps it up to date. After a fault, only `close` may be called. */
typedef struct {
    const ArrowField *fields;
    int field_count;
    int64_t declared_rows; /* 0 unless the file tells them ahead */

    int64_t unpacked; /* since the last rewind: what was decompressed, a byte for each value, and each text's bytes */
    int64_t passed_bytes; /* the start of the file, which the rows to come do not need */
    double progress;      /* the share of the rows that have been selected, or an estimate of it */

    ArrowFault fault;
    char detail[256];
} ArrowTable;

typedef struct {
    int version;
    /* The bytes must outlast the table. The limit is on `unpacked`, and on the memory that Arrow may take. */
    ArrowTable *(*open)(Span bytes, ArrowFormat format, int64_t unpacked_limit);
    void (*rewind)(ArrowTable *table);
    /* Selects the next rows, and returns how many: at most `most`, and 0 at the end and after a fault. */
    int64_t (*select)(ArrowTable *table, int64_t most);
    /* Gives the selected rows to the sink, for each field whose entry in `columns` is not NULL. A field that is once
     * passed over cannot be read again before a rewind. */
    void (*read)(ArrowTable *table, const ArrowSink *sink, void *const *columns);
    void (*close)(ArrowTable *table);
} ArrowModule;
