#include "engine/graph/split.h"

#include "engine/graph/op_traits.h"
#include "engine/graph/ops.h"

#include <string.h>

/* Parts are whole vectors and whole cache lines. */
enum { UNIT_GRAIN = 16 };

static int64_t first_unit(int64_t units, int lane, int lanes) {
    return lane == lanes ? units : (units * lane / lanes + UNIT_GRAIN / 2) / UNIT_GRAIN * UNIT_GRAIN;
}

Value value_in_lane(const Value *value, int lane, int lanes) {
    Value part = *value;
    if (value->cut == CUT_NONE) return part;
    int64_t *units = &part.shape.sizes[value->cut == CUT_FIRST_AXIS ? 0 : value->shape.rank - 1];
    int64_t first = first_unit(*units, lane, lanes);
    part.origin = first * (shape_count(value->shape) / *units);
    *units = first_unit(*units, lane + 1, lanes) - first;
    return part;
}

static void reorder_kernel(const Plan *plan, const Variable *kernel, ElementOrder wanted, void *buffer, char *room) {
    int64_t size = element_bytes(plan->variables->type), rows = kernel->shape.sizes[0],
            units = shape_last(kernel->shape);
    char *elements = variable_in(plan->variables, kernel, buffer);
    memcpy(room, elements, (size_t)(kernel->count * size));
    for (int lane = 0; lane < plan->lanes; lane++) {
        int64_t first = first_unit(units, lane, plan->lanes), width = first_unit(units, lane + 1, plan->lanes) - first;
        for (int64_t row = 0; row < rows; row++) {
            int64_t places[] = {[AS_DECLARED] = row * units + first, [BY_LANE] = first * rows + row * width};
            memcpy(elements + places[wanted] * size, room + places[!wanted] * size, (size_t)(width * size));
        }
    }
}

void split_reorder(const LaneOrder *order, ElementOrder wanted, void *buffer) {
    const Plan *plan = order->plan;
    for (int i = 0; i < plan->variables->count; i++)
        if (plan->cuts[i] == CUT_LAST_AXIS && plan->variables->items[i].shape.rank == 2)
            reorder_kernel(plan, &plan->variables->items[i], wanted, buffer, order->room);
}

const Op **ops_in_lane(const Op *const *ops, int count, int lane, int lanes, Arena *arena) {
    const Op **copies = arena_alloc(arena, (size_t)count, sizeof *copies);
    for (int position = 0; position < count; position++) {
        Op *op = ARENA_COPY(arena, ops[position]);
        for (int i = 0; i < OP_MAX_INPUTS + OP_MAX_OUTPUTS; i++) {
            Value **operand = i < OP_MAX_INPUTS ? &op->inputs[i] : &op->outputs[i - OP_MAX_INPUTS];
            if (!*operand) continue;
            op->spans_batch |= (*operand)->spans_batch && !OP_TRAITS[op->kind].joins_lanes;
            Value part = value_in_lane(*operand, lane, lanes);
            *operand = ARENA_COPY(arena, &part);
        }
        copies[position] = op;
    }
    return copies;
}

typedef struct {
    int lanes;
    int64_t batch_rows;
    Readers *readers;   /* by value */
    int *variable_uses; /* by variable */
} Splitting;

static Splitting count_uses(const Graph *graph, int lanes, int64_t batch_rows) {
    Splitting pass = {lanes, batch_rows, graph_find_readers(graph),
                      arena_alloc(graph->arena, (size_t)graph->variables->count, sizeof(int))};
    for (int i = 0; i < graph_forward_op_count(graph); i++) {
        for (int input = 0; input < OP_MAX_INPUTS; input++) {
            const Value *value = graph->ops[i]->inputs[input];
            if (value && value->role == VALUE_VARIABLE) pass.variable_uses[value->slot]++;
        }
    }
    return pass;
}

static bool is_unshared_variable(const Splitting *pass, const Value *value) {
    return value->role == VALUE_VARIABLE && pass->variable_uses[value->slot] == 1;
}

static bool is_plain_dense(const Splitting *pass, const Op *op) {
    const Value *y = op->outputs[0], *bias = op->inputs[2];
    return op->kind == OP_MATMUL && y->per_row == 1 && y->shape.rank == 1 &&
           is_unshared_variable(pass, op->inputs[1]) && (!bias || is_unshared_variable(pass, bias));
}

