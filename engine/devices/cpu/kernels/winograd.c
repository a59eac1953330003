/* Pictures are cut into tiles of 4×4 outputs. A block of tiles is transformed to 36 planes, each of which meets its
 * plane of the transformed kernel in an ordinary product; the results are transformed back. */
#include "engine/devices/cpu/kernels/winograd.h"

#include "engine/devices/cpu/kernels/product.h"
#include "engine/devices/cpu/kernels/winograd_transforms.h"

enum {
    PLANES = POINTS * POINTS,
    LEAST_CHANNELS = 12, /* with fewer, the transforms cost more than the products save */
    LEAST_TILES = 24,    /* likewise the kernel's transform; and a whole number of the micro-kernel's tiles */
    MOST_BLOCK_TILES = 96,
    BLOCK_BYTES = 256 << 10,
};

/* Pictures as one side of the convolution has them. The first tile starts at (top, left), which may be outside. */
typedef struct {
    real *data;
    int64_t height, width, channels;
    int64_t top, left;
} Pictures;

/* 36 matrices whose rows are whole vectors. */
typedef struct {
    real *data;
    int64_t row_stride, plane_stride;
} Planes;

typedef struct {
    Pictures in, out;
    int64_t across, down, count; /* of tiles: in a picture's two axes, and in all */
    int64_t block;
    Planes in_planes, out_planes, kernel_planes;
} Tiling;

static Planes take_planes(Call *call, int64_t rows, int64_t columns) {
    /* One line more keeps the planes from all falling in the same sets of the cache. */
    int64_t plane_stride =
        size_round_up(packed_count(rows, columns), 2 * CACHE_LINE / sizeof(real)) + CACHE_LINE / sizeof(real);
    return (Planes){take_scratch(call, size_multiply(PLANES, plane_stride), sizeof(real)),
                    size_round_up(columns, VECTOR_WIDTH), plane_stride};
}

static bool has_plain_taps(const Window *window) {
    for (int i = 1; i < WINDOW_AXES; i++)
        if (window->axes[i].size != TAPS || window->axes[i].stride != 1 || window->axes[i].dilation != 1) return false;
    const WindowAxis *depth = &window->axes[0];
    return window->groups == 1 && depth->size == 1 && depth->input == 1 && depth->output == 1 && depth->before == 0;
}

/* The transpose is a convolution from the window's output side to its input side, with the taps reversed. */
static bool plan_tiles(Call *call, const Value *in, const Value *out, bool is_transposed, Tiling *tiling) {
    const Window *window = &call->op->attributes.window;
    if (!has_plain_taps(window) || size_min(width_of(in), width_of(out)) < LEAST_CHANNELS) return false;
    WindowAxis rows = window->axes[1], columns = window->axes[2];
    if (is_transposed) {
        rows = (WindowAxis){.input = rows.output, .output = rows.input, .before = TAPS - 1 - rows.before};
        columns = (WindowAxis){.input = columns.output, .output = columns.input, .before = TAPS - 1 - columns.before};
    }
    *tiling = (Tiling){
        .in = {NULL, rows.input, columns.input, width_of(in), -rows.before, -columns.before},
        .out = {NULL, rows.output, columns.output, width_of(out)},
        .across = size_divide_up(columns.output, TILE),
        .down = size_divide_up(rows.output, TILE),
    };
    tiling->count = tensors_of(call, in) * tiling->across * tiling->down;
    bool is_mostly_inside = 5 * rows.output * columns.output >= 2 * tiling->across * tiling->down * TILE * TILE;
    if (tiling->count < LEAST_TILES || !is_mostly_inside) return false;
    int64_t tile_bytes = PLANES * (width_of(in) + width_of(out)) * (int64_t)sizeof(real);
    tiling->block = size_min(MOST_BLOCK_TILES, size_round_up(BLOCK_BYTES / tile_bytes + 1, LEAST_TILES));
    tiling->in_planes = take_planes(call, tiling->block, width_of(in));
    tiling->out_planes = take_planes(call, tiling->block, width_of(out));
    tiling->kernel_planes = take_planes(call, width_of(in), width_of(out));
    return true;
}

/* Where a tile is: the offset of its first cell, and which of its rows and columns are inside the picture. */
typedef struct {
    int64_t offset;
    int64_t first_row, end_row, first_column, end_column;
} Place;

