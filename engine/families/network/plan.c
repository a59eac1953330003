#include "engine/base/memory.h"
#include "engine/families/network/training.h"
#include "engine/graph/split.h"

/* A lane saves more than it costs only with this much of each step. */
static const double LEAST_LANE_FLOPS = 1e5;
/* Beyond a pair the lanes may have few cores, and then one thread pays for several of them: for their meetings, and for
 * their gradients, each of which costs as much as several rows of dense layers. So each needs more of the step, and
 * more rows too, unless its work is ample. */
static const double LEAST_FURTHER_LANE_FLOPS = 3e6, AMPLE_LANE_FLOPS = 5e7;
enum { LEAST_LANE_ROWS = 4, LEAST_FURTHER_LANE_ROWS = 8, LEAST_SPLIT_STEPS = 8 };

int64_t training_batch_rows(const Spec *spec, const Fold *fold) {
    OptionalInteger named = spec->training->batch_size.rows;
    return named.is_set ? size_min(fold->training.count, named.value) : fold->training.count;
}

int64_t training_total_steps(const Spec *spec, const Fold *fold) {
    int64_t steps_per_epoch = size_divide_up(fold->training.count, training_batch_rows(spec, fold));
    return size_multiply(spec->training->epochs.value, steps_per_epoch);
}

int training_useful_lanes(const Spec *spec, const Fold *fold, double flops_per_row) {
    double rows = (double)training_batch_rows(spec, fold) / spec_ranks(spec), flops = flops_per_row * rows;
    double useful = fmin(flops / LEAST_LANE_FLOPS, rows / LEAST_LANE_ROWS);
    double cheap =
        fmin(flops / LEAST_FURTHER_LANE_FLOPS, fmax(rows / LEAST_FURTHER_LANE_ROWS, flops / AMPLE_LANE_FLOPS));
    return (int)fmax(1, fmin(fmin(useful, fmax(2, cheap)), MOST_THREADS));
}

static GraphRequest request_for(const Choice *choice, const Fold *fold) {
    bool may_round = choice->spec.bf16.value && !network_of(&choice->design)->traits->needs_full_precision;
    return (GraphRequest){BUILD_TRAINING, .has_weights = prepared_has_weights(choice->prepared),
                          .training_rows = fold->training.count, .may_round = may_round};
}

void training_build(const Choice *choice, const Fold *fold, Arena *arena, Graph *graph) {
    network_build(&choice->design, request_for(choice, fold), arena, graph);
}

/* A split pair takes the whole batch at once, which a plan that needs chunks cannot afford. Its weights are rearranged
 * whenever others read them, which costs about a step. The quasi-Newton rules read them all in every step, and ranks
 * and shards send them away. */
static bool may_split(const Choice *choice, StepPlan steps) {
    const Rule *rule = rule_of(choice->spec.optimizer);
    return steps.lanes > 1 && rule != LBFGS_RULE && rule != SQN_RULE &&
           steps.plan->capacity * steps.lanes >= steps.batch_rows && steps.steps_per_epoch >= LEAST_SPLIT_STEPS &&
           spec_ranks(&choice->spec) == 1 && !choice->prepared->is_sharded;
}

/* The lanes follow from the spec alone, since the bits depend on them. */
StepPlan training_plan(const Choice *choice, const Fold *fold, const Graph *graph, const Device *device) {
    const Spec *spec = &choice->spec;
    StepPlan steps = {.batch_rows = training_batch_rows(spec, fold)};
    steps.steps_per_epoch = size_divide_up(fold->training.count, steps.batch_rows);
    int useful = training_useful_lanes(spec, fold, plan_create(graph, device, NULL, 1)->flops_per_row);
    steps.lanes = (int)size_min(size_min(useful, device->most_lanes), spec->threads.value);
    steps.plan =
        plan_create(graph, device, NULL, size_divide_up(steps.batch_rows, (int64_t)steps.lanes * spec_ranks(spec)));
    if (!may_split(choice, steps) || !graph_has_pair_to_split(graph, steps.lanes, steps.batch_rows)) return steps;
    GraphRequest request = request_for(choice, fold);
    request.lanes = steps.lanes;
    request.batch_rows = steps.batch_rows;
    Graph split;
    network_build(&choice->design, request, graph->arena, &split);
    steps.plan = plan_create(&split, device, NULL, steps.plan->capacity);
    return steps;
}
