/* The registry of all that changes while a job trains. Whatever joins it is in every checkpoint, by name. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/element.h"

typedef enum { STATE_FLOAT32, STATE_FLOAT64, STATE_INT64 } StateType;

typedef struct {
    const char *name;
    StateType type;
    int64_t count;
    void *elements;
} StateEntry;

typedef struct {
    Arena arena;
    StateEntry *entries;
    int count;
} State;

static inline void state_add(State *state, const char *name, StateType type, void *elements, int64_t count) {
    const char *kept_name = arena_format(&state->arena, "%s", name);
    *ARENA_PUSH(&state->arena, state->entries, state->count) = (StateEntry){kept_name, type, count, elements};
}

static inline void state_add_integer(State *state, const char *name, int64_t *integer) {
    state_add(state, name, STATE_INT64, integer, 1);
}

static inline void state_add_number(State *state, const char *name, double *number) {
    state_add(state, name, STATE_FLOAT64, number, 1);
}

static inline void state_add_reals(State *state, const char *name, ElementType type, void *elements, int64_t count) {
    state_add(state, name, type == ELEMENT_FLOAT32 ? STATE_FLOAT32 : STATE_FLOAT64, elements, count);
}
