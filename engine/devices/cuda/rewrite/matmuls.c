/* Convolutions that are better off as dense products, which have epilogues and read the kernel as it lies.
 *
 * One with a single tap already is such a product. A first layer has so few channels that cuDNN is slow at it, above
 * all at a gradient that can be repeated, and that its patches take little memory. They are copied out once (im2col),
 * for the layer and for its kernel's gradient. */
#include "engine/devices/cuda/rewrite/draft.h"

#include <string.h>

/* Enough for 5×5 taps on three colours. */
enum { MOST_PATCH_CHANNELS = 7, MOST_PATCH_ELEMENTS = 80 };

static bool is_pointwise(const Window *window) {
    for (const WindowAxis *axis = window->axes; axis < window->axes + WINDOW_AXES; axis++)
        if (axis->size > 1 || axis->stride > 1 || axis->before != 0 || axis->output != axis->input) return false;
    return true;
}

/* NULL if they would be large. `known` is by x. */
static Value *find_patches(Draft *draft, const Op *op, Value **known) {
    const Window *window = &op->attributes.window;
    Value *x = op->inputs[0], *y = op->kind == OP_CONVOLVE ? op->outputs[0] : op->inputs[1];
    int64_t channels = shape_last(x->shape);
    int64_t elements = size_multiply(count_taps(window), channels);
    if (channels > MOST_PATCH_CHANNELS || elements > MOST_PATCH_ELEMENTS) return NULL;
    if (known[x->id] && memcmp(&known[x->id]->producer->attributes.window, window, sizeof *window) == 0)
        return known[x->id];
    Shape shape = shape_with_last(y->shape, size_round_up(elements, draft_width_multiple(draft, op)));
    known[x->id] = graph_rows(draft->graph, x, shape);
    draft_emit(draft, (Op){OP_PATCHES, op->layer, {x}, {known[x->id]}, {.window = *window}});
    return known[x->id];
}

static void try_as_matmul(Draft *draft, Op *op, Value **known_patches) {
    bool is_one_tap = is_pointwise(&op->attributes.window);
    if (op->kind == OP_CONVOLVE_TRANSPOSE) {
        if (is_one_tap && !op->inputs[2]) op->kind = OP_MATMUL_INPUT_GRAD;
        return;
    }
    Value *rows = is_one_tap ? op->inputs[0] : find_patches(draft, op, known_patches);
    if (!rows) return;
    op->inputs[0] = rows;
    op->kind = op->kind == OP_CONVOLVE ? OP_MATMUL : OP_MATMUL_KERNEL_GRAD;
}

void turn_convolutions_into_matmuls(Draft *draft) {
    SCOPED Value **known_patches = memory_alloc((size_t)draft->graph->value_count, sizeof *known_patches);
    OpList all = draft_begin_emitting(draft);
    for (int i = 0; i < all.count; i++) {
        Op op = *all.ops[i];
        if (is_convolution(&op) && op.attributes.window.groups == 1) try_as_matmul(draft, &op, known_patches);
        draft_emit(draft, op);
    }
}
