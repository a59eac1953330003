#include "engine/graph/plan.h"

#include "engine/base/memory.h"
#include "engine/graph/epilogues.h"
#include "engine/graph/op_traits.h"
#include "engine/graph/split.h"

#include <limits.h>
#include <string.h>

/* Every chunk reads all the variables and writes all their gradients, so a chunk's own memory may be a few times
 * theirs before it is worth cutting. */
enum { CHUNK_BYTES_PER_VARIABLE_BYTE = 2, FOREVER = INT_MAX };

static bool is_wanted(const Plan *plan, const Op *op, const bool *is_read) {
    const OpTraits *traits = &OP_TRAITS[op->kind];
    if (!plan->result && (traits->is_loss || traits->has_effect)) return true;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        const Value *output = op->outputs[i];
        if (output && (is_read[output->id] || (!plan->result && output->role == VALUE_GRADIENT))) return true;
    }
    return false;
}

static void select_ops(Plan *plan, const Graph *graph) {
    SCOPED bool *is_read = memory_alloc((size_t)graph->value_count, sizeof *is_read);
    const Op **end = (const Op **)arena_alloc(graph->arena, (size_t)graph->op_count, sizeof *end) + graph->op_count;
    if (plan->result) is_read[plan->result->id] = true;
    plan->ops = end;
    for (int i = graph->op_count - 1; i >= 0; i--) {
        const Op *op = graph->ops[i];
        if (!is_wanted(plan, op, is_read)) continue;
        *--plan->ops = op;
        for (int input = 0; input < OP_MAX_INPUTS; input++)
            if (op->inputs[input]) is_read[op->inputs[input]->id] = true;
    }
    plan->op_count = (int)(end - plan->ops);
}

static void note_value(Plan *plan, Arena *arena, const Value *value) {
    if (!value || plan->values[value->id]) return;
    plan->values[value->id] = value;
    plan->reads_direction |= value->role == VALUE_DIRECTION;
    if (value->role == VALUE_VARIABLE) plan->cuts[value->slot] = value->cut;
    if (value->role == VALUE_INPUT) *ARENA_PUSH(arena, plan->inputs, plan->input_count) = value;
}

/* A view costs nothing: it is resolved to the value behind it, and its op is dropped. */
static void resolve_views(Plan *plan, Arena *arena) {
    int remaining = 0;
    for (int i = 0; i < plan->op_count; i++) {
        const Op *op = plan->ops[i];
        for (int input = 0; input < OP_MAX_INPUTS; input++)
            note_value(plan, arena, op->inputs[input]);
        if (op->kind == OP_VIEW) {
            plan->values[op->outputs[0]->id] = plan->values[op->inputs[0]->id];
            continue;
        }
        for (int output = 0; output < OP_MAX_OUTPUTS; output++)
            note_value(plan, arena, op->outputs[output]);
        plan->spans_rows |= OP_TRAITS[op->kind].joins_lanes || OP_TRAITS[op->kind].spans_rows;
        plan->ops[remaining++] = op;
    }
    plan->op_count = remaining;
    note_value(plan, arena, plan->result);
}

static FeedNeeds list_needs(const Plan *plan, Arena *arena) {
    int *slots = arena_alloc(arena, (size_t)plan->input_count, sizeof *slots);
    for (int i = 0; i < plan->input_count; i++)
        slots[i] = plan->inputs[i]->slot;
    return (FeedNeeds){plan->variables->type, slots, plan->input_count};
}

/* By owner: the last op that touches it. */
static int *find_last_uses(const Plan *plan) {
    int *last_use = memory_alloc((size_t)plan->value_count, sizeof *last_use);
    for (int i = 0; i < plan->op_count; i++) {
        const Op *op = plan->ops[i];
        for (int output = 0; output < OP_MAX_OUTPUTS; output++)
            if (op->outputs[output]) last_use[op->outputs[output]->id] = i;
        for (int input = 0; input < OP_MAX_INPUTS; input++)
            if (op->inputs[input]) last_use[plan->values[op->inputs[input]->id]->id] = i;
    }
    for (int i = 0; i < plan->op_count; i++) {
        const Op *op = plan->ops[i];
        /* Other lanes reach these at their own pace; keeping them spares a second barrier. */
        const Value *reached = op->kind == OP_ALL_GATHER ? op->outputs[0] : op->inputs[0];
        if (OP_TRAITS[op->kind].joins_lanes) last_use[reached->id] = FOREVER;
        if (OP_TRAITS[op->kind].is_loss) last_use[op->outputs[0]->id] = FOREVER;
    }
    if (plan->result) last_use[plan->values[plan->result->id]->id] = FOREVER;
    return last_use;
}

typedef struct {
    int64_t offset, bytes;
} Gap;

/* Hands out places in a workspace that does not exist yet. The ops are walked in order: an output takes the smallest
 * gap that fits it, and a value leaves a gap after the last op that reads it. */
typedef struct {
    Gap *gaps; /* by offset */
    int gap_count;
    int64_t end;
} Allocator;

