#include "engine/families/network/layout.h"

#include "engine/base/memory.h"
#include "engine/families/network/feature_order.h"
#include "engine/families/network/layers/registry.h"

typedef struct {
    Layout *layout;
    Arena *arena;
    const VariableTable *table;
    /* The variable in hand: */
    const Variable *variable;
    const int64_t *feature_order;
    const char *layer, *part; /* its name, before and after the last "/" */
    bool is_of_attention;     /* its third axis is for heads, and not for a window */
} Describer;

static LayoutTensor *add_tensor(const Describer *describer, const char *name, Shape shape) {
    LayoutTensor *tensor = ARENA_PUSH(describer->arena, describer->layout->tensors, describer->layout->count);
    *tensor = (LayoutTensor){name, shape, .variable = (int)(describer->variable - describer->table->items)};
    return tensor;
}

static void add_axis(LayoutTensor *tensor, LayoutAxis axis) {
    tensor->axes[tensor->axis_count++] = axis;
}

/* The variable's axes from `first` up to `end`, as one. */
static LayoutAxis own_axes(const Describer *describer, int first, int end) {
    Shape shape = describer->variable->shape;
    bool is_features = first == (shape.rank > 2 ? shape.rank - 2 : 0) && end == first + 1;
    LayoutAxis joined = {1, 1, is_features ? describer->feature_order : NULL};
    for (int axis = first; axis < end; axis++)
        joined.size *= shape.sizes[axis];
    for (int axis = end; axis < shape.rank; axis++)
        joined.stride *= shape.sizes[axis];
    return joined;
}

static void add_same_shape(const Describer *describer, const char *name) {
    LayoutTensor *tensor = add_tensor(describer, name, describer->variable->shape);
    add_axis(tensor, own_axes(describer, 0, 1));
    add_axis(tensor, own_axes(describer, 1, tensor->shape.rank));
}

static void describe_keras(const Describer *describer) {
    add_same_shape(describer, describer->variable->name);
}

/* The inputs of one of an attention's four kernels, along which its features run, and its outputs. */
static void find_projection_axes(const Describer *describer, LayoutAxis *inputs, LayoutAxis *outputs) {
    const Variable *kernel = describer->variable;
    bool is_last = text_equals(strrchr(describer->layer, '/'), "/attention_output");
    int64_t width = is_last ? shape_last(kernel->shape) : kernel->count / kernel->shape.sizes[0];
    *inputs = (LayoutAxis){kernel->count / width, width, describer->feature_order};
    *outputs = (LayoutAxis){width, 1};
}

/* Reversing every axis of a window is reversing the run of its cells. */
static void describe_theano(const Describer *describer) {
    const Variable *variable = describer->variable;
    int window_rank = variable->shape.rank - 2;
    if (!text_equals(describer->part, "kernel") || window_rank < 1) {
        describe_keras(describer);
        return;
    }
    LayoutTensor *tensor = add_tensor(describer, variable->name, variable->shape);
    if (describer->is_of_attention) {
        find_projection_axes(describer, &tensor->axes[0], &tensor->axes[1]);
        tensor->axis_count = 2;
        return;
    }
    LayoutAxis cells = own_axes(describer, 0, window_rank);
    tensor->first = (cells.size - 1) * cells.stride;
    add_axis(tensor, (LayoutAxis){cells.size, -cells.stride});
    add_axis(tensor, own_axes(describer, window_rank, window_rank + 1));
    add_axis(tensor, own_axes(describer, window_rank + 1, variable->shape.rank));
}

static const char *torch_name(const Describer *describer, const char *layer, const char *part, const char *ending) {
    char *name = arena_format(describer->arena, "%s.%s%s", layer, part, ending);
    for (char *slash = strchr(name, '/'); slash; slash = strchr(slash, '/'))
        *slash = '.';
    return name;
}

