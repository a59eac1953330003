#include "engine/devices/cpu/packing.h"

#include "engine/graph/epilogues.h"

#include <string.h>

enum { OPERANDS = OP_MAX_INPUTS + OP_MAX_OUTPUTS, ATTENTION_MASK = 3, POOL_MASK = 1 };

#define IN(number) (1u << (number))
#define OUT(number) (1u << (OP_MAX_INPUTS + (number)))

/* The ops that can take packed values. */
static const struct {
    unsigned stepped; /* the operands whose first axis is the steps */
    bool is_by_row;   /* it must know where a row starts */
} RULES[OP_KIND_COUNT] = {
    [OP_EMBED] = {IN(0) | OUT(0)},
    [OP_EMBED_GRAD] = {IN(0) | IN(1)},
    [OP_MATMUL] = {IN(0) | IN(EPILOGUE_RESIDUAL) | OUT(0)},
    [OP_MATMUL_INPUT_GRAD] = {IN(0) | OUT(0)},
    [OP_MATMUL_KERNEL_GRAD] = {IN(0) | IN(1)},
    [OP_COLUMN_SUM] = {IN(0)},
    [OP_ACTIVATION] = {IN(0) | OUT(0)},
    [OP_ACTIVATION_GRAD] = {IN(0) | IN(1) | OUT(0)},
    [OP_ADD] = {IN(0) | IN(1) | OUT(0)},
    [OP_MULTIPLY] = {IN(0) | IN(1) | OUT(0)},
    [OP_SCALE] = {IN(0) | OUT(0)},
    [OP_LAYER_NORM] = {IN(0) | OUT(0)},
    [OP_LAYER_NORM_GRAD] = {IN(0) | IN(1) | OUT(0)},
    [OP_DROPOUT] = {IN(0) | OUT(0), true},
    [OP_REPEAT] = {IN(1) | OUT(0), true},
    [OP_REPEAT_GRAD] = {IN(0), true},
    [OP_ATTENTION] = {IN(0) | IN(1) | IN(2) | OUT(0), true},
    [OP_ATTENTION_GRAD] = {IN(0) | IN(1) | IN(2) | IN(4) | OUT(0) | OUT(1) | OUT(2), true},
    [OP_AVERAGE_POOL] = {IN(0), true},
    [OP_AVERAGE_POOL_GRAD] = {OUT(0), true},
    [OP_SLICE] = {IN(0), true},
    [OP_SLICE_GRAD] = {OUT(0), true},
};

/* The values that one mask packs. */
typedef struct {
    const Value *mask;
    int64_t steps;
    int64_t *starts; /* [lane, capacity + 1]: the steps before each row of the lane's chunk */
} Region;

struct Packing {
    const Executor *executor;
    Region *regions;
    int region_count;
    int *region_by_value; /* from 1, by the id of a value that owns its memory; 0 if it is not packed */
};

static Value *operand_of(const Op *op, int index) {
    return index < OP_MAX_INPUTS ? op->inputs[index] : op->outputs[index - OP_MAX_INPUTS];
}

/* The value that owns its memory; NULL for NULL. */
static const Value *owner_of(const Plan *plan, const Value *value) {
    return value ? plan->values[value->id] : NULL;
}

static bool is_stepped(const Op *op, int index) {
    return RULES[op->kind].stepped & 1u << index;
}

/* Whether the op gives the same without the masked steps. A row keeps its first step whatever its mask. */
static bool ignores_padding(const Plan *plan, const Op *op, const Region *region) {
    const WindowAxis *axis = &op->attributes.window.axes[WINDOW_AXES - 1];
    switch (op->kind) {
    case OP_ATTENTION:
    case OP_ATTENTION_GRAD: return owner_of(plan, op->inputs[ATTENTION_MASK]) == region->mask;
    case OP_AVERAGE_POOL:
    case OP_AVERAGE_POOL_GRAD: return owner_of(plan, op->inputs[POOL_MASK]) == region->mask && axis->output == 1;
    case OP_SLICE: return op->attributes.axis == 0 && op->attributes.offset == 0 && op->outputs[0]->shape.sizes[0] == 1;
    case OP_SLICE_GRAD: /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it has an input. */
        return op->attributes.axis == 0 && op->attributes.offset == 0 && op->inputs[0]->shape.sizes[0] == 1;
    default: return RULES[op->kind].stepped != 0;
    }
}

