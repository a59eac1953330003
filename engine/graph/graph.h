/* A graph: ops in the order in which they run, and the values between them. It holds no data but its constants.
 *
 * A graph describes the work of one lane: a CPU thread, or a whole GPU, that takes its own share of a batch's rows from
 * the inputs to the gradients. Lanes meet only at the ops that join them; see `joins_lanes` in op_traits.h. */
#pragma once

#include "engine/graph/op_kinds.h"
#include "engine/graph/variables.h"

enum { OP_MAX_INPUTS = 6, OP_MAX_OUTPUTS = 6, NO_LAYER = -1 };

typedef enum {
    VALUE_COMPUTED,
    VALUE_INPUT, /* `slot` is its source in the feed */
    VALUE_CONSTANT,
    VALUE_VARIABLE,  /* `slot` is the variable's index, here and below */
    VALUE_GRADIENT,  /* computed straight into the lane's flat gradient */
    VALUE_DIRECTION, /* the variable's part of the vector in a Hessian product */
} ValueRole;

/* The axis along which each lane has only a part of a value; see split.h. */
typedef enum { CUT_NONE, CUT_FIRST_AXIS, CUT_LAST_AXIS } Cut;

typedef struct {
    int id;
    ValueRole role;
    int slot;
    ElementType type;
    Shape shape;
    int64_t per_row; /* tensors of that shape for each row: mostly 1, more where time is folded into the rows, and 0
                        for a single tensor that has nothing to do with rows */
    bool is_sparse;
    bool adds;        /* a gradient that an earlier op has begun */
    bool spans_batch; /* it has the rows of all lanes */
    Cut cut;
    int64_t origin; /* of a lane's part: the elements in the parts before it */
    const double *constant;
    struct Op *producer;
} Value;

typedef struct Op {
    OpKind kind;
    int layer; /* whose work it is, for statistics */
    Value *inputs[OP_MAX_INPUTS];
    Value *outputs[OP_MAX_OUTPUTS];
    OpAttributes attributes;
    bool spans_batch; /* in a lane's copy: it works on the rows of all lanes */
} Op;

typedef struct {
    Arena *arena; /* owns all that the graph points to */
    const VariableTable *variables;
    Op **ops;
    int op_count;
    int gradient_op_count; /* the last ones, which differentiation has added */
    int value_count;
    int64_t constant_elements;
    uint64_t streams; /* of random numbers, handed out so far */
    int layer;        /* new ops belong to it */
    int lanes;        /* that its values are cut for; 0 if any number may run it */
} Graph;

/* Inputs and constants start with the type of the variables; see op_read_as. */
Value *graph_input(Graph *graph, int slot, Shape shape, bool is_sparse);
/* `elements` must live as long as the graph. */
Value *graph_constant(Graph *graph, Shape shape, const double *elements);
Value *graph_variable(Graph *graph, int index);
Value *graph_direction(Graph *graph, int index);

/* Outputs for graph_emit: one with the type and the rows of `like`, one with its type and no rows, and float64 sums
 * that have no rows. */
Value *graph_rows(Graph *graph, const Value *like, Shape shape);
Value *graph_whole(Graph *graph, const Value *like, Shape shape);
Value *graph_sums(Graph *graph, Shape shape);

/* Appends the op, and returns its first output. */
Value *graph_emit(Graph *graph, Op op);

static inline Value *graph_like(Graph *graph, const Value *like) {
    Value *value = graph_rows(graph, like, like->shape);
    value->cut = like->cut;
    return value;
}

/* The type in which an op computes, and so the kernel that runs it: that of its first floating input. */
static inline ElementType op_float_type(const Op *op) {
    int input = 0;
    while (!op->inputs[input] || op->inputs[input]->type == ELEMENT_INT32)
        input++;
    return op->inputs[input]->type == ELEMENT_BFLOAT16 ? ELEMENT_FLOAT32 : op->inputs[input]->type;
}

typedef struct {
    int count;
    Op *last;
} Readers;

/* By value: the ops of the forward pass that read it. */
Readers *graph_find_readers(const Graph *graph);

static inline int graph_forward_op_count(const Graph *graph) {
    return graph->op_count - graph->gradient_op_count;
}

/* The input that a value is, perhaps in another shape; else NULL. */
const Value *value_input_behind(const Value *value);

/* The elements of a value, when a lane has so many rows. */
int64_t value_count(const Value *value, int64_t rows);

/* The elements of one of its tensors, from an axis on. */
static inline int64_t value_run_length(const Value *value, int axis) {
    int64_t length = 1;
    for (; axis < value->shape.rank; axis++)
        length *= value->shape.sizes[axis];
    return length;
}