/* The op that alone reads this one's output, if that output is unit by unit; else NULL. */
static Op *next_by_unit(const Splitting *pass, const Op *op) {
    Readers readers = pass->readers[op->outputs[0]->id];
    return readers.count == 1 && op->attributes.activation != ACTIVATION_SOFTMAX ? readers.last : NULL;
}

/* Whatever crosses does so twice a step, as a value and as a gradient. An input does not cross, but each lane reads
 * all of it. The split must win clearly, as it makes the lanes meet more often. */
static bool pays(const Splitting *pass, const Op *first, const Op *second) {
    const Value *x = first->inputs[0];
    double crossing = (double)shape_last(second->outputs[0]->shape);
    if (x) crossing += (double)shape_last(x->shape) * (value_input_behind(x) ? 0.25 : 1);
    double weights = (double)shape_count(first->inputs[1]->shape) + (double)shape_count(second->inputs[1]->shape);
    return shape_last(first->outputs[0]->shape) >= (int64_t)pass->lanes * UNIT_GRAIN &&
           1.5 * crossing * (double)pass->batch_rows < weights;
}

/* The op with which this one starts a pair that is worth splitting; else NULL. */
static const Op *find_second(const Splitting *pass, const Op *first) {
    if (!is_plain_dense(pass, first)) return NULL;
    const Op *op = next_by_unit(pass, first);
    while (op && (op->kind == OP_ACTIVATION || op->kind == OP_DROPOUT))
        op = next_by_unit(pass, op);
    return op && is_plain_dense(pass, op) && !op->inputs[3] && pays(pass, first, op) ? op : NULL;
}

bool graph_has_pair_to_split(const Graph *graph, int lanes, int64_t batch_rows) {
    Splitting pass = count_uses(graph, lanes, batch_rows);
    for (int i = 0; i < graph_forward_op_count(graph); i++)
        if (find_second(&pass, graph->ops[i])) return true;
    return false;
}

static Value *with_all_rows(Graph *graph, Value *x) {
    if (!x) return NULL;
    const Value *input = value_input_behind(x);
    if (!input) return op_all_gather(graph, x);
    Value *whole = graph_input(graph, input->slot, x->shape, input->is_sparse);
    whole->type = input->type;
    whole->spans_batch = true;
    return whole;
}

static void split_first(Graph *graph, const Splitting *pass, Op *first, const Op *second) {
    first->inputs[0] = with_all_rows(graph, first->inputs[0]);
    first->inputs[3] = with_all_rows(graph, first->inputs[3]);
    first->inputs[1]->cut = CUT_LAST_AXIS;
    if (first->inputs[2]) first->inputs[2]->cut = CUT_LAST_AXIS;
    for (const Op *op = first; op != second; op = next_by_unit(pass, op)) {
        op->outputs[0]->cut = CUT_LAST_AXIS;
        op->outputs[0]->spans_batch = true;
    }
    second->inputs[1]->cut = CUT_FIRST_AXIS;
    graph->lanes = pass->lanes;
}

/* Each lane's product is one term of the output, so the bias and the activation wait for their sum. */
static void emit_second(Graph *graph, const Op *second) {
    Value *term = op_matmul(graph, second->inputs[0], NULL, second->inputs[1], NULL);
    graph_emit(graph, (Op){OP_REDUCE_SCATTER, .inputs = {term, second->inputs[2]}, .outputs = {second->outputs[0]},
                           .attributes = second->attributes});
}

void graph_split_dense_pairs(Graph *graph, int lanes, int64_t batch_rows) {
    Splitting pass = count_uses(graph, lanes, batch_rows);
    Op **ops = graph->ops;
    int count = graph->op_count;
    graph->ops = NULL;
    graph->op_count = 0;
    for (int i = 0; i < count; i++) {
        Op *op = ops[i];
        graph->layer = op->layer;
        if (op->kind == OP_MATMUL && op->inputs[1]->cut == CUT_FIRST_AXIS) {
            emit_second(graph, op);
            continue;
        }
        const Op *second = find_second(&pass, op);
        if (second) split_first(graph, &pass, op, second);
        *ARENA_PUSH(graph->arena, graph->ops, graph->op_count) = op;
    }
}
