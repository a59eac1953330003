/* The gradient is summed over the lanes and the ranks in buckets, as in PyTorch's DistributedDataParallel. A bucket
 * leaves as soon as the backward pass has finished it, and travels during the ops that remain. A small model is one
 * bucket, since more messages would only add their latency. */
#include "engine/comm/exchange.h"

#include "engine/graph/binding.h"

#include <assert.h>
#include <string.h>

/* A bucket is closed at the least size, and a large variable is cut at the most, so that its pieces follow each other
 * through the two phases of a sum. Frozen variables are sent along where that saves a message. */
enum { LEAST_BUCKET_BYTES = 256 << 10, MOST_BUCKET_BYTES = 8 << 20, MOST_GAP_BYTES = 32 << 10, UNWRITTEN = -1 };

typedef struct {
    Communicator communicator; /* first, so that its address is the exchange's */
    const Plan *plan;
    Team *team;
    const Lane *lanes;
    Arena *arena;
    GradientBucket *buckets; /* in the order in which they are ready */
    int bucket_count;
    /* For a device that has the host's memory: */
    AllReduce **sums;  /* by bucket */
    int *ready_before; /* by position, and one past the last: the buckets that earlier ops have finished */
} Exchange;

/* By variable. The caller frees it. */
static int *find_last_writers(const Plan *plan) {
    int *last_writers = memory_alloc((size_t)plan->variables->count, sizeof *last_writers);
    for (int variable = 0; variable < plan->variables->count; variable++)
        last_writers[variable] = UNWRITTEN;
    for (int position = 0; position < plan->op_count; position++) {
        for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
            const Value *output = plan->ops[position]->outputs[i];
            if (output && output->role == VALUE_GRADIENT) last_writers[output->slot] = position;
        }
    }
    return last_writers;
}

static void close_bucket(Exchange *exchange, GradientBucket *open) {
    int64_t most = MOST_BUCKET_BYTES / element_bytes(exchange->plan->variables->type);
    for (int64_t first = open->first; first < open->end; first += most)
        *ARENA_PUSH(exchange->arena, exchange->buckets, exchange->bucket_count) =
            (GradientBucket){first, size_min(first + most, open->end), open->position};
    *open = (GradientBucket){0};
}

static int by_readiness(const void *left, const void *right) {
    const GradientBucket *a = left, *b = right;
    return a->position != b->position ? a->position - b->position : (a->first > b->first) - (a->first < b->first);
}

/* From the last variable to the first, as the backward pass goes. */
static void fill_buckets(Exchange *exchange) {
    const VariableTable *table = exchange->plan->variables;
    int64_t size = element_bytes(table->type);
    SCOPED int *last_writers = find_last_writers(exchange->plan);
    GradientBucket open = {0};
    for (int index = table->count - 1; index >= 0; index--) {
        if (last_writers[index] == UNWRITTEN) continue;
        int64_t first = table->items[index].offset, end = first + table->items[index].count;
        if ((open.first - end) * size > MOST_GAP_BYTES) close_bucket(exchange, &open);
        open = (GradientBucket){first, size_max(open.end, end), (int)size_max(open.position, last_writers[index])};
        if ((open.end - open.first) * size >= LEAST_BUCKET_BYTES) close_bucket(exchange, &open);
    }
    close_bucket(exchange, &open);
    if (exchange->buckets)
        qsort(exchange->buckets, (size_t)exchange->bucket_count, sizeof(GradientBucket), by_readiness);
}

static void *gradient_at(const Exchange *exchange, int lane, int64_t element) {
    return (char *)exchange->lanes[lane].gradient->address + element * element_bytes(exchange->plan->variables->type);
}

