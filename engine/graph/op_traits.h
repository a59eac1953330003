/* What the passes over a graph need to know of each kind of op. */
#pragma once

#include "engine/graph/graph.h"

/* Emits the ops that give each input's gradient from `dy`, that of the first output, and puts them in `dinputs`.
 * A rule need not ask which are wanted: the plan drops what nothing reads. A loss gets a NULL `dy`. */
typedef void GradientRule(Graph *graph, const Op *op, Value *dy, Value **dinputs);

typedef struct {
    const char *name;
    GradientRule *gradient; /* NULL: no gradient flows through it */
    OpKind adjoint;         /* of an op that is linear in its first input, if the rule is just to emit it */
    bool is_loss;           /* its first output is a term of the loss */
    bool fuses_activation;  /* it applies `attributes.activation` to its first output */
    bool can_add;           /* asked to, it adds to an output that has no rows instead of replacing it */
    bool has_effect;        /* it runs though nothing reads from it */
    bool joins_lanes;       /* it waits for all lanes, so the device runs it as a collective, with no kernel */
    bool spans_rows;        /* it looks across rows, though it joins no lanes */
    bool factors_matrix;    /* its cost does not shrink with the rows, and its second output is the jitter it needed */
    int in_place_output;    /* 1 + the output that may share the first input's memory; 0 for none */
} OpTraits;

extern const OpTraits OP_TRAITS[OP_KIND_COUNT];
