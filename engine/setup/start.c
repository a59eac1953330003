/* Where the variables start: given in the spec, loaded from another model, or initialised. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/layers/initializers.h"
#include "engine/setup/setup.h"

/* Walks nested lists in the order of the elements. With no buffer it only checks them. */
static bool read_nested(const json_t *value, const VariableTable *table, const Variable *variable, int axis,
                        void *buffer, int64_t *index) {
    if (axis == variable->shape.rank) {
        if (buffer) variable_set(table, variable, buffer, (*index)++, json_number_value(value));
        return json_is_number(value) && variable_can_hold(variable, json_number_value(value));
    }
    if (json_array_size(value) != (size_t)variable->shape.sizes[axis]) return false;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!read_nested(json_array_get(value, i), table, variable, axis + 1, buffer, index)) return false;
    return true;
}

static Shape apparent_shape(const json_t *value) {
    Shape shape = {0};
    for (; json_is_array(value) && shape.rank < SHAPE_MAX_RANK; value = json_array_get(value, 0))
        shape.sizes[shape.rank++] = (int64_t)json_array_size(value);
    return shape;
}

static void check_given(Setup *setup) {
    const VariableTable *table = &setup->design.variables;
    const char *name;
    json_t *values;
    json_object_foreach (json_object_get(setup_section(setup, "init"), "variables"), name, values) {
        if (json_array_size(setup->mistakes) >= MOST_MISTAKES) return;
        Pointer pointer = pointer_to_member("/init/variables", name);
        const Variable *variable = variables_find(table, name);
        if (!variable)
            mistake_add_unknown(setup->mistakes, pointer.text, "variable",
                                (Suggestion){name, variables_nearest(table, name)});
        else if (!shape_equals(apparent_shape(values), variable->shape))
            mistake_add(setup->mistakes, pointer.text, "must have the shape %s, not %s",
                        shape_text(variable->shape).text, shape_text(apparent_shape(values)).text);
        else if (!read_nested(values, table, variable, 0, NULL, NULL))
            mistake_add(setup->mistakes, pointer.text, "must be %s in lists of equal length, of the shape %s",
                        variable->is_positive ? "positive numbers (at least 1e-6)" : "numbers",
                        shape_text(variable->shape).text);
    }
}

void setup_check_start(Setup *setup) {
    setup->loaded = arena_alloc(&setup->arena, (size_t)setup->design.variables.count, sizeof *setup->loaded);
    check_given(setup);
    if (setup->origin) setup_match_origin(setup);
}

bool setup_fill_variables(const Setup *setup, void *values, Error *error) {
    const VariableTable *table = &setup->design.variables;
    const ModelFamily *family = setup->design.family;
    if (family->start && !family->start(setup, values, error)) return false;
    setup_load_origin(setup, values);
    for (int index = 0; index < table->count; index++) {
        const Variable *variable = &table->items[index];
        const json_t *given =
            json_object_get(json_object_get(setup_section(setup, "init"), "variables"), variable->name);
        if (given) {
            read_nested(given, table, variable, 0, values, &(int64_t){0});
        } else if (!setup->loaded[index] && !family->start &&
                   !variable_initialize(table, variable, random_key(setup_seed(setup), RANDOM_INITIAL, (uint64_t)index),
                                        values, error)) {
            return false;
        }
    }
    return true;
}
