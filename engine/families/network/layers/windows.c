#include "engine/families/network/layers/windows.h"

#include "engine/base/memory.h"

const Field PER_AXIS_OPTIONS[] = {
    {FIELD(PerAxis, one), BETWEEN(1, MOST_WINDOW)},
    {LIST(PerAxis, each), BETWEEN(1, WINDOW_AXES), .fields = TABLE({ITEM(int64_t), BETWEEN(1, MOST_WINDOW)})},
    {0},
};

const Field PADDING_OPTIONS[] = {
    {FIELD(Padding, mode), CHOICES("valid", "same", "same_upper", "same_lower")},
    {LIST(Padding, pairs), BETWEEN(1, WINDOW_AXES),
     .fields =
         TABLE({LIST_ITEM(IntegerList), BETWEEN(2, 2), .fields = TABLE({ITEM(int64_t), BETWEEN(0, MOST_WINDOW)})})},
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

/* `listed` is 0 for a field that is no list. */
static bool suits_axes(const LayerCall *call, const char *field, int64_t listed) {
    int axes = call->type->axes;
    if (listed == 0 || listed == axes) return true;
    layer_refuse(call, "has %d %s, but its %s lists %d", axes, axes == 1 ? "axis" : "axes", field, (int)listed);
    return false;
}

bool window_integers(const LayerCall *call, const char *field, PerAxis given, const int64_t *fallback,
                     int64_t *numbers) {
    if (!suits_axes(call, field, given.each.count)) return false;
    const int64_t *listed = given.each.items ? given.each.items : fallback;
    for (int axis = 0; axis < call->type->axes; axis++)
        numbers[axis] = given.one.is_set ? given.one.value : listed[axis];
    return true;
}

static int64_t reach_of(const WindowAxis *axis) {
    return (axis->size - 1) * axis->dilation + 1;
}

/* Sets `before`, and returns the padding on both sides. `same_total` is what the "same" modes need. */
static int64_t pad_axis(Padding padding, size_t index, int64_t same_total, WindowAxis *axis) {
    if (padding.pairs.items) {
        const int64_t *pair = padding.pairs.items[index].items;
        axis->before = pair[0];
        return pair[0] + pair[1];
    }
    int64_t total = padding.mode.value == PADDING_VALID ? 0 : size_max(0, same_total);
    axis->before = padding.mode.value == PADDING_SAME_LOWER ? total - total / 2 : total / 2;
    return total;
}

static void fit_over(Padding padding, size_t index, int64_t length, WindowAxis *axis) {
    int64_t same_total = (size_divide_up(length, axis->stride) - 1) * axis->stride + reach_of(axis) - length;
    int64_t slack = length + pad_axis(padding, index, same_total, axis) - reach_of(axis);
    axis->input = length;
    axis->output = slack < 0 ? 0 : slack / axis->stride + 1;
}

static void fit_under(Padding padding, size_t index, int64_t length, WindowAxis *axis) {
    int64_t overhang = size_max(reach_of(axis) - axis->stride, 0);
    axis->output = length;
    axis->input = length * axis->stride + overhang - pad_axis(padding, index, overhang, axis);
}

static bool fit_window(const LayerCall *call, const Value *x, WindowSteps steps, Window *window,
                       void (*fit)(Padding, size_t, int64_t, WindowAxis *)) {
    Padding padding = call->config->padding; /* "valid" for a layer that has no such field */
    if (!suits_axes(call, "padding", padding.pairs.count)) return false;
    int axes = call->type->axes;
    Shape reach = {.rank = axes};
    bool fits = true;
    *window = (Window){.groups = 1};
    for (int i = 0, own = axes - WINDOW_AXES; i < WINDOW_AXES; i++, own++) {
        WindowAxis *axis = &window->axes[i];
        *axis = (WindowAxis){.input = 1, .output = 1, .size = 1, .stride = 1, .dilation = 1};
        if (own < 0) continue;
        *axis = (WindowAxis){.size = steps.sizes[own], .stride = steps.strides[own], .dilation = steps.dilations[own]};
        fit(padding, (size_t)own, x->shape.sizes[own], axis);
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
