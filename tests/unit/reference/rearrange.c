#include "tests/unit/reference/reference.h"

/* Only for the random draws, which every device must share. */
#define REAL_BITS 64
#include "engine/graph/formulas.h"

/* Which tensor an element is in, and where along each axis. */
typedef struct {
    int64_t tensor, along[SHAPE_MAX_RANK];
} Place;

static Place place_of(const Value *value, int64_t index) {
    Place place = {0};
    for (int axis = value->shape.rank - 1; axis >= 0; index /= value->shape.sizes[axis--])
        place.along[axis] = index % value->shape.sizes[axis];
    place.tensor = index;
    return place;
}

static double element_at(const Operands *operands, int input, Place place) {
    const Shape *shape = &operands->op->inputs[input]->shape;
    int64_t index = place.tensor;
    for (int axis = 0; axis < shape->rank; axis++)
        index = index * shape->sizes[axis] + place.along[axis];
    return operands->inputs[input][index];
}

void reference_copy(const Operands *operands) {
    memcpy(operands->y, operands->inputs[0], (size_t)elements_of(operands, operands->op->inputs[0]) * sizeof(double));
}

void reference_concatenate(const Operands *operands) {
    const Op *op = operands->op;
    int64_t first_size = op->inputs[0]->shape.sizes[op->attributes.axis];
    for (int64_t i = 0; i < elements_of(operands, op->outputs[0]); i++) {
        Place place = place_of(op->outputs[0], i);
        bool is_second = place.along[op->attributes.axis] >= first_size;
        if (is_second) place.along[op->attributes.axis] -= first_size;
        operands->y[i] = element_at(operands, is_second, place);
    }
}

void reference_slice(const Operands *operands) {
    const Op *op = operands->op;
    for (int64_t i = 0; i < elements_of(operands, op->outputs[0]); i++) {
        Place place = place_of(op->outputs[0], i);
        place.along[op->attributes.axis] += op->attributes.offset;
        operands->y[i] = element_at(operands, 0, place);
    }
}

void reference_broadcast(const Operands *operands) {
    const Op *op = operands->op;
    for (int64_t i = 0; i < elements_of(operands, op->outputs[0]); i++) {
        Place place = place_of(op->outputs[0], i);
        for (int axis = 0; axis < op->inputs[0]->shape.rank; axis++)
            if (op->inputs[0]->shape.sizes[axis] == 1) place.along[axis] = 0;
        operands->y[i] = element_at(operands, 0, place);
    }
}

/* d c b a | a b c d | d c b a */
static int64_t reflected(int64_t cell, int64_t length) {
    while (cell < 0 || cell >= length)
        cell = cell < 0 ? -1 - cell : 2 * length - 1 - cell;
    return cell;
}

/* Where along one axis a cell of the result comes from: the picture is shifted, and then perhaps flipped. */
static double origin_of(const Operands *operands, Place place, int axis) {
    const Op *op = operands->op;
    const Augmentation *how = &op->attributes.augmentation;
    const double *range = axis == 0 ? how->row_shift : how->column_shift;
    uint64_t key = random_bits(row_random_key(operands->evaluation->random_key, op->attributes.stream, place.tensor),
                               (uint64_t)axis);
    bool is_flipped = (axis == 0 ? how->flips_rows : how->flips_columns) && random_uniform(key, 0) < 0.5;
    double length = (double)op->inputs[0]->shape.sizes[axis], cell = (double)place.along[axis];
    return (is_flipped ? length - 1 - cell : cell) -
           length * (range[0] + (range[1] - range[0]) * random_uniform(key, 1));
}

/* The first input between its cells, in the picture and the channel of `place`. */
static double interpolate(const Operands *operands, Place place, const double origin[2]) {
    double sum = 0;
    for (int corner = 0; corner < 4; corner++) {
        double share = 1;
        for (int axis = 0; axis < 2; axis++) {
            double cell = floor(origin[axis]) + (corner >> axis & 1);
            share *= 1 - fabs(origin[axis] - cell);
            place.along[axis] = reflected((int64_t)cell, operands->op->inputs[0]->shape.sizes[axis]);
        }
        sum += share * element_at(operands, 0, place);
    }
    return sum;
}

void reference_augment(const Operands *operands) {
    const Value *pictures = operands->op->inputs[0];
    for (int64_t i = 0; i < elements_of(operands, pictures); i++) {
        Place place = place_of(pictures, i);
        operands->y[i] =
            interpolate(operands, place, (double[]){origin_of(operands, place, 0), origin_of(operands, place, 1)});
    }
}

/* Rows count downwards, so a cell comes from a place at a greater angle when the picture turns anticlockwise. */
void reference_warp(const Operands *operands) {
    const Op *op = operands->op;
    const int64_t *whole = op->inputs[0]->shape.sizes, *part = op->outputs[0]->shape.sizes;
    const double *turns = op->attributes.warp.turns;
    for (int64_t i = 0; i < elements_of(operands, op->outputs[0]); i++) {
        Place place = place_of(op->outputs[0], i);
        uint64_t key = row_random_key(operands->evaluation->random_key, op->attributes.stream, place.tensor);
        double middle[2], away[2];
        for (int axis = 0; axis < 2; axis++) {
            away[axis] = (double)place.along[axis] - (double)(part[axis] - 1) / 2;
            middle[axis] =
                (double)random_below(key, (uint64_t)axis, whole[axis] - part[axis] + 1) + (double)(part[axis] - 1) / 2;
        }
        double angle = atan2(away[0], away[1]) + 2 * M_PI * (turns[0] + (turns[1] - turns[0]) * random_uniform(key, 2));
        double radius = hypot(away[0], away[1]);
        operands->y[i] =
            interpolate(operands, place, (double[]){middle[0] + radius * sin(angle), middle[1] + radius * cos(angle)});
    }
}
