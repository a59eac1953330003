/* Random flips and shifts of pictures, sampled bilinearly with the edges reflected, as Keras does by default. */
#include "engine/devices/cpu/kernels/kernels.h"

#include "engine/graph/augment_formulas.h"
#include "engine/graph/formulas.h"

/* Along one axis, a cell of the result mixes two cells of the picture. */
typedef struct {
    int64_t cells[2];
    real shares[2];
} Blend;

static void draw_blends(Blend *blends, int64_t length, bool may_flip, const double range[2], uint64_t key) {
    Shift shift = draw_shift(length, may_flip, range, key);
    for (int64_t i = 0; i < length; i++)
        blends[shift.is_flipped ? length - 1 - i : i] =
            (Blend){{reflect_cell(i + shift.whole, length), reflect_cell(i + shift.whole + 1, length)},
                    {1 - shift.fraction, shift.fraction}};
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
        int64_t place = call->chunk->place * pictures->per_row + picture;
        uint64_t key = row_random_key(call->chunk->random_key, call->op->attributes.stream, place);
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
