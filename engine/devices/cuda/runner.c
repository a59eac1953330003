/* A plan on the GPU: its memory there, its launches, and passes that start and end on the host. */
#include "engine/base/memory.h"
#include "engine/devices/cuda/internal.h"
#include "engine/graph/op_traits.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static void *address_of(const Runner *runner, const Value *value) {
    return value ? runner->addresses[runner->plan->values[value->id]->id] : NULL;
}

static void *locate(const Runner *runner, const Value *value) {
    const VariableTable *table = runner->plan->variables;
    switch (value->role) {
    case VALUE_VARIABLE: return variable_in(table, &table->items[value->slot], runner->variables);
    case VALUE_GRADIENT: return variable_in(table, &table->items[value->slot], runner->gradient);
    case VALUE_DIRECTION: return variable_in(table, &table->items[value->slot], runner->direction);
    default: return runner->workspace + runner->plan->offsets[value->id];
    }
}

static void upload_constant(Runner *runner, const Value *value) {
    int64_t count = shape_count(value->shape);
    void *elements = arena_alloc(&runner->arena, (size_t)count, (size_t)element_bytes(value->type));
    for (int64_t i = 0; i < count; i++)
        element_set(value->type, elements, i, value->constant[i]);
    runner->gpu->module->upload(runner->gpu->context, address_of(runner, value), elements,
                                count * element_bytes(value->type));
}

static void place_values(Runner *runner) {
    const Plan *plan = runner->plan;
    for (int id = 0; id < plan->value_count; id++) {
        const Value *value = plan->values[id];
        if (!value || value->id != id) continue;
        runner->addresses[id] = locate(runner, value);
        if (value->constant) upload_constant(runner, value);
    }
    for (int i = 0; i < plan->input_count; i++) {
        const Value *input = plan->inputs[i];
        if (input->is_sparse) runner->addresses[input->id] = &runner->sparse_inputs[i];
        runner->widest_input = size_max(runner->widest_input, input->is_sparse ? 1 : shape_count(input->shape));
        runner->inlets[i] = (Inlet){input, runner->addresses[input->id]};
    }
    /* One lane's sums are already the totals, and the plan keeps them for good. */
    for (const Op *const *op = plan->ops; op < plan->ops + plan->op_count; op++)
        if ((*op)->kind == OP_ALL_REDUCE)
            runner->addresses[(*op)->outputs[0]->id] = address_of(runner, (*op)->inputs[0]);
}

static int64_t widest_output(const Plan *plan) {
    int64_t widest = 1;
    for (int i = 0; i < plan->op_count; i++)
        if (plan->ops[i]->outputs[0]) widest = size_max(widest, shape_last(plan->ops[i]->outputs[0]->shape));
    return widest;
}

static void allocate(Runner *runner) {
    const Plan *plan = runner->plan;
    const GpuModule *module = runner->gpu->module;
    GpuContext *context = runner->gpu->context;
    int64_t flat_bytes = variables_bytes(plan->variables), widest = widest_output(plan);
    runner->variables = module->allocate(context, flat_bytes);
    if (!plan->result) runner->gradient = module->allocate(context, flat_bytes);
    if (runner->host.direction) runner->direction = module->allocate(context, flat_bytes);
    runner->workspace = module->allocate(context, plan->scratch_offset);
    runner->sparse_inputs = module->allocate(context, plan->input_count * (int64_t)sizeof(GpuInput));
    runner->magnitudes = module->allocate(context, widest * (int64_t)sizeof(double));
    int64_t results = plan->result ? value_count(plan->result, plan->capacity) : 0;
    runner->landing = module->allocate_pinned(context, size_max(widest, results) * (int64_t)sizeof(double));
}

Runner *runner_create(Accelerator *accelerator, const Plan *plan, FlatBuffers buffers, Error *error) {
    Gpu *gpu = (Gpu *)accelerator;
    assert(plan->lanes == 0);
    if (!gpu_start(gpu, 0, error)) return NULL;
    Runner *runner = memory_alloc(1, sizeof *runner);
    *runner = (Runner){gpu, plan, buffers, error, .widest_input = 1};
    runner->addresses = arena_alloc(&runner->arena, (size_t)plan->value_count, sizeof *runner->addresses);
    runner->inlets = arena_alloc(&runner->arena, (size_t)plan->input_count, sizeof *runner->inlets);
    allocate(runner);
    if (runner->landing) place_values(runner);
    if (runner_wait(runner)) return runner;
    runner_free(runner);
    return NULL;
}