static void prepare_sums(Exchange *exchange, Error *error) {
    const Plan *plan = exchange->plan;
    exchange->sums = arena_alloc(exchange->arena, (size_t)exchange->bucket_count, sizeof *exchange->sums);
    exchange->ready_before = arena_alloc(exchange->arena, (size_t)plan->op_count + 1, sizeof(int));
    for (int i = 0; i < exchange->bucket_count; i++) {
        const GradientBucket *bucket = &exchange->buckets[i];
        exchange->ready_before[bucket->position + 1]++;
        exchange->sums[i] =
            all_reduce_create(exchange->communicator.ranks, exchange->arena, plan->variables->type,
                              gradient_at(exchange, 0, bucket->first), bucket->end - bucket->first, error);
    }
    for (int position = 0; position < plan->op_count; position++)
        exchange->ready_before[position + 1] += exchange->ready_before[position];
}

/* Each lane takes a share of the elements. */
static void sum_bucket(const Exchange *exchange, const GradientBucket *bucket, int lane) {
    ElementType type = exchange->plan->variables->type;
    int lanes = team_size(exchange->team);
    int64_t whole = bucket->end - bucket->first, first = bucket->first + whole * lane / lanes;
    int64_t count = bucket->first + whole * (lane + 1) / lanes - first;
    for (int other = 1; other < lanes; other++) {
        elements_add(type, gradient_at(exchange, 0, first), gradient_at(exchange, other, first), count);
        memset(gradient_at(exchange, other, first), 0, (size_t)(count * element_bytes(type)));
    }
}

/* Whether the first `count` buckets are done. */
static bool advance(const Exchange *exchange, int count) {
    bool are_done = true;
    for (int i = 0; i < count; i++)
        are_done &= all_reduce_advance(exchange->sums[i]);
    return are_done;
}

/* The first of the buckets that the op just before this position finishes. */
static int first_ready(const Exchange *exchange, int position) {
    return position > 0 ? exchange->ready_before[position - 1] : 0;
}

static bool has_gradient_ready(const Communicator *self, int position) {
    const Exchange *exchange = (const Exchange *)self;
    return first_ready(exchange, position) < exchange->ready_before[position];
}

typedef struct {
    const Exchange *exchange;
    int first, end;
} ReadyBuckets;

static void sum_lanes(void *context, int lane) {
    const ReadyBuckets *ready = context;
    for (int i = ready->first; i < ready->end; i++)
        sum_bucket(ready->exchange, &ready->exchange->buckets[i], lane);
}

static void send_gradient(Communicator *self, int position) {
    const Exchange *exchange = (const Exchange *)self;
    ReadyBuckets ready = {exchange, first_ready(exchange, position), exchange->ready_before[position]};
    if (ready.first < ready.end) team_run(exchange->team, sum_lanes, &ready);
    for (int i = ready.first; i < ready.end; i++)
        all_reduce_begin(exchange->sums[i]);
    while (!advance(exchange, ready.end) && position == exchange->plan->op_count)
        continue;
}

static void advance_gradient(Communicator *self, int position) {
    const Exchange *exchange = (const Exchange *)self;
    advance(exchange, exchange->ready_before[position]);
}

bool exchange_join(Executor *executor, Ranks *ranks, Error *error) {
    const Plan *plan = executor->plan;
    executor->communicator = NULL;
    if (!ranks) return plan->device->has_host_memory || plan->device->join(executor, NULL, 0);
    assert(!plan->lanes);
    Exchange *exchange = ARENA_NEW(executor->arena, Exchange);
    Communicator communicator = {ranks,         ranks_own(ranks), ranks_count(ranks),
                                 ranks_sum,     ranks_all_gather, has_gradient_ready,
                                 send_gradient, advance_gradient};
    *exchange = (Exchange){communicator, plan, executor->team, executor->lanes, executor->arena};
    executor->communicator = &exchange->communicator;
    if (!plan->result) fill_buckets(exchange);
    if (!plan->device->has_host_memory) return plan->device->join(executor, exchange->buckets, exchange->bucket_count);
    if (!plan->result) prepare_sums(exchange, error);
    return !error_is_set(error);
}
