#include "engine/families/network/layers/layer.h"

#include "engine/families/network/layers/initializers.h"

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
    {FIELD(LayerSpec, name), NULL, "By default its type and a number, such as dense_1.", SHORT_NAME},
    {LIST(LayerSpec, inputs), NULL, "The layers that it reads; by default the one before it.",
     BETWEEN(1, MOST_LAYER_INPUTS), .fields = TABLE({ITEM(const char *), SHORT_NAME})},
    {FIELD(LayerSpec, trainable), "true", "False freezes its variables."},
    {0},
};

const Field KERNEL_FIELDS[] = {
    {FIELD(LayerSpec, use_bias), "true", "Whether it adds a bias."},
    INITIALIZER_FIELD(kernel, "glorot_uniform"),
    INITIALIZER_FIELD(bias, "zeros"),
    REGULARIZER_FIELD(kernel),
    REGULARIZER_FIELD(bias),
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

static int declare(const LayerCall *call, Variable variable, const PenaltySpec *regularizer) {
    variable.layer = call->graph->layer;
    variable.is_trainable = variable.kind != VARIABLE_STATISTIC && !call->is_frozen;
    if (regularizer) variable.regularizer = (Penalty){regularizer->l1, regularizer->l2};
    if (!initializer_suits(variable.initializer, variable.shape))
        layer_refuse(call, "cannot start %s as %s, since its shape is %s", variable.name,
                     variable.initializer->type->name, shape_text(variable.shape).text);
    return variables_add(call->declared, call->graph->arena, variable);
}

Value *layer_variable(const LayerCall *call, const char *name, VariableKind kind, Shape shape,
                      const InitializerSpec *initializer, const PenaltySpec *regularizer) {
    const VariableTable *table = call->graph->variables;
    name = arena_format(call->graph->arena, "%s/%s", call->name, name);
    const Variable *known = variables_find(table, name);
    if (!known)
        return graph_variable(call->graph,
                              declare(call, (Variable){name, kind, shape, .initializer = initializer}, regularizer));
    if (shape_equals(known->shape, shape)) return graph_variable(call->graph, (int)(known - table->items));
    layer_refuse(call, "has made %s as %s, but this call would need it as %s", name, shape_text(known->shape).text,
                 shape_text(shape).text);
    return NULL;
}

/* The first field that says something of the bias; else NULL. */
static const char *bias_setting(const LayerSpec *config) {
    if (config->bias_regularizer) return "bias_regularizer";
    return text_equals(config->bias_initializer->type->name, "zeros") ? NULL : "bias_initializer";
}

bool layer_kernel_and_bias(const LayerCall *call, Shape kernel_shape, Shape bias_shape, Value **kernel, Value **bias) {
    const LayerSpec *config = call->config;
    if (!config->use_bias && bias_setting(config)) {
        layer_refuse(call, "has no bias, so its %s would do nothing", bias_setting(config));
        return false;
    }
    *kernel = layer_variable(call, "kernel", VARIABLE_WEIGHT, kernel_shape, config->kernel_initializer,
                             config->kernel_regularizer);
    *bias = NULL;
    if (*kernel && config->use_bias)
        *bias = layer_variable(call, "bias", VARIABLE_PARAMETER, bias_shape, config->bias_initializer,
                               config->bias_regularizer);
    return *kernel != NULL;
}

Value *layer_activate(const LayerCall *call, Value *value) {
    return op_activation(call->graph, value, call->config->activation);
}
