/* The registry of all that changes while a job trains. Whatever joins it is in every checkpoint, by name. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/safetensors.h"

typedef enum { STATE_FLOAT32, STATE_FLOAT64, STATE_INT64 } StateType;

typedef enum { STATE_TO_READ, STATE_TO_WRITE } StateAccess;

typedef struct {
    const char *name;
    StateType type;
    int64_t count;
    void *elements;
    /* For elements that are the host's copy of a device's, and else NULL; see state_fetch. */
    void (*fetch)(void *owner, StateAccess access);
    void *owner;
    bool is_optional; /* a checkpoint of an earlier release may lack it, and it then stays as it starts */
} StateEntry;

/* What changes in size, and so is saved as tensors that its owner makes and names. */
typedef struct {
    void (*save)(void *owner, TensorFile *tensors, Arena *arena); /* appends them with ARENA_PUSH */
    /* Gets the whole checkpoint, before any entry is restored. If it fails it must have changed nothing. */
    bool (*restore)(void *owner, const TensorFile *tensors, Error *error);
    void *owner;
} GrowingState;

typedef struct State {
    Arena arena;
    StateEntry *entries;
    int count;
    GrowingState growing; /* zeroed if there is none */
} State;

static inline void state_add(State *state, const char *name, StateType type, void *elements, int64_t count) {
    StateEntry entry = {arena_format(&state->arena, "%s", name), type, count, elements};
    *ARENA_PUSH(&state->arena, state->entries, state->count) = entry;
}

static inline void state_make_last_optional(State *state) {
    state->entries[state->count - 1].is_optional = true;
}

/* Comes before the entries' elements are read or written. A device that fails sets the error that it was given. */
static inline void state_fetch(const State *state, StateAccess access) {
    for (int i = 0; i < state->count; i++)
        if (state->entries[i].fetch) state->entries[i].fetch(state->entries[i].owner, access);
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
