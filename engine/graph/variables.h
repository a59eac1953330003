/* The table that names the parts of a flat buffer. Values, gradients and rule state all share this one layout. */
#pragma once

#include "engine/base/element.h"
#include "engine/base/name_map.h"
#include "engine/base/shape.h"
#include "engine/base/text.h"

typedef enum {
    VARIABLE_WEIGHT,    /* a kernel or an embedding table: what penalties and decay apply to by default */
    VARIABLE_PARAMETER, /* trained, but not a weight: a bias, a norm's scale */
    VARIABLE_STATISTIC, /* moved by the forward pass, never by a rule */
} VariableKind;

#define POSITIVE_FLOOR 1e-6

typedef struct {
    double l1, l2;
} Penalty;

typedef struct {
    const char *name;
    VariableKind kind;
    Shape shape;
    int64_t count;
    int64_t offset; /* in elements; each variable starts a cache line */
    int layer;
    bool is_trainable;
    bool is_positive; /* rules move x, while the model uses and shows softplus(x) + POSITIVE_FLOOR */
    Penalty regularizer;
    const struct InitializerSpec *initializer; /* NULL for zeros */
    int64_t ones_first, ones_count;            /* elements that start at 1 whatever the initializer */
} Variable;

typedef struct {
    ElementType type;
    Variable *items;
    int count;
    int64_t size; /* of the flat buffer, in elements */
    NameMap index_by_name;
} VariableTable;

/* Takes all but `count` and `offset` from `variable`, and returns its index. */
int variables_add(VariableTable *table, Arena *arena, Variable variable);
/* NULL if there is none. */
const Variable *variables_find(const VariableTable *table, const char *name);
/* For a name that is no variable's. */
Suggestion variables_suggest(const VariableTable *table, const char *name);
int64_t variables_bytes(const VariableTable *table);
int64_t variables_trainable_count(const VariableTable *table);

static inline void *variable_in(const VariableTable *table, const Variable *variable, const void *buffer) {
    return (char *)buffer + variable->offset * element_bytes(table->type);
}

/* An element as specs, replies and model files have it, which for a positive variable is not as it is stored. */
double variable_get(const VariableTable *table, const Variable *variable, const void *buffer, int64_t index);
void variable_set(const VariableTable *table, const Variable *variable, void *buffer, int64_t index, double value);
/* For a variable whose elements were copied in as they are shown. */
void variable_adopt(const VariableTable *table, const Variable *variable, void *buffer);
/* False for what a positive variable cannot hold. */
bool variable_can_hold(const Variable *variable, double value);

/* Between a flat buffer and a float64 vector of just the trainable elements. */
void variables_pack(const VariableTable *table, const void *buffer, double *vector);
void variables_unpack(const VariableTable *table, const double *vector, void *buffer);