static bool can_be_packed(const Plan *plan, const Value *value, const Region *region) {
    const Value *owner = owner_of(plan, value);
    bool is_ours = owner->role == VALUE_COMPUTED || owner->type == ELEMENT_INT32;
    int rank = value->type == ELEMENT_INT32 ? 1 : 2;
    return is_ours && owner != owner_of(plan, plan->result) && !value->spans_batch && value->per_row == 1 &&
           value->shape.rank == rank && value->shape.sizes[0] == region->steps;
}

/* An op that has one packed operand must have all its stepped ones packed. Returns how many that adds, or −1 if the
 * op cannot be run so. */
static int spread_through(const Plan *plan, const Op *op, const Region *region, bool *is_packed) {
    bool is_touched = false;
    for (int i = 0; i < OPERANDS; i++) {
        if (!operand_of(op, i) || !is_packed[owner_of(plan, operand_of(op, i))->id]) continue;
        if (!is_stepped(op, i) || !ignores_padding(plan, op, region)) return -1;
        is_touched = true;
    }
    int added = 0;
    for (int i = 0; is_touched && i < OPERANDS; i++) {
        const Value *value = operand_of(op, i);
        if (!value || !is_stepped(op, i)) continue;
        if (!can_be_packed(plan, value, region)) return -1;
        added += !is_packed[owner_of(plan, value)->id];
        is_packed[owner_of(plan, value)->id] = true;
    }
    return added;
}

/* Finds all that must be packed if this attention's queries are, going through the ops forwards and backwards in turn.
 * False if some of it cannot be. */
static bool find_region(const Plan *plan, const Op *attention, const Region *region, bool *is_packed) {
    is_packed[owner_of(plan, attention->inputs[0])->id] = true;
    for (int sweep = 0, added = 1; added > 0; sweep++) {
        added = 0;
        for (int i = 0; i < plan->op_count; i++) {
            int more = spread_through(plan, plan->ops[sweep % 2 ? plan->op_count - 1 - i : i], region, is_packed);
            if (more < 0) return false;
            added += more;
        }
    }
    return true;
}

static void try_region(Packing *packing, const Op *attention, const Value *mask) {
    const Executor *executor = packing->executor;
    const Plan *plan = executor->plan;
    Region region = {mask, shape_count(mask->shape)};
    SCOPED bool *is_packed = memory_alloc((size_t)plan->value_count, sizeof *is_packed);
    if (!find_region(plan, attention, &region, is_packed)) return;
    region.starts =
        arena_alloc(executor->arena, (size_t)(executor->lane_count * (plan->capacity + 1)), sizeof(int64_t));
    *ARENA_PUSH(executor->arena, packing->regions, packing->region_count) = region;
    for (int id = 0; id < plan->value_count; id++)
        if (is_packed[id]) packing->region_by_value[id] = packing->region_count;
}

const Packing *packing_create(const Executor *executor) {
    const Plan *plan = executor->plan;
    Packing packing = {executor,
                       .region_by_value = arena_alloc(executor->arena, (size_t)plan->value_count, sizeof(int))};
    SCOPED bool *is_tried = memory_alloc((size_t)plan->value_count, sizeof *is_tried);
    for (int i = 0; i < plan->op_count; i++) {
        const Op *op = plan->ops[i];
        const Value *mask = op->kind == OP_ATTENTION ? owner_of(plan, op->inputs[ATTENTION_MASK]) : NULL;
        if (!mask || mask->role != VALUE_INPUT || is_tried[mask->id]) continue;
        is_tried[mask->id] = true;
        try_region(&packing, op, mask);
    }
    return packing.region_count ? ARENA_COPY(executor->arena, &packing) : NULL;
}

/* NULL if the value is absent, or is not packed. */
static const Region *region_of(const Packing *packing, const Value *value) {
    int number = value ? packing->region_by_value[owner_of(packing->executor->plan, value)->id] : 0;
    return number ? &packing->regions[number - 1] : NULL;
}

