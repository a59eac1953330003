/* What a GPU makes of an executor: a CUDA graph for each size of chunk, and a queue of the chunks to launch.
 *
 * The host stays well ahead of the GPU. It writes each chunk's arguments into the staging buffer, sends many at once,
 * and launches their graphs. It waits only when that buffer is full, or it needs an answer. */
#include "engine/base/clock.h"
#include "engine/devices/cuda/module/inputs.h"
#include "engine/devices/cuda/module/peers.h"

#include <algorithm>
#include <cassert>
#include <map>
#include <tuple>

/* The GPU idles while the host writes the first chunk after a wait, so the staging buffer should hold many. */
enum { CHUNKS_TO_STAGE = 32, LEAST_STAGING_BYTES = 1 << 20, AMPLE_STAGING_BYTES = 256 << 20 };
/* Queued chunks are launched once there are so many, or so many bytes of them. */
enum { MOST_QUEUED_CHUNKS = 128, MOST_UNSENT_BYTES = 64 << 10 };
/* A small model's update is cut fine, to keep many blocks busy; a large one's into about a span for each block. */
enum { LEAST_SPAN_ELEMENTS = 256, AMPLE_SPANS = 960 };
/* What the staging buffer, the libraries and their workspaces may take, beyond any plan. */
static const int64_t RESERVE_BYTES = INT64_C(2) << 30;
/* The steps between two waits take long against a wait, and little against a user's patience. */
static const double SECONDS_BETWEEN_WAITS = 0.05;

/* What follows a chunk's ops. */
enum class Ending { NOTHING, SETTLE, UPDATE, SETTLED_UPDATE };

/* All that a chunk's launches depend on. One with no rows has only its ending. */
struct ChunkKind {
    int64_t rows;
    bool is_first; /* of its pass, and so replaces the gradient */
    Ending ending;
    /* Those of the whole batch, for a chunk whose sums go over all the ranks; else 0. It settles the members above, so
     * the ranks meet each kind equally often, and capture it in the same step, as NCCL needs. */
    int64_t shared_rows;

    bool operator<(const ChunkKind &other) const {
        return std::tie(rows, is_first, ending, shared_rows) <
               std::tie(other.rows, other.is_first, other.ending, other.shared_rows);
    }
};

struct CapturedGraph {
    int64_t uses;
    cudaGraphExec_t graph; /* NULL before the second use, and if a library has refused the capture */
};

struct Program {
    GpuContext &context;
    Executor &executor;
    const Plan &plan;
    std::vector<InputBinding> inputs;
    int64_t widest_input;
    std::map<ChunkKind, CapturedGraph> graphs;
    GpuUpdate update;
    GpuMemory<UpdateSpan> spans;
    GpuMemory<GpuInput> sparse_inputs;
    GpuMemory<double> magnitudes;
    GpuMemory<StepOutcome> outcomes;
    PinnedMemory pinned_results;    /* a chunk's, an op's magnitudes, or a WaitResults */
    std::vector<ChunkKind> queued;  /* staged, but neither sent nor launched */
    ChunkArguments *last_arguments; /* of the last of those, in the host's half of the staging buffer */
    double began;                   /* when the first work since the executor's last wait was queued */
    bool was_watched;               /* since then */
    std::vector<GradientBucket> buckets;
};

struct WaitResults {
    StreamState state;
    StepOutcome outcomes[MOST_QUEUED_STEPS];
};

/* This rank's rows of a batch. */
struct Share {
    int64_t first, count;
};

static Share share_of(const Program &program, int64_t rows) {
    const Communicator *ranks = program.executor.communicator;
    if (!ranks) return {0, rows};
    int64_t first = rows * ranks->rank / ranks->rank_count;
    return {first, rows * (ranks->rank + 1) / ranks->rank_count - first};
}

static Program &program_of(const Executor *executor) {
    return *(Program *)executor->program;
}

static void *address_of(const Program &program, const Value *value) {
    return lane_address(&program.plan, program.executor.lanes, value);
}

static int64_t row_elements(const Value *value) {
    return value->per_row * value_run_length(value, 0);
}

