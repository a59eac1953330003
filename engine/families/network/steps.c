/* A network's fit: its steps, each a pass and an update, and the watch for divergence. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/families/network/optim/lbfgs.h"
#include "engine/families/network/optim/optimizer.h"
#include "engine/families/network/statistics.h"

#include <float.h>

typedef struct {
    Fit *fit;
    Learner learner;
    Optimizer *optimizer; /* NULL for L-BFGS, whose step is a whole line search */
    Lbfgs *lbfgs;
    Statistics *statistics;
    double weight_limit;
    int32_t *order;       /* the epoch's shuffle; NULL if there is none */
    RowSet rows;          /* the epoch's, in their order; empty until a step needs them */
    double raised_jitter; /* the most so far; see executor.h */
} Training;

static bool open_optimizer(Training *training, const NetworkTraits *traits) {
    Fit *fit = training->fit;
    Learner *learner = &training->learner;
    const Recipe *recipe = &learner->recipe;
    Objective objective = learner_objective(learner);
    if (recipe->rule == LBFGS_RULE) {
        if (traits->precondition) objective.basis = traits->precondition(fit, recipe->regularization->l2);
        training->lbfgs = lbfgs_create(recipe, learner->table, objective, fit->state, fit->arena, fit->error);
        return training->lbfgs != NULL;
    }
    OptimizerParts parts = {recipe,       learner->steps.plan, learner->executor,
                            fit->weights, objective,           training->weight_limit};
    training->optimizer = optimizer_create(parts, fit->state, fit->arena, fit->error);
    return training->optimizer != NULL;
}

bool network_open(Fit *fit) {
    const NetworkTraits *traits = network_of(&fit->choice->design)->traits;
    Training *training = fit->own = ARENA_NEW(fit->arena, Training);
    *training = (Training){fit, .weight_limit = traits->weight_limit > 0 ? traits->weight_limit : DBL_MAX};
    if (!learner_open(&training->learner, fit)) return false;
    StepPlan steps = training->learner.steps;
    fit->steps_per_epoch = steps.steps_per_epoch;
    fit->flops_per_step = steps.plan->flops_per_row * (double)steps.batch_rows;
    if (!fit->takes_steps) return true;
    state_add_number(fit->state, "position/raised_jitter", &training->raised_jitter);
    /* The order of a full batch changes nothing but the rounding. */
    if (fit->choice->spec.training->shuffle && steps.steps_per_epoch > 1)
        training->order = arena_try_alloc(fit->arena, fit->fold.training.count, sizeof(int32_t), fit->error);
    return open_optimizer(training, traits) && (training->statistics = statistics_create(&training->learner));
}

void network_join_ranks(Fit *fit, Ranks *ranks) {
    learner_join_ranks(&((Training *)fit->own)->learner, ranks);
}

void network_end_epoch(Fit *fit, int64_t finished_epochs) {
    const Training *training = fit->own;
    if (training->optimizer) optimizer_end_epoch(training->optimizer, finished_epochs);
}

json_t *network_summarise(const Fit *fit, json_t *warnings) {
    const Training *training = fit->own;
    int64_t epochs = fit->choice->spec.training->epochs.value;
    if (training->lbfgs && fit->stop_reason == STOP_EPOCHS && epochs > 0)
        warning_add(
            warnings, "not_converged",
            "lbfgs had not reached the optimum after %lld iterations; raise training.epochs, or add regularization.l2",
            (long long)epochs);
    SCOPED_ARENA arena = {0};
    Summary summary = summary_create(&training->learner.start, &training->learner.recipe, &arena);
    statistics_describe(training->statistics, &summary, warnings);
    if (training->raised_jitter > 0)
        warning_add(warnings, "raised_jitter",
                    "the inducing points' kernel matrix was not positive definite, so its jitter was raised from 1e-6 "
                    "to as much as %.1e; use float64, fewer inducing points or a matern kernel",
                    training->raised_jitter);
    return summary.json;
}

static bool fail_diverged(const Training *training, const char *what, int layer) {
    const Network *network = network_of(&training->fit->choice->design);
    return error_set(training->fit->error, ERROR_INVALID, "diverged",
                     "training diverged at step %lld: %s, first in layer \"%s\"; lower the learning rate, set "
                     "optimizer.clip_norm, or scale the data",
                     (long long)training->fit->position.step + 1, what,
                     network->nodes[layer == NO_LAYER ? network->node_count - 1 : layer].name);
}

static bool check_variables(const Training *training) {
    const VariableTable *table = training->learner.table;
    const void *values = flat_read(training->learner.variables);
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++) {
        double largest = variable->kind == VARIABLE_WEIGHT ? training->weight_limit : DBL_MAX;
        for (int64_t i = variable->offset; i < variable->offset + variable->count; i++) {
            double value = element_get(table->type, values, i);
            if (fabs(value) <= largest) continue;
            return fail_diverged(training, isfinite(value) ? "a weight is beyond 1e8" : "a variable is not finite",
                                 variable->layer);
        }
    }
    return true;
}

