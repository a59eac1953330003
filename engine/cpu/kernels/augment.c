/* Random flips and shifts of pictures, sampled bilinearly with the edges reflected, as Keras does by default. */
#include "engine/cpu/kernels/kernels.h"

#include "engine/graph/formulas.h"

/* Along one axis, a cell of the result mixes two cells of the picture. */
typedef struct {
    int64_t cells[2];
    real shares[2];
} Blend;

static int64_t reflect(int64_t cell, int64_t length) {
    cell = (cell % (2 * length) + 2 * length) % (2 * length);
    return cell < length ? cell : 2 * length - 1 - cell;
}

static void draw_blends(Blend *blends, int64_t length, bool may_flip, const double range[2], uint64_t key) {
    bool is_flipped = may_flip && random_uniform(key, 0) < 0.5;
    double shift = (range[0] + (range[1] - range[0]) * random_uniform(key, 1)) * (double)length;
    int64_t whole = (int64_t)floor(-shift);
    real fraction = (real)(-shift - (double)whole);
    for (int64_t i = 0; i < length; i++)
        blends[is_flipped ? length - 1 - i : i] =
            (Blend){{reflect(i + whole, length), reflect(i + whole + 1, length)}, {1 - fraction, fraction}};
}

/* The gradient sends each share back the way it came. */
INLINE void resample(Call *call, bool is_gradient) {
    const Value *pictures = call->op->inputs[0];
    const Augmentation *how = &call->op->attributes.augmentation;
    int64_t height = pictures->shape.sizes[0], width = pictures->shape.sizes[1];
    Blend *rows = take_scratch(call, height, sizeof *rows), *columns = take_scratch(call, width, sizeof *columns);
    if (is_sizing(call)) return;
    int64_t size = shape_count(pictures->shape), channels = size / (height * width);
    const real *from = call->inputs[0];
    real *to = begin_sum(call, 0);
    for (int64_t picture = 0; picture < tensors_of(call, pictures); picture++, from += size, to += size) {
        int64_t place = call->slice->place * pictures->per_row + picture;
        uint64_t key = row_random_key(call->slice->random_key, call->op->attributes.stream, place);
        draw_blends(rows, height, how->flips_rows, how->row_shift, random_bits(key, 0));
        draw_blends(columns, width, how->flips_columns, how->column_shift, random_bits(key, 1));
        for (int64_t row = 0; row < height; row++) {
            for (int corner = 0; corner < 4; corner++) {
                real share = rows[row].shares[corner / 2] * columns[0].shares[corner % 2];
                for (int64_t column = 0; share != 0 && column < width; column++) {
                    int64_t result = (row * width + column) * channels;
                    int64_t origin =
                        (rows[row].cells[corner / 2] * width + columns[column].cells[corner % 2]) * channels;
                    for (int64_t c = 0; c < channels; c++)
                        to[(is_gradient ? origin : result) + c] += share * from[(is_gradient ? result : origin) + c];
                }
            }
        }
    }
}

KERNEL(augment) {
    resample(call, false);
}

KERNEL(augment_grad) {
    resample(call, true);
}
