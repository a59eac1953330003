/* A dataset: named columns of equal length, parsed once into a folder and then mapped into memory.
 *
 * The folder holds the columnar file and the bytes that were uploaded, so that they can be read again another way.
 * An open Dataset never changes, and any number of threads may read it. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/element.h"
#include "engine/base/error.h"
#include "engine/base/shape.h"

#include <jansson.h>

typedef enum { COLUMN_NUMBER, COLUMN_CATEGORY, COLUMN_TEXT, COLUMN_DATETIME, COLUMN_TENSOR } ColumnType;

/* Text i is at bytes + offsets[i]: valid UTF-8 that ends with a NUL. */
typedef struct {
    int64_t count;
    const int64_t *offsets;
    const char *bytes;
} TextList;

/* Row r holds entries starts[r] to starts[r + 1], with their indices ascending. */
typedef struct {
    const int64_t *starts;
    const int32_t *indices;
    const double *values;
} SparseRows;

typedef struct {
    const char *name;
    ColumnType type;
    int64_t missing; /* rows with no value; for a tensor, rows that hold a NaN */

    /* number, and datetime as seconds since 1970 in UTC */
    const double *numbers;   /* finite, or NaN where missing */
    double minimum, maximum; /* of a tensor's elements too; NaN if there are none */
    bool is_whole;           /* every value is an integer */
    bool has_time_of_day;    /* a datetime that is not always midnight */
    const double
        *local_times; /* a datetime's seconds since 1970 on each row's own clock; NULL if those are `numbers` */

    /* category and text */
    const int32_t *codes; /* for each row its place in `texts`, or -1 where missing */
    TextList texts;       /* a category's distinct levels, in order of appearance; a text column may repeat them */
    bool is_boolean;      /* its levels "true" and "false" are JSON's true and false */

    /* tensor */
    Shape shape;
    ElementType element;
    const void *elements; /* row-major, aligned to a cache line; NULL if the tensor is sparse */
    SparseRows sparse;
} Column;

typedef struct {
    int64_t rows;
    int column_count;
    const Column *columns;
    struct DatasetStorage *storage; /* NULL for a view of one column, which only dataset_match_column takes */
} Dataset;

/* One uploaded file. Several are joined side by side. */
typedef struct {
    const char *path;
    const char *field; /* names the column of a bare array; NULL for the default */
    const char *bytes; /* its content, if it has no path; only for dataset_read */
    int64_t length;
} DataSource;

/* A schema says how a model's columns were parsed in training: it is a JSON array of dataset_column_schema(). Given
 * one, the readers parse each column whose name matches in that same way, whatever the rows at hand would suggest. Add
 * "is_target": true to a target's entry: a file with no header may then leave that column out. A tensor comes in the
 * schema's shape, but keeps the element type of the data at hand, dense or sparse.
 *
 * Options are the overrides of POST /v1/datasets, as an object of texts: {"delimiter": ";"}. Either may be NULL.
 * Their keys are format, delimiter, quoting, header, skip, decimal, date_order, encoding, missing, types, sheet,
 * member, image_size and all_rows. Warnings and errors tell the user to pass them, so every caller must accept them
 * all. */

/* Parses the sources into `folder`, which must exist on their file system, moves them there, and syncs it all. Returns
 * the description: {format, rows, bytes, sha256, columns, warnings}. After an error the caller removes the folder.
 * A caller that hashes the sources itself adds "is_hashed": true to the options, and calls dataset_save_sha256(). */
json_t *dataset_create(const char *folder, const DataSource *sources, int source_count, const json_t *options,
                       Error *error);
bool dataset_save_sha256(const char *folder, const char *sha256, Error *error);
/* The description that dataset_create() gave, made anew from the uploaded files in `folder`, which it leaves alone. */
json_t *dataset_describe_again(const char *folder, const char *scratch_folder, Error *error);

/* Maps a stored dataset. It checks the structure, but not the checksums of the cells. */
Dataset *dataset_open(const char *folder, Error *error);
/* The same, and checks the cells too. If a column was parsed otherwise than the schema says, the uploaded files are
 * read again, into the scratch folder. The schema may be NULL. */
Dataset *dataset_open_as(const char *folder, const json_t *schema, const char *scratch_folder, Error *error);
/* Checks all that is in the folder for damage: the cells, and the uploaded bytes too. */
bool dataset_verify(const char *folder, Error *error);
/* Parses files that are not to be stored, as for a prediction. It leaves the sources alone, and leaves nothing in the
 * scratch folder. */