static void remove_gap(Allocator *allocator, int index) {
    allocator->gap_count--;
    memmove(&allocator->gaps[index], &allocator->gaps[index + 1], (size_t)(allocator->gap_count - index) * sizeof(Gap));
}

static int64_t allocate(Allocator *allocator, int64_t bytes) {
    int best = -1;
    for (int i = 0; i < allocator->gap_count; i++)
        if (allocator->gaps[i].bytes >= bytes && (best < 0 || allocator->gaps[i].bytes < allocator->gaps[best].bytes))
            best = i;
    if (best < 0) {
        int64_t offset = allocator->end;
        allocator->end = size_add(offset, bytes);
        return offset;
    }
    Gap gap = allocator->gaps[best];
    allocator->gaps[best] = (Gap){gap.offset + bytes, gap.bytes - bytes};
    if (gap.bytes == bytes) remove_gap(allocator, best);
    return gap.offset;
}

static void deallocate(Allocator *allocator, int64_t offset, int64_t bytes) {
    if (allocator->end == SIZE_HUGE) return; /* the plan will be refused, and its sums no longer hold */
    Gap *gaps = allocator->gaps;
    int at = allocator->gap_count++;
    for (; at > 0 && gaps[at - 1].offset > offset; at--)
        gaps[at] = gaps[at - 1];
    gaps[at] = (Gap){offset, bytes};
    for (int left = at; left >= 0 && left >= at - 1; left--) {
        if (left + 1 == allocator->gap_count || gaps[left].offset + gaps[left].bytes != gaps[left + 1].offset) continue;
        gaps[left].bytes += gaps[left + 1].bytes;
        remove_gap(allocator, left + 1);
    }
}

static int64_t bytes_of(const Plan *plan, const Value *value) {
    int64_t rows = value->spans_batch ? plan->capacity * plan->lanes : plan->capacity, count = 0;
    for (int lane = 0; lane < (value->cut == CUT_NONE ? 1 : plan->lanes); lane++) {
        Value part = value_in_lane(value, lane, plan->lanes);
        count = size_max(count, value_count(&part, rows));
    }
    return size_round_up(size_multiply(count, element_bytes(value->type)), CACHE_LINE);
}

/* Such a value may be written before the lane has run any op, so it cannot share its place with an earlier one. */
static bool is_placed_first(const Value *value) {
    if (value->role == VALUE_COMPUTED) return value->producer->kind == OP_ALL_GATHER;
    return value->role == VALUE_CONSTANT || (value->role == VALUE_INPUT && !value->is_sparse);
}

static bool dies_at(const Value *owner, const int *last_use, int position) {
    return owner->role == VALUE_COMPUTED && last_use[owner->id] == position;
}

/* The owner of the input whose memory this output may share; else NULL. A convolution reads each element of its
 * residual once, just before it writes that element of its result. */
static const Value *shared_input(const Plan *plan, const Op *op, int output) {
    if (OP_TRAITS[op->kind].in_place_output == output + 1) return plan->values[op->inputs[0]->id];
    if (op->kind != OP_CONVOLVE || !op->inputs[EPILOGUE_RESIDUAL]) return NULL;
    const Value *residual = plan->values[op->inputs[EPILOGUE_RESIDUAL]->id];
    return residual == plan->values[op->inputs[0]->id] ? NULL : residual;
}

static void place_op(Plan *plan, Allocator *allocator, int *last_use, int position) {
    const Op *op = plan->ops[position];
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        const Value *output = op->outputs[i];
        if (!output || output->role != VALUE_COMPUTED || is_placed_first(output)) continue;
        const Value *input = shared_input(plan, op, i);
        bool takes_over = input && input->type == output->type && dies_at(input, last_use, position);
        plan->offsets[output->id] = takes_over ? plan->offsets[input->id] : allocate(allocator, bytes_of(plan, output));
        if (takes_over) last_use[input->id] = FOREVER;
    }
    for (int i = 0; i < OP_MAX_INPUTS + OP_MAX_OUTPUTS; i++) {
        const Value *operand = i < OP_MAX_INPUTS ? op->inputs[i] : op->outputs[i - OP_MAX_INPUTS];
        const Value *owner = operand ? plan->values[operand->id] : NULL;
        if (!owner || !dies_at(owner, last_use, position)) continue;
        deallocate(allocator, plan->offsets[owner->id], bytes_of(plan, owner));
        last_use[owner->id] = FOREVER;
    }
}

static void place_values(Plan *plan, int64_t capacity) {
    plan->capacity = capacity;
    SCOPED int *last_use = find_last_uses(plan);
    SCOPED Gap *gaps = memory_alloc((size_t)plan->value_count + 1, sizeof *gaps);
    Allocator allocator = {gaps};
    for (int id = 0; id < plan->value_count; id++) {
        const Value *value = plan_owner(plan, id);
        if (value && is_placed_first(value)) plan->offsets[id] = allocate(&allocator, bytes_of(plan, value));
    }
    int64_t scratch_bytes = 0;
    for (int i = 0; i < plan->op_count; i++) {
        place_op(plan, &allocator, last_use, i);
        if (plan->device->scratch_bytes && allocator.end < SIZE_HUGE)
            scratch_bytes = size_max(scratch_bytes, plan->device->scratch_bytes(plan->device, plan->ops[i], capacity));
    }
    plan->scratch_offset = allocator.end;
    plan->workspace_bytes = size_add(allocator.end, size_round_up(scratch_bytes + 1, CACHE_LINE));
}

