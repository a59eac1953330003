#include "engine/layers/layer.h"

#include "engine/layers/initializers.h"

#include <stdarg.h>

const char *const ACTIVATION_NAMES[] = {
    [ACTIVATION_LINEAR] = "linear",
    [ACTIVATION_RELU] = "relu",
    [ACTIVATION_LEAKY_RELU] = "leaky_relu",
    [ACTIVATION_ELU] = "elu",
    [ACTIVATION_GELU] = "gelu",
    [ACTIVATION_SILU] = "silu",
    [ACTIVATION_TANH] = "tanh",
    [ACTIVATION_SIGMOID] = "sigmoid",
    [ACTIVATION_SOFTPLUS] = "softplus",
    [ACTIVATION_SOFTMAX] = "softmax",
    NULL,
};

const Field LAYER_FIELDS[] = {
    {"name", FIELD_TEXT, NULL, "By default its type and a number, such as dense_1.", BETWEEN(1, MOST_NAME_BYTES)},
    {"inputs", FIELD_LIST, NULL, "The layers that it reads; by default the one before it.",
     BETWEEN(1, MOST_LAYER_INPUTS), .fields = TABLE({.type = FIELD_TEXT, BETWEEN(1, MOST_NAME_BYTES)})},
    {"trainable", FIELD_FLAG, "true", "False freezes its variables."},
    {0},
};

const Field PENALTY_FIELDS[] = {
    {"l1", FIELD_NUMBER, "0", "On the sum of magnitudes.", NOT_NEGATIVE},
    {"l2", FIELD_NUMBER, "0", "On the sum of squares.", NOT_NEGATIVE},
    {0},
};

const Field KERNEL_FIELDS[] = {
    {"use_bias", FIELD_FLAG, "true", "Whether it adds a bias."},
    INITIALIZER_FIELD("kernel", "glorot_uniform"),
    INITIALIZER_FIELD("bias", "zeros"),
    REGULARIZER_FIELD("kernel"),
    REGULARIZER_FIELD("bias"),
    {0},
};

Signal layer_refuse(const LayerCall *call, const char *format, ...) {
    char detail[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    mistake_add(call->mistakes, call->pointer, "%s \"%s\" %s", call->type->variant.name, call->name, detail);
    return (Signal){0};
}

bool layer_expects_rank(const LayerCall *call, int rank, const char *expected) {
    Shape shape = call->inputs[0].value->shape;
    if (shape.rank != rank) layer_refuse(call, "takes %s, but gets %s", expected, shape_text(shape).text);
    return shape.rank == rank;
}

static const json_t *prefixed_field(const LayerCall *call, const char *prefix, const char *field) {
    return json_object_get(call->config, arena_format(call->graph->arena, "%s_%s", prefix, field));
}

static int declare(const LayerCall *call, const char *name, const char *field_prefix, VariableKind kind, Shape shape) {
    const json_t *regularizer = prefixed_field(call, field_prefix, "regularizer");
    Variable variable = {
        .name = name,
        .kind = kind,
        .shape = shape,
        .layer = call->graph->layer,
        .is_trainable = kind != VARIABLE_STATISTIC && !call->is_frozen,
        .initializer = prefixed_field(call, field_prefix, "initializer"),
    };
    if (!initializer_suits(variable.initializer, shape))
        layer_refuse(call, "cannot start %s as %s, since its shape is %s", name,
                     json_text_at(variable.initializer, "type"), shape_text(shape).text);
    if (regularizer)
        variable.regularizer = (Penalty){json_number_at(regularizer, "l1"), json_number_at(regularizer, "l2")};
    return variables_add(call->declared, call->graph->arena, variable);
}

Value *layer_variable(const LayerCall *call, const char *name, const char *field_prefix, VariableKind kind,
                      Shape shape) {
    const VariableTable *table = call->graph->variables;
    name = arena_format(call->graph->arena, "%s/%s", call->name, name);
    const Variable *known = variables_find(table, name);
    if (!known) return graph_variable(call->graph, declare(call, name, field_prefix, kind, shape));
    if (shape_equals(known->shape, shape)) return graph_variable(call->graph, (int)(known - table->items));
    layer_refuse(call, "has made %s as %s, but this call would need it as %s", name, shape_text(known->shape).text,
                 shape_text(shape).text);
    return NULL;
}

/* The first field that says something of the bias; else NULL. */
static const char *bias_setting(const LayerCall *call) {
    if (prefixed_field(call, "bias", "regularizer")) return "bias_regularizer";
    const char *start = json_text_at(prefixed_field(call, "bias", "initializer"), "type");
    return start && !text_equals(start, "zeros") ? "bias_initializer" : NULL;
}

bool layer_kernel_and_bias(const LayerCall *call, Shape kernel_shape, Shape bias_shape, Value **kernel, Value **bias) {
    bool uses_bias = json_flag_at(call->config, "use_bias");
    const char *idle = uses_bias ? NULL : bias_setting(call);
    if (idle) {
        layer_refuse(call, "has no bias, so its %s would do nothing", idle);
        return false;
    }
    *kernel = layer_variable(call, "kernel", "kernel", VARIABLE_WEIGHT, kernel_shape);
    *bias = uses_bias && *kernel ? layer_variable(call, "bias", "bias", VARIABLE_PARAMETER, bias_shape) : NULL;
    return *kernel != NULL;
}

Value *layer_activate(const LayerCall *call, Value *value) {
    int activation = choice_index(ACTIVATION_NAMES, json_text_at(call->config, "activation"));
    return op_activation(call->graph, value, (Activation)activation);
}
