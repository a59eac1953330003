/* An update on the CPU. The lanes share the elements, and each sums all lanes' gradients for its own and moves them.
 *
 * A store to a cache line that another core has read is slow, and every lane reads every weight. So while a model is
 * small enough to stay in cache, each lane reads a replica of its own, to which the updating lane writes. */
#include "engine/devices/cpu/cpu.h"
#include "engine/devices/cpu/program.h"

#include <string.h>

/* Fewer elements than the first are updated sooner than another thread hears of them. */
enum { LEAST_SHARED_ELEMENTS = 2048, MOST_REPLICATED_BYTES = 1 << 20 };

/* The part of one variable that one lane updates. */
typedef struct {
    int lane;
    const UpdateOptions *options;
    double limit;
    int64_t offset, count;
    bool is_private;                     /* of a split variable: no other lane reads it, or has a gradient for it */
    alignas(CACHE_LINE) UpdateSums sums; /* apart from what other lanes read */
} Share;

struct Updater {
    const Executor *executor;
    const KernelSet *kernels;
    void *weights, *states[RULE_MAX_STATES], *anchor;
    void **gradients; /* by lane */
    void **replicas;  /* by lane, the first being the variables themselves; NULL if there are none */
    int64_t replicated_version;
    bool claims_replicas;
    int share_count;
    /* The step at hand. */
    alignas(CACHE_LINE) StepSettings settings;
    double gradient_scale;
    Share shares[];
};

bool cpu_replicates(const VariableTable *variables) {
    return variables_bytes(variables) <= MOST_REPLICATED_BYTES;
}

static Share *add_share(Updater *updater, int lane, int index, int64_t first, int64_t count) {
    const UpdateRule *rule = &updater->executor->rule;
    const Variable *variable = &updater->executor->plan->variables->items[index];
    Share *share = &updater->shares[updater->share_count++];
    *share = (Share){lane, &rule->options[index], rule_limit(rule, variable), variable->offset + first, count};
    return share;
}

static bool is_common(const Plan *plan, int variable) {
    return plan->variables->items[variable].is_trainable && plan->cuts[variable] == CUT_NONE;
}

/* Lanes get equal runs of whole cache lines, so that none writes a line of another's. */
static void share_common_variables(Updater *updater) {
    const Plan *plan = updater->executor->plan;
    const VariableTable *table = plan->variables;
    int64_t line = CACHE_LINE / element_bytes(table->type), lines = 0, dealt = 0;
    for (int i = 0; i < table->count; i++)
        if (is_common(plan, i)) lines += size_divide_up(table->items[i].count, line);
    int lanes = lines * line < LEAST_SHARED_ELEMENTS ? 1 : updater->executor->lane_count;
    int64_t lane_elements = size_divide_up(lines, lanes) * line;
    updater->claims_replicas = lanes > 1 && updater->replicas;
    for (int i = 0; i < table->count; i++) {
        for (int64_t done = 0; is_common(plan, i) && done < table->items[i].count;) {
            int64_t count = size_min(table->items[i].count - done, lane_elements - dealt % lane_elements);
            add_share(updater, (int)(dealt / lane_elements), i, done, count);
            done += count;
            dealt += size_round_up(count, line);
        }
    }
}

static void share_split_variables(Updater *updater) {
    const Plan *plan = updater->executor->plan;
    for (int lane = 0; lane < plan->lanes; lane++) {
        for (int i = 0; i < plan->variables->count; i++) {
            const Variable *variable = &plan->variables->items[i];
            if (!variable->is_trainable || is_common(plan, i)) continue;
            Value part = value_in_lane(&(Value){.shape = variable->shape, .cut = plan->cuts[i]}, lane, plan->lanes);
            add_share(updater, lane, i, part.origin, shape_count(part.shape))->is_private = true;
        }
    }
}

/* Each lane's ops read its replica from then on, but for its part of a split variable, which no other lane reads. */
static bool make_replicas(Updater *updater, Executor *executor) {
    const Plan *plan = executor->plan;
    const VariableTable *table = plan->variables;
    updater->replicas = arena_alloc(executor->arena, (size_t)executor->lane_count, sizeof(void *));
    updater->replicas[0] = updater->weights;
    updater->replicated_version = -1;
    for (int lane = 1; lane < executor->lane_count; lane++) {
        if (!(updater->replicas[lane] = arena_map(executor->arena, variables_bytes(table), executor->error)))
            return false;
        for (int id = 0; id < plan->value_count; id++) {
            const Value *value = plan_owner(plan, id);
            if (value && value->role == VALUE_VARIABLE && value->cut == CUT_NONE)
                executor->lanes[lane].addresses[id] =
                    variable_in(table, &table->items[value->slot], updater->replicas[lane]);
        }
    }
    return true;
}

