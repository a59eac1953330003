/* Max and average pooling. Padding never wins and is never counted, so a window is just the cells that it covers. */
#include "engine/devices/cpu/kernels/kernels.h"

typedef struct {
    int64_t pictures, pixels, channels, input_size;
    int64_t *starts; /* pixel p covers cells[starts[p]] up to cells[starts[p + 1]] */
    int64_t *cells;  /* offsets in a picture */
} Windows;

static int64_t *list_cells(int64_t *cell, const WindowAxis *axes, int64_t pixel, int64_t channels) {
    int64_t low[WINDOW_AXES], high[WINDOW_AXES];
    for (int i = WINDOW_AXES - 1; i >= 0; pixel /= axes[i--].output) {
        int64_t first = pixel % axes[i].output * axes[i].stride - axes[i].before;
        low[i] = size_max(first, 0);
        high[i] = size_min(first + axes[i].size, axes[i].input);
    }
    for (int64_t z = low[0]; z < high[0]; z++)
        for (int64_t y = low[1]; y < high[1]; y++)
            for (int64_t x = low[2]; x < high[2]; x++)
                *cell++ = ((z * axes[1].input + y) * axes[2].input + x) * channels;
    return cell;
}

static Windows list_windows(Call *call, const Value *x) {
    const WindowAxis *axes = call->op->attributes.window.axes;
    Windows windows = {
        .pictures = tensors_of(call, x), .pixels = 1, .channels = width_of(x), .input_size = shape_count(x->shape)};
    int64_t most_cells = 1;
    for (int i = 0; i < WINDOW_AXES; i++) {
        windows.pixels *= axes[i].output;
        most_cells = size_multiply(most_cells, axes[i].output * size_min(axes[i].size, axes[i].input));
    }
    windows.starts = take_scratch(call, windows.pixels + 1, sizeof(int64_t));
    windows.cells = take_scratch(call, most_cells, sizeof(int64_t));
    if (is_sizing(call)) return windows;
    windows.starts[0] = 0;
    for (int64_t pixel = 0; pixel < windows.pixels; pixel++)
        windows.starts[pixel + 1] =
            list_cells(windows.cells + windows.starts[pixel], axes, pixel, windows.channels) - windows.cells;
    return windows;
}

/* For `part` channels of one window. A NaN wins, so that a broken layer below still shows. */
INLINE void store_maxima(real *y, const real *x, const int64_t *first, const int64_t *end, int64_t part) {
    Vector top = vector_load_part(x + *first, part);
    for (const int64_t *cell = first + 1; cell < end; cell++)
        top = vector_max_or_nan(top, vector_load_part(x + *cell, part));
    vector_store_part(y, top, part);
}

KERNEL(max_pool) {
    Windows windows = list_windows(call, call->op->inputs[0]);
    if (is_sizing(call)) return;
    const real *x = call->inputs[0];
    real *y = call->outputs[0];
    for (int64_t picture = 0; picture < windows.pictures; picture++, x += windows.input_size) {
        for (int64_t pixel = 0; pixel < windows.pixels; pixel++, y += windows.channels) {
            const int64_t *first = windows.cells + windows.starts[pixel],
                          *end = windows.cells + windows.starts[pixel + 1];
            int64_t channel = 0;
            for (; channel + VECTOR_WIDTH <= windows.channels; channel += VECTOR_WIDTH)
                store_maxima(y + channel, x + channel, first, end, VECTOR_WIDTH);
            if (channel < windows.channels)
                store_maxima(y + channel, x + channel, first, end, windows.channels - channel);
        }
    }
}

/* Windows that tile the picture exactly write each cell once, so nothing need be zeroed or read back. */
static bool tile_exactly(const Window *window) {
    for (const WindowAxis *axis = window->axes; axis < window->axes + WINDOW_AXES; axis++)
        if (axis->stride != axis->size || axis->output * axis->size < axis->before + axis->input) return false;
    return true;
}

INLINE void route_to_maxima(const Windows *windows, const real *dy, const real *x, const real *y, real *dx, bool adds) {
    for (int64_t pixel = 0; pixel < windows->pixels; pixel++, y += windows->channels, dy += windows->channels) {
        const int64_t *first = windows->cells + windows->starts[pixel],
                      *end = windows->cells + windows->starts[pixel + 1];
        for (int64_t channel = 0; channel < windows->channels; channel += VECTOR_WIDTH) {
            int64_t part = vector_part(windows->channels - channel);
            Vector top = vector_load_part(y + channel, part), unclaimed = vector_load_part(dy + channel, part);
            for (const int64_t *cell = first; cell < end; cell++) {
                int64_t at = *cell + channel;
                Vector claimed = vector_where_equal(vector_load_part(x + at, part), top, unclaimed);
                vector_store_part(dx + at, adds ? vector_load_part(dx + at, part) + claimed : claimed, part);
                unclaimed -= claimed;
            }
        }
    }
}

KERNEL(max_pool_grad) {
    Windows windows = list_windows(call, call->op->outputs[0]);
    if (is_sizing(call)) return;
    bool is_exact = tile_exactly(&call->op->attributes.window);
    for (int64_t picture = 0; picture < windows.pictures; picture++) {
        int64_t in = picture * windows.input_size, out = picture * windows.pixels * windows.channels;
        const real *dy = (const real *)call->inputs[0] + out, *y = (const real *)call->inputs[2] + out;
        const real *x = (const real *)call->inputs[1] + in;
        real *dx = (real *)call->outputs[0] + in;
        if (is_exact) {
            route_to_maxima(&windows, dy, x, y, dx, false);
        } else {
            zero_reals(dx, windows.input_size);
            route_to_maxima(&windows, dy, x, y, dx, true);
        }
    }
}

/* The gradient sends each share back the way it came. A mask has one element for each cell. */
INLINE void average(Call *call, bool is_gradient) {
    Windows windows = list_windows(call, is_gradient ? call->op->outputs[0] : call->op->inputs[0]);
    if (is_sizing(call)) return;
    const real *from = call->inputs[0], *mask = call->inputs[1];
    real *to = begin_sum(call, 0);
    for (int64_t place = 0; place < windows.pictures * windows.pixels; place++) {
        const int64_t *first = windows.cells + windows.starts[place % windows.pixels];
        const int64_t *end = windows.cells + windows.starts[place % windows.pixels + 1];
        int64_t picture = place / windows.pixels * windows.input_size, pooled = place * windows.channels, count = 0;
        for (const int64_t *cell = first; cell < end; cell++)
            count += !mask || mask[(picture + *cell) / windows.channels] != 0;
        for (const int64_t *cell = first; cell < end; cell++) {
            int64_t at = picture + *cell;
            if (mask && mask[at / windows.channels] == 0) continue;
            add_scaled(to + (is_gradient ? at : pooled), from + (is_gradient ? pooled : at), 1 / (real)count,
                       windows.channels);
        }
    }
}

KERNEL(average_pool) {
    average(call, false);
}

KERNEL(average_pool_grad) {
    average(call, true);
}
