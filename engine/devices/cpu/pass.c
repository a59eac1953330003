/* A pass on the CPU. Each lane takes its rows through the plan a chunk at a time. Lanes never wait for each other: the
 * plan is cut into stages at the ops that join them, and each stage is one run of the team. */
#include "engine/devices/cpu/program.h"

#include "engine/devices/cpu/invariants.h"
#include "engine/graph/op_traits.h"

#include <assert.h>
#include <string.h>

bool pass_compile(Executor *executor) {
    size_t lanes = (size_t)executor->lane_count;
    int64_t bytes = (int64_t)(sizeof(CpuProgram) + lanes * sizeof(LaneState));
    CpuProgram *program = executor->program = arena_map(executor->arena, bytes, executor->error);
    for (size_t lane = 0; program && lane < lanes; lane++)
        program->lanes[lane].terms = arena_alloc(executor->arena, lanes + CACHE_LINE, sizeof(void *));
    if (program) program->packing = packing_create(executor);
    if (program) program->is_invariant = invariants_find(executor);
    if (program) program->packed_kernels = invariants_reserve_kernels(executor);
    return !error_is_set(executor->error);
}

static void gather_indices(Source source, int64_t width, RowSet rows, int32_t *batch) {
    int64_t stride = source_stride(&source, width);
    /* Classes are one to a row, and would pay more for the inner loop than for themselves. */
    for (int64_t row = 0; width == 1 && row < rows.count; row++)
        batch[row] = source_index_at(&source, row_set_at(rows, row) * stride);
    for (int64_t row = 0; width > 1 && row < rows.count; row++)
        for (int64_t at = row_set_at(rows, row) * stride, end = at + width; at < end; at++)
            *batch++ = source_index_at(&source, at);
}

void pass_gather(const Device *device, const Source *source, int64_t width, RowSet rows, ElementType type,
                 void *batch) {
    if (type == ELEMENT_INT32)
        gather_indices(*source, width, rows, batch);
    else
        kernels_for(device, type)->gather(source, width, rows, batch);
}

/* Returns the input's address. Rows that already lie together, in the right form, are read in place. */
static void *load_input(const Plan *plan, const Lane *lane, const Value *input, const Source *source, RowSet rows) {
    if (input->is_sparse) return (void *)source;
    int64_t width = shape_count(input->shape);
    if (!rows.list && source->type == input->type && source->scale == 1 && !source->has_gaps && !source->stride)
        return (char *)source->elements + rows.first * width * element_bytes(source->type);
    void *batch = lane->workspace + plan->offsets[input->id];
    pass_gather(plan->device, source, width, rows, input->type, batch);
    return batch;
}

static void *address_in(const Executor *executor, int lane, const Value *value) {
    return lane_address(executor->plan, &executor->lanes[lane], value);
}

/* Between stages: the sum of all lanes' terms, in their order, and then of all ranks'. */
static void all_reduce(const Executor *executor, const Op *op) {
    int64_t count = shape_count(op->inputs[0]->shape);
    size_t bytes = (size_t)count * sizeof(double);
    double *totals = memset(address_in(executor, 0, op->outputs[0]), 0, bytes);
    for (int lane = 0; lane < executor->lane_count; lane++)
        elements_add(ELEMENT_FLOAT64, totals, address_in(executor, lane, op->inputs[0]), count);
    if (executor->communicator) executor->communicator->sum(executor->communicator->ranks, totals, count);
    for (int lane = 1; lane < executor->lane_count; lane++)
        memcpy(address_in(executor, lane, op->outputs[0]), totals, bytes);
}

static int64_t rows_bytes(const Value *value, int64_t rows) {
    return value_count(value, rows) * element_bytes(value->type);
}

/* At the end of the stage before it, a lane writes its rows to the others, rather than reading theirs later. So each
 * cache line has one reader, who can claim it; see team_claim. */
static void begin_all_gather(const Executor *executor, int lane, const Op *op, const Chunk *chunk) {
    const Value *whole = op->outputs[0];
    for (int other = 0; other < executor->lane_count; other++)
        memcpy((char *)address_in(executor, other, whole) + rows_bytes(whole, chunk->place),
               address_in(executor, lane, op->inputs[0]), (size_t)rows_bytes(whole, chunk->rows.count));
}

static void end_all_gather(const Call *call) {
    team_claim(call->outputs[0], rows_bytes(call->op->outputs[0], call->chunk->batch_rows));
}

static void reduce_scatter(const Executor *executor, int lane, const Call *call) {
    const Value *term = call->op->inputs[0];
    const void **terms = ((CpuProgram *)executor->program)->lanes[lane].terms;
    for (int other = 0; other < executor->lane_count; other++) {
        terms[other] = (const char *)address_in(executor, other, term) + rows_bytes(term, call->chunk->place);
        team_claim(terms[other], rows_bytes(term, call->chunk->rows.count));
    }
    kernels_for(executor->plan->device, term->type)->sum_terms(call, terms, executor->lane_count);
}

