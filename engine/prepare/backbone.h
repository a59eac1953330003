/* A backbone is a pretrained model with no target: it turns one text or one picture into a vector, its embedding.
 *
 * Three encodings name one in `from`. `embedding` gives its output, for any model to learn from. `subwords` and
 * `picture` give its input, for a network that starts from its layers. */
#pragma once

#include "engine/prepare/prepared.h"

/* Some rows of a column's embeddings, [rows, width]. */
typedef struct {
    const Column *column;
    int64_t first;
    const float *vectors;
} Embedded;

typedef struct Backbone {
    const char *id; /* as `from` has it */
    const struct Model *model;
    const Encoder *input;
    const ModelSpec *layers;
    int64_t width;
    double flops_per_step; /* of a token, or of a picture */
    /* The whole columns that a job has had embedded. */
    Embedded *columns;
    int column_count;
    Embedded class_names; /* a row for each of the job's classes, if this reads texts; else zeroed */
} Backbone;

typedef LIST_OF(Backbone *) Backbones;

/* A column that the auto model's candidates may have a backbone read. */
typedef struct {
    const char *column;
    const Backbone *backbone;
} BackboneUse;

typedef LIST_OF(BackboneUse) BackboneUses;

/* All that a job has opened. */
typedef struct JobBackbones {
    Arena *arena; /* the job's */
    Backbones all;
    BackboneUses uses;
} JobBackbones;

static inline BackboneUses prepared_backbone_uses(const Prepared *prepared) {
    return prepared->backbones ? prepared->backbones->uses : (BackboneUses){0};
}

/* NULL if there is none. */
static inline Backbone *backbones_find(Backbones backbones, const char *id) {
    for (int64_t i = 0; i < backbones.count; i++)
        if (text_equals(backbones.items[i]->id, id)) return backbones.items[i];
    return NULL;
}

static inline bool backbone_reads_pictures(const Backbone *backbone) {
    return backbone->input->encoding == &PICTURE_ENCODING;
}

static inline bool encoding_has_backbone(const Encoding *encoding) {
    return encoding == &EMBEDDING_ENCODING || encoding == &SUBWORDS_ENCODING || encoding == &PICTURE_ENCODING;
}

/* A backbone's, which has no column. */
static inline Target target_of_embedding(void) {
    return (Target){TASK_REGRESSION, .sequence.horizon = 1};
}

static inline bool target_is_embedding(const Target *target) {
    return target->columns.count == 0;
}

/* pretrained.c */
/* Gives each `embedding` encoder the backbone that it names, if that is among these. */
void features_take_backbones(const Features *features, Backbones backbones);
/* Whether a backbone reads the column, by the spec or as one of the auto model's uses. */
bool prepared_has_backbone_for(const Prepared *prepared, const char *column);
/* For settings that name a backbone in `from`, or should. NULL, with a mistake, unless it suits them and the column. */
const Backbone *prepared_find_backbone(const Prepared *prepared, const Column *column, const EncodingSpec *settings,
                                       json_t *mistakes);
/* Bytes in the shape of a picture, with its channels last. */
bool column_holds_pictures(const Column *column);
/* About how many tokens a text of the column has, or 1 for a picture. */
double backbone_mean_steps(const Backbone *backbone, const Column *column, int64_t rows);
/* Roughly, for one row; 0 if none of the features is an embedding. */
double embedding_flops(const Features *features);
/* The classes' names as plain words, for a backbone to read: "card_arrival" is "card arrival". One with no letter is
 * missing. */
const Column *class_names_column(const Target *target, Arena *arena);
/* Writes the inputs that the encoder would give for a class's name. False unless the job has embedded that. */
bool embedding_of_class_name(const Encoder *encoder, int64_t label, double *inputs);
/* One more than the largest id that a `subwords` encoder gives. */
int64_t subwords_id_count(const Encoder *encoder);

/* The row of an encoding's table that names its backbone. */
#define BACKBONE_FIELD(fallback)                                                                                 \
    {                                                                                                            \
        FIELD(EncodingSpec, from), fallback, "The pretrained model: its id, or a name that it is published as.", \
            SHORT_NAME                                                                                           \
    }