void runner_free(Runner *runner) {
    const GpuModule *module = runner->gpu->module;
    for (int i = 0; i < runner->routine_count; i++)
        if (runner->routines[i].recording) module->free_recording(runner->routines[i].recording);
    runner_drop_copies(runner);
    void *blocks[] = {runner->variables, runner->gradient,      runner->direction,
                      runner->workspace, runner->sparse_inputs, runner->magnitudes};
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        module->release(blocks[i]);
    module->release_pinned(runner->landing);
    arena_free(&runner->arena);
    free(runner);
}

static void show(Runner *runner, const Pass *pass, const Call *call) {
    const Gpu *gpu = runner->gpu;
    const Value *output = call->op->outputs[0];
    Glimpse glimpse = {call->op, ELEMENT_FLOAT64, runner->landing, output ? shape_last(output->shape) : 0};
    if (output) gpu->module->sum_magnitudes(gpu->context, call, runner->magnitudes);
    gpu->module->download(gpu->context, runner->landing, runner->magnitudes, glimpse.count * (int64_t)sizeof(double));
    if (gpu->module->wait(gpu->context, runner->error)) pass->watcher(pass->watcher_context, 0, &glimpse);
}

void runner_launch(Runner *runner, SliceKind kind, const Pass *watched) {
    const Plan *plan = runner->plan;
    const Gpu *gpu = runner->gpu;
    gpu->module->gather(gpu->context, plan->input_count, kind.rows * runner->widest_input);
    if (watched && gpu->module->wait(gpu->context, runner->error)) watched->watcher(watched->watcher_context, 0, NULL);
    for (const Op *const *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        Call call = {.op = *op, .slice = &(Slice){.rows.count = kind.rows}};
        for (int i = 0; i < OP_MAX_INPUTS; i++)
            call.inputs[i] = address_of(runner, call.op->inputs[i]);
        for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
            const Value *output = call.op->outputs[i];
            call.outputs[i] = address_of(runner, output);
            call.adds[i] = output && output->role == VALUE_GRADIENT && (output->adds || kind.adds);
        }
        if (!OP_TRAITS[call.op->kind].joins_lanes) gpu->module->run(gpu->context, &call);
        if (watched) show(runner, watched, &call);
    }
    if (kind.update)
        gpu->module->update(gpu->context, kind.update);
    else
        gpu->module->pass_on(gpu->context);
}

static void fetch_results(Runner *runner, double *results, int64_t rows) {
    const Value *result = runner->plan->result;
    int64_t count = value_count(result, rows);
    runner_launch_waiting(runner);
    runner->gpu->module->download(runner->gpu->context, runner->landing, address_of(runner, result),
                                  count * element_bytes(result->type));
    bool is_sound = runner_wait(runner);
    for (int64_t i = 0; i < count; i++)
        results[i] = is_sound ? element_get(result->type, runner->landing, i) : NAN;
}

double runner_run(Runner *runner, const Pass *pass) {
    const Plan *plan = runner->plan;
    const GpuModule *module = runner->gpu->module;
    GpuContext *context = runner->gpu->context;
    int64_t flat_bytes = variables_bytes(plan->variables);
    assert(!runner->has_newer_variables && (!plan->spans_rows || pass->rows.count <= plan->capacity));
    if (pass->rows.count == 0) {
        if (runner->gradient) memset(runner->host.gradients[0], 0, (size_t)flat_bytes);
        return 0;
    }
    runner_begin(runner);
    module->upload(context, runner->variables, runner->host.variables, flat_bytes);
    if (runner->direction) module->upload(context, runner->direction, runner->host.direction, flat_bytes);
    for (int64_t first = 0, rows; first < pass->rows.count; first += rows) {
        rows = runner_queue(runner, pass, first, NULL);
        if (pass->results) fetch_results(runner, pass->results + value_count(plan->result, first), rows);
    }
    runner_launch_waiting(runner);
    GpuLedger ledger = {0};
    module->download(context, &ledger, module->ledger(context), sizeof ledger);
    if (runner->gradient) module->download(context, runner->host.gradients[0], runner->gradient, flat_bytes);
    if (pass->moves_statistics && plan->spans_rows)
        module->download(context, runner->host.variables, runner->variables, flat_bytes);
    if (!runner_wait(runner)) return NAN;
    runner->raised_jitter = fmax(runner->raised_jitter, ledger.raised_jitter);
    return ledger.loss;
}

double runner_raised_jitter(const Runner *runner) {
    return runner->raised_jitter;
}