static void count_step(Training *training, RowSet batch, double loss, double learning_rate, bool must_keep) {
    training->raised_jitter = fmax(training->raised_jitter, executor_raised_jitter(training->learner.executor));
    fit_count_step(training->fit, batch.count, loss, learning_rate, must_keep);
}

/* Of the step that follows so many. */
static bool is_measured(const Training *training, int64_t step) {
    StepPlan steps = training->learner.steps;
    int64_t full_batches = training->fit->fold.training.count / steps.batch_rows;
    return step % steps.steps_per_epoch + 1 == full_batches &&
           statistics_are_due(training->statistics, step + 1, training->fit->position.epoch + 1);
}

/* The batch that comes after `ahead` others. */
static RowSet batch_of(const Training *training, RowSet rows, int64_t ahead) {
    int64_t first = ahead * training->learner.steps.batch_rows;
    return row_set_part(rows, first, size_min(training->learner.steps.batch_rows, rows.count - first));
}

static Pass training_pass(const Training *training, RowSet batch, int64_t step) {
    Pass pass = learner_pass(&training->learner, batch, step);
    pass.moves_statistics = true;
    return pass;
}

static void queue_pass(Training *training, Pass pass, bool measures) {
    if (measures) statistics_watch(training->statistics, &pass);
    executor_queue(training->learner.executor, &pass);
    if (measures) statistics_take_gradient(training->statistics);
}

static bool check_loss(Training *training, double loss, RowSet batch) {
    if (isfinite(loss)) return true;
    int layer =
        learner_find_overflow(&training->learner, training_pass(training, batch, training->fit->position.step + 1));
    return fail_diverged(training, "the loss is not finite", layer);
}

/* The line search has its own passes, which neither watch nor move statistics; so those need one more. */
static bool iterate_lbfgs(Training *training, RowSet batch, bool measures) {
    int64_t step = training->fit->position.step + 1;
    if (measures || training->learner.steps.plan->spans_rows) {
        queue_pass(training, training_pass(training, batch, step), measures);
        executor_wait(training->learner.executor);
    }
    Iteration iteration = lbfgs_iterate(training->lbfgs, step, training->learner.variables);
    if (!check_loss(training, iteration.loss, batch) || !check_variables(training)) return false;
    if (iteration.has_converged) training->fit->stop_reason = STOP_CONVERGED;
    count_step(training, batch, iteration.loss, iteration.step_length, true);
    return true;
}

static bool accept_step(Training *training, RowSet batch, const StepOutcome *outcome) {
    if (!check_loss(training, outcome->loss, batch) || (outcome->exceeds_limit && !check_variables(training)))
        return false;
    if (!isfinite(outcome->penalty)) return fail_diverged(training, "the penalty is not finite", NO_LAYER);
    count_step(training, batch, outcome->loss + outcome->penalty, outcome->learning_rate, outcome->is_at_restart);
    return true;
}

/* As many steps as the device likes to have queued, up to the next that is measured, which goes alone. */
static bool take_steps(Training *training, RowSet rows, bool measures) {
    const Position *position = &training->fit->position;
    int64_t most = measures ? 1 : optimizer_queue_length(training->optimizer), count = 0;
    do {
        int64_t step = position->step + count + 1;
        queue_pass(training, training_pass(training, batch_of(training, rows, count), step), measures);
        optimizer_step(training->optimizer, step, position->epoch);
        count++;
    } while (count < most && count * training->learner.steps.batch_rows < rows.count &&
             !is_measured(training, position->step + count));
    const StepOutcome *outcomes = optimizer_wait(training->optimizer);
    for (int64_t i = 0; outcomes && i < count; i++)
        if (!accept_step(training, batch_of(training, rows, i), &outcomes[i])) return false;
    return outcomes != NULL;
}

/* It depends only on the seed and the epoch, so a resumed job draws it again. */
static RowSet epoch_rows(const Training *training) {
    const Fit *fit = training->fit;
    RowSet rows = fit->fold.training;
    if (!training->order) return rows;
    for (int64_t i = 0; i < rows.count; i++)
        training->order[i] = (int32_t)row_set_at(rows, i);
    random_shuffle(random_key(fit_seed(fit), RANDOM_SHUFFLE, (uint64_t)fit->position.epoch), training->order,
                   rows.count);
    return (RowSet){training->order, 0, rows.count};
}

bool network_advance(Fit *fit) {
    Training *training = fit->own;
    int64_t first = fit->position.step % fit->steps_per_epoch * training->learner.steps.batch_rows;
    if (first == 0 || training->rows.count == 0) training->rows = epoch_rows(training);
    RowSet rows = row_set_part(training->rows, first, training->rows.count - first);
    bool measures = is_measured(training, fit->position.step);
    bool is_taken = training->lbfgs ? iterate_lbfgs(training, batch_of(training, rows, 0), measures)
                                    : take_steps(training, rows, measures);
    if (is_taken && measures) statistics_take_update(training->statistics, fit->position.step, fit->position.epoch + 1);
    return is_taken && !error_is_set(fit->error);
}
