/* How other frameworks name and arrange a model's variables.
 *
 * Each of their tensors is described once, as a strided view of one of our variables. A download reads through the
 * views, and init.from writes through them. */
#pragma once

#include "engine/families/network/network.h"

typedef struct {
    int64_t size, stride;
    const int64_t *order; /* for each of their places, ours; NULL if they are the same */
} LayoutAxis;

typedef enum {
    LAYOUT_COPY,
    LAYOUT_ADDEND,  /* a second bias, which they add to the first: it goes out as zeros, and is added coming in */
    LAYOUT_COUNTER, /* an integer that they expect and we do not keep: it goes out as 0, and is ignored coming in */
} LayoutRole;

typedef struct {
    const char *name;
    Shape shape;
    LayoutRole role;
    int variable;
    /* Their elements, in order, are those of the variable that these axes reach from `first`. */
    int64_t first;
    LayoutAxis axes[SHAPE_MAX_RANK];
    int axis_count;
} LayoutTensor;

typedef struct {
    LayoutKind kind;
    char separator;        /* between a layer's name and the rest of a tensor's */
    LayoutTensor *tensors; /* in the order of their variables */
    int count;
} Layout;

/* All of it lives in the arena. */
bool layout_open(Layout *layout, LayoutKind kind, const Design *design, Arena *arena, Error *error);

/* Puts their tensor, which has the view's shape, into the variable's elements: in the layout's order, less counters. */
void layout_import(const LayoutTensor *view, const Tensor *theirs, ElementType type, void *ours);
