/* The inputs of an ONNX file: one for each column, which all the members of a model share. */
#pragma once

#include "engine/onnx/builder.h"
#include "engine/prepare/encoders/encoder.h"

typedef struct {
    OnnxGraph *graph;
    const json_t *schema; /* the model's; see dataset.h */
    int64_t window;       /* 0 unless it is a forecast */
    NameMap schema_index, float64_columns;
} OnnxInputs;

OnnxInputs onnx_inputs_begin(OnnxGraph *graph, const json_t *schema, int64_t window);
/* Makes the encoder's column a float64 if rounding it to a float32 would change an answer. Call it for every encoder
 * before any input is declared. `samples` are some of the column's training values, its least and its greatest first,
 * or none. */
void onnx_choose_precision(OnnxInputs *inputs, const Encoder *encoder, const double *samples, int sample_count);
/* For an encoder of a float64 model. Sets the graph's error if it passes on large numbers that lie close together,
 * which the model can tell apart and a float32 cannot. */
void onnx_check_unscaled(const OnnxInputs *inputs, const Encoder *encoder, const double *samples, int sample_count);

/* The column's entry in the schema, or NULL. */
const json_t *onnx_column_schema(const OnnxInputs *inputs, const char *column);
/* Declares a column. A forecast takes [N, window] of it, and its steps come out as so many more rows. */
OnnxValue *onnx_column_input(const OnnxInputs *inputs, const char *column, OnnxType type, Shape shape);

typedef struct {
    OnnxValue *value, *is_missing; /* [N, 1] */
    OnnxType type;                 /* of the value: ONNX_FLOAT or ONNX_DOUBLE */
} OnnxNumber;

/* Declares a number or a date. As in a file, infinities and the numbers of an upload's `missing=` are missing. */
OnnxNumber onnx_number_input(const OnnxInputs *inputs, const char *column);