/* […window, a, b] is [b, a, …window] there: for a dense layer, a convolution and a transposed one alike. */
static void describe_torch_kernel(const Describer *describer) {
    Shape ours = describer->variable->shape;
    int window_rank = ours.rank - 2;
    Shape theirs = {ours.rank, {ours.sizes[window_rank + 1], ours.sizes[window_rank]}};
    memcpy(theirs.sizes + 2, ours.sizes, (size_t)window_rank * sizeof *ours.sizes);
    LayoutTensor *tensor = add_tensor(describer, torch_name(describer, describer->layer, "weight", ""), theirs);
    add_axis(tensor, own_axes(describer, window_rank + 1, ours.rank));
    add_axis(tensor, own_axes(describer, window_rank, window_rank + 1));
    add_axis(tensor, own_axes(describer, 0, window_rank));
}

/* Each projection is a Linear there, with all its heads along one axis. */
static void describe_torch_projection(const Describer *describer) {
    LayoutAxis inputs, outputs = {describer->variable->count, 1};
    if (text_equals(describer->part, "bias")) {
        add_axis(add_tensor(describer, torch_name(describer, describer->layer, "bias", ""), SHAPE(outputs.size)),
                 outputs);
        return;
    }
    find_projection_axes(describer, &inputs, &outputs);
    LayoutTensor *tensor =
        add_tensor(describer, torch_name(describer, describer->layer, "weight", ""), SHAPE(outputs.size, inputs.size));
    add_axis(tensor, outputs);
    add_axis(tensor, inputs);
}

/* A bidirectional layer is one module there, whose backward half has "_reverse" on its names. */
static const char *torch_recurrent_name(const Describer *describer, const char *part) {
    char *layer = arena_format(describer->arena, "%s", describer->layer), *direction = strrchr(layer, '/');
    bool is_backward = text_equals(direction, "/backward");
    if (direction && (is_backward || text_equals(direction, "/forward"))) *direction = '\0';
    return torch_name(describer, layer, part, is_backward ? "_l0_reverse" : "_l0");
}

static LayoutTensor *add_gates(const Describer *describer, const char *part, Shape shape, int64_t units) {
    static const int64_t GRU_GATES[] = {1, 0, 2}; /* r, z, n there; an LSTM's are in our order */
    int64_t gates = shape.sizes[0] / units;
    LayoutTensor *tensor = add_tensor(describer, torch_recurrent_name(describer, part), shape);
    add_axis(tensor, (LayoutAxis){gates, units, gates == cell_gate_count(CELL_GRU) ? GRU_GATES : NULL});
    add_axis(tensor, (LayoutAxis){units, 1});
    return tensor;
}

static void describe_torch_recurrent(const Describer *describer, int64_t units) {
    Shape shape = describer->variable->shape;
    int64_t width = shape_last(shape);
    if (!text_equals(describer->part, "bias")) {
        const char *part = text_equals(describer->part, "kernel") ? "weight_ih" : "weight_hh";
        add_axis(add_gates(describer, part, SHAPE(width, shape.sizes[0]), units), own_axes(describer, 0, 1));
        return;
    }
    add_gates(describer, "bias_ih", SHAPE(width), units);
    LayoutTensor *second = add_gates(describer, "bias_hh", SHAPE(width), units);
    if (shape.rank == 2)
        second->first = width; /* only a GRU keeps the two apart */
    else
        second->role = LAYOUT_ADDEND;
}

static const char *torch_part(const char *part) {
    static const struct {
        const char *ours, *theirs;
    } PARTS[] = {
        {"embeddings", "weight"},           {"gamma", "weight"}, {"beta", "bias"}, {"moving_mean", "running_mean"},
        {"moving_variance", "running_var"},
    };
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        if (text_equals(PARTS[i].ours, part)) return PARTS[i].theirs;
    return part;
}

static void describe_torch(const Describer *describer) {
    const char *layer = describer->layer;
    const Variable *state_kernel =
        variables_find(describer->table, arena_format(describer->arena, "%s/recurrent_kernel", layer));
    if (state_kernel)
        describe_torch_recurrent(describer, state_kernel->shape.sizes[0]);
    else if (describer->is_of_attention)
        describe_torch_projection(describer);
    else if (text_equals(describer->part, "kernel"))
        describe_torch_kernel(describer);
    else
        add_same_shape(describer, torch_name(describer, layer, torch_part(describer->part), ""));
    if (text_equals(describer->part, "moving_variance"))
        add_tensor(describer, torch_name(describer, layer, "num_batches_tracked", ""), (Shape){0})->role =
            LAYOUT_COUNTER;
}

