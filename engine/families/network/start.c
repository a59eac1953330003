#include "engine/families/network/start.h"

#include "engine/base/random.h"
#include "engine/families/network/layers/initializers.h"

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

static void check_given(const VariableTable *table, JsonMap given, json_t *mistakes) {
    for (int64_t i = 0; i < given.keys.count && !mistakes_are_full(mistakes); i++) {
        const char *name = key_at(given.keys, i);
        const json_t *values = given.items[i];
        Pointer pointer = pointer_to_member("/init/variables", name);
        const Variable *variable = variables_find(table, name);
        if (!variable)
            mistake_add_unknown(mistakes, pointer.text, "variable", variables_suggest(table, name));
        else if (!shape_equals(apparent_shape(values), variable->shape))
            mistake_add(mistakes, pointer.text, "must have the shape %s, not %s", shape_text(variable->shape).text,
                        shape_text(apparent_shape(values)).text);
        else if (!read_nested(values, table, variable, 0, NULL, NULL))
            mistake_add(mistakes, pointer.text, "must be %s in lists of equal length, of the shape %s",
                        variable->is_positive ? "positive numbers (at least 1e-6)" : "numbers",
                        shape_text(variable->shape).text);
    }
}

Start start_find(const Choice *choice, int fold, Arena *arena, Findings findings) {
    static const InitSpec NO_INIT = {0};
    const Design *design = &choice->design;
    Start start = {design,         choice->spec.init ? choice->spec.init : &NO_INIT,
                   choice->origin, .loaded = arena_alloc(arena, (size_t)design->variables.count, sizeof(bool)),
                   arena,          findings};
    check_given(&design->variables, start.init->variables, findings.mistakes);
    if (!start.origin) return start;
    start.file = &start.origin->folds[fold % start.origin->fold_count];
    start_match_origin(&start);
    return start;
}

bool start_fill(const Start *start, const Fit *fit, void *values) {
    const VariableTable *table = &start->design->variables;
    const NetworkTraits *traits = network_of(start->design)->traits;
    if (traits->start && !traits->start(fit, values)) return false;
    start_load_origin(start, values);
    for (int index = 0; index < table->count; index++) {
        const Variable *variable = &table->items[index];
        const json_t *given = init_values(start->init, variable->name);
        if (given) read_nested(given, table, variable, 0, values, &(int64_t){0});
        if (given || start->loaded[index] || traits->start) continue;
        uint64_t key = random_key(fit_seed(fit), RANDOM_INITIAL, (uint64_t)index);
        if (!variable_initialize(table, variable, key, values, fit->error)) return false;
    }
    return true;
}