static Place place_tile(const Tiling *tiling, const Pictures *pictures, int64_t tile) {
    int64_t line = tile / tiling->across, picture = line / tiling->down;
    int64_t top = pictures->top + line % tiling->down * TILE, left = pictures->left + tile % tiling->across * TILE;
    return (Place){((picture * pictures->height + top) * pictures->width + left) * pictures->channels, -top,
                   pictures->height - top, -left, pictures->width - left};
}

/* The second half of a transform to the points. */
INLINE void finish_in_planes(Transform *transform, Square turned, real *planes, int64_t plane_stride) {
    ROLLED
    for (int column = 0; column < POINTS; column++, planes += plane_stride) {
        Vector line[POINTS];
        transform(turned[column], line);
        UNROLL
        for (int row = 0; row < POINTS; row++)
            vector_store(planes + row * POINTS * plane_stride, line[row]);
    }
}

/* The first half of a transform back from them. It runs down the columns, so the second gives whole rows. */
INLINE void start_from_planes(Transform *recover, int side, const real *planes, int64_t plane_stride, Square turned) {
    ROLLED
    for (int column = 0; column < POINTS; column++, planes += plane_stride) {
        Vector points[POINTS];
        UNROLL
        for (int row = 0; row < POINTS; row++)
            points[row] = vector_load(planes + row * POINTS * plane_stride);
        transform_row(recover, points, side, turned, column);
    }
}

INLINE void start_from_pictures(Transform *transform, int side, const Pictures *pictures, Place place, int64_t channel,
                                Square turned) {
    int64_t parts[POINTS];
    UNROLL
    for (int column = 0; column < side; column++)
        parts[column] =
            column >= place.first_column && column < place.end_column ? vector_part(pictures->channels - channel) : 0;
    ROLLED
    for (int row = 0; row < side; row++) {
        Vector cells[POINTS] = {0};
        if (row >= place.first_row && row < place.end_row) {
            const real *line = pictures->data + place.offset + row * pictures->width * pictures->channels + channel;
            UNROLL
            for (int column = 0; column < side; column++)
                cells[column] = vector_load_part(line + column * pictures->channels, parts[column]);
        }
        transform_row(transform, cells, POINTS, turned, row);
    }
}

INLINE void transform_tiles(Transform *transform, int side, const Tiling *tiling, Pictures pictures, Planes planes,
                            int64_t first, int64_t count) {
    for (int64_t tile = 0; tile < count; tile++) {
        Place place = place_tile(tiling, &pictures, first + tile);
        for (int64_t channel = 0; channel < pictures.channels; channel += VECTOR_WIDTH) {
            Square turned;
            start_from_pictures(transform, side, &pictures, place, channel, turned);
            finish_in_planes(transform, turned, planes.data + tile * planes.row_stride + channel, planes.plane_stride);
        }
    }
}

static void transform_inputs(const Tiling *tiling, int64_t first, int64_t count) {
    transform_tiles(transform_input, POINTS, tiling, tiling->in, tiling->in_planes, first, count);
}

static void recover_outputs(const Tiling *tiling, int64_t first, int64_t count, Epilogue whole) {
    Pictures out = tiling->out;
    Planes planes = tiling->out_planes;
    for (int64_t tile = 0; tile < count; tile++) {
        Place place = place_tile(tiling, &out, first + tile);
        for (int64_t channel = 0; channel < out.channels; channel += VECTOR_WIDTH) {
            VectorEpilogue epilogue = epilogue_load(whole, channel, vector_part(out.channels - channel));
            Square turned;
            start_from_planes(recover_output, TILE, planes.data + tile * planes.row_stride + channel,
                              planes.plane_stride, turned);
            for (int64_t row = 0; row < size_min(TILE, place.end_row); row++) {
                int64_t at = place.offset + row * out.width * out.channels + channel;
                Vector cells[TILE];
                recover_output(turned[row], cells);
                UNROLL
                for (int column = 0; column < TILE; column++)
                    if (column < place.end_column)
                        epilogue_store(&epilogue, cells[column], out.data, at + column * out.channels);
            }
        }
    }
}

