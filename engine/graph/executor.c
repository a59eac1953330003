#include "engine/graph/executor.h"

#include "engine/base/memory.h"
#include "engine/graph/op_traits.h"

#include <assert.h>
#include <math.h>
#include <stdalign.h>
#include <string.h>

typedef struct {
    alignas(CACHE_LINE) char *workspace;
    void **addresses; /* by the id of a value that owns its memory */
    double loss, raised_jitter;
} Lane;

struct Executor {
    const Plan *plan;
    Team *team;
    int lane_count;
    Pass pass;
    Lane lanes[];
};

static void *address_of(const Plan *plan, const Lane *lane, const Value *value) {
    return value ? lane->addresses[plan->values[value->id]->id] : NULL;
}

static void *locate(const Plan *plan, const Value *value, char *workspace, FlatBuffers buffers, int lane) {
    const VariableTable *table = plan->variables;
    switch (value->role) {
    case VALUE_VARIABLE: return variable_in(table, &table->items[value->slot], flat_variables(buffers, lane));
    case VALUE_GRADIENT: return variable_in(table, &table->items[value->slot], buffers.gradients[lane]);
    case VALUE_DIRECTION: return variable_in(table, &table->items[value->slot], buffers.direction);
    default: return workspace + plan->offsets[value->id];
    }
}

static bool prepare_lane(Executor *executor, int number, FlatBuffers buffers, Error *error) {
    const Plan *plan = executor->plan;
    Lane *lane = &executor->lanes[number];
    lane->workspace = plan->backend->allocate(plan->workspace_bytes, error);
    if (!lane->workspace) return false;
    lane->addresses = memory_alloc((size_t)plan->value_count + CACHE_LINE, sizeof *lane->addresses);
    for (int id = 0; id < plan->value_count; id++) {
        const Value *value = plan->values[id];
        if (!value || value->id != id) continue;
        lane->addresses[id] = locate(plan, value, lane->workspace, buffers, number);
        for (int64_t i = 0; value->constant && i < shape_count(value->shape); i++)
            element_set(value->type, lane->addresses[id], i, value->constant[i]);
    }
    return true;
}

static int64_t executor_bytes(int lane_count) {
    return (int64_t)(sizeof(Executor) + (size_t)lane_count * sizeof(Lane));
}

Executor *executor_create(const Plan *plan, Team *team, FlatBuffers buffers, Error *error) {
    Executor *executor = memory_map(executor_bytes(team_size(team)), error);
    if (!executor) return NULL;
    *executor = (Executor){.plan = plan, .team = team, .lane_count = team_size(team)};
    for (int number = 0; number < executor->lane_count; number++) {
        if (prepare_lane(executor, number, buffers, error)) continue;
        executor_free(executor);
        return NULL;
    }
    return executor;
}

void executor_free(Executor *executor) {
    if (!executor) return;
    for (int number = 0; number < executor->lane_count; number++) {
        executor->plan->backend->release(executor->lanes[number].workspace, executor->plan->workspace_bytes);
        free(executor->lanes[number].addresses);
    }
    memory_unmap(executor, executor_bytes(executor->lane_count));
}

/* Rows that already lie together, in the right form, are read in place. */
static void *load_input(const Plan *plan, Lane *lane, const Value *input, const Source *source, RowSet rows) {
    if (input->is_sparse) return (void *)source;
    int64_t width = shape_count(input->shape);
    if (!rows.list && source->type == input->type && source->scale == 1 && !source->has_gaps)
        return (char *)source->elements + rows.first * width * element_bytes(source->type);
    void *batch = lane->workspace + plan->offsets[input->id];
    plan->backend->gather(source, width, rows, batch);
    return batch;
}

static void all_reduce(Executor *executor, const Call *call) {
    int64_t count = shape_count(call->op->inputs[0]->shape);
    double *totals = memset(call->outputs[0], 0, (size_t)count * sizeof *totals);
    team_barrier(executor->team);
    for (int number = 0; number < executor->lane_count; number++) {
        const double *sums = address_of(executor->plan, &executor->lanes[number], call->op->inputs[0]);
        for (int64_t i = 0; i < count; i++)
            totals[i] += sums[i];
    }
}

static void run_chunk(Executor *executor, int number, const Slice *slice, bool is_first) {
    const Plan *plan = executor->plan;
    const Pass *pass = &executor->pass;
    Lane *lane = &executor->lanes[number];
    for (int i = 0; i < plan->input_count; i++) {
        const Value *input = plan->inputs[i];
        lane->addresses[input->id] = load_input(plan, lane, input, &pass->feed[input->slot], slice->rows);
    }
    if (pass->watcher) pass->watcher(pass->watcher_context, number, NULL);
    for (int position = 0; position < plan->op_count; position++) {
        const Op *op = plan->ops[position];
        Call call = {.op = op, .slice = slice, .scratch = lane->workspace + plan->scratch_offset};
        for (int i = 0; i < OP_MAX_INPUTS; i++)
            call.inputs[i] = address_of(plan, lane, op->inputs[i]);
        for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
            const Value *output = op->outputs[i];
            call.outputs[i] = address_of(plan, lane, output);
            call.adds[i] = output && output->role == VALUE_GRADIENT && (output->adds || !is_first);
        }
        if (op->kind == OP_ALL_REDUCE)
            all_reduce(executor, &call);
        else
            plan->backend->run(&call);
        if (OP_TRAITS[op->kind].is_loss) lane->loss += *(const double *)call.outputs[0];
        if (op->kind == OP_CHOLESKY) lane->raised_jitter = fmax(lane->raised_jitter, *(const double *)call.outputs[1]);
        if (pass->watcher) pass->watcher(pass->watcher_context, number, &call);
    }
}

static void copy_results(const Executor *executor, const Lane *lane, const Slice *slice) {
    const Value *result = executor->plan->result;
    const void *elements = address_of(executor->plan, lane, result);
    double *destination = executor->pass.results + value_count(result, slice->place);
    for (int64_t i = 0, count = value_count(result, slice->rows.count); i < count; i++)
        destination[i] = element_get(result->type, elements, i);
}

/* A lane with no rows still runs one chunk, to zero its gradient and to meet the others. */
static void run_lane(void *context, int number) {
    Executor *executor = context;
    const Pass *pass = &executor->pass;
    int64_t first = pass->rows.count * number / executor->lane_count;
    int64_t count = pass->rows.count * (number + 1) / executor->lane_count - first;
    int64_t chunks = size_max(1, size_divide_up(count, executor->plan->capacity));
    assert(chunks == 1 || !executor->plan->spans_rows);
    executor->lanes[number].loss = 0;
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        int64_t begin = first + count * chunk / chunks, end = first + count * (chunk + 1) / chunks;
        Slice slice = {
            .rows = row_set_part(pass->rows, begin, end - begin),
            .place = begin,
            .batch_rows = pass->rows.count,
            .loss_scale = pass->loss_scale,
            .random_key = pass->random_key,
            .moves_statistics = pass->moves_statistics && number == 0,
        };
        run_chunk(executor, number, &slice, chunk == 0);
        if (pass->results) copy_results(executor, &executor->lanes[number], &slice);
    }
}

/* Every lane factors the same matrices. */
double executor_raised_jitter(const Executor *executor) {
    return executor->lanes[0].raised_jitter;
}

double executor_run(Executor *executor, const Pass *pass) {
    executor->pass = *pass;
    team_run(executor->team, run_lane, executor);
    double loss = 0;
    for (int number = 0; number < executor->lane_count; number++)
        loss += executor->lanes[number].loss;
    return loss;
}
