#include "tests/unit/toy_model.h"

#include "engine/job/resolved.h"

static const Spec *decode_sections(ToyModel *toy, const char *sections) {
    json_auto_t *text = json_sprintf("{%s}", sections), *given = data_json(json_string_value(text));
    json_auto_t *rest = data_json("{'target': 'y', 'optimizer': {}, 'schedule': {}, 'regularization': {}}");
    json_object_update_missing(given, rest);
    return spec_decode(given, &toy->arena, toy->mistakes);
}

void toy_open(ToyModel *toy, const char *sections, ElementType type, int64_t kernel_size) {
    const Variable variables[] = {
        {"dense_1/kernel", VARIABLE_WEIGHT, SHAPE(kernel_size), .is_trainable = true, .regularizer = {0, 0.02}},
        {"dense_1/bias", VARIABLE_PARAMETER, SHAPE(3), .is_trainable = true, .regularizer = {0.01, 0}},
        {"frozen/kernel", VARIABLE_WEIGHT, SHAPE(17), .regularizer = {0.1, 0.1}},
        {"norm/moving_mean", VARIABLE_STATISTIC, SHAPE(2)},
        {"dense_10/kernel", VARIABLE_WEIGHT, SHAPE(2, 3), .is_trainable = true},
    };
    *toy = (ToyModel){.table.type = type, .mistakes = json_array(), .warnings = json_array()};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        variables_add(&toy->table, &toy->arena, variables[i]);
    toy->variables = toy_allocate(toy, variables_bytes(&toy->table), 1);
    Draws draws = {1};
    for (const Variable *variable = toy->table.items; variable < toy->table.items + toy->table.count; variable++)
        for (int64_t i = 0; i < variable->count; i++)
            element_set(type, toy->variables, variable->offset + i, i % 5 == 1 ? 0 : draw_number(&draws, 0.5));
    const Spec *spec = decode_sections(toy, sections);
    toy->given = field_encode(&JOB_FIELD, spec);
    if (spec->optimizer)
        toy->recipe =
            recipe_create(spec, &toy->table, TOY_STEPS, &toy->arena, (Findings){toy->mistakes, toy->warnings});
}

void toy_close(ToyModel *toy) {
    json_decref(toy->given);
    json_decref(toy->mistakes);
    json_decref(toy->warnings);
    arena_free(&toy->arena);
}

void *toy_allocate(ToyModel *toy, int64_t count, size_t size) {
    return arena_alloc(&toy->arena, (size_t)count, size);
}
