/* An encoder turns one column into a model's inputs: some dense, some sparse.
 *
 * All that it knows is its record, a JSON object that travels with the model: the column's name, the settings from
 * the spec, and what was learnt from the training rows. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/remote_shards.h"
#include "engine/base/rows.h"
#include "engine/data/dataset.h"
#include "engine/prepare/spread.h"
#include "engine/spec/spec.h"

#include <math.h>

typedef struct Encoding Encoding;

typedef struct {
    const Encoding *encoding;
    const json_t *record;
    const EncodingSpec *settings;
    const char *column;
    Shape shape; /* of its dense inputs; no axes if there are none */
    int64_t dense_width, sparse_width;
    double center, spread;           /* where its inputs are (value − center)/spread; else 0 and 1 */
    NameMap vocabulary;              /* from a level or a word to its index, for an encoding that has them */
    const void *state;               /* the encoding's own, in the arena */
    const struct Backbone *backbone; /* that gives an embedding; see backbone.h */
} Encoder;

/* The training rows of a column in one dataset. */
typedef struct {
    const Column *column;
    RowSet rows;
} ColumnRows;

/* The rows that have no value. For a tensor, those of the whole column that hold a NaN. */
int64_t column_count_gaps(ColumnRows part);

typedef struct {
    const EncodingSpec *settings;
    bool scales;      /* preprocessing.scale is "auto" */
    int64_t id_count; /* the input_dim of an embedding that reads the column; 0 if none does */
    Arena *arena;     /* for the summary */
    bool merges_spellings;
    const struct Backbone *backbone; /* that the settings name; else NULL */
    const RemoteShards *remote;      /* may be NULL */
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
    bool keeps_gaps; /* a missing value is NaN, which only a model that splits can read */
    bool has_levels; /* its vocabulary is a category's levels, in any of their spellings */
    bool (*suits)(const Column *column);
    /* Chooses the settings that the spec left open. It is optional. */
    void (*settle)(EncodingSpec *settings, ColumnRows training, bool scales, Arena *arena);
    /* Fitting takes three steps, so that it can span datasets whose rows must not be pooled. Each is summarised alone;
     * the summaries are merged; and `finish` adds what they show to the record. `merge` is NULL for an encoding whose
     * summary holds the values of rows. */
    void *(*summarise)(Fitting fitting, ColumnRows training);
    void (*merge)(Fitting fitting, void *summary, const void *more);
    /* Where there are shards on other machines, it makes the summary of the one here that of them all. The spreads of
     * all the columns have been summed at once. It is NULL if the summary is the same everywhere. */
    void (*pool)(Fitting fitting, void *summary, ColumnRows training, const SpreadSums *spread);
    void (*finish)(Fitting fitting, void *summary, json_t *record);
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
extern const Encoding RAW_ENCODING, ORDINAL_ENCODING, DATE_PARTS_ENCODING;
extern const Encoding SUBWORDS_ENCODING, PICTURE_ENCODING, EMBEDDING_ENCODING;

/* The `merge` of a summary that is a NameMap of counts. */
void encoding_merge_counts(Fitting fitting, void *summary, const void *more);
/* The entries of such a summary, the commonest first. Ties go by `compare_names`. */
NameEntry *encoding_rank_counts(const NameMap *counts, int (*compare_names)(const char *, const char *), Arena *arena);
/* Fills the vocabulary from a record's list of texts. False unless they are all different. */
bool encoder_read_vocabulary(Encoder *encoder, const json_t *texts, Arena *arena);

/* The level that an encoder reads a text as. It is the text itself if there is no such level. */
const char *one_hot_respell(const Encoder *encoder, const char *text);
/* As its `settle`, for the texts of all the shards. */
void tokens_settle_length(EncodingSpec *settings, ColumnRows training, const RemoteShards *remote);
/* One more than the largest id that a `tokens` encoder gives. */
int64_t tokens_id_count(const Encoder *encoder);

/* One column's entry in preprocessing.columns. */
extern const Field ENCODING_FIELD[];

EncodingSpec *encoding_defaults(const Encoding *encoding, Arena *arena);
/* The column's default; NULL if none suits it. */
const Encoding *encoding_for(const Column *column);
