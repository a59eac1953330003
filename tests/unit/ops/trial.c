#include "tests/unit/ops/trial.h"

#include "engine/graph/op_traits.h"
#include "tests/unit/unit.h"

static double *draw_elements(Trial *trial, int64_t count, double mean, double deviation) {
    double *elements = arena_alloc(&trial->arena, (size_t)count, sizeof *elements);
    for (int64_t i = 0; i < count; i++)
        elements[i] = (float)(mean + draw_number(&trial->elements, deviation));
    return elements;
}

Value *trial_input(Trial *trial, Shape shape) {
    int slot = trial->input_count++;
    assert_in_range(slot, 0, TRIAL_MOST_OPERANDS - 1);
    trial->inputs[slot] = draw_elements(trial, trial->rows * shape_count(shape), 0, 1);
    return trial->input_values[slot] = graph_input(&trial->graph, slot, shape, false);
}

Value *trial_integers(Trial *trial, Shape shape, int64_t least, int64_t most) {
    Value *input = trial_input(trial, shape);
    for (int64_t i = 0; i < value_count(input, trial->rows); i++)
        trial->inputs[input->slot][i] = (double)draw_between(&trial->elements, least, most);
    return input;
}

Value *trial_sparse(Trial *trial, int64_t width) {
    Value *input = trial_input(trial, SHAPE(width));
    input->is_sparse = true;
    for (int64_t i = 0; i < trial->rows * width; i++)
        if (!draw_chance(&trial->elements, 2 / (2 + (double)width))) trial->inputs[input->slot][i] = 0;
    return input;
}

Value *trial_rows(Trial *trial, Shape shape) {
    Value *ids = trial_input(trial, SHAPE(1));
    for (int64_t row = 0; row < trial->rows; row++)
        trial->inputs[ids->slot][row] = (double)row;
    Value *table = trial_variable(trial, SHAPE(trial->rows, shape_count(shape)), 0, 1);
    return op_reshape(&trial->graph, op_embed(&trial->graph, ids, table), shape);
}

static Value *add_variable(Trial *trial, VariableKind kind, Shape shape, double mean, double deviation) {
    const char *name = arena_format(&trial->arena, "variable %d %s", trial->table.count, shape_text(shape).text);
    int index = variables_add(&trial->table, &trial->arena,
                              (Variable){name, kind, shape, .is_trainable = kind != VARIABLE_STATISTIC});
    assert_in_range(index, 0, TRIAL_MOST_OPERANDS - 1);
    trial->variables[index] = draw_elements(trial, shape_count(shape), mean, deviation);
    return trial->variable_values[index] = graph_variable(&trial->graph, index);
}

Value *trial_variable(Trial *trial, Shape shape, double mean, double deviation) {
    return add_variable(trial, VARIABLE_WEIGHT, shape, mean, deviation);
}

Value *trial_statistic(Trial *trial, Shape shape, double mean, double deviation) {
    return add_variable(trial, VARIABLE_STATISTIC, shape, mean, deviation);
}

Value *trial_kernel(Trial *trial, Shape shape) {
    return trial_variable(trial, shape, 0, sqrt((double)shape_last(shape) / (double)shape_count(shape)));
}

Value *trial_bias(Trial *trial, int64_t size) {
    return draw_chance(&trial->choices, 0.7) ? trial_variable(trial, SHAPE(size), 0, 0.5) : NULL;
}

static uint64_t key_of(const char *name) {
    uint64_t key = 0;
    for (; *name; name++)
        key = random_bits(key, (unsigned char)*name);
    return key;
}

void trial_build(Trial *trial, const OpCase *op_case, TrialSeed seed, ElementType type) {
    uint64_t key = random_bits(key_of(op_case->name), (uint64_t)seed.number);
    *trial = (Trial){seed.number, {key}, {random_bits(~key, (uint64_t)seed.attempt)}, .table.type = type};
    trial->graph = (Graph){.arena = &trial->arena, .variables = &trial->table};
    Value *last = op_case->build(trial);
    if (!OP_TRAITS[last->producer->kind].is_loss) {
        trial->result = last;
        Value *z = op_view(&trial->graph, last, 1, SHAPE(value_count(last, 1)));
        last = op_loss(&trial->graph, LOSS_SQUARED, z, trial_input(trial, z->shape), NULL);
    }
    trial->loss = last;
}

void trial_free(Trial *trial) {
    arena_free(&trial->arena);
}