static void show_output(const Program &program, const Pass &pass, const Call &call) {
    GpuContext &context = program.context;
    const Value *value = call.op->outputs[0];
    OpOutput output = {call.op, ELEMENT_FLOAT64, program.pinned_results.get(), value ? shape_last(value->shape) : 0};
    if (value) kernels_for(op_float_type(call.op)).sum_magnitudes(context, call, program.magnitudes.get());
    copy_async(context, program.pinned_results.get(), program.magnitudes.get(), output.count * (int64_t)sizeof(double),
               cudaMemcpyDeviceToHost);
    if (synchronize(context, program.executor.error)) pass.watcher(pass.watcher_context, 0, &output);
}

/* The sums over the ranks that the op at this position has made ready. The ops after it wait for batch norm's, but a
 * part of the gradient travels while they run. */
static void sum_over_ranks(const Program &program, ChunkKind kind, int position) {
    GpuContext &context = program.context;
    const Op *op = program.plan.ops[position];
    bool has_terms = share_of(program, kind.shared_rows).count > 0, is_last = position + 1 == program.plan.op_count;
    if (op->kind == OP_ALL_REDUCE) {
        peers_begin_sum(context, address_of(program, op->inputs[0]), ELEMENT_FLOAT64,
                        value_run_length(op->inputs[0], 0), has_terms);
        peers_await_sums(context);
    }
    ElementType type = program.plan.variables->type;
    char *gradient = (char *)program.executor.lanes->gradient->address;
    for (const GradientBucket &bucket : program.buckets)
        if (bucket.position == position)
            peers_begin_sum(context, gradient + bucket.first * element_bytes(type), type, bucket.end - bucket.first,
                            has_terms);
    if (!is_last) return;
    peers_begin_sum(context, &context.state->loss, ELEMENT_FLOAT64, 1, has_terms);
    peers_await_sums(context);
}

/* For a pass that is watched, it waits for each op. */
static void launch_ops(const Program &program, ChunkKind kind, const Pass *watched) {
    GpuContext &context = program.context;
    const Plan &plan = program.plan;
    kernels_for(plan.variables->type).gather(context, plan.input_count, kind.rows * program.widest_input);
    if (watched && synchronize(context, program.executor.error)) watched->watcher(watched->watcher_context, 0, nullptr);
    Chunk chunk = {{nullptr, 0, kind.rows}, 0, kind.shared_rows ? kind.shared_rows : kind.rows};
    for (const Op *const *op = plan.ops; op < plan.ops + plan.op_count; op++) {
        Call call = lane_call(&plan, program.executor.lanes, *op, &chunk, kind.is_first);
        kernels_for(op_float_type(call.op)).run(context, call);
        if (kind.shared_rows) sum_over_ranks(program, kind, (int)(op - plan.ops));
        if (watched) show_output(program, *watched, call);
    }
}

static void launch_kernels(const Program &program, ChunkKind kind, const Pass *watched = nullptr) {
    const Kernels &kernels = kernels_for(program.plan.variables->type);
    if (kind.rows > 0) launch_ops(program, kind, watched);
    if (kind.ending == Ending::SETTLE) kernels.settle(program.context, program.update);
    if (kind.ending == Ending::UPDATE || kind.ending == Ending::SETTLED_UPDATE)
        kernels.update(program.context, program.update, kind.ending == Ending::SETTLED_UPDATE);
    else
        kernels.next_chunk(program.context);
}

/* NULL if a library refuses. The ranks all replay a chunk that has sums, or else none does. */
static cudaGraphExec_t capture(const Program &program, ChunkKind kind) {
    ExclusiveLock lock;
    begin_capture(program.context);
    launch_kernels(program, kind);
    cudaGraphExec_t graph = end_capture(program.context);
    if (!kind.shared_rows || all_ranks_have(*program.executor.communicator, graph != nullptr)) return graph;
    if (graph) cudaGraphExecDestroy(graph);
    return nullptr;
}

/* The first use starts the libraries and grows the scratch memory, which a capture must not do. */
static void launch_or_replay(Program &program, ChunkKind kind) {
    GpuContext &context = program.context;
    if (kind.rows == 0) return launch_kernels(program, kind);
    CapturedGraph &captured = program.graphs[kind];
    if (++captured.uses == 2) captured.graph = capture(program, kind);
    SharedLock lock;
    if (has_failed(context)) return;
    if (captured.graph) {
        check(context, cudaGraphLaunch(captured.graph, context.stream), "running its kernels");
        context.tally.replayed++;
        return;
    }
    launch_kernels(program, kind);
    context.tally.launched++;
    context.tally.refused += captured.uses > 1;
}

