/* An encoder turns one column into a model's inputs: some dense, some sparse.
 *
 * All that it knows is its record, a JSON object that travels with the model: the column's name, the settings from
 * the spec, and what was learnt from the training rows. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/rows.h"
#include "engine/data/dataset.h"
#include "engine/spec/fields.h"

#include <math.h>

typedef struct Encoding Encoding;

typedef struct {
    const Encoding *encoding;
    const json_t *record;
    const char *column;
    Shape shape; /* of its dense inputs; no axes if there are none */
    int64_t dense_width, sparse_width;
    double center, spread; /* where its inputs are (value − center)/spread; else 0 and 1 */
    json_t *index_by_text; /* for an encoding with a vocabulary */
    const void *state;     /* the encoding's own, in the arena */
} Encoder;

typedef struct Fitting {
    const Column *column;
    RowSet rows;
    bool scales;                /* preprocessing.scale is "auto" */
    int64_t id_count;           /* the input_dim of an embedding that reads the column; 0 if none does */
    const struct Fitting *next; /* in a federated job, the next party's column and rows */
} Fitting;

/* An encoder at work on one dataset. */
typedef struct {
    const Encoder *encoder;
    const Column *column; /* NULL if the dataset lacks it: every value is then missing */
    const int32_t *index_by_code;
    void *scratch; /* the encoding's own */
} Binding;

/* Of a number or a datetime; NaN where it is missing. */
static inline double binding_number(const Binding *binding, int64_t row) {
    return binding->column ? binding->column->numbers[row] : NAN;
}

/* With no indices it writes each value at its place in a dense row, and with no values either it only counts. */
typedef struct {
    ElementType type;
    int32_t *indices;
    void *values;
    int64_t count;
    int64_t base; /* the encoder's first index */
} SparseWriter;

static inline void sparse_write(SparseWriter *writer, int64_t index, double value) {
    if (writer->indices) {
        writer->indices[writer->count] = (int32_t)(writer->base + index);
        element_set(writer->type, writer->values, writer->count, value);
    } else if (writer->values) {
        element_set(writer->type, writer->values, writer->base + index, value);
    }
    writer->count++;
}

struct Encoding {
    Variant variant;
    bool (*suits)(const Column *column);
    /* Adds to the record, which comes with the settings, what it learns. */
    void (*fit)(const Fitting *fitting, json_t *record);
    bool fits_by_sums; /* `fit` takes all the parts of its Fitting, and needs only counts and sums of each */
    /* Fills in the encoder from its record, which may come from anyone's file: false if it makes no sense. */
    bool (*open)(Encoder *encoder, Arena *arena);
    /* The rest are optional. `bind` gets a column that suits, and may warn of it or refuse it. */
    bool (*bind)(Binding *binding, Arena *arena, json_t *warnings, Error *error);
    /* Writes `count` rows of dense_width inputs; they come zeroed. */
    void (*write_dense)(const Binding *binding, int64_t first, int64_t count, double *inputs);
    void (*write_sparse)(const Binding *binding, int64_t row, SparseWriter *writer);
    /* Whether the column's own memory can serve as the source, with no copy. */
    bool (*read_in_place)(const Binding *binding, int64_t first, Source *source);
    /* What tells an input from the encoder's others, such as a level; dense inputs come first. */
    json_t *(*name_input)(const Encoder *encoder, int64_t index);
};

extern const Encoding NUMBER_ENCODING, ONE_HOT_ENCODING, TENSOR_ENCODING;
extern const Encoding HASHED_ENCODING, TOKENS_ENCODING, ROBUST_ENCODING, DATE_ENCODING;

/* One more than the largest id that a `tokens` encoder gives. */
int64_t tokens_id_count(const Encoder *encoder);

const Variant *encoding_at(int index);
/* The column's default; NULL if none suits it. */
const Encoding *encoding_for(const Column *column);
