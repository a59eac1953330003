/* Where a network's variables start: given in the spec, loaded from init.from, or initialised. */
#pragma once

#include "engine/families/network/layout.h"

typedef struct {
    const Design *design;
    const InitSpec *init;   /* never NULL */
    const Origin *origin;   /* NULL, as the next three are empty, without init.from */
    const TensorFile *file; /* the origin's tensors for this fold */
    Layout layout;          /* in which those are */
    const Tensor **sources; /* by tensor of the layout: the origin's, or NULL */
    bool *loaded;           /* by variable */
    Arena *arena;
    Findings findings;
} Start;

/* Checks `init`, and finds the origin's tensor for each variable that has one. */
Start start_find(const Choice *choice, int fold, Arena *arena, Findings findings);
/* Puts the starting values in a flat buffer. */
bool start_fill(const Start *start, const Fit *fit, void *values);

/* What init.variables gives a variable; else NULL. */
static inline const json_t *init_values(const InitSpec *init, const char *variable) {
    int64_t index = init ? name_map_find(&init->variables.keys, variable) : -1;
    return index >= 0 ? init->variables.items[index] : NULL;
}

/* origin.c */
void start_match_origin(Start *start);
void start_load_origin(const Start *start, void *values);
