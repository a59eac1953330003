#include "engine/families/network/optim/optimizer.h"

#include "engine/families/network/optim/sqn.h"

struct Optimizer {
    OptimizerParts parts;
    UpdateRule rule;
    double product; /* that a rule such as Nadam carries from step to step */
    Sqn *sqn;
    int64_t last_step;
};

int64_t optimizer_memory_bytes(const Recipe *recipe, const VariableTable *variables) {
    int64_t buffers = rule_state_count(recipe->settings) + recipe->has_anchor;
    int64_t vectors = recipe->rule == SQN_RULE ? sqn_vector_count(recipe) : 0;
    return buffers * variables_bytes(variables) +
           vectors * variables_trainable_count(variables) * (int64_t)sizeof(double);
}

static FlatBuffer *add_buffer(const Plan *plan, const char *name, State *state, Arena *arena, Error *error) {
    FlatBuffer *buffer = flat_create(plan->device, plan->variables, arena, error);
    flat_join_state(buffer, state, name);
    return buffer;
}

Optimizer *optimizer_create(OptimizerParts parts, State *state, Arena *arena, Error *error) {
    const Recipe *recipe = parts.recipe;
    Optimizer *optimizer = ARENA_NEW(arena, Optimizer);
    *optimizer = (Optimizer){parts, {recipe->options, recipe->clip_norm, parts.weight_limit}, .product = 1};
    UpdateRule *rule = &optimizer->rule;
    state_add_number(state, "rule/product", &optimizer->product);
    int state_count = rule_state_count(recipe->settings);
    for (int i = 0; i < state_count && i < RULE_MAX_STATES; i++)
        rule->states[i] = add_buffer(parts.plan, arena_format(arena, "rule/state_%d", i), state, arena, error);
    if (recipe->has_anchor) rule->anchor = add_buffer(parts.plan, "anchor", state, arena, error);
    if (rule->anchor) flat_copy(rule->anchor, parts.variables);
    if (recipe->rule == SQN_RULE)
        optimizer->sqn = sqn_create(recipe, parts.plan->variables, parts.objective, state, arena, error);
    return !error_is_set(error) && executor_set_rule(parts.executor, *rule) ? optimizer : NULL;
}

/* SQN does a part of every step on the host. */
int64_t optimizer_queue_length(const Optimizer *optimizer) {
    return optimizer->sqn ? 1 : executor_queue_length(optimizer->parts.executor);
}

void optimizer_step(Optimizer *optimizer, int64_t step, int64_t finished_epochs) {
    const Recipe *recipe = optimizer->parts.recipe;
    Executor *executor = optimizer->parts.executor;
    RateFactors factors = schedule_factors(recipe->schedule, step, finished_epochs);
    StepSettings settings = {
        .coefficients = {.clip_value = recipe->clip_value,
                         .gradient_scale = 1,
                         .rate = recipe->settings->learning_rate * factors.decay * factors.annealing},
        .decay_scale = factors.annealing * recipe->decay_scale,
        .is_at_restart = factors.is_at_restart};
    settings.formula = rule_prepare((RuleStep){recipe->settings, step, &optimizer->product}, &settings.coefficients);
    if (optimizer->sqn) {
        executor_settle(executor, &settings);
        sqn_precondition(optimizer->sqn, flat_write(executor_gradient(executor, 0)));
    }
    executor_update(executor, &settings);
    optimizer->last_step = step;
}

const StepOutcome *optimizer_wait(Optimizer *optimizer) {
    const StepOutcome *outcomes = executor_wait(optimizer->parts.executor);
    if (outcomes && optimizer->sqn && isfinite(outcomes->loss) && !outcomes->exceeds_limit)
        sqn_observe(optimizer->sqn, optimizer->last_step, flat_read(optimizer->parts.variables));
    return outcomes;
}

void optimizer_end_epoch(Optimizer *optimizer, int64_t finished_epochs) {
    if (!optimizer->rule.anchor) return;
    int64_t every = optimizer->parts.recipe->regularization->proximal->every_epochs;
    if (every > 0 && finished_epochs % every == 0) flat_copy(optimizer->rule.anchor, optimizer->parts.variables);
}
