/* A pixel is a place on a window's output side, a cell one on its input side, and a tap one in the window. Pixels and
 * cells are counted on through all the pictures. */
#include "tests/unit/reference/reference.h"

enum { PADDING = -1 };

static int64_t taps_in(const Window *window) {
    return window->axes[0].size * window->axes[1].size * window->axes[2].size;
}

static int64_t cell_under(const Window *window, int64_t pixel, int64_t tap) {
    int64_t cell = 0, cells = 1;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        int64_t along = pixel % axis->output * axis->stride + tap % axis->size * axis->dilation - axis->before;
        if (along < 0 || along >= axis->input) return PADDING;
        cell += along * cells;
        cells *= axis->input;
        pixel /= axis->output;
        tap /= axis->size;
    }
    return pixel * cells + cell;
}

static int64_t places_in(const Operands *operands, const Value *value) {
    return elements_of(operands, value) / last_axis(value);
}

static void add_bias(const Operands *operands) {
    const Value *y = operands->op->outputs[0];
    for (int64_t i = 0, count = operands->inputs[2] ? elements_of(operands, y) : 0; i < count; i++)
        operands->y[i] += operands->inputs[2][i % last_axis(y)];
}

/* The kernel is [taps, channels of a group, filters]. Each of its elements joins a cell's channel to a pixel's filter;
 * a convolution carries values that way, and its transpose the other. */
static void carry(const Operands *operands, bool is_transpose) {
    const Op *op = operands->op;
    const Window *window = &op->attributes.window;
    const Value *cells = is_transpose ? op->outputs[0] : op->inputs[0];
    const Value *pixels = is_transpose ? op->inputs[0] : op->outputs[0];
    int64_t channels = last_axis(cells), filters = last_axis(pixels);
    int64_t group_channels = channels / window->groups, group_filters = filters / window->groups;
    const double *x = operands->inputs[0], *kernel = operands->inputs[1];
    double *y = operands->y;
    for (int64_t pixel = 0; pixel < places_in(operands, pixels); pixel++) {
        for (int64_t tap = 0; tap < taps_in(window); tap++) {
            int64_t cell = cell_under(window, pixel, tap);
            for (int64_t channel = 0; cell != PADDING && channel < channels; channel++) {
                const double *weights = kernel + (tap * group_channels + channel % group_channels) * filters;
                int64_t first = channel / group_channels * group_filters;
                for (int64_t filter = first; filter < first + group_filters; filter++) {
                    if (is_transpose)
                        y[cell * channels + channel] += weights[filter] * x[pixel * filters + filter];
                    else
                        y[pixel * filters + filter] += weights[filter] * x[cell * channels + channel];
                }
            }
        }
    }
    add_bias(operands);
}

void reference_convolve(const Operands *operands) {
    carry(operands, false);
}

void reference_convolve_transpose(const Operands *operands) {
    carry(operands, true);
}

void reference_max_pool(const Operands *operands) {
    const Window *window = &operands->op->attributes.window;
    int64_t channels = last_axis(operands->op->inputs[0]);
    for (int64_t i = 0, count = elements_of(operands, operands->op->outputs[0]); i < count; i++) {
        double top = -INFINITY, second = -INFINITY;
        for (int64_t tap = 0; tap < taps_in(window); tap++) {
            int64_t cell = cell_under(window, i / channels, tap);
            if (cell == PADDING) continue;
            double x = operands->inputs[0][cell * channels + i % channels];
            second = fmax(second, fmin(top, x));
            top = fmax(top, x);
        }
        operands->y[i] = top;
        /* Zeros that a ReLU left are tied, and stay so when the operands move. */
        if (top != 0) note_kink(operands, top - second);
    }
}

void reference_average_pool(const Operands *operands) {
    const Window *window = &operands->op->attributes.window;
    const double *mask = operands->inputs[1];
    int64_t channels = last_axis(operands->op->inputs[0]);
    for (int64_t i = 0, count = elements_of(operands, operands->op->outputs[0]); i < count; i++) {
        double sum = 0, counted = 0;
        for (int64_t tap = 0; tap < taps_in(window); tap++) {
            int64_t cell = cell_under(window, i / channels, tap);
            if (cell == PADDING || (mask && mask[cell] == 0)) continue;
            sum += operands->inputs[0][cell * channels + i % channels];
            counted++;
        }
        operands->y[i] = counted > 0 ? sum / counted : 0;
    }
}
