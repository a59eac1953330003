/* Direct convolution, channels last. A few pictures at a time are padded into scratch memory, and the micro-kernel
 * reads their windows there through tables of offsets. */
#include "engine/devices/cpu/kernels/depthwise.h"
#include "engine/devices/cpu/kernels/shared_product.h"
#include "engine/devices/cpu/kernels/winograd.h"

/* Small pictures go together, so that each pass over the kernel serves about this many pixels. */
enum { PIXELS_AT_ONCE = 192 };

typedef struct {
    const Window *window;
    int64_t channels, filters; /* of one group */
    int64_t all_channels, all_filters;
    int64_t pictures, at_once;
    int64_t input_size, pixels;   /* of one picture: the elements that go in, the places that come out */
    int64_t strides[WINDOW_AXES]; /* in a padded picture */
    int64_t padded_size;
    int64_t segments, run; /* a window is so many runs of neighbouring elements */
    real *padded;          /* NULL if there is no padding */
    int64_t *pixel_offsets, *segment_offsets;
} Geometry;

/* Fills in the offset of each point of a grid, last axis fastest. */
static void list_grid(int64_t *offsets, const int64_t counts[WINDOW_AXES], const int64_t steps[WINDOW_AXES]) {
    for (int64_t z = 0; z < counts[0]; z++)
        for (int64_t y = 0; y < counts[1]; y++)
            for (int64_t x = 0; x < counts[2]; x++)
                *offsets++ = z * steps[0] + y * steps[1] + x * steps[2];
}

static void list_offsets(const Geometry *geometry) {
    int64_t outputs[WINDOW_AXES], output_steps[WINDOW_AXES], taps[WINDOW_AXES], tap_steps[WINDOW_AXES];
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &geometry->window->axes[i];
        outputs[i] = axis->output;
        output_steps[i] = axis->stride * geometry->strides[i];
        taps[i] = axis->size;
        tap_steps[i] = axis->dilation * geometry->strides[i];
    }
    if (geometry->run > geometry->channels) taps[WINDOW_AXES - 1] = 1;
    list_grid(geometry->segment_offsets, taps, tap_steps);
    list_grid(geometry->pixel_offsets, outputs, output_steps);
    for (int64_t i = geometry->pixels; i < geometry->at_once * geometry->pixels; i++)
        geometry->pixel_offsets[i] = geometry->pixel_offsets[i - geometry->pixels] + geometry->padded_size;
}

/* `x` is the value on the window's input side, and `y` the one on its output side. */
static Geometry measure(Call *call, const Value *x, const Value *y) {
    const Window *window = &call->op->attributes.window;
    Geometry geometry = {
        .window = window,
        .channels = width_of(x) / window->groups,
        .filters = width_of(y) / window->groups,
        .all_channels = width_of(x),
        .all_filters = width_of(y),
        .pictures = tensors_of(call, x),
        .input_size = shape_count(x->shape),
        .pixels = shape_count(y->shape) / width_of(y),
        .padded_size = width_of(x),
        .segments = 1,
    };
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        int64_t reach = (axis->output - 1) * axis->stride + (axis->size - 1) * axis->dilation + 1;
        geometry.strides[i] = geometry.padded_size;
        geometry.padded_size = size_multiply(geometry.padded_size, size_max(reach, axis->before + axis->input));
        geometry.segments *= axis->size;
    }
    const WindowAxis *last = &window->axes[WINDOW_AXES - 1];
    int64_t taps_in_run = window->groups == 1 && last->dilation == 1 ? last->size : 1;
    geometry.segments /= taps_in_run;
    geometry.run = taps_in_run * geometry.channels;
    geometry.at_once = size_max(1, size_min(geometry.pictures, PIXELS_AT_ONCE / geometry.pixels));
    geometry.pixel_offsets = take_scratch(call, geometry.at_once * geometry.pixels, sizeof(int64_t));
    geometry.segment_offsets = take_scratch(call, geometry.segments, sizeof(int64_t));
    if (geometry.padded_size > geometry.input_size)
        geometry.padded = take_scratch(call, size_multiply(geometry.at_once, geometry.padded_size), sizeof(real));
    if (is_sizing(call)) return geometry;
    list_offsets(&geometry);
    if (geometry.padded) zero_reals(geometry.padded, geometry.at_once * geometry.padded_size);
    return geometry;
}