bool updater_compile(Executor *executor) {
    const Plan *plan = executor->plan;
    size_t most_shares = (size_t)(plan->variables->count + 1) * (size_t)executor->lane_count;
    Updater *updater =
        arena_map(executor->arena, (int64_t)(sizeof *updater + most_shares * sizeof(Share)), executor->error);
    if (!updater) return false;
    ((CpuProgram *)executor->program)->updater = updater;
    *updater = (Updater){executor, kernels_for(plan->device, plan->variables->type),
                         .weights = flat_address(executor->variables), .anchor = flat_address(executor->rule.anchor)};
    for (int i = 0; i < RULE_MAX_STATES; i++)
        updater->states[i] = flat_address(executor->rule.states[i]);
    updater->gradients = arena_alloc(executor->arena, (size_t)executor->lane_count, sizeof(void *));
    for (int lane = 0; lane < executor->lane_count; lane++)
        updater->gradients[lane] = flat_address(executor->lanes[lane].gradient);
    if (executor->lane_count > 1 && cpu_replicates(plan->variables) && !make_replicas(updater, executor)) return false;
    share_common_variables(updater);
    share_split_variables(updater);
    return true;
}

void updater_refresh_replicas(Updater *updater) {
    const Executor *executor = updater->executor;
    if (!updater->replicas || updater->replicated_version == executor->variables->version) return;
    for (int lane = 1; lane < executor->lane_count; lane++)
        memcpy(updater->replicas[lane], updater->replicas[0], (size_t)variables_bytes(executor->plan->variables));
    updater->replicated_version = executor->variables->version;
}

static UpdateSpan span_of(const Updater *updater, const Share *share) {
    const Executor *executor = updater->executor;
    int lanes = share->is_private ? 1 : executor->lane_count;
    bool is_replicated = updater->replicas && !share->is_private;
    UpdateSpan span = {
        .offset = share->offset,
        .count = share->count,
        .weights = is_replicated ? updater->replicas[share->lane] : updater->weights,
        .replicas = updater->replicas,
        .replica_count = is_replicated ? lanes : 0,
        .gradients = updater->gradients + (share->is_private ? share->lane : 0),
        .gradient_count = updater->settings.is_settled ? 1 : lanes,
        .states = updater->states,
        .anchor = updater->anchor,
        .formula = updater->settings.formula,
        .coefficients = variable_coefficients(&updater->settings, share->options),
    };
    span.is_plain = !options_have_penalty(share->options) && share->options->decay.l1 == 0 &&
                    isinf(span.coefficients.clip_value) && span.coefficients.gradient_scale == 1;
    return span;
}

static void run_shares(Updater *updater, int lane, SpanKernel *kernel) {
    for (Share *share = updater->shares; share < updater->shares + updater->share_count; share++) {
        if (share->lane != lane) continue;
        UpdateSpan span = span_of(updater, share);
        kernel(&span, &share->sums);
    }
}

static void settle_in_lane(void *context, int lane) {
    Updater *updater = context;
    run_shares(updater, lane, updater->kernels->settle);
}

static void update_in_lane(void *context, int lane) {
    Updater *updater = context;
    run_shares(updater, lane, updater->kernels->update);
}

void updater_claim_replica(const Updater *updater, int lane) {
    if (!updater->claims_replicas) return;
    int64_t size = element_bytes(updater->executor->plan->variables->type);
    for (const Share *share = updater->shares; share < updater->shares + updater->share_count; share++)
        if (share->lane != lane && !share->is_private)
            team_claim((char *)updater->replicas[lane] + share->offset * size, share->count * size);
}

static void run_lanes(Updater *updater, TeamWork *work) {
    updater_refresh_replicas(updater);
    if (updater->share_count > 0 && updater->shares[updater->share_count - 1].lane > 0)
        team_run(updater->executor->team, work, updater);
    else
        team_run_alone(work, updater);
}

void updater_settle(Executor *executor, const StepSettings *settings) {
    Updater *updater = ((CpuProgram *)executor->program)->updater;
    updater->settings = *settings;
    run_lanes(updater, settle_in_lane);
    double squares = 0;
    for (int i = 0; i < updater->share_count; i++)
        squares += updater->shares[i].sums.gradient_squares;
    updater->gradient_scale = clipping_scale(squares, executor->rule.clip_norm);
}

void updater_update(Executor *executor, const StepSettings *settings) {
    Updater *updater = ((CpuProgram *)executor->program)->updater;
    StepOutcome *outcome = &executor->outcomes[executor->step_count];
    *outcome = (StepOutcome){settings->coefficients.rate, settings->is_at_restart, executor->loss};
    if (!isfinite(executor->loss)) return;
    /* Clipping by norm needs the whole gradient before any element can move. */
    bool must_settle = !settings->is_settled && isfinite(executor->rule.clip_norm);
    if (must_settle) updater_settle(executor, settings);
    updater->settings = *settings;
    updater->settings.is_settled |= must_settle;
    if (updater->settings.is_settled) updater->settings.coefficients.gradient_scale = updater->gradient_scale;
    run_lanes(updater, update_in_lane);
    for (const Share *share = updater->shares; share < updater->shares + updater->share_count; share++) {
        outcome->penalty += options_penalty(share->options, share->sums.before);
        outcome->exceeds_limit |= !(share->sums.largest <= share->limit);
    }
}