static void launch_queued(Program &program) {
    StagingBuffer &staging = program.context.staging;
    copy_async(program.context, staging.device.get() + staging.sent, staging.host.get() + staging.sent,
               staging.used - staging.sent, cudaMemcpyHostToDevice);
    staging.sent = staging.used;
    for (ChunkKind kind : program.queued)
        launch_or_replay(program, kind);
    program.queued.clear();
}

bool program_synchronize(GpuContext &context, Error *error) {
    if (context.running) launch_queued(*context.running);
    context.staging.used = context.staging.sent = 0;
    return synchronize(context, error);
}

static bool make_staging_room(Program &program, int64_t bytes) {
    GpuContext &context = program.context;
    StagingBuffer &staging = context.staging;
    int64_t wanted = size_max(bytes, size_min(CHUNKS_TO_STAGE * bytes, AMPLE_STAGING_BYTES));
    bool is_short = bytes > staging.capacity || wanted > 2 * staging.capacity;
    if ((is_short || staging.used + bytes > staging.capacity) && !program_synchronize(context, program.executor.error))
        return false;
    if (is_short) {
        wanted = size_max(wanted, LEAST_STAGING_BYTES);
        staging = {};
        staging = {allocate_pinned(context, wanted), GpuMemory<char>((char *)allocate(context, wanted)), wanted};
    }
    if (has_failed(context)) return false;
    staging.first = staging.device.get();
    /* Each chunk's arguments lead to the next one's, so only the first in the buffer need be pointed out. */
    if (staging.used == 0)
        copy_async(context, &context.state->arguments, &staging.first, sizeof staging.first, cudaMemcpyHostToDevice);
    return true;
}

/* The first work after a wait starts from a blank state. */
static void take_stream(Program &program) {
    static const StreamState BLANK = {};
    GpuContext &context = program.context;
    if (context.running == &program) return;
    assert(!context.running);
    context.running = &program;
    program.began = clock_seconds();
    program.was_watched = false;
    copy_async(context, context.state, &BLANK, sizeof BLANK, cudaMemcpyHostToDevice);
}

/* Returns the chunk's arguments, which the host may change until they are sent; NULL after a fault. A chunk with no
 * rows needs no feed. */
static ChunkArguments *stage_chunk(Program &program, const Source *feed, Chunk chunk) {
    StagingBuffer &staging = program.context.staging;
    RowSet rows = chunk.rows;
    take_stream(program);
    if (program.queued.size() == MOST_QUEUED_CHUNKS || staging.used - staging.sent >= MOST_UNSENT_BYTES)
        launch_queued(program);
    int64_t input_bytes = feed ? inputs_staged_bytes(program.inputs, feed, rows) : 0;
    if (!make_staging_room(program, StagingBuffer::room_for(sizeof(ChunkArguments)) + input_bytes)) return nullptr;
    ChunkArguments *arguments = staging.take<ChunkArguments>(1).host;
    chunk.rows = {nullptr, 0, rows.count};
    *arguments = {nullptr, chunk, feed ? inputs_stage(program.context, program.inputs, feed, rows) : nullptr};
    arguments->next = staging.take<ChunkArguments>(0).device;
    return program.last_arguments = arguments;
}

static void fetch_results(Program &program, double *results, int64_t rows) {
    const Value *result = program.plan.result;
    int64_t count = rows * row_elements(result);
    launch_queued(program);
    copy_async(program.context, program.pinned_results.get(), address_of(program, result),
               count * element_bytes(result->type), cudaMemcpyDeviceToHost);
    bool is_sound = program_synchronize(program.context, program.executor.error);
    for (int64_t i = 0; i < count; i++)
        results[i] = is_sound ? element_get(result->type, program.pinned_results.get(), i) : NAN;
}

static void queue_chunk(Program &program, const Pass &pass, int64_t first, ChunkKind kind) {
    if (!stage_chunk(program, pass.feed, pass_chunk(&pass, first, kind.rows))) return;
    if (!pass.watcher) return program.queued.push_back(kind);
    launch_queued(program);
    SharedLock lock;
    launch_kernels(program, kind, &pass);
    program.was_watched = true;
}

/* A rank with no rows must still take part in the sums, and move batch norm's statistics. So it runs one row of
 * another rank's, and adds zeros in place of what that gives. */
