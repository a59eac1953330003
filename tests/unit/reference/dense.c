#include "tests/unit/reference/reference.h"

void reference_matmul(const Operands *operands) {
    const Op *op = operands->op;
    const double *x = operands->inputs[0], *kernel = operands->inputs[1], *bias = operands->inputs[2];
    const double *sparse = operands->inputs[3];
    int64_t dense_width = x ? last_axis(op->inputs[0]) : 0, sparse_width = sparse ? last_axis(op->inputs[3]) : 0;
    int64_t units = last_axis(op->outputs[0]), rows = elements_of(operands, op->outputs[0]) / units;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t unit = 0; unit < units; unit++) {
            double sum = bias ? bias[unit] : 0;
            for (int64_t k = 0; k < dense_width; k++)
                sum += x[row * dense_width + k] * kernel[k * units + unit];
            for (int64_t k = 0; k < sparse_width; k++)
                sum += sparse[row * sparse_width + k] * kernel[(dense_width + k) * units + unit];
            operands->y[row * units + unit] = sum;
        }
    }
}

void reference_densify(const Operands *operands) {
    double *y = operands->y;
    for (int64_t row = 0; row < operands->evaluation->rows; row++)
        for (int block = operands->inputs[0] ? 0 : 1; block < 2; block++)
            for (int64_t k = 0, width = last_axis(operands->op->inputs[block]); k < width; k++)
                *y++ = operands->inputs[block][row * width + k];
}

void reference_embed(const Operands *operands) {
    const double *ids = operands->inputs[0], *table = operands->inputs[1];
    int64_t entries = operands->op->inputs[1]->shape.sizes[0], width = last_axis(operands->op->inputs[1]);
    for (int64_t i = 0, count = elements_of(operands, operands->op->inputs[0]); i < count; i++) {
        int64_t id = (int64_t)ids[i];
        for (int64_t k = 0; id >= 0 && id < entries && k < width; k++)
            operands->y[i * width + k] = table[id * width + k];
    }
}
