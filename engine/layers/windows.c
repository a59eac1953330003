#include "engine/layers/windows.h"

#include "engine/base/memory.h"

static const Field STEP[] = {{.type = FIELD_INTEGER, BETWEEN(1, MOST_WINDOW)}, {0}};
static const Field PAIR[] = {
    {.type = FIELD_LIST, BETWEEN(2, 2), .fields = TABLE({.type = FIELD_INTEGER, BETWEEN(0, MOST_WINDOW)})},
    {0},
};

const Field PER_AXIS_OPTIONS[] = {
    {.type = FIELD_INTEGER, BETWEEN(1, MOST_WINDOW)},
    {.type = FIELD_LIST, BETWEEN(1, WINDOW_AXES), .fields = STEP},
    {0},
};

const Field PADDING_OPTIONS[] = {
    {.type = FIELD_CHOICE, CHOICES("valid", "same", "same_upper", "same_lower")},
    {.type = FIELD_LIST, BETWEEN(1, WINDOW_AXES), .fields = PAIR},
    {0},
};

Value *window_input(const LayerCall *call) {
    static const char *const EXPECTED[] = {NULL, "[steps, channels]", "[height, width, channels]",
                                           "[depth, height, width, channels]"};
    Value *x = call->inputs[0].value;
    int axes = call->type->axes;
    if (x->shape.rank != axes) return layer_expects_rank(call, axes + 1, EXPECTED[axes]) ? x : NULL;
    Shape shape = x->shape;
    shape.sizes[shape.rank++] = 1;
    return op_reshape(call->graph, x, shape);
}

static bool suits_axes(const LayerCall *call, const char *field) {
    const json_t *list = json_object_get(call->config, field);
    int axes = call->type->axes;
    if (!json_is_array(list) || json_array_size(list) == (size_t)axes) return true;
    layer_refuse(call, "has %d %s, but its %s lists %zu", axes, axes == 1 ? "axis" : "axes", field,
                 json_array_size(list));
    return false;
}

bool window_integers(const LayerCall *call, const char *field, const int64_t *fallback, int64_t *numbers) {
    if (!suits_axes(call, field)) return false;
    const json_t *given = json_object_get(call->config, field);
    for (int axis = 0; axis < call->type->axes; axis++) {
        const json_t *number = json_is_array(given) ? json_array_get(given, (size_t)axis) : given;
        numbers[axis] = number ? json_integer_value(number) : fallback[axis];
    }
    return true;
}

static int64_t reach_of(const WindowAxis *axis) {
    return (axis->size - 1) * axis->dilation + 1;
}

/* Sets `before`, and returns the padding on both sides. `same_total` is what the "same" modes need. */
static int64_t pad_axis(const json_t *padding, size_t index, int64_t same_total, WindowAxis *axis) {
    const char *mode = json_string_value(padding);
    if (!mode) {
        const json_t *pair = json_array_get(padding, index);
        axis->before = json_integer_value(json_array_get(pair, 0));
        return axis->before + json_integer_value(json_array_get(pair, 1));
    }
    int64_t total = text_equals(mode, "valid") ? 0 : size_max(0, same_total);
    axis->before = text_equals(mode, "same_lower") ? total - total / 2 : total / 2;
    return total;
}

static void fit_over(const json_t *padding, size_t index, int64_t length, WindowAxis *axis) {
    int64_t same_total = (size_divide_up(length, axis->stride) - 1) * axis->stride + reach_of(axis) - length;
    int64_t slack = length + pad_axis(padding, index, same_total, axis) - reach_of(axis);
    axis->input = length;
    axis->output = slack < 0 ? 0 : slack / axis->stride + 1;
}

static void fit_under(const json_t *padding, size_t index, int64_t length, WindowAxis *axis) {
    int64_t overhang = size_max(reach_of(axis) - axis->stride, 0);
    axis->output = length;
    axis->input = length * axis->stride + overhang - pad_axis(padding, index, overhang, axis);
}

static bool fit_window(const LayerCall *call, const Value *x, WindowSteps steps, Window *window,
                       void (*fit)(const json_t *, size_t, int64_t, WindowAxis *)) {
    if (!suits_axes(call, "padding")) return false;
    const json_t *padding = json_object_get(call->config, "padding");
    int axes = call->type->axes;
    json_auto_t *valid = json_string("valid");
    Shape reach = {.rank = axes};
    bool fits = true;
    *window = (Window){.groups = 1};
    for (int i = 0, own = axes - WINDOW_AXES; i < WINDOW_AXES; i++, own++) {
        WindowAxis *axis = &window->axes[i];
        *axis = (WindowAxis){.input = 1, .output = 1, .size = 1, .stride = 1, .dilation = 1};
        if (own < 0) continue;
        *axis = (WindowAxis){.size = steps.sizes[own], .stride = steps.strides[own], .dilation = steps.dilations[own]};
        fit(padding ? padding : valid, (size_t)own, x->shape.sizes[own], axis);
        reach.sizes[own] = reach_of(axis);
        fits &= axis->input > 0 && axis->output > 0;
    }
    if (!fits)
        layer_refuse(call, "gets %s, which with its padding is too small for a window of %s", shape_text(x->shape).text,
                     shape_text(reach).text);
    return fits;
}

bool window_over(const LayerCall *call, const Value *x, WindowSteps steps, Window *window) {
    return fit_window(call, x, steps, window, fit_over);
}

bool window_under(const LayerCall *call, const Value *x, WindowSteps steps, Window *window) {
    return fit_window(call, x, steps, window, fit_under);
}