static void queue_pass(Executor *executor, const Pass *pass) {
    Program &program = program_of(executor);
    const Plan &plan = program.plan;
    const Communicator *ranks = executor->communicator;
    Share share = share_of(program, pass->rows.count);
    bool sums_over_ranks = ranks && !plan.result;
    int64_t end = share.first + size_max(share.count, sums_over_ranks),
            width = plan.result ? row_elements(plan.result) : 0;
    assert(pass->rows.count > 0 && (!plan.spans_rows || share.count <= plan.capacity));
    for (int64_t first = share.first; first < end; first += plan.capacity) {
        ChunkKind kind = {size_min(plan.capacity, end - first), first == share.first || plan.result};
        if (sums_over_ranks && first + kind.rows == end) kind.shared_rows = pass->rows.count;
        queue_chunk(program, *pass, first, kind);
        if (pass->results) fetch_results(program, pass->results + first * width, kind.rows);
    }
    if (ranks && pass->results)
        ranks->all_gather(ranks->ranks, pass->results, pass->rows.count, width * (int64_t)sizeof *pass->results);
}

/* While the pass's last chunk is still queued the ending joins it, so that a whole step is one CUDA graph. */
static void queue_ending(Program &program, Ending ending, const StepSettings &settings) {
    if (program.queued.empty() || program.queued.back().ending != Ending::NOTHING) {
        if (!stage_chunk(program, nullptr, {})) return;
        program.queued.push_back({});
    }
    program.queued.back().ending = ending;
    program.last_arguments->settings = settings;
    program.last_arguments->outcome = program.outcomes.get() + program.executor.step_count;
}

static void queue_settle(Executor *executor, const StepSettings *settings) {
    queue_ending(program_of(executor), Ending::SETTLE, *settings);
}

static void queue_update(Executor *executor, const StepSettings *settings) {
    queue_ending(program_of(executor), settings->is_settled ? Ending::SETTLED_UPDATE : Ending::UPDATE, *settings);
}

/* It follows how long the last steps took, and grows by degrees, since a few steps are a rough guide. */
static void adapt_queue_length(Program &program) {
    Executor &executor = program.executor;
    double fitting = SECONDS_BETWEEN_WAITS * executor.step_count / (clock_seconds() - program.began);
    double most = (double)size_min(4 * executor.queue_length, MOST_QUEUED_STEPS);
    executor.queue_length = (int64_t)fmax(1, fmin(fitting, most));
    if (executor.communicator) executor.queue_length = value_of_leader(*executor.communicator, executor.queue_length);
}

static bool wait(Executor *executor) {
    Program &program = program_of(executor);
    GpuContext &context = program.context;
    auto &results = *(WaitResults *)program.pinned_results.get();
    take_stream(program);
    launch_queued(program);
    copy_async(context, &results.state, context.state, sizeof results.state, cudaMemcpyDeviceToHost);
    copy_async(context, results.outcomes, program.outcomes.get(), executor->step_count * (int64_t)sizeof(StepOutcome),
               cudaMemcpyDeviceToHost);
    bool is_sound = program_synchronize(context, executor->error);
    context.running = nullptr;
    if (!is_sound) return false;
    std::copy_n(results.outcomes, executor->step_count, executor->outcomes);
    executor->loss = results.state.loss;
    executor->raised_jitter = fmax(executor->raised_jitter, results.state.raised_jitter);
    if (executor->step_count > 0 && !program.was_watched) adapt_queue_length(program);
    return true;
}

static void keep(Executor *executor, const Source *feed, int64_t rows) {
    Program &program = program_of(executor);
    const VariableTable *table = program.plan.variables;
    /* The rule's state, its anchor and three copies of the variables are allocated after the data. */
    int64_t later_bytes = (RULE_MAX_STATES + 4) * table->size * element_bytes(table->type);
    ExclusiveLock lock;
    free_now(lock);
    for (InputBinding &input : program.inputs)
        input_keep(program.context, input, feed, rows, RESERVE_BYTES + program.plan.workspace_bytes + later_bytes);
    synchronize(program.context, executor->error);
}

static int64_t widest_output(const Plan &plan) {
    int64_t widest = 1;
    for (int i = 0; i < plan.op_count; i++)
        if (plan.ops[i]->outputs[0]) widest = size_max(widest, shape_last(plan.ops[i]->outputs[0]->shape));
    return widest;
}