bool layout_open(Layout *layout, LayoutKind kind, const Design *design, Arena *arena, Error *error) {
    static void (*const DESCRIBE[])(const Describer *) = {
        [LAYOUT_KERAS] = describe_keras, [LAYOUT_TORCH] = describe_torch, [LAYOUT_THEANO] = describe_theano};
    *layout = (Layout){kind, kind == LAYOUT_TORCH ? '.' : '/'};
    const int64_t **orders = NULL;
    if (kind != LAYOUT_KERAS && !(orders = feature_order_by_variable(design, arena, error))) return false;
    const VariableTable *table = &design->variables;
    for (int i = 0; i < table->count; i++) {
        const char *name = table->items[i].name, *part = strrchr(name, '/') + 1;
        const char *layer = arena_format(arena, "%.*s", (int)(part - 1 - name), name);
        const Node *node = &network_of(design)->nodes[table->items[i].layer];
        const LayerType *type = node->config->layer ? node->config->layer->type : node->type;
        DESCRIBE[kind](&(Describer){layout, arena, table, &table->items[i], orders ? orders[i] : NULL, layer, part,
                                    type == &MULTI_HEAD_ATTENTION_LAYER});
    }
    return true;
}

static int64_t our_place(const LayoutTensor *view, int64_t index) {
    int64_t place = view->first;
    for (int i = view->axis_count - 1; i >= 0; i--) {
        const LayoutAxis *axis = &view->axes[i];
        place += axis->stride * (axis->order ? axis->order[index % axis->size] : index % axis->size);
        index /= axis->size;
    }
    return place;
}

/* Fills `theirs`, which comes zeroed, from the variable's tensor in one of our files. Both have the same type. */
static void export_tensor(const LayoutTensor *view, const Tensor *ours, char *theirs) {
    if (view->role != LAYOUT_COPY) return;
    int64_t bytes = ours->type->bytes;
    for (int64_t i = 0, count = shape_count(view->shape); i < count; i++)
        memcpy(theirs + i * bytes, ours->bytes + our_place(view, i) * bytes, (size_t)bytes);
}

bool network_export_layout(const Design *design, LayoutKind kind, const TensorFile *ours, TensorFile *theirs,
                           Arena *arena, Error *error) {
    const VariableTable *table = &design->variables;
    Layout layout;
    if (!layout_open(&layout, kind, design, arena, error)) return false;
    const Tensor **by_variable = arena_alloc(arena, (size_t)table->count, sizeof *by_variable);
    for (const Tensor *tensor = ours->tensors; tensor < ours->tensors + ours->count; tensor++)
        by_variable[variables_find(table, tensor->name) - table->items] = tensor;
    *theirs = (TensorFile){.tensors = arena_alloc(arena, (size_t)layout.count, sizeof(Tensor)), .count = layout.count};
    for (int i = 0; i < layout.count; i++) {
        const LayoutTensor *view = &layout.tensors[i];
        const TensorType *type = view->role == LAYOUT_COUNTER ? TENSOR_INT64 : by_variable[view->variable]->type;
        char *bytes = arena_try_alloc(arena, shape_count(view->shape), (size_t)type->bytes, error);
        if (!bytes) return false;
        export_tensor(view, by_variable[view->variable], bytes);
        theirs->tensors[i] = (Tensor){view->name, type, view->shape, bytes};
    }
    return true;
}

void layout_import(const LayoutTensor *view, const Tensor *theirs, ElementType type, void *ours) {
    for (int64_t i = 0, count = shape_count(view->shape); i < count; i++) {
        int64_t place = our_place(view, i);
        double value = tensor_get(theirs, i);
        element_set(type, ours, place, view->role == LAYOUT_ADDEND ? element_get(type, ours, place) + value : value);
    }
}
