/* Kernels that only move elements: gathering a batch, joining, slicing and broadcasting. */
#include "engine/devices/cpu/kernels/kernels.h"

enum { ROWS_AHEAD = 4, BYTES_AHEAD = 1024 };

INLINE void convert_row(ElementType type, const void *from, real scale, bool has_gaps, real *to, int64_t width) {
    VECTORISE
    for (int64_t i = 0; i < width; i++) {
        real value = (real)element_get(type, from, i);
        to[i] = has_gaps && !(real_abs(value) < INFINITY) ? 0 : scale * value;
    }
}

INLINE void gather_as(ElementType type, const Source *source, int64_t width, RowSet rows, real *batch) {
    const char *elements = source->elements;
    int64_t row_bytes = width * element_bytes(type), stride = source_stride(source, width) * element_bytes(type);
    if (!rows.list && stride == row_bytes) {
        convert_row(type, elements + rows.first * stride, (real)source->scale, source->has_gaps, batch,
                    rows.count * width);
        return;
    }
    for (int64_t row = 0; row < rows.count; row++, batch += width) {
        /* Shuffled rows are anywhere in memory, where the processor's own prefetcher cannot guess. */
        const char *coming = elements + row_set_at(rows, size_min(row + ROWS_AHEAD, rows.count - 1)) * stride;
        for (int64_t byte = 0; byte < size_min(row_bytes, BYTES_AHEAD); byte += CACHE_LINE)
            __builtin_prefetch(coming + byte);
        convert_row(type, elements + row_set_at(rows, row) * stride, (real)source->scale, source->has_gaps, batch,
                    width);
    }
}

void gather_rows(const Source *source, int64_t width, RowSet rows, void *batch) {
    /* Targets and weights: with the width known, a row is one load. */
    if (source->type == ELEMENT_FLOAT64 && width == 1) {
        gather_as(ELEMENT_FLOAT64, source, 1, rows, batch);
        return;
    }
    switch (source->type) {
    case ELEMENT_FLOAT32: gather_as(ELEMENT_FLOAT32, source, width, rows, batch); break;
    case ELEMENT_FLOAT64: gather_as(ELEMENT_FLOAT64, source, width, rows, batch); break;
    case ELEMENT_UINT8: gather_as(ELEMENT_UINT8, source, width, rows, batch); break;
    default: gather_as(ELEMENT_INT32, source, width, rows, batch); break;
    }
}

static void copy_runs(real *to, int64_t to_stride, const real *from, int64_t from_stride, int64_t count, int64_t run) {
    for (int64_t done = 0; done < count; done += run, to += to_stride, from += from_stride)
        copy_reals(to, from, run);
}

KERNEL(concatenate) {
    int axis = call->op->attributes.axis;
    real *y = call->outputs[0];
    for (int i = 0; i < 2; i++) {
        const Value *part = call->op->inputs[i];
        int64_t run = value_run_length(part, axis);
        copy_runs(y, value_run_length(call->op->outputs[0], axis), call->inputs[i], run, count_of(call, part), run);
        y += run;
    }
}

KERNEL(slice) {
    const Value *whole = call->op->inputs[0], *part = call->op->outputs[0];
    int axis = call->op->attributes.axis;
    const real *from = (const real *)call->inputs[0] + call->op->attributes.offset * value_run_length(whole, axis + 1);
    int64_t run = value_run_length(part, axis);
    copy_runs(call->outputs[0], run, from, value_run_length(whole, axis), count_of(call, part), run);
}

KERNEL(slice_grad) {
    const Value *part = call->op->inputs[0], *whole = call->op->outputs[0];
    int axis = call->op->attributes.axis;
    real *to = begin_sum(call, 0) + call->op->attributes.offset * value_run_length(whole, axis + 1);
    int64_t run = value_run_length(part, axis);
    copy_runs(to, value_run_length(whole, axis), call->inputs[0], run, count_of(call, part), run);
}

/* Where in the small tensors the run along the last axis is that the large ones have at `run`. */
static int64_t broadcast_origin(const Value *small, const Value *large, int64_t run) {
    int64_t origin = 0, stride = width_of(small);
    for (int axis = large->shape.rank - 2; axis >= 0; axis--) {
        origin += run % large->shape.sizes[axis] % small->shape.sizes[axis] * stride;
        run /= large->shape.sizes[axis];
        stride *= small->shape.sizes[axis];
    }
    return origin + run * stride;
}

KERNEL(broadcast) {
    const Value *small = call->op->inputs[0], *large = call->op->outputs[0];
    real *y = call->outputs[0];
    int64_t width = width_of(large), step = width_of(small) > 1;
    for (int64_t run = 0, runs = height_of(call, large); run < runs; run++) {
        const real *x = (const real *)call->inputs[0] + broadcast_origin(small, large, run);
        for (int64_t i = 0; i < width; i++)
            *y++ = x[i * step];
    }
}

KERNEL(broadcast_grad) {
    const Value *large = call->op->inputs[0], *small = call->op->outputs[0];
    const real *dy = call->inputs[0];
    real *sums = begin_sum(call, 0);
    int64_t width = width_of(large), step = width_of(small) > 1;
    for (int64_t run = 0, runs = height_of(call, large); run < runs; run++) {
        real *dx = sums + broadcast_origin(small, large, run);
        for (int64_t i = 0; i < width; i++)
            dx[i * step] += *dy++;
    }
}