static bool compile(Executor *executor) {
    const Plan &plan = *executor->plan;
    GpuContext &context = *(GpuContext *)plan.device->context;
    Program &program = *new Program{context, *executor, plan, {}, 1};
    executor->program = &program;
    int64_t widest = widest_output(plan), results = plan.result ? plan.capacity * row_elements(plan.result) : 0;
    program.sparse_inputs.reset((GpuInput *)allocate(context, plan.input_count * (int64_t)sizeof(GpuInput)));
    program.magnitudes.reset((double *)allocate(context, widest * (int64_t)sizeof(double)));
    program.pinned_results =
        allocate_pinned(context, size_max(size_max(widest, results) * (int64_t)sizeof(double), sizeof(WaitResults)));
    if (!synchronize(context, executor->error)) return false;
    void **addresses = executor->lanes->addresses;
    for (int i = 0; i < plan.input_count; i++) {
        const Value *input = plan.inputs[i];
        if (input->is_sparse) addresses[input->id] = program.sparse_inputs.get() + i;
        if (!input->is_sparse) program.widest_input = size_max(program.widest_input, value_run_length(input, 0));
        program.inputs.push_back({input, addresses[input->id]});
    }
    /* A GPU is one lane, whose sums are already the totals. The plan keeps them to the end of the pass. */
    for (const Op *const *op = plan.ops; op < plan.ops + plan.op_count; op++)
        if ((*op)->kind == OP_ALL_REDUCE) addresses[(*op)->outputs[0]->id] = address_of(program, (*op)->inputs[0]);
    return true;
}

static std::vector<UpdateSpan> cut_into_spans(const VariableTable &table, const UpdateRule &rule) {
    int64_t trainable = 0;
    for (int i = 0; i < table.count; i++)
        trainable += table.items[i].is_trainable ? table.items[i].count : 0;
    int64_t most = size_round_up(trainable / AMPLE_SPANS + 1, LEAST_SPAN_ELEMENTS);
    std::vector<UpdateSpan> spans;
    for (int i = 0; i < table.count; i++) {
        const Variable &variable = table.items[i];
        for (int64_t done = 0; variable.is_trainable && done < variable.count; done += most)
            spans.push_back({variable.offset + done, size_min(most, variable.count - done), rule.options[i],
                             rule_limit(&rule, &variable)});
    }
    return spans;
}

static bool compile_update(Executor *executor) {
    Program &program = program_of(executor);
    GpuContext &context = program.context;
    std::vector<UpdateSpan> spans = cut_into_spans(*program.plan.variables, executor->rule);
    int64_t bytes = (int64_t)(spans.size() * sizeof(UpdateSpan));
    program.spans.reset((UpdateSpan *)allocate(context, bytes));
    copy_async(context, program.spans.get(), spans.data(), bytes, cudaMemcpyHostToDevice);
    GpuUpdate &update = program.update = {program.spans.get(), (int)spans.size(), executor->rule.clip_norm};
    update.weights = executor->variables->address;
    update.gradient = executor->lanes->gradient->address;
    update.anchor = flat_address(executor->rule.anchor);
    std::transform(executor->rule.states, executor->rule.states + RULE_MAX_STATES, update.states, flat_address);
    program.outcomes.reset((StepOutcome *)allocate(context, MOST_QUEUED_STEPS * sizeof(StepOutcome)));
    return synchronize(context, executor->error);
}

static bool join(Executor *executor, const GradientBucket *buckets, int count) {
    Program &program = program_of(executor);
    GpuContext &context = program.context;
    program.buckets.assign(buckets, buckets + count);
    if (executor->communicator) peers_join(context, *executor->communicator);
    context.keeps_step_with_peers = executor->communicator && !has_failed(context);
    return synchronize(context, executor->error);
}

static void free_program(Executor *executor) {
    Program &program = program_of(executor);
    assert(program.context.running != &program);
    for (const auto &[kind, captured] : program.graphs)
        if (captured.graph) cudaGraphExecDestroy(captured.graph);
    delete &program;
}

void program_fill_table(Device &device) {
    device.compile = compile;
    device.compile_update = compile_update;
    device.free_program = free_program;
    device.join = join;
    device.keep = keep;
    device.queue = queue_pass;
    device.settle = queue_settle;
    device.update = queue_update;
    device.wait = wait;
}