Dataset *dataset_read(const DataSource *sources, int source_count, const json_t *options, const json_t *schema,
                      const char *scratch_folder, Error *error);

/* The body of a request to predict or evaluate: a data file, {"rows": [{column: value}]} or {"dataset": id}. */
typedef enum { INPUT_FILE, INPUT_ROWS, INPUT_DATASET } InputKind;

typedef struct {
    InputKind kind;
    const char *rows; /* the JSON text of the array, borrowed from the body */
    size_t rows_length;
    int64_t row_count; /* at most, while the body is unchecked */
    char dataset[128];
    const char *unchecked_body; /* NULL if its syntax has been checked */
    size_t unchecked_length;
} PredictionInput;

/* Checks the syntax of a JSON body in one pass, and builds no tree. Only a data file may pass `max_json_bytes`. */
bool prediction_input_parse(const char *body, size_t length, size_t max_json_bytes, PredictionInput *input,
                            Error *error);
/* The same, but a body that starts and ends as {"rows": […]} does is left for dataset_from_input to check, which has
 * to go through it anyway. */
bool prediction_input_identify(const char *body, size_t length, size_t max_json_bytes, PredictionInput *input,
                               Error *error);
/* Whether a file that starts with these bytes is one picture. */
bool prediction_input_is_picture(const char *bytes, size_t length);

/* A schema that is decoded once, for the many requests of one model. It borrows the JSON, which may be NULL. */
typedef struct DecodedSchema DecodedSchema;
const DecodedSchema *dataset_decode_schema(const json_t *schema, Arena *arena);

/* Reads INPUT_ROWS, one row at a time. With no scratch folder it makes no system call, and fails with the code
 * "dataset_too_large" if the columns outgrow DATA_MAX_IN_MEMORY_BYTES. */
Dataset *dataset_from_input(const PredictionInput *input, const DecodedSchema *schema, const char *scratch_folder,
                            Error *error);

void dataset_close(Dataset *dataset);

/* Made-up rows, for encoders to read. It borrows the columns, lives in the arena, and has no schemas or warnings. */
const Dataset *dataset_of_columns(const Column *columns, int column_count, int64_t rows, Arena *arena);
/* A view with further columns of numbers. One that has the name of a column there, of any type, takes its place and
 * keeps its schema. The warnings, which may be NULL, join its own. It borrows the cells, and lives in the arena. */
const Dataset *dataset_with_columns(const Dataset *dataset, const Column *columns, int column_count,
                                    const json_t *warnings, Arena *arena);
/* A view with only these of its columns, in this order, and with no warnings. */
const Dataset *dataset_select_columns(const Dataset *dataset, const Column *const *columns, int column_count,
                                      Arena *arena);
/* It borrows the numbers, which are NaN where they are missing. */
Column column_of_numbers(const char *name, const double *numbers, int64_t rows);
/* Gives a column that is no tensor cells of its own, which are missing in the rows that are not kept. */
bool column_keep_rows(Column *column, const bool *is_kept, int64_t rows, Arena *arena, Error *error);

/* NULL if there is none. */
const Column *dataset_column(const Dataset *dataset, const char *name);
/* By name or, failing that, by name without case, spaces and underscores. */
const Column *dataset_match_column(const Dataset *dataset, const char *name);
/* {name, type, shape, …}, with all that is needed to read this column the same way again. */
json_t *dataset_column_schema(const Dataset *dataset, const Column *column);
/* How the file wrote the column's labels (see cells/raw_spellings.h); borrowed. NULL if that is as they are stored. */
const json_t *dataset_column_spellings(const Dataset *dataset, const Column *column);
/* Whether a stored dataset's tensors of bytes came from picture files, which can be read again at another size. */
bool dataset_has_picture_files(const Dataset *dataset);
/* The readers' warnings, as [{code, detail}]; borrowed. */
const json_t *dataset_warnings(const Dataset *dataset);
/* [{column: value}] as they were understood. The range is clamped to the rows that there are. */
json_t *dataset_rows_json(const Dataset *dataset, int64_t offset, int64_t limit);
/* One value as it was understood; null where missing. Whole numbers are JSON integers. */
json_t *dataset_cell_json(const Dataset *dataset, const Column *column, int64_t row);
/* The same for a class, which is a text if JSON gave it as one: "0" and not 0. */
json_t *dataset_label_json(const Dataset *dataset, const Column *column, int64_t row);

/* The limits on a dataset, by name. */
json_t *dataset_describe_limits(void);

const char *column_type_name(ColumnType type);

static inline const char *text_list_at(const TextList *texts, int64_t index) {
    return texts->bytes + texts->offsets[index];
}