/* Each query meets each key in two products, and in five for the gradient. */
static double attention_flops(const Op *op) {
    double products = op->kind == OP_ATTENTION ? 2 : 5;
    return 2 * products * (double)value_count(op->inputs[0], 1) * (double)op->inputs[1]->shape.sizes[0];
}

/* An op with a kernel uses each of its elements once for each place in its largest operand; the others do a little
 * for each element. */
static double estimate_flops(const Op *op) {
    if (op->kind == OP_ATTENTION || op->kind == OP_ATTENTION_GRAD) return attention_flops(op);
    bool has_kernel = op->kind != OP_REPEAT && op->kind != OP_REPEAT_GRAD;
    double elements = 0, places = 0, kernel = 0;
    for (int i = 0; i < OP_MAX_INPUTS + OP_MAX_OUTPUTS; i++) {
        const Value *operand = i < OP_MAX_INPUTS ? op->inputs[i] : op->outputs[i - OP_MAX_INPUTS];
        if (!operand || operand->is_sparse) continue;
        double count = (double)value_count(operand, 1);
        if (operand->per_row) elements += count;
        if (operand->per_row && count / (double)shape_last(operand->shape) > places)
            places = count / (double)shape_last(operand->shape);
        if (has_kernel && !operand->per_row && operand->shape.rank > 1 && count > kernel) kernel = count;
    }
    return 4 * elements + 2 * places * kernel;
}

/* Every chunk factors a matrix anew, which costs as much as a third as many rows as its order. */
static int64_t least_chunk_rows(const Plan *plan) {
    for (int i = 0; i < plan->op_count; i++)
        if (OP_TRAITS[plan->ops[i]->kind].factors_matrix) return 4 * shape_last(plan->ops[i]->outputs[0]->shape);
    return 1;
}

/* A convolution uses each weight at many pixels, so with no gradient to write, a few rows pay for reading them all. */
static int64_t chunk_budget(const Plan *plan) {
    enum { ENOUGH_FOR_CONVOLUTIONS = 24 << 20 };
    int64_t bytes = size_multiply(variables_bytes(plan->variables), CHUNK_BYTES_PER_VARIABLE_BYTE);
    int64_t convolution_weights = 0, dense_weights = 0;
    for (int i = 0; plan->result && i < plan->op_count; i++) {
        const Op *op = plan->ops[i];
        if (op->kind == OP_CONVOLVE) convolution_weights += shape_count(op->inputs[1]->shape);
        if (op->kind == OP_MATMUL) dense_weights += shape_count(op->inputs[1]->shape);
    }
    if (convolution_weights > dense_weights) bytes = size_min(bytes, ENOUGH_FOR_CONVOLUTIONS);
    return size_max(plan->device->most_chunk_bytes, bytes);
}

Plan *plan_create(const Graph *graph, const Device *device, const Value *result, int64_t rows) {
    Plan *plan = ARENA_NEW(graph->arena, Plan);
    *plan = (Plan){device, graph->variables, result, .lanes = graph->lanes};
    select_ops(plan, graph);
    if (device->rewrite) {
        graph = device->rewrite(plan, graph, rows, &plan->result);
        select_ops(plan, graph);
    }
    plan->value_count = graph->value_count;
    plan->values = arena_alloc(graph->arena, (size_t)graph->value_count, sizeof *plan->values);
    plan->offsets = arena_alloc(graph->arena, (size_t)graph->value_count, sizeof *plan->offsets);
    plan->cuts = arena_alloc(graph->arena, (size_t)graph->variables->count, sizeof *plan->cuts);
    resolve_views(plan, graph->arena);
    plan->needs = list_needs(plan, graph->arena);
    for (int i = 0; i < plan->op_count; i++)
        plan->flops_per_row += estimate_flops(plan->ops[i]);

    int64_t budget = chunk_budget(plan);
    place_values(plan, plan->spans_rows ? rows : size_min(rows, device->most_chunk_rows));
    if (!plan->spans_rows && plan->scratch_offset > budget)
        place_values(plan, size_divide_up(plan->capacity, size_divide_up(plan->scratch_offset, budget)));
    int64_t least_rows = size_min(rows, least_chunk_rows(plan));
    if (plan->capacity < least_rows) place_values(plan, least_rows);
    return plan;
}

double plan_pass_seconds(const Plan *plan, Speed speed, int64_t rows, int lanes) {
    double arithmetic = plan->flops_per_row * (double)rows / (speed.flops_per_second * lanes);
    return arithmetic + speed.seconds_per_op * plan->op_count + speed.seconds_per_pass;
}
