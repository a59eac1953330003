#include "engine/onnx/builder.h"

#include <float.h>
#include <math.h>
#include <string.h>

static void *keep(OnnxGraph *graph, const void *items, int64_t count, size_t size) {
    return memcpy(arena_alloc(graph->arena, (size_t)count, size), items, (size_t)count * size);
}

static OnnxValue *add_value(OnnxGraph *graph, OnnxValue value) {
    value.graph = graph;
    OnnxValue *added = keep(graph, &value, 1, sizeof value);
    *ARENA_PUSH(graph->arena, graph->values, graph->value_count) = added;
    return added;
}

OnnxValue *onnx_input(OnnxGraph *graph, const char *name, OnnxType type, Shape shape) {
    int64_t known = name_map_find(&graph->input_by_name, name);
    if (known >= 0 && graph->values[known]->type == type) return graph->values[known];
    name_map_add(&graph->input_by_name, graph->arena, name, graph->value_count);
    return add_value(graph, (OnnxValue){.role = ONNX_INPUT, .name = name, .type = type, .shape = shape});
}

OnnxValue *onnx_output(OnnxValue *x, const char *name, Shape shape) {
    OnnxValue *output = ONNX("Identity", x);
    output->name = name;
    output->type = ONNX_FLOAT;
    output->shape = shape;
    output->is_output = true;
    return output;
}

OnnxValue *onnx_integer_output(OnnxValue *x, const char *name, Shape shape) {
    OnnxValue *output = onnx_output(onnx_cast(x, ONNX_INT64), name, shape);
    output->type = ONNX_INT64;
    return output;
}

static OnnxValue *add_constant(OnnxGraph *graph, OnnxType type, Shape shape, const void *elements) {
    const char *name = arena_format(graph->arena, "%s/constant", graph->scope);
    return add_value(
        graph, (OnnxValue){.role = ONNX_CONSTANT, .name = name, .type = type, .shape = shape, .elements = elements});
}

static float *narrow(OnnxGraph *graph, const double *numbers, int64_t count) {
    float *narrowed = arena_alloc(graph->arena, (size_t)count, sizeof *narrowed);
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(numbers[i]) && fabs(numbers[i]) > FLT_MAX)
            error_set(graph->error, ERROR_INVALID, "not_in_onnx",
                      "\"%.200s\" needs the number %g, which is too large for the float32 of an ONNX file",
                      graph->scope, numbers[i]);
        narrowed[i] = (float)numbers[i];
    }
    return narrowed;
}

OnnxValue *onnx_floats(OnnxGraph *graph, Shape shape, ElementType type, const void *elements) {
    return add_constant(graph, ONNX_FLOAT, shape,
                        type == ELEMENT_FLOAT32 ? elements : narrow(graph, elements, shape_count(shape)));
}

OnnxValue *onnx_float(OnnxGraph *graph, double number) {
    return onnx_floats(graph, (Shape){0}, ELEMENT_FLOAT64, &number);
}

OnnxValue *onnx_reals(OnnxGraph *graph, OnnxType type, const double *numbers, int64_t count) {
    if (type == ONNX_FLOAT) return onnx_floats(graph, SHAPE(count), ELEMENT_FLOAT64, numbers);
    return add_constant(graph, ONNX_DOUBLE, SHAPE(count), keep(graph, numbers, count, sizeof *numbers));
}

OnnxValue *onnx_real(OnnxGraph *graph, OnnxType type, double number) {
    OnnxValue *constant = onnx_reals(graph, type, &number, 1);
    constant->shape = (Shape){0};
    return constant;
}

OnnxValue *onnx_integer_list(OnnxGraph *graph, const int64_t *integers, int64_t count) {
    return add_constant(graph, ONNX_INT64, SHAPE(count), integers);
}

OnnxValue *onnx_integers(OnnxGraph *graph, Integers integers) {
    return onnx_integer_list(graph, keep(graph, integers.items, integers.count, sizeof *integers.items),
                             integers.count);
}

OnnxValue *onnx_node(const char *op_type, OnnxValue *const *inputs, int count) {
    OnnxGraph *graph = inputs[0]->graph;
    while (!inputs[count - 1])
        count--;
    return add_value(graph, (OnnxValue){.role = ONNX_NODE,
                                        .name = arena_format(graph->arena, "%s/%s", graph->scope, op_type),
                                        .op_type = op_type,
                                        .inputs = keep(graph, inputs, count, sizeof *inputs),
                                        .input_count = count});
}

static OnnxValue *with_attribute(OnnxValue *node, OnnxAttribute attribute) {
    *ARENA_PUSH(node->graph->arena, node->attributes, node->attribute_count) = attribute;
    return node;
}

OnnxValue *onnx_with_integer(OnnxValue *node, const char *name, int64_t integer) {
    return with_attribute(node,
                          (OnnxAttribute){name, ONNX_INT64, .items = keep(node->graph, &integer, 1, sizeof integer)});
}

OnnxValue *onnx_with_float(OnnxValue *node, const char *name, double number) {
    return with_attribute(node, (OnnxAttribute){name, ONNX_FLOAT, .items = narrow(node->graph, &number, 1)});
}

OnnxValue *onnx_with_list(OnnxValue *node, const char *name, OnnxType type, const void *items, int64_t count) {
    return with_attribute(node, (OnnxAttribute){name, type, .is_list = true, .count = count, .items = items});
}

OnnxValue *onnx_with_integers(OnnxValue *node, const char *name, Integers integers) {
    const int64_t *items = keep(node->graph, integers.items, integers.count, sizeof *items);
    return onnx_with_list(node, name, ONNX_INT64, items, integers.count);
}

OnnxValue *onnx_cast(OnnxValue *x, OnnxType type) {
    return onnx_with_integer(ONNX("Cast", x), "to", type);
}

OnnxValue *onnx_reshape(OnnxValue *x, Integers sizes) {
    return ONNX("Reshape", x, onnx_integers(x->graph, sizes));
}

OnnxValue *onnx_reshape_rows(OnnxValue *x, Shape shape) {
    Integers sizes = {shape.rank + 1, {-1}};
    memcpy(sizes.items + 1, shape.sizes, sizeof shape.sizes);
    return onnx_reshape(x, sizes);
}

OnnxValue *onnx_transpose(OnnxValue *x, Integers axes) {
    return onnx_with_integers(ONNX("Transpose", x), "perm", axes);
}

OnnxValue *onnx_slice(OnnxValue *x, int axis, int64_t first, int64_t size) {
    OnnxValue *starts = onnx_integers(x->graph, INTEGERS(first));
    OnnxValue *ends = onnx_integers(x->graph, INTEGERS(first + size));
    return ONNX("Slice", x, starts, ends, onnx_integers(x->graph, INTEGERS(axis)));
}

OnnxValue *onnx_concatenate(OnnxValue *const *parts, int count, int axis) {
    return count == 1 ? parts[0] : onnx_with_integer(onnx_node("Concat", parts, count), "axis", axis);
}

OnnxValue *onnx_pad(OnnxValue *x, Integers pads) {
    return ONNX("Pad", x, onnx_integers(x->graph, pads));
}

OnnxValue *onnx_scale(OnnxValue *x, double factor) {
    return factor == 1 ? x : ONNX("Mul", x, onnx_float(x->graph, factor));
}
