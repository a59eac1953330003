#include "tests/unit/reference/reference.h"

/* For one query of one head. `column` is the head's first. */
static void attend(const Operands *operands, int64_t tensor, int64_t query, int64_t column) {
    const Op *op = operands->op;
    int64_t keys = op->inputs[1]->shape.sizes[0], width = last_axis(op->inputs[0]);
    int64_t size = width / op->attributes.attention.heads;
    int64_t at = (tensor * op->inputs[0]->shape.sizes[0] + query) * width + column;
    double total = 0;
    for (int64_t key = 0; key < keys; key++) {
        if (op->attributes.attention.is_causal && key > query) continue;
        if (operands->inputs[3] && operands->inputs[3][tensor * keys + key] == 0) continue;
        int64_t other = (tensor * keys + key) * width + column;
        double score = 0;
        for (int64_t i = 0; i < size; i++)
            score += operands->inputs[0][at + i] * operands->inputs[1][other + i];
        double weight = exp(score / sqrt((double)size));
        total += weight;
        for (int64_t i = 0; i < size; i++)
            operands->y[at + i] += weight * operands->inputs[2][other + i];
    }
    for (int64_t i = 0; total > 0 && i < size; i++)
        operands->y[at + i] /= total;
}

void reference_attention(const Operands *operands) {
    const Value *q = operands->op->inputs[0];
    int64_t size = last_axis(q) / operands->op->attributes.attention.heads;
    for (int64_t tensor = 0; tensor < tensors_in(operands, q); tensor++)
        for (int64_t query = 0; query < q->shape.sizes[0]; query++)
            for (int64_t column = 0; column < last_axis(q); column += size)
                attend(operands, tensor, query, column);
}

void reference_repeat(const Operands *operands) {
    const Value *x = operands->op->inputs[0], *y = operands->op->outputs[0];
    for (int64_t i = 0; i < elements_of(operands, y); i++)
        operands->y[i] = operands->inputs[0][i % shape_count(y->shape) % shape_count(x->shape)];
}

void reference_unit_norm(const Operands *operands) {
    const Value *x = operands->op->inputs[0];
    for (int64_t first = 0, width = last_axis(x); first < elements_of(operands, x); first += width) {
        double length = 0;
        for (int64_t i = first; i < first + width; i++)
            length = hypot(length, operands->inputs[0][i]);
        for (int64_t i = first; i < first + width; i++)
            operands->y[i] = operands->inputs[0][i] / length;
    }
}
