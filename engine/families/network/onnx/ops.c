/* The table with a row for each op of an inference graph, and the rows that are short.
 *
 * Variables go into the file as we hold them. Nodes rearrange them, and a runtime folds those when it loads it. */
#include "engine/families/network/onnx/translation.h"
#include "engine/graph/op_traits.h"

#define REAL_BITS 64
#include "engine/graph/formulas.h"

static OnnxValue *stored_variable(Translation *translation, int index) {
    const VariableTable *table = &translation->design->variables;
    const Variable *variable = &table->items[index];
    OnnxValue **known = &translation->variables[index];
    if (*known) return *known;
    *known = onnx_floats(translation->graph, variable->shape, table->type,
                         variable_in(table, variable, translation->weights));
    (*known)->name = variable->name;
    return *known;
}

static Integers sizes_of(Shape shape) {
    Integers sizes = {shape.rank};
    memcpy(sizes.items, shape.sizes, sizeof shape.sizes);
    return sizes;
}

/* An op may take a variable with some of its axes joined. */
static OnnxValue *variable_of(Translation *translation, const Value *value) {
    OnnxValue *stored = stored_variable(translation, value->slot);
    return shape_equals(stored->shape, value->shape) ? stored : onnx_reshape(stored, sizes_of(value->shape));
}

static const FeatureGroup *group_of(const Translation *translation, const Value *input) {
    return &translation->design->features.groups[(input->slot - SLOT_GROUPS) / 2];
}

OnnxValue *onnx_value_of(Translation *translation, const Value *value) {
    if (!value) return NULL;
    OnnxValue **known = &translation->values[value->id];
    if (*known) return *known;
    if (value->role == VALUE_VARIABLE) return variable_of(translation, value);
    *known = value->role == VALUE_INPUT
                 ? onnx_dense_features(translation->encoders, group_of(translation, value))
                 : onnx_floats(translation->graph, value->shape, ELEMENT_FLOAT64, value->constant);
    return *known;
}

OnnxValue *onnx_mask_of(Translation *translation, const Value *mask) {
    return ONNX("Abs", ONNX("Sign", onnx_value_of(translation, mask)));
}

static OnnxValue *operand(Translation *translation, const Op *op, int index) {
    return onnx_value_of(translation, op->inputs[index]);
}

static int axis_of(const Op *op) {
    return op->attributes.axis + (op->outputs[0]->per_row != 0);
}

static OnnxValue *gelu(OnnxValue *x) {
    OnnxValue *error_function = ONNX("Erf", onnx_scale(x, M_SQRT1_2));
    return onnx_scale(ONNX("Mul", x, ONNX("Add", error_function, onnx_float(x->graph, 1))), 0.5);
}

static OnnxValue *activate(OnnxValue *x, Activation activation) {
    switch (activation) {
    case ACTIVATION_LINEAR: break;
    case ACTIVATION_RELU: return ONNX("Relu", x);
    case ACTIVATION_LEAKY_RELU: return onnx_with_float(ONNX("LeakyRelu", x), "alpha", LEAKY_SLOPE);
    case ACTIVATION_ELU: return ONNX("Elu", x);
    case ACTIVATION_GELU: return gelu(x);
    case ACTIVATION_SILU: return ONNX("Mul", x, ONNX("Sigmoid", x));
    case ACTIVATION_TANH: return ONNX("Tanh", x);
    case ACTIVATION_SIGMOID: return ONNX("Sigmoid", x);
    case ACTIVATION_SOFTPLUS: return ONNX("Softplus", x);
    case ACTIVATION_SOFTMAX: return ONNX("Softmax", x);
    }
    return x;
}

static OnnxValue *translate_view(Translation *translation, const Op *op) {
    OnnxValue *x = operand(translation, op, 0);
    const Value *y = op->outputs[0];
    return y->per_row ? onnx_reshape_rows(x, y->shape) : onnx_reshape(x, sizes_of(y->shape));
}

static OnnxValue *translate_matmul(Translation *translation, const Op *op) {
    OnnxValue *x = operand(translation, op, 0), *kernel = operand(translation, op, 1), *y = NULL;
    const Value *sparse = op->inputs[3];
    int64_t dense_width = x ? shape_last(op->inputs[0]->shape) : 0;
    if (x) y = ONNX("MatMul", x, sparse ? onnx_slice(kernel, 0, 0, dense_width) : kernel);
    if (sparse)
        y = onnx_add_sparse_product(translation->encoders, y, group_of(translation, sparse), kernel, dense_width);
    return op->inputs[2] ? ONNX("Add", y, operand(translation, op, 2)) : y;
}

static OnnxValue *translate_densify(Translation *translation, const Op *op) {
    OnnxValue *x = operand(translation, op, 0),
              *sparse = onnx_sparse_features(translation->encoders, group_of(translation, op->inputs[1]));
    return x ? onnx_concatenate((OnnxValue *[]){x, sparse}, 2, 1) : sparse;
}

static OnnxValue *translate_embed(Translation *translation, const Op *op) {
    OnnxGraph *graph = translation->graph;
    OnnxValue *ids = operand(translation, op, 0), *end = onnx_float(graph, (double)op->inputs[1]->shape.sizes[0]);
    OnnxValue *is_negative = ONNX("Less", ids, onnx_float(graph, 0));
    OnnxValue *indices = onnx_cast(ONNX("Where", is_negative, end, ONNX("Min", ids, end)), ONNX_INT64);
    return onnx_rows_or_zeros(operand(translation, op, 1), indices);
}