static void run_kernel(const Executor *executor, int lane, Call *call) {
    const Packing *packing = ((CpuProgram *)executor->program)->packing;
    Kernel *kernel = kernels_for(executor->plan->device, op_float_type(call->op))->kernels[call->op->kind];
    if (packing)
        packing_run(packing, lane, kernel, call);
    else
        kernel(call);
}

static void run_op(const Executor *executor, int lane, Call *call) {
    CpuProgram *program = executor->program;
    switch (call->op->kind) {
    case OP_ALL_REDUCE: break; /* done before the stage began */
    case OP_ALL_GATHER: end_all_gather(call); break;
    case OP_REDUCE_SCATTER: reduce_scatter(executor, lane, call); break;
    default: run_kernel(executor, lane, call); break;
    }
    const OpTraits *traits = &OP_TRAITS[call->op->kind];
    LaneState *state = &program->lanes[lane];
    if (traits->is_loss) state->loss += *(const double *)call->outputs[0];
    if (traits->factors_matrix) state->raised_jitter = fmax(state->raised_jitter, *(const double *)call->outputs[1]);
}

static void show_output(const CpuProgram *program, int lane, const Call *call) {
    const Value *value = call->op->outputs[0];
    OpOutput output = {call->op};
    int64_t rows = call->chunk->rows.count;
    if (value) output = (OpOutput){call->op, value->type, call->outputs[0], value_count(value, rows)};
    if (value && program->packing) output.count = packing_count(program->packing, lane, value, rows);
    program->pass.watcher(program->pass.watcher_context, lane, &output);
}

/* The same chunk for the ops of a split pair, which take all the rows. */
static Chunk whole_batch(const Pass *pass, Chunk chunk) {
    chunk.rows = pass->rows;
    chunk.place = 0;
    return chunk;
}

static void begin_chunk(const Executor *executor, int number, const Chunk *chunk) {
    const Plan *plan = executor->plan;
    const CpuProgram *program = executor->program;
    const Pass *pass = &program->pass;
    const Lane *lane = &executor->lanes[number];
    for (int i = 0; i < plan->input_count; i++) {
        const Value *input = plan->inputs[i];
        RowSet rows = input->spans_batch ? pass->rows : chunk->rows;
        lane->addresses[input->id] = load_input(plan, lane, input, &pass->feed[input->slot], rows);
    }
    if (program->packing) packing_begin_chunk(program->packing, number, chunk->rows.count);
    if (pass->watcher) pass->watcher(pass->watcher_context, number, NULL);
}

static void copy_results(const Executor *executor, int lane, const Chunk *chunk, double *results) {
    const Value *result = executor->plan->result;
    const void *elements = address_in(executor, lane, result);
    results += value_count(result, chunk->place);
    for (int64_t i = 0, count = value_count(result, chunk->rows.count); i < count; i++)
        results[i] = element_get(result->type, elements, i);
}

/* NULL unless ranks sum the pass's gradient. */
static Communicator *reducer_of(const Executor *executor) {
    return executor->plan->result ? NULL : executor->communicator;
}

/* One row would leave all lanes but one idle. So the first takes it, and its kernels may share their work out. */
static bool has_lone_row(const Executor *executor) {
    const Plan *plan = executor->plan;
    const Pass *pass = &((const CpuProgram *)executor->program)->pass;
    return pass->rows.count == 1 && executor->lane_count > 1 && plan->result && !plan->spans_rows && !plan->lanes &&
           !executor->communicator && !pass->watcher;
}

static void run_chunk(const Executor *executor, int number, const Chunk *chunk, Stage stage, bool is_first) {
    const Plan *plan = executor->plan;
    const CpuProgram *program = executor->program;
    const Pass *pass = &program->pass;
    const Lane *lane = &executor->lanes[number];
    Communicator *reducer = number == 0 ? reducer_of(executor) : NULL;
    Chunk batch = whole_batch(pass, *chunk);
    if (stage.begins_pass) begin_chunk(executor, number, chunk);
    for (int position = stage.first; position < stage.end; position++) {
        if (program->is_invariant && program->is_invariant[position]) continue;
        const Op *op = lane->ops[position];
        Call call = lane_call(plan, lane, op, op->spans_batch ? &batch : chunk, is_first);
        if (has_lone_row(executor)) call.team = executor->team;
        if (call.team && program->packed_kernels) call.packed_kernel = &program->packed_kernels[position];
        run_op(executor, number, &call);
        if (pass->watcher) show_output(program, number, &call);
        if (reducer && !stage.begins_pass) reducer->advance_gradient(reducer, stage.first);
    }
    const Op *next = stage.end < plan->op_count ? lane->ops[stage.end] : NULL;
    if (next && next->kind == OP_ALL_GATHER) begin_all_gather(executor, number, next, chunk);
    if (!next && pass->results) copy_results(executor, number, chunk, pass->results);
}

