/* Builds an ONNX graph of opset 17, which computes in float32.
 *
 * A value is an input, a constant, or a node's result. Names are made unique, and what no output needs is
 * dropped, only when the graph is encoded. A fault goes to the graph's sticky error, and building carries on. */
#pragma once

#include "engine/base/element.h"
#include "engine/base/name_map.h"
#include "engine/base/shape.h"

#include <stdio.h>

/* A protobuf message cannot be longer. */
#define ONNX_MOST_BYTES INT32_MAX

/* TensorProto's own numbers. Only an input and the first steps of its encoding are doubles. */
typedef enum { ONNX_FLOAT = 1, ONNX_INT64 = 7, ONNX_STRING = 8, ONNX_DOUBLE = 11 } OnnxType;

typedef struct {
    int count;
    int64_t items[SHAPE_MAX_RANK + 1];
} Integers;

#define INTEGERS(...) ((Integers){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

typedef struct {
    const char *name;
    OnnxType type;
    bool is_list;
    int64_t count;
    const void *items; /* of float, int64_t or const char * */
} OnnxAttribute;

typedef enum { ONNX_INPUT, ONNX_CONSTANT, ONNX_NODE } OnnxRole;

typedef struct OnnxValue {
    struct OnnxGraph *graph;
    OnnxRole role;
    const char *name;
    bool is_needed, is_output;
    /* Of a constant, an input or an output; those two have an axis of rows before it: */
    OnnxType type;
    Shape shape;
    const void *elements;
    /* Of a node: */
    const char *op_type;
    bool is_classical;     /* of the domain ai.onnx.ml */
    bool is_second_result; /* of its operator's two */
    struct OnnxValue **inputs;
    OnnxAttribute *attributes;
    int input_count, attribute_count;
} OnnxValue;

typedef struct OnnxGraph {
    Arena *arena; /* owns all that the graph points to */
    Error *error;
    const char *scope;  /* the layer or column in hand, for names and errors */
    OnnxValue **values; /* each after those that it reads */
    int value_count;
    NameMap input_by_name;
} OnnxGraph;

/* The members of an ensemble share the input of a column. */
OnnxValue *onnx_input(OnnxGraph *graph, const char *name, OnnxType type, Shape shape);
/* Rows of floats. The graph lists its outputs in the order in which they were made. */
OnnxValue *onnx_output(OnnxValue *x, const char *name, Shape shape);
/* The same as integers. */
OnnxValue *onnx_integer_output(OnnxValue *x, const char *name, Shape shape);

/* Constants. Float32 elements are borrowed; a float64 that is too large to be a float32 is an error. */
OnnxValue *onnx_floats(OnnxGraph *graph, Shape shape, ElementType type, const void *elements);
OnnxValue *onnx_float(OnnxGraph *graph, double number);
/* A vector and a number, of ONNX_FLOAT or ONNX_DOUBLE. */
OnnxValue *onnx_reals(OnnxGraph *graph, OnnxType type, const double *numbers, int64_t count);
OnnxValue *onnx_real(OnnxGraph *graph, OnnxType type, double number);
OnnxValue *onnx_integers(OnnxGraph *graph, Integers integers);
/* A vector of any length, which is borrowed. */
OnnxValue *onnx_integer_list(OnnxGraph *graph, const int64_t *integers, int64_t count);

/* The first input is never NULL; another may be, if it is optional and last. */
OnnxValue *onnx_node(const char *op_type, OnnxValue *const *inputs, int count);
#define ONNX(op_type, ...) \
    onnx_node(op_type, (OnnxValue *[]){__VA_ARGS__}, (int)(sizeof((OnnxValue *[]){__VA_ARGS__}) / sizeof(OnnxValue *)))

/* Attributes. Each returns the node. A list's items must last as long as the graph. */
OnnxValue *onnx_with_integer(OnnxValue *node, const char *name, int64_t integer);
OnnxValue *onnx_with_integers(OnnxValue *node, const char *name, Integers integers);
OnnxValue *onnx_with_float(OnnxValue *node, const char *name, double number);
OnnxValue *onnx_with_list(OnnxValue *node, const char *name, OnnxType type, const void *items, int64_t count);

/* Operators that take more than values to write. */
OnnxValue *onnx_cast(OnnxValue *x, OnnxType type);
OnnxValue *onnx_reshape(OnnxValue *x, Integers sizes);
/* To rows of this shape, however many that makes. */
OnnxValue *onnx_reshape_rows(OnnxValue *x, Shape shape);
OnnxValue *onnx_transpose(OnnxValue *x, Integers axes);
OnnxValue *onnx_slice(OnnxValue *x, int axis, int64_t first, int64_t size);
OnnxValue *onnx_concatenate(OnnxValue *const *parts, int count, int axis);
/* With zeros: so many before each axis, and then so many after each. */
OnnxValue *onnx_pad(OnnxValue *x, Integers pads);
OnnxValue *onnx_scale(OnnxValue *x, double factor);

/* In encode.c. Writes nothing if the graph has an error or is too large. `metadata` is an object of texts. */
bool onnx_encode(OnnxGraph *graph, const json_t *metadata, FILE *stream);