/* Each tap is packed for the micro-kernel in the plane of its own place, and is then transformed there. */
static void transform_kernel(const Tiling *tiling, const real *kernel, bool is_transposed) {
    Planes planes = tiling->kernel_planes;
    int64_t depth = tiling->in.channels, columns = tiling->out.channels;
    const real *taps[TAPS * TAPS];
    for (int tap = 0; tap < TAPS * TAPS; tap++) {
        Matrix matrix = is_transposed ? (Matrix){kernel + (TAPS * TAPS - 1 - tap) * depth * columns, 1, depth}
                                      : (Matrix){kernel + tap * depth * columns, columns, 1};
        taps[tap] = product_pack(matrix, depth, columns, planes.data + tap * planes.plane_stride).panels;
    }
    for (int64_t at = 0; at < packed_count(depth, columns); at += VECTOR_WIDTH) {
        Square turned;
        for (int row = 0; row < TAPS; row++) {
            const real *const *line = taps + row * TAPS;
            Vector cells[TAPS] = {vector_load(line[0] + at), vector_load(line[1] + at), vector_load(line[2] + at)};
            transform_row(transform_taps, cells, POINTS, turned, row);
        }
        finish_in_planes(transform_taps, turned, planes.data + at, planes.plane_stride);
    }
}

static real *plane_of(Planes planes, int plane) {
    return planes.data + plane * planes.plane_stride;
}

bool winograd_convolve(Call *call, bool is_transposed) {
    Tiling tiling;
    if (!plan_tiles(call, call->op->inputs[0], call->op->outputs[0], is_transposed, &tiling) || is_sizing(call))
        return false;
    tiling.in.data = (real *)call->inputs[0];
    tiling.out.data = call->outputs[0];
    transform_kernel(&tiling, call->inputs[1], is_transposed);
    for (int64_t first = 0; first < tiling.count; first += tiling.block) {
        int64_t count = size_min(tiling.block, tiling.count - first);
        transform_inputs(&tiling, first, count);
        for (int plane = 0; plane < PLANES; plane++) {
            Product product =
                product_of((Matrix){plane_of(tiling.in_planes, plane), tiling.in_planes.row_stride, 1}, count,
                           tiling.in.channels, tiling.out_planes.row_stride, plane_of(tiling.out_planes, plane));
            product_run_packed(&product, (Packed){plane_of(tiling.kernel_planes, plane)});
        }
        recover_outputs(&tiling, first, count, epilogue_of(call));
    }
    finish_activation(call);
    return true;
}

static void recover_kernel(const Tiling *tiling, real *dkernel) {
    Planes planes = tiling->kernel_planes;
    int64_t depth = tiling->in.channels, columns = tiling->out.channels;
    for (int64_t row = 0; row < depth; row++) {
        for (int64_t column = 0; column < columns; column += VECTOR_WIDTH) {
            int64_t part = vector_part(columns - column);
            Square turned;
            Vector taps[TAPS * TAPS];
            start_from_planes(recover_taps, TAPS, planes.data + row * planes.row_stride + column, planes.plane_stride,
                              turned);
            for (int line = 0; line < TAPS; line++)
                recover_taps(turned[line], taps + line * TAPS);
            for (int tap = 0; tap < TAPS * TAPS; tap++) {
                real *to = dkernel + (tap * depth + row) * columns + column;
                vector_store_part(to, vector_load_part(to, part) + taps[tap], part);
            }
        }
    }
}

/* Each plane of the kernel's gradient is the product of the inputs' plane, transposed, with that of the outputs'. */
bool winograd_kernel_grad(Call *call) {
    Tiling tiling;
    if (!plan_tiles(call, call->op->inputs[0], call->op->inputs[1], false, &tiling) || is_sizing(call)) return false;
    tiling.in.data = (real *)call->inputs[0];
    tiling.out.data = (real *)call->inputs[1];
    int64_t width = tiling.out_planes.row_stride;
    for (int64_t first = 0; first < tiling.count; first += tiling.block) {
        int64_t count = size_min(tiling.block, tiling.count - first);
        transform_inputs(&tiling, first, count);
        transform_tiles(transform_output, TILE, &tiling, tiling.out, tiling.out_planes, first, count);
        for (int plane = 0; plane < PLANES; plane++) {
            Product product = product_of((Matrix){plane_of(tiling.in_planes, plane), 1, tiling.in_planes.row_stride},
                                         tiling.in.channels, count, width, plane_of(tiling.kernel_planes, plane));
            product.adds = first > 0;
            for (int64_t column = 0; column < width; column += PANEL_WIDTH)
                product_run_panel(&product, column, plane_of(tiling.out_planes, plane) + column, width);
        }
    }
    recover_kernel(&tiling, begin_sum(call, 0));
    return true;
}
