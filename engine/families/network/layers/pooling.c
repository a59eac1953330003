/* Max and average pooling, over windows or over everything. */
#include "engine/families/network/layers/registry.h"
#include "engine/families/network/layers/windows.h"

enum { MAXIMUM, AVERAGE };

static const Field FIELDS[] = {
    INCLUDE(LAYER_FIELDS),
    PER_AXIS_FIELD(pool_size, "2", "The window's length."),
    PER_AXIS_FIELD(strides, NULL, "The step between windows; by default the pool's size."),
    PADDING_FIELD,
    {0},
};

static Value *pool(const LayerCall *call, Value *x, Value *mask, Window window) {
    return call->type->form == MAXIMUM ? op_max_pool(call->graph, x, window)
                                       : op_average_pool(call->graph, x, mask, window);
}

static Signal build_pooling(const LayerCall *call) {
    Value *x = window_input(call);
    WindowSteps steps = {.dilations = {1, 1, 1}};
    Window window;
    if (!x || !window_integers(call, "pool_size", call->config->pool_size, NULL, steps.sizes) ||
        !window_integers(call, "strides", call->config->strides, steps.sizes, steps.strides) ||
        !window_over(call, x, steps, &window))
        return (Signal){0};
    for (const WindowAxis *axis = window.axes; axis < window.axes + WINDOW_AXES; axis++)
        if (axis->before >= axis->size || (axis->output - 1) * axis->stride >= axis->before + axis->input)
            return layer_refuse(call, "has so much padding around %s that a window would hold nothing else",
                                shape_text(x->shape).text);
    return (Signal){pool(call, x, NULL, window)};
}

static Signal build_global_pooling(const LayerCall *call) {
    Value *x = window_input(call), *mask = call->inputs[0].mask;
    if (!x) return (Signal){0};
    WindowSteps steps = {.strides = {1, 1, 1}, .dilations = {1, 1, 1}};
    for (int axis = 0; axis < call->type->axes; axis++)
        steps.sizes[axis] = x->shape.sizes[axis];
    Window window;
    window_over(call, x, steps, &window);
    bool mask_fits = mask && shape_count(mask->shape) * shape_last(x->shape) == shape_count(x->shape);
    return (Signal){
        op_reshape(call->graph, pool(call, x, mask_fits ? mask : NULL, window), SHAPE(shape_last(x->shape)))};
}

#define POOLING(name, class_name, form_, axes_)                                                                   \
    {                                                                                                             \
        {name, FIELDS, "Pools each window. Padding never wins and is never counted."}, class_name, build_pooling, \
            .axes = (axes_), .form = (form_)                                                                      \
    }
#define GLOBAL_POOLING(name, class_name, form_, axes_)                                                          \
    {                                                                                                           \
        {name, LAYER_FIELDS, "Pools all but the channels."}, class_name, build_global_pooling, .axes = (axes_), \
                                                                                               .form = (form_)  \
    }

const LayerType MAX_POOLING1D_LAYER = POOLING("max_pooling1d", "MaxPooling1D", MAXIMUM, 1);
const LayerType MAX_POOLING2D_LAYER = POOLING("max_pooling2d", "MaxPooling2D", MAXIMUM, 2);
const LayerType AVERAGE_POOLING1D_LAYER = POOLING("average_pooling1d", "AveragePooling1D", AVERAGE, 1);
const LayerType AVERAGE_POOLING2D_LAYER = POOLING("average_pooling2d", "AveragePooling2D", AVERAGE, 2);
const LayerType GLOBAL_MAX_POOLING1D_LAYER = GLOBAL_POOLING("global_max_pooling1d", "GlobalMaxPooling1D", MAXIMUM, 1);
const LayerType GLOBAL_MAX_POOLING2D_LAYER = GLOBAL_POOLING("global_max_pooling2d", "GlobalMaxPooling2D", MAXIMUM, 2);
const LayerType GLOBAL_AVERAGE_POOLING1D_LAYER =
    GLOBAL_POOLING("global_average_pooling1d", "GlobalAveragePooling1D", AVERAGE, 1);
const LayerType GLOBAL_AVERAGE_POOLING2D_LAYER =
    GLOBAL_POOLING("global_average_pooling2d", "GlobalAveragePooling2D", AVERAGE, 2);