/* Copies pictures into the padded ones, or out of them. */
static void copy_inside(const Geometry *geometry, real *pictures, int64_t count, bool is_outwards) {
    const WindowAxis *axes = geometry->window->axes;
    int64_t line = axes[2].input * geometry->all_channels;
    for (int64_t picture = 0; picture < count; picture++) {
        for (int64_t z = 0; z < axes[0].input; z++) {
            for (int64_t y = 0; y < axes[1].input; y++, pictures += line) {
                real *inside = geometry->padded + picture * geometry->padded_size +
                               (z + axes[0].before) * geometry->strides[0] +
                               (y + axes[1].before) * geometry->strides[1] + axes[2].before * geometry->strides[2];
                copy_reals(is_outwards ? pictures : inside, is_outwards ? inside : pictures, line);
            }
        }
    }
}

static const real *pad(const Geometry *geometry, const real *pictures, int64_t count) {
    if (!geometry->padded) return pictures;
    copy_inside(geometry, (real *)pictures, count, false);
    return geometry->padded;
}

/* A row for each pixel, whose window meets the kernel. */
KERNEL(convolve) {
    if (depthwise_convolve(call, false) || winograd_convolve(call, false)) return;
    Geometry geometry = measure(call, call->op->inputs[0], call->op->outputs[0]);
    int64_t groups = geometry.window->groups, depth = geometry.segments * geometry.run;
    int64_t group_room = packed_count(depth, geometry.filters);
    real *room = take_scratch(call, size_multiply(groups, group_room), sizeof *room);
    Packed *kernels = take_scratch(call, groups, sizeof *kernels);
    if (is_sizing(call)) return;
    const real *x = call->inputs[0], *kernel = call->inputs[1];
    for (int64_t group = 0; group < groups; group++)
        kernels[group] = product_pack(operand_of(call, kernel + group * geometry.filters, geometry.all_filters, 1),
                                      depth, geometry.filters, room + group * group_room);
    for (int64_t first = 0; first < geometry.pictures; first += geometry.at_once) {
        int64_t count = size_min(geometry.at_once, geometry.pictures - first);
        const real *pictures = pad(&geometry, x + first * geometry.input_size, count);
        for (int64_t group = 0; group < groups; group++) {
            int64_t column = group * geometry.filters, start = first * geometry.pixels * geometry.all_filters + column;
            Product product = {
                .rows = count * geometry.pixels,
                .columns = geometry.filters,
                .segments = geometry.segments,
                .depth = geometry.run,
                .a = pictures + group * geometry.channels,
                .a_rows = geometry.pixel_offsets,
                .a_segments = geometry.segment_offsets,
                .a_step = 1,
                .c = (real *)call->outputs[0] + start,
                .c_row_stride = geometry.all_filters,
                .epilogue = epilogue_from(epilogue_of(call), column, start),
            };
            product_share_packed(call, &product, kernels[group]);
        }
    }
    finish_activation(call);
}

/* Each pixel adds its share to each run of its window, so strides and dilation need nothing special. */
static void spread_pixels(const Geometry *geometry, const Packed *kernels, const real *y, real *x, int64_t count) {
    zero_reals(x, count * geometry->padded_size);
    for (int64_t group = 0; group < geometry->window->groups; group++) {
        for (int64_t segment = 0; segment < geometry->segments; segment++) {
            Product product = product_of((Matrix){y + group * geometry->filters, geometry->all_filters, 1},
                                         count * geometry->pixels, geometry->filters, geometry->run,
                                         x + geometry->segment_offsets[segment] + group * geometry->channels);
            product.c_rows = geometry->pixel_offsets;
            product.adds = true;
            product_run_packed(&product, *kernels++);
        }
    }
}