/* The stages are those of a lane's last chunk. Any chunks before it go through the whole plan in the first stage. A
 * lane with no rows still runs one chunk, to zero its gradient and its terms of the sums. */
static void run_lane(void *context, int lane) {
    const Executor *executor = context;
    const Communicator *peers = executor->communicator;
    CpuProgram *program = executor->program;
    const Pass *pass = &program->pass;
    Stage stage = program->stage, whole = {true, 0, executor->plan->op_count};
    int64_t shares = (int64_t)(peers ? peers->rank_count : 1) * executor->lane_count;
    int64_t share = (int64_t)(peers ? peers->rank : 0) * executor->lane_count + lane;
    int64_t first = pass->rows.count * share / shares, count = pass->rows.count * (share + 1) / shares - first;
    int64_t chunks = size_max(1, size_divide_up(count, executor->plan->capacity));
    assert(chunks == 1 || !executor->plan->spans_rows);
    if (stage.begins_pass) program->lanes[lane].loss = 0;
    if (stage.begins_pass && program->updater) updater_claim_replica(program->updater, lane);
    for (int64_t index = stage.begins_pass ? 0 : chunks - 1; index < chunks; index++) {
        int64_t begin = first + count * index / chunks, end = first + count * (index + 1) / chunks;
        Chunk chunk = pass_chunk(pass, begin, end - begin);
        chunk.moves_statistics &= lane == 0; /* every lane has the same moments */
        run_chunk(executor, lane, &chunk, index + 1 < chunks ? whole : stage, index == 0);
    }
}

/* The first position from this one on that no lane may run until all have come to it. */
static int find_meeting(const Executor *executor, int position) {
    const Plan *plan = executor->plan;
    const Communicator *reducer = reducer_of(executor);
    while (position < plan->op_count && !OP_TRAITS[plan->ops[position]->kind].joins_lanes &&
           !(reducer && reducer->has_gradient_ready(reducer, position)))
        position++;
    return position;
}

static void run_stages(Executor *executor) {
    const Plan *plan = executor->plan;
    CpuProgram *program = executor->program;
    Communicator *reducer = reducer_of(executor);
    Stage stage = {true, 0, find_meeting(executor, 0)};
    for (;; stage = (Stage){false, stage.end, find_meeting(executor, stage.end + 1)}) {
        program->stage = stage;
        team_run(executor->team, run_lane, executor);
        if (reducer) reducer->send_gradient(reducer, stage.end);
        if (stage.end == plan->op_count) return;
        if (plan->ops[stage.end]->kind == OP_ALL_REDUCE) all_reduce(executor, plan->ops[stage.end]);
    }
}

static void run_lone_row(void *context, int lane) {
    const Executor *executor = context;
    Chunk chunk = pass_chunk(&((CpuProgram *)executor->program)->pass, 0, 1);
    run_chunk(executor, lane, &chunk, (Stage){true, 0, executor->plan->op_count}, true);
}

static void run_invariants(void *context, int lane) {
    const Executor *executor = context;
    CpuProgram *program = executor->program;
    Chunk chunk = pass_chunk(&program->pass, 0, 0);
    for (int position = 0; position < executor->plan->op_count; position++) {
        if (!program->is_invariant[position]) continue;
        Call call = lane_call(executor->plan, &executor->lanes[lane], executor->plan->ops[position], &chunk, true);
        run_op(executor, lane, &call);
    }
    program->has_run_invariants = true;
}

void pass_run(Executor *executor, const Pass *pass) {
    CpuProgram *program = executor->program;
    Communicator *peers = executor->communicator;
    if (program->updater) updater_refresh_replicas(program->updater);
    program->pass = *pass;
    if (program->is_invariant && !program->has_run_invariants) team_run_alone(run_invariants, executor);
    if (has_lone_row(executor))
        team_run_alone(run_lone_row, executor);
    else
        run_stages(executor);
    executor->raised_jitter = program->lanes[0].raised_jitter; /* every lane factors the same matrices */
    executor->loss = 0;
    for (int lane = 0; lane < executor->lane_count; lane++)
        executor->loss += program->lanes[lane].loss;
    if (!peers) return;
    if (pass->results)
        peers->all_gather(peers->ranks, pass->results, pass->rows.count,
                          value_count(executor->plan->result, 1) * (int64_t)sizeof *pass->results);
    else
        peers->sum(peers->ranks, &executor->loss, 1);
}
