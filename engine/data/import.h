/* One run of the readers: what the user asked for, and the columns that have been made so far.
 * A reader adds columns, fills their parts, and says how many rows it found. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/data_limits.h"
#include "engine/data/name_index.h"
#include "engine/data/options.h"
#include "engine/data/spool.h"

#include <inttypes.h>
#include <math.h>

/* The arrays behind a Column, by the kind of column. */
enum { PART_VALUES = 0, PART_COUNT = 3 };
enum { PART_CODES = 0, PART_OFFSETS, PART_BYTES };
enum { PART_STARTS = 1, PART_INDICES };

typedef struct {
    int64_t count;
    double minimum, maximum, sum;
    bool has_fraction;
} Range;

/* The value is finite. */
static inline void range_add(Range *range, double value) {
    if (range->count++ == 0) range->minimum = range->maximum = value;
    range->minimum = value < range->minimum ? value : range->minimum;
    range->maximum = value > range->maximum ? value : range->maximum;
    range->sum += value;
    if (!range->has_fraction) range->has_fraction = fabs(value) < 0x1p52 && value != (double)(int64_t)value;
}

typedef struct {
    const char *name;
    int repeats; /* of its name among later columns */
    Reading reading;
    Spool parts[PART_COUNT];
    int64_t missing;
    Range range;
    bool has_time_of_day;
    json_t *statistics; /* of labels, for the description; may be NULL */
} Draft;

typedef struct {
    Options options;
    const json_t *schema;
    NameIndex schema_names;
    Error *error;
    Arena arena;
    SpoolStore store;
    int64_t source_bytes, unpacked, unpacked_limit;

    bool is_described;    /* statistics are wanted */
    bool is_for_one_use;  /* a column that the schema lacks can then only be copied to a reply */
    const char *field;    /* of the source being read */
    bool is_field_a_name; /* it comes from the file, as in an .npz, and not from the request */

    const char *format;
    const char *detected_encoding; /* NULL for Unicode and Windows-1252, and if the user named one */
    int64_t rows;                  /* -1 until a reader knows */
    Draft **drafts;
    int draft_count;
    NameIndex names;
    json_t *warnings;
    bool has_made_up_names; /* the file gave none, so a schema may change them */
    bool has_pictures, has_workbook;
} Import;

/* What is known about a column before its cells are seen. */
typedef struct {
    Reading reading;
    bool has_type;    /* from a schema or the `types` option */
    bool is_trained;  /* from a schema, so all of the reading holds */
    bool is_unwanted; /* there is a schema, and the column is not in it */
    bool is_copied;   /* it is unwanted, and at most goes into a reply: so no cell may be lost to a type */
} Expectation;

/* `folder` is for scratch files; with NULL everything stays in memory. The limits follow from `source_bytes`. */
Import *import_begin(const json_t *options, const json_t *schema, const char *folder, int64_t source_bytes,
                     Error *error);
/* The checks that need all sources. */
bool import_finish(Import *import);
void import_free(Import *import);

/* An empty name becomes column_N and a repeated one gets a suffix. NULL past a limit. */
Draft *import_add_column(Import *import, Span name);
void import_drop_last_column(Import *import);
/* The schema's entry for this name, exact before loose, or NULL. `hint` is its likeliest place. */
const json_t *import_find_trained(const Import *import, Span name, size_t hint);
Expectation import_expectation(Import *import, const char *name);
/* Finds the schema's only column of this type. NULL if it has none, or several. */
const char *import_only_trained(const Import *import, ColumnType type, Reading *reading);
/* Fails if it is past the limit, or if earlier columns have another length. */
bool import_set_rows(Import *import, int64_t rows);
/* Says that a reader has passed all of the blob before `place`. That frees its memory, and sizes the columns. */
static inline void import_advance(Import *import, Blob *blob, const char *place) {
    double progress = (double)(place - blob->span.bytes) / (double)(blob->span.length + 1);
    atomic_store_explicit(&import->store.progress, progress, memory_order_relaxed);
    (import->store.is_durable ? blob_evict : blob_release)(blob, place);
}

/* Counts bytes that come out of gzip or an archive against their limit. */
bool import_count_unpacked(Import *import, int64_t bytes);

void import_warn(Import *import, const char *code, const char *format, ...) PRINTF_LIKE(3);
#define import_refuse(import, code, ...) error_set((import)->error, ERROR_INVALID, code, __VA_ARGS__)
#define import_refuse_size(import, code, ...) error_set((import)->error, ERROR_TOO_LARGE, code, __VA_ARGS__)

/* NaN is missing. */
static inline void draft_add_number(Draft *draft, double value) {
    if (isnan(value))
        draft->missing++;
    else
        range_add(&draft->range, value);
    spool_append(&draft->parts[PART_VALUES], &value, sizeof value);
}

/* At least one, and all finite. */
void draft_add_numbers(Draft *draft, const double *values, int64_t count, bool may_have_fractions);
void draft_add_bytes(Draft *draft, const uint8_t *bytes, int64_t count);
/* Forgets the values, and keeps the name and the reading. */
void draft_clear(Draft *draft);
/* All of a Column but its arrays. */
Column draft_column(const Draft *draft);
