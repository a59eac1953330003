#include "engine/devices/cpu/invariants.h"

#include "engine/graph/op_traits.h"

static int owner_id(const Plan *plan, const Value *value) {
    return plan->values[value->id]->id;
}

static bool is_invariant(const Plan *plan, const Op *op, const bool *is_known) {
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        const Value *input = op->inputs[i] ? plan->values[op->inputs[i]->id] : NULL;
        if (input && input->role != VALUE_VARIABLE && input->role != VALUE_CONSTANT && !is_known[input->id])
            return false;
    }
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        if (op->outputs[i] && op->outputs[i]->per_row) return false;
    return !OP_TRAITS[op->kind].joins_lanes;
}

static bool move_out_of_workspaces(Executor *executor, const Value *value) {
    void *memory = arena_map(executor->arena, value_count(value, 1) * element_bytes(value->type), executor->error);
    for (int lane = 0; lane < executor->lane_count; lane++)
        executor->lanes[lane].addresses[value->id] = memory;
    return memory != NULL;
}

const bool *invariants_find(Executor *executor) {
    const Plan *plan = executor->plan;
    if (!executor->variables->is_frozen || !plan->result || plan->lanes) return NULL;
    bool *by_position = arena_alloc(executor->arena, (size_t)plan->op_count, sizeof *by_position), has_any = false;
    SCOPED bool *is_known = memory_alloc((size_t)plan->value_count, sizeof *is_known);
    SCOPED bool *is_kept = memory_alloc((size_t)plan->value_count, sizeof *is_kept);
    is_kept[owner_id(plan, plan->result)] = true;
    for (int position = 0; position < plan->op_count; position++) {
        const Op *op = plan->ops[position];
        has_any |= by_position[position] = is_invariant(plan, op, is_known);
        for (int i = 0; by_position[position] && i < OP_MAX_OUTPUTS; i++)
            if (op->outputs[i]) is_known[op->outputs[i]->id] = true;
        for (int i = 0; !by_position[position] && i < OP_MAX_INPUTS; i++)
            if (op->inputs[i]) is_kept[owner_id(plan, op->inputs[i])] = true;
    }
    for (int id = 0; id < plan->value_count; id++)
        if (is_known[id] && is_kept[id] && !move_out_of_workspaces(executor, plan->values[id])) return NULL;
    return has_any ? by_position : NULL;
}

static int64_t packed_kernel_bytes(const Plan *plan, const Op *op) {
    const Value *kernel = op->kind == OP_MATMUL ? op->inputs[1] : NULL;
    if (!kernel || plan->values[kernel->id]->role != VALUE_VARIABLE) return 0;
    int64_t units = shape_last(kernel->shape);
    return shape_count(kernel->shape) / units * size_round_up(units * element_bytes(kernel->type), CACHE_LINE);
}

PackedKernel *invariants_reserve_kernels(Executor *executor) {
    const Plan *plan = executor->plan;
    if (!executor->variables->is_frozen || executor->lane_count == 1) return NULL;
    int64_t bytes = 0;
    for (int position = 0; position < plan->op_count; position++)
        bytes += packed_kernel_bytes(plan, plan->ops[position]);
    char *room = arena_map(executor->arena, bytes, executor->error);
    PackedKernel *kernels = arena_alloc(executor->arena, (size_t)plan->op_count, sizeof *kernels);
    for (int position = 0; room && position < plan->op_count; position++) {
        bytes = packed_kernel_bytes(plan, plan->ops[position]);
        kernels[position].elements = bytes > 0 ? room : NULL;
        room += bytes;
    }
    return kernels;
}
