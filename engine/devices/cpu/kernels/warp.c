/* Random crops and rotations of pictures. */
#include "engine/devices/cpu/kernels/kernels.h"

#include "engine/graph/formulas.h"
#include "engine/graph/warp_formulas.h"

static Extent extent_of(const Value *pictures) {
    return (Extent){pictures->shape.sizes[0], pictures->shape.sizes[1]};
}

/* The gradient sends each share back the way it came. */
static void resample(Call *call, const Value *pictures, const Value *results, bool is_gradient) {
    const OpAttributes *attributes = &call->op->attributes;
    int64_t channels = value_run_length(pictures, 2), cells = shape_count(results->shape) / channels;
    const real *from = call->inputs[0];
    real *to = begin_sum(call, 0);
    for (int64_t picture = 0; picture < tensors_of(call, pictures); picture++) {
        int64_t place = call->chunk->place * pictures->per_row + picture;
        Placement placement = draw_placement(extent_of(pictures), extent_of(results), attributes->warp,
                                             row_random_key(call->chunk->random_key, attributes->stream, place));
        for (int64_t cell = 0; cell < cells; cell++) {
            Corners corners = warp_corners(&placement, cell);
            int64_t result = (picture * cells + cell) * channels;
            for (int corner = 0; corner < 4; corner++) {
                int64_t origin = picture * shape_count(pictures->shape) + corners.cells[corner] * channels;
                real share = corners.shares[corner];
                for (int64_t c = 0; share != 0 && c < channels; c++)
                    to[(is_gradient ? origin : result) + c] += share * from[(is_gradient ? result : origin) + c];
            }
        }
    }
}

KERNEL(warp) {
    resample(call, call->op->inputs[0], call->op->outputs[0], false);
}

KERNEL(warp_grad) {
    resample(call, call->op->outputs[0], call->op->inputs[0], true);
}