KERNEL(convolve_transpose) {
    if (depthwise_convolve(call, true) || winograd_convolve(call, true)) return;
    Geometry geometry = measure(call, call->op->outputs[0], call->op->inputs[0]);
    int64_t parts = geometry.window->groups * geometry.segments,
            part_room = packed_count(geometry.filters, geometry.run);
    real *room = take_scratch(call, size_multiply(parts, part_room), sizeof *room);
    Packed *kernels = take_scratch(call, parts, sizeof *kernels);
    if (is_sizing(call)) return;
    const real *y = call->inputs[0], *kernel = call->inputs[1], *bias = call->inputs[2];
    for (int64_t part = 0; part < parts; part++) {
        int64_t group = part / geometry.segments, segment = part % geometry.segments;
        const real *taps = kernel + segment * geometry.run * geometry.all_filters + group * geometry.filters;
        kernels[part] = product_pack(operand_of(call, taps, 1, geometry.all_filters), geometry.filters, geometry.run,
                                     room + part * part_room);
    }
    for (int64_t first = 0; first < geometry.pictures; first += geometry.at_once) {
        int64_t count = size_min(geometry.at_once, geometry.pictures - first);
        real *x = (real *)call->outputs[0] + first * geometry.input_size;
        spread_pixels(&geometry, kernels, y + first * geometry.pixels * geometry.all_filters,
                      geometry.padded ? geometry.padded : x, count);
        if (geometry.padded) copy_inside(&geometry, x, count, true);
        for (int64_t at = 0; bias && at < count * geometry.input_size; at += geometry.all_channels)
            add_scaled(x + at, bias, 1, geometry.all_channels);
    }
}

/* A row for each element of the window, summed over the pixels; each line of pixels is a segment. */
KERNEL(convolve_kernel_grad) {
    if (depthwise_kernel_grad(call) || winograd_kernel_grad(call)) return;
    Geometry geometry = measure(call, call->op->inputs[0], call->op->inputs[1]);
    const WindowAxis *last = &geometry.window->axes[WINDOW_AXES - 1];
    int64_t rows = geometry.segments * geometry.run, lines = geometry.pixels / last->output;
    int64_t *element_offsets = take_scratch(call, rows, sizeof *element_offsets);
    int64_t *line_offsets = take_scratch(call, geometry.at_once * lines, sizeof *line_offsets);
    real *room = take_scratch(call, packed_count(geometry.at_once * geometry.pixels, geometry.filters), sizeof *room);
    if (is_sizing(call)) return;
    for (int64_t row = 0; row < rows; row++)
        element_offsets[row] = geometry.segment_offsets[row / geometry.run] + row % geometry.run;
    for (int64_t line = 0; line < geometry.at_once * lines; line++)
        line_offsets[line] = geometry.pixel_offsets[line * last->output];
    real *dkernel = begin_sum(call, 0);
    for (int64_t first = 0; first < geometry.pictures; first += geometry.at_once) {
        int64_t count = size_min(geometry.at_once, geometry.pictures - first);
        const real *pictures = pad(&geometry, (const real *)call->inputs[0] + first * geometry.input_size, count);
        const real *dy = (const real *)call->inputs[1] + first * geometry.pixels * geometry.all_filters;
        for (int64_t group = 0; group < geometry.window->groups; group++) {
            Product product = {
                .rows = rows,
                .columns = geometry.filters,
                .segments = count * lines,
                .depth = last->output,
                .a = pictures + group * geometry.channels,
                .a_rows = element_offsets,
                .a_segments = line_offsets,
                .a_step = last->stride * geometry.all_channels,
                .c = dkernel + group * geometry.filters,
                .c_row_stride = geometry.all_filters,
                .adds = true,
            };
            Matrix group_dy = operand_of(call, dy + group * geometry.filters, geometry.all_filters, 1);
            product_run_packed(&product, product_pack(group_dy, count * geometry.pixels, geometry.filters, room));
        }
    }
}
