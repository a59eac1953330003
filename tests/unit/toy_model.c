#include "tests/unit/toy_model.h"

#include "engine/setup/job_fields.h"

static json_t *decode_sections(const char *sections, json_t *mistakes) {
    static const char *const KEYS[] = {"optimizer", "schedule", "regularization"};
    json_auto_t *text = json_sprintf("{%s}", sections), *given = data_json(json_string_value(text));
    json_auto_t *empty = json_object();
    json_t *spec = json_object();
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        const json_t *section = json_object_get(given, KEYS[i]);
        json_object_set_new(spec, KEYS[i],
                            field_decode(field_find(JOB_FIELD.fields, KEYS[i]), section ? section : empty,
                                         pointer_to_member("", KEYS[i]).text, mistakes));
    }
    return spec;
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
    toy->spec = decode_sections(sections, toy->mistakes);
    toy->given = json_deep_copy(toy->spec);
    toy->recipe = recipe_read(toy->spec, &toy->table, TOY_STEPS, &toy->arena, toy->mistakes, toy->warnings);
}

void toy_close(ToyModel *toy) {
    json_decref(toy->given);
    json_decref(toy->spec);
    json_decref(toy->mistakes);
    json_decref(toy->warnings);
    arena_free(&toy->arena);
}

void *toy_allocate(ToyModel *toy, int64_t count, size_t size) {
    return arena_alloc(&toy->arena, (size_t)count, size);
}
