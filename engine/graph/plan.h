/* A plan: the ops that a result needs, and a place in a lane's workspace for each value. It owns no variable, runs
 * any number of rows up to its capacity, and knows its memory before any is allocated. */
#pragma once

#include "engine/graph/device.h"

typedef struct Plan {
    const Device *device;
    const VariableTable *variables;
    const Value *result; /* NULL for a plan that gives the loss and its gradient */
    const Op **ops;
    int op_count;
    const Value **values; /* by id: the value that owns its memory, which for a view is another; NULL if unused */
    int64_t *offsets;     /* by id, in the workspace */
    int value_count;
    const Value **inputs;
    int input_count;
    FeedNeeds needs;
    bool spans_rows; /* an op looks across rows, so a batch cannot be cut into chunks */
    bool reads_direction;
    int lanes; /* that must run it; 0 for any number */
    Cut *cuts; /* by variable */
    int64_t capacity;
    int64_t scratch_offset, workspace_bytes;
    double flops_per_row; /* a rough count */
} Plan;

/* For a lane that gets up to `rows` rows at once. Where it can, the plan takes them in smaller chunks, which stay in
 * cache and bound the memory. It lives in the graph's arena. */
Plan *plan_create(const Graph *graph, const Device *device, const Value *result, int64_t rows);
/* A rough time for a pass over so many rows, on a device of that speed. */
double plan_pass_seconds(const Plan *plan, Speed speed, int64_t rows, int lanes);

/* The value with this id, if the plan uses it and it has memory of its own; else NULL. */
static inline const Value *plan_owner(const Plan *plan, int id) {
    const Value *value = plan->values[id];
    return value && value->id == id ? value : NULL;
}
