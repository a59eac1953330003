/* A model's encoders as ONNX nodes. Each column is an input of the file. */
#pragma once

#include "engine/onnx/inputs.h"
#include "engine/prepare/features.h"

/* One encoder's inputs to the model. Its sparse ones are either `index` or `sparse`. */
typedef struct {
    OnnxValue *dense;  /* [N, …shape] */
    OnnxValue *index;  /* int64 [N]: the one that is 1, or the sparse width if none is; an ordinal's likewise */
    OnnxValue *sparse; /* [N, sparse width], written out in full */
} Encoded;

typedef struct {
    OnnxGraph *graph;
    const Features *features;
    const OnnxInputs *inputs;
    Encoded *encoded; /* by encoder */
} OnnxEncoders;

/* Fills `encoded`. False, with an error, for an encoding that cannot be written. */
bool onnx_translate_encoders(OnnxEncoders *encoders);

/* A group's dense inputs, in its shape. */
OnnxValue *onnx_dense_features(const OnnxEncoders *encoders, const FeatureGroup *group);
/* Its sparse ones, written out in full; NULL if it has none. */
OnnxValue *onnx_sparse_features(const OnnxEncoders *encoders, const FeatureGroup *group);
/* Adds to `sum`, which may be NULL, the product of its sparse inputs and the kernel's rows from `first_row` on. */
OnnxValue *onnx_add_sparse_product(const OnnxEncoders *encoders, OnnxValue *sum, const FeatureGroup *group,
                                   OnnxValue *kernel, int64_t first_row);
/* The table's rows at the indices, where the index one past its end gives zeros. */
OnnxValue *onnx_rows_or_zeros(OnnxValue *table, OnnxValue *indices);

/* For the translators of encodings. Each declares the column's input, and encodes it. */
typedef Encoded EncoderTranslator(const OnnxInputs *inputs, const Encoder *encoder);
EncoderTranslator onnx_translate_number, onnx_translate_robust, onnx_translate_date; /* in numbers.c */
EncoderTranslator onnx_translate_raw, onnx_translate_date_parts;                     /* there too */
EncoderTranslator onnx_translate_one_hot, onnx_translate_ordinal;                    /* in levels.c */

OnnxValue *onnx_one_hot(OnnxValue *index, int64_t width);
