#include "engine/graph/variables.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <math.h>

int variables_add(VariableTable *table, Arena *arena, Variable variable) {
    variable.count = shape_count(variable.shape);
    variable.offset = table->size;
    table->size = size_add(table->size, size_round_up(variable.count, CACHE_LINE / element_bytes(table->type)));
    *name_map_slot(&table->index_by_name, arena, variable.name) = table->count;
    *ARENA_PUSH(arena, table->items, table->count) = variable;
    return table->count - 1;
}

const Variable *variables_find(const VariableTable *table, const char *name) {
    int64_t index = name_map_find(&table->index_by_name, name);
    return index >= 0 ? &table->items[index] : NULL;
}

Suggestion variables_suggest(const VariableTable *table, const char *name) {
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < table->count; i++)
        suggestion_offer(&suggestion, table->items[i].name);
    return suggestion;
}

int64_t variables_bytes(const VariableTable *table) {
    return size_multiply(table->size, element_bytes(table->type));
}

int64_t variables_trainable_count(const VariableTable *table) {
    int64_t count = 0;
    for (int i = 0; i < table->count; i++)
        if (table->items[i].is_trainable) count = size_add(count, table->items[i].count);
    return count;
}

double variable_get(const VariableTable *table, const Variable *variable, const void *buffer, int64_t index) {
    double x = element_get(table->type, buffer, variable->offset + index);
    return variable->is_positive ? fmax(x, 0) + log1p(exp(-fabs(x))) + POSITIVE_FLOOR : x;
}

void variable_set(const VariableTable *table, const Variable *variable, void *buffer, int64_t index, double value) {
    if (variable->is_positive) {
        /* The floor itself is what a very negative x rounds to, and must give a finite one back. */
        double excess = fmax(value - POSITIVE_FLOOR, 1e-30);
        value = excess + log(-expm1(-excess));
    }
    element_set(table->type, buffer, variable->offset + index, value);
}

void variable_adopt(const VariableTable *table, const Variable *variable, void *buffer) {
    for (int64_t i = 0; variable->is_positive && i < variable->count; i++)
        variable_set(table, variable, buffer, i, element_get(table->type, buffer, variable->offset + i));
}

bool variable_can_hold(const Variable *variable, double value) {
    return !variable->is_positive || (float)value >= (float)POSITIVE_FLOOR;
}

void variables_pack(const VariableTable *table, const void *buffer, double *vector) {
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++)
        for (int64_t i = 0; variable->is_trainable && i < variable->count; i++)
            *vector++ = element_get(table->type, buffer, variable->offset + i);
}

void variables_unpack(const VariableTable *table, const double *vector, void *buffer) {
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++)
        for (int64_t i = 0; variable->is_trainable && i < variable->count; i++)
            element_set(table->type, buffer, variable->offset + i, *vector++);
}