static int64_t *starts_in(const Packing *packing, const Region *region, int lane) {
    return region->starts + lane * (packing->executor->plan->capacity + 1);
}

void packing_begin_chunk(const Packing *packing, int lane_number, int64_t rows) {
    const Plan *plan = packing->executor->plan;
    const Lane *lane = &packing->executor->lanes[lane_number];
    for (const Region *region = packing->regions; region < packing->regions + packing->region_count; region++) {
        const void *mask = lane->addresses[region->mask->id];
        int64_t *starts = starts_in(packing, region, lane_number);
        for (int64_t row = 0; row < rows; row++) {
            int64_t length = region->steps;
            while (length > 1 && element_get(region->mask->type, mask, row * region->steps + length - 1) == 0)
                length--;
            starts[row + 1] = starts[row] + length;
        }
    }
    for (int i = 0; i < plan->input_count; i++) {
        const Value *input = plan->inputs[i];
        const Region *region = region_of(packing, input);
        if (!region) continue;
        const int64_t *starts = starts_in(packing, region, lane_number);
        const int32_t *ids = lane->addresses[input->id];
        int32_t *packed = lane->addresses[input->id] = lane->workspace + plan->offsets[input->id];
        for (int64_t row = 0; row < rows; row++)
            memmove(packed + starts[row], ids + row * region->steps,
                    (size_t)(starts[row + 1] - starts[row]) * sizeof *ids);
    }
}

/* Runs the op on `count` rows from `row` on, as if they were one row of all their steps. */
static void run_as_one_row(Kernel *kernel, const Call *whole, const int64_t *starts, int64_t row, int64_t count) {
    int64_t length = starts[row + count] - starts[row];
    Op op = *whole->op;
    Value shortened[OPERANDS];
    Chunk chunk = *whole->chunk;
    chunk.rows = row_set_part(chunk.rows, row, 1);
    chunk.place += row;
    Call call = *whole;
    call.op = &op;
    call.chunk = &chunk;
    for (int i = 0; i < OPERANDS; i++) {
        Value *value = operand_of(&op, i);
        if (!value) continue;
        int64_t skipped = is_stepped(&op, i) ? starts[row] * value_run_length(value, 1)
                                             : row * value->per_row * value_run_length(value, 0);
        skipped *= element_bytes(value->type);
        shortened[i] = *value;
        if (is_stepped(&op, i)) shortened[i].shape.sizes[0] = length;
        if (i < OP_MAX_INPUTS) {
            op.inputs[i] = &shortened[i];
            call.inputs[i] = (const char *)call.inputs[i] + skipped;
            continue;
        }
        op.outputs[i - OP_MAX_INPUTS] = &shortened[i];
        call.outputs[i - OP_MAX_INPUTS] = (char *)call.outputs[i - OP_MAX_INPUTS] + skipped;
        call.adds[i - OP_MAX_INPUTS] |= row > 0 && !value->per_row;
    }
    if (op.kind == OP_AVERAGE_POOL || op.kind == OP_AVERAGE_POOL_GRAD)
        op.attributes.window.axes[WINDOW_AXES - 1].input = op.attributes.window.axes[WINDOW_AXES - 1].size = length;
    kernel(&call);
}

void packing_run(const Packing *packing, int lane, Kernel *kernel, Call *call) {
    unsigned stepped = RULES[call->op->kind].stepped;
    const Region *region = stepped ? region_of(packing, operand_of(call->op, __builtin_ctz(stepped))) : NULL;
    int64_t rows = call->chunk->rows.count, at_once = RULES[call->op->kind].is_by_row ? 1 : rows;
    if (!region || rows == 0) {
        kernel(call);
        return;
    }
    for (int64_t row = 0; row < rows; row += at_once)
        run_as_one_row(kernel, call, starts_in(packing, region, lane), row, at_once);
}

int64_t packing_count(const Packing *packing, int lane, const Value *value, int64_t rows) {
    const Region *region = region_of(packing, value);
    return region ? starts_in(packing, region, lane)[rows] * value_run_length(value, 1) : value_count(value, rows);
}
