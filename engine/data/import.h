/* An Import is one run of the readers: the user's options, the limits, and the columns that have been built so far.
 *
 * A reader adds a ColumnBuilder for each column, appends its values, and sets the number of rows. Readers of cells
 * leave that to cells/frame_builder.h. columnar.h then turns the import into a file or a Dataset. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/cells/raw_spellings.h"
#include "engine/data/data_limits.h"
#include "engine/data/name_index.h"
#include "engine/data/options.h"
#include "engine/data/spool.h"

#include <inttypes.h>
#include <math.h>

/* A column is stored as up to three arrays, its parts. What they hold depends on its type. */
enum { PART_VALUES = 0, PART_COUNT = 3 };          /* numbers, dates and tensors */
enum { PART_CODES = 0, PART_OFFSETS, PART_BYTES }; /* categories and texts: a code for each row, and a TextList */
enum { PART_LOCAL_TIMES = 1 };                     /* dates, beside PART_VALUES; it may be empty */
enum { PART_STARTS = 1, PART_INDICES };            /* sparse tensors, beside PART_VALUES: see SparseRows */

/* Running statistics of a column's numbers. */
typedef struct {
    int64_t count;
    double minimum, maximum, sum;
    bool has_fraction;
} Range;

/* The value must be finite. */
static inline void range_add(Range *range, double value) {
    if (range->count++ == 0) range->minimum = range->maximum = value;
    range->minimum = value < range->minimum ? value : range->minimum;
    range->maximum = value > range->maximum ? value : range->maximum;
    range->sum += value;
    if (!range->has_fraction) range->has_fraction = fabs(value) < 0x1p52 && value != (double)(int64_t)value;
}

/* A column that is still being written. */
typedef struct {
    const char *name;
    int repeats; /* how many later columns had the same name, and were given a suffix */
    ColumnSchema schema;
    Spool parts[PART_COUNT];
    int64_t missing; /* rows with no value */
    Range range;
    bool has_time_of_day;
    json_t *statistics; /* a category's or text's {distinct, top}, for the description; may be NULL */
    RawSpellings spellings;
} ColumnBuilder;

struct DecodedSchema {
    const json_t *entries; /* NULL if there are none */
    NameIndex names;
    const ColumnSchema **columns; /* by entry; NULL for one that is no column's schema */
};

typedef struct {
    ReadOptions options;
    const json_t *training_schema; /* the columns of the model that the data is for (dataset.h); NULL for an upload */
    const DecodedSchema *decoded;  /* the same */
    Error *error;
    Arena arena;
    SpoolStore store;
    int64_t source_bytes;             /* of the files as they were sent */
    int64_t unpacked, unpacked_limit; /* bytes that came out of gzip and archives */

    bool is_described;      /* the caller wants each column's statistics */
    bool is_for_prediction; /* the dataset will not be stored, so a column that the model lacks is at most echoed */
    const char *field;      /* the form field of the file that is being read, which names a bare array; may be NULL */
    bool is_field_a_name;   /* `field` comes from the file, as in an .npz, and not from the request */

    const char *format;            /* "csv", "json", ... */
    const char *detected_encoding; /* NULL for Unicode and Windows-1252, and if the user named one */
    int64_t rows;                  /* -1 until a reader has set it */
    ColumnBuilder **builders;
    int column_count;
    NameIndex names; /* of the builders */
    json_t *warnings;
    bool has_generated_names; /* the file has no names of its own, so reading it for a model may give other ones */
    bool has_pictures, has_workbook;
} Import;

/* What is known about a column before its cells are seen, from the model or from the `types` option. */
typedef struct {
    ColumnSchema schema;
    bool has_type;          /* schema.type is fixed, and need not be inferred */
    bool is_trained;        /* the model has this column, and all of `schema` is as it was in training */
    bool is_unused;         /* there is a model, and it lacks this column */
    bool is_passed_through; /* it is unused but may be echoed in a reply, so no cell may be lost by fitting a type */
    bool holds_amounts;     /* its numbers looked like codes, such as 4.1 and 4.10, but proved not to be */
} ColumnHint;

/* `folder` is for scratch files; with NULL everything stays in memory. The limits grow with `source_bytes`. A wrong
 * option sets the error, and the import must still be freed. */
Import *import_begin(const json_t *options, const json_t *schema, const char *folder, int64_t source_bytes,
                     Error *error);
/* The same, with a schema that outlives the import. */
Import *import_begin_decoded(const json_t *options, const DecodedSchema *schema, const char *folder,
                             int64_t source_bytes, Error *error);
/* Call it after the last file. It checks that there are rows and columns, and that the options were all of use. */
bool import_finish(Import *import);
void import_free(Import *import);

/* An empty name becomes column_N, and a repeated one gets a suffix. NULL after an error. */
ColumnBuilder *import_add_column(Import *import, Span name);
void import_drop_last_column(Import *import);
/* The training schema's entry whose name matches (name_index.h), or NULL. The entry at `likeliest` is tried first. */
const json_t *import_find_trained(const Import *import, Span name, size_t likeliest);
ColumnHint import_column_hint(Import *import, const char *name);
/* The name of the model's one column of this type, whose schema it also gives. NULL if it has none, or several. */
const char *import_only_trained(const Import *import, ColumnType type, ColumnSchema *schema);
/* Whether the data is for a model that learnt from what release 1.0.0 had read. */
bool import_is_legacy(const Import *import);
/* Fails if there are too many, or if the columns of an earlier file have another number. */
bool import_set_rows(Import *import, int64_t rows);

/* Tells how far into its file a reader has come. The pages before `place` are released, and the share that has been
 * read lets the spools foresee their final sizes. */
static inline void import_advance(Import *import, Blob *blob, const char *place) {
    double progress = (double)(place - blob->span.bytes) / (double)(blob->span.length + 1);
    atomic_store_explicit(&import->store.progress, progress, memory_order_relaxed);
    if (import->store.is_durable)
        blob_evict(blob, place);
    else
        blob_release(blob, place);
}

/* Counts bytes that come out of gzip or an archive. False once they pass their limit. */
bool import_count_unpacked(Import *import, int64_t bytes);

void import_warn(Import *import, const char *code, const char *format, ...) PRINTF_LIKE(3);
/* Both set the import's error and return false: for a file that is wrong, and for one that is past a limit. */
#define import_refuse(import, code, ...) error_set((import)->error, ERROR_INVALID, code, __VA_ARGS__)
#define import_refuse_size(import, code, ...) error_set((import)->error, ERROR_TOO_LARGE, code, __VA_ARGS__)

/* Appends one row of a number or datetime column. NaN is a missing value. */
static inline void column_builder_add_number(ColumnBuilder *builder, double value) {
    if (isnan(value))
        builder->missing++;
    else
        range_add(&builder->range, value);
    spool_append(&builder->parts[PART_VALUES], &value, sizeof value);
}

/* The same for one or more rows, all finite. */
void column_builder_add_numbers(ColumnBuilder *builder, const double *values, int64_t count, bool may_have_fractions);
/* Appends elements of a uint8 tensor. */
void column_builder_add_bytes(ColumnBuilder *builder, const uint8_t *bytes, int64_t count);
/* Drops the values, and keeps the name and the schema. */
void column_builder_clear(ColumnBuilder *builder);
/* The column as dataset.h describes it, with NULL for its arrays. */
Column column_builder_view(const ColumnBuilder *builder);
