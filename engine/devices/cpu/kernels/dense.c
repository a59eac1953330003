/* Products with a kernel, for dense and sparse rows, and embeddings. */
#include "engine/devices/cpu/kernels/shared_product.h"

typedef struct {
    const int32_t *indices;
    const real *values;
    int64_t count;
} SparseRow;

static SparseRow sparse_row(const Call *call, const Source *source, int64_t row) {
    const int64_t *start = source->starts + row_set_at(call->chunk->rows, row);
    return (SparseRow){source->indices + start[0], (const real *)source->elements + start[0], start[1] - start[0]};
}

static int64_t dense_width(const Call *call) {
    return call->op->inputs[0] ? width_of(call->op->inputs[0]) : 0;
}

static void multiply_sparse(const Call *call, const Source *sparse, const real *kernel, real *y, int64_t units) {
    for (int64_t row = 0; row < call->chunk->rows.count; row++) {
        SparseRow entries = sparse_row(call, sparse, row);
        for (int64_t unit = 0; unit < units; unit += VECTOR_WIDTH) {
            int64_t part = vector_part(units - unit);
            Vector sum = vector_of(0);
            for (int64_t i = 0; i < entries.count; i++)
                sum += entries.values[i] * vector_load_part(kernel + entries.indices[i] * units + unit, part);
            vector_store_part(y + row * units + unit, sum, part);
        }
    }
}

KERNEL(matmul) {
    const real *kernel = call->inputs[1];
    const Source *sparse = call->inputs[3];
    const Value *y = call->op->outputs[0];
    int64_t depth = dense_width(call), units = width_of(y);
    if (sparse) multiply_sparse(call, sparse, kernel + depth * units, call->outputs[0], units);
    /* With no dense block the product has no depth, and only brings the epilogue. */
    Matrix x = {depth ? call->inputs[0] : kernel, depth, 1};
    Product product = product_of(x, height_of(call, y), depth, units, call->outputs[0]);
    product.adds = sparse != NULL;
    product.epilogue = epilogue_of(call);
    product_share(call, &product, operand_of(call, kernel, units, 1));
    finish_activation(call);
}

KERNEL(matmul_input_grad) {
    const Value *dz = call->op->inputs[0];
    int64_t units = width_of(dz);
    Product product = product_of((Matrix){call->inputs[0], units, 1}, height_of(call, dz), units,
                                 width_of(call->op->outputs[0]), call->outputs[0]);
    product_run(&product, operand_of(call, call->inputs[1], 1, units));
}

KERNEL(matmul_kernel_grad) {
    const real *dz = call->inputs[1];
    const Source *sparse = call->inputs[2];
    int64_t width = dense_width(call), units = width_of(call->op->inputs[1]),
            rows = height_of(call, call->op->inputs[1]);
    Product product = product_of((Matrix){call->inputs[0], 1, width}, width, rows, units, call->outputs[0]);
    product.adds = call->adds[0];
    product_run(&product, operand_of(call, dz, units, 1));
    if (!sparse) return;
    real *dkernel = (real *)call->outputs[0] + width * units;
    if (!call->adds[0]) zero_reals(dkernel, width_of(call->op->inputs[2]) * units);
    for (int64_t row = 0; row < rows; row++) {
        SparseRow entries = sparse_row(call, sparse, row);
        for (int64_t i = 0; i < entries.count; i++) {
            /* A lone unit is the common case, and masked stores do not forward to the next load. */
            if (units == 1)
                dkernel[entries.indices[i]] += entries.values[i] * dz[row];
            else
                add_scaled(dkernel + entries.indices[i] * units, dz + row * units, entries.values[i], units);
        }
    }
}

void reduce_terms(const Call *call, const void *const *terms, int count) {
    const real *bias = call->inputs[1];
    real *y = call->outputs[0];
    for_each_strip (strip, call->chunk->rows.count, width_of(call->op->outputs[0])) {
        Vector start = bias ? vector_load_part(bias + strip.column, strip.part) : vector_of(0);
        for (int64_t at = strip.first; at < strip.end; at += strip.width) {
            Vector sum = start;
            for (int term = 0; term < count; term++)
                sum += vector_load_part((const real *)terms[term] + at, strip.part);
            vector_store_part(y + at, fuses_relu(call) ? vector_relu(sum) : sum, strip.part);
        }
    }
    finish_activation(call);
}

KERNEL(column_sum) {
    const real *x = call->inputs[0];
    real *sums = begin_sum(call, 0);
    for_each_strip (strip, height_of(call, call->op->inputs[0]), width_of(call->op->inputs[0])) {
        Vector sum = vector_of(0);
        for (int64_t at = strip.first; at < strip.end; at += strip.width)
            sum += vector_load_part(x + at, strip.part);
        vector_store_part(sums + strip.column, vector_load_part(sums + strip.column, strip.part) + sum, strip.part);
    }
}

KERNEL(densify) {
    const real *x = call->inputs[0];
    real *y = begin_sum(call, 0);
    int64_t width = dense_width(call);
    for (int64_t row = 0; row < call->chunk->rows.count; row++, y += width_of(call->op->outputs[0])) {
        if (x) copy_reals(y, x + row * width, width);
        SparseRow entries = sparse_row(call, call->inputs[1], row);
        for (int64_t i = 0; i < entries.count; i++)
            y[width + entries.indices[i]] += entries.values[i];
    }
}

static bool is_in_table(int32_t id, const Value *table) {
    return id >= 0 && id < table->shape.sizes[0];
}

KERNEL(embed) {
    const int32_t *ids = call->inputs[0];
    const real *table = call->inputs[1];
    real *y = call->outputs[0];
    int64_t width = width_of(call->op->outputs[0]);
    for (int64_t i = 0, count = count_of(call, call->op->inputs[0]); i < count; i++, y += width) {
        if (is_in_table(ids[i], call->op->inputs[1]))
            copy_reals(y, table + ids[i] * width, width);
        else
            zero_reals(y, width);
    }
}

KERNEL(embed_grad) {
    const int32_t *ids = call->inputs[0];
    const real *dy = call->inputs[1];
    real *dtable = begin_sum(call, 0);
    int64_t width = width_of(call->op->outputs[0]);
    for (int64_t i = 0, count = count_of(call, call->op->inputs[0]); i < count; i++)
        if (is_in_table(ids[i], call->op->outputs[0])) add_scaled(dtable + ids[i] * width, dy + i * width, 1, width);
}