/* The activation itself is applied as a fused one is. */
static OnnxValue *translate_activation(Translation *translation, const Op *op) {
    return operand(translation, op, 0);
}

static OnnxValue *translate_arithmetic(Translation *translation, const Op *op) {
    OnnxValue *a = operand(translation, op, 0);
    return ONNX(op->kind == OP_ADD ? "Add" : "Mul", a, operand(translation, op, 1));
}

static OnnxValue *translate_scale(Translation *translation, const Op *op) {
    return onnx_scale(operand(translation, op, 0), op->attributes.factor);
}

static OnnxValue *translate_concatenate(Translation *translation, const Op *op) {
    OnnxValue *a = operand(translation, op, 0);
    return onnx_concatenate((OnnxValue *[]){a, operand(translation, op, 1)}, 2, axis_of(op));
}

static OnnxValue *translate_slice(Translation *translation, const Op *op) {
    int64_t size = op->outputs[0]->shape.sizes[op->attributes.axis];
    return onnx_slice(operand(translation, op, 0), axis_of(op), op->attributes.offset, size);
}

static OnnxValue *translate_broadcast(Translation *translation, const Op *op) {
    OnnxValue *x = operand(translation, op, 0);
    return ONNX("Expand", x, onnx_integers(translation->graph, sizes_of(op->outputs[0]->shape)));
}

static OnnxValue *translate_normalize(Translation *translation, const Op *op) {
    OnnxValue *x = operand(translation, op, 0), *variance = operand(translation, op, 2);
    if (op->inputs[1]) x = ONNX("Sub", x, operand(translation, op, 1));
    variance = ONNX("Add", variance, onnx_float(translation->graph, op->attributes.epsilon));
    OnnxValue *gain = ONNX("Reciprocal", ONNX("Sqrt", variance));
    if (op->inputs[3]) gain = ONNX("Mul", gain, operand(translation, op, 3));
    x = ONNX("Mul", x, gain);
    return op->inputs[4] ? ONNX("Add", x, operand(translation, op, 4)) : x;
}

static OnnxValue *translate_layer_norm(Translation *translation, const Op *op) {
    OnnxValue *x = operand(translation, op, 0), *gamma = operand(translation, op, 1);
    return onnx_with_float(ONNX("LayerNormalization", x, gamma, operand(translation, op, 2)), "epsilon",
                           op->attributes.epsilon);
}

static OpTranslator *const TRANSLATORS[OP_KIND_COUNT] = {
    [OP_VIEW] = translate_view,
    [OP_MATMUL] = translate_matmul,
    [OP_DENSIFY] = translate_densify,
    [OP_EMBED] = translate_embed,
    [OP_ACTIVATION] = translate_activation,
    [OP_ADD] = translate_arithmetic,
    [OP_MULTIPLY] = translate_arithmetic,
    [OP_SCALE] = translate_scale,
    [OP_CONCATENATE] = translate_concatenate,
    [OP_SLICE] = translate_slice,
    [OP_BROADCAST] = translate_broadcast,
    [OP_CONVOLVE] = onnx_convolve,
    [OP_CONVOLVE_TRANSPOSE] = onnx_convolve_transpose,
    [OP_MAX_POOL] = onnx_max_pool,
    [OP_AVERAGE_POOL] = onnx_average_pool,
    [OP_NORMALIZE] = translate_normalize,
    [OP_LAYER_NORM] = translate_layer_norm,
    [OP_RECURRENT] = onnx_recurrent,
    [OP_ATTENTION] = onnx_attention,
    [OP_REPEAT] = onnx_repeat,
    [OP_UNIT_NORM] = onnx_unit_norm,
};

static bool translate_op(Translation *translation, const Op *op) {
    const Node *layer = &network_of(translation->design)->nodes[op->layer];
    if (!TRANSLATORS[op->kind])
        return error_set(translation->graph->error, ERROR_INVALID, "not_in_onnx",
                         "the %s layer \"%s\" needs the operation \"%s\", which cannot be written as ONNX",
                         layer->type->variant.name, layer->name, OP_TRAITS[op->kind].name);
    translation->graph->scope = layer->name;
    translation->values[op->outputs[0]->id] =
        activate(TRANSLATORS[op->kind](translation, op), op->attributes.activation);
    return true;
}

OnnxValue *network_export_onnx(const Design *design, const void *weights, OnnxEncoders *encoders) {
    Arena *arena = encoders->graph->arena;
    Graph ops;
    const Value *result = network_build(design, (GraphRequest){BUILD_INFERENCE, NO_LAYER}, arena, &ops);
    Translation translation = {design,
                               weights,
                               encoders,
                               encoders->graph,
                               arena_alloc(arena, (size_t)ops.value_count, sizeof(OnnxValue *)),
                               arena_alloc(arena, (size_t)design->variables.count, sizeof(OnnxValue *))};
    for (int i = 0; i < ops.op_count; i++)
        if (!translate_op(&translation, ops.ops[i])) return NULL;
    return onnx_value_of(&translation, result);
}
