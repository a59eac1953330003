/* Training steps: the pass, the rule, and the watch for divergence. */
#include "engine/base/memory.h"
#include "engine/train/trainer.h"

#include <float.h>
#include <math.h>

static const double LARGEST_LINEAR_WEIGHT = 1e8;

double trainer_weight_limit(const Trainer *trainer) {
    return trainer->setup->design.family == &LINEAR_FAMILY ? LARGEST_LINEAR_WEIGHT : DBL_MAX;
}

static bool fail_diverged(const Trainer *trainer, const char *what, int layer) {
    const Design *design = &trainer->setup->design;
    return error_set(trainer->error, ERROR_INVALID, "diverged",
                     "training diverged at step %lld: %s, first in layer \"%s\"; lower the learning rate, set "
                     "optimizer.clip_norm, or scale the data",
                     (long long)trainer->position.step + 1, what,
                     design->nodes[layer == NO_LAYER ? design->node_count - 1 : layer].name);
}

static bool check_variables(const Trainer *trainer) {
    const VariableTable *table = trainer->learner.table;
    const void *values = flat_read(trainer->learner.variables);
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++) {
        double largest = variable->kind == VARIABLE_WEIGHT ? trainer_weight_limit(trainer) : DBL_MAX;
        for (int64_t i = variable->offset; i < variable->offset + variable->count; i++) {
            double value = element_get(table->type, values, i);
            if (fabs(value) <= largest) continue;
            return fail_diverged(trainer, isfinite(value) ? "a weight is beyond 1e8" : "a variable is not finite",
                                 variable->layer);
        }
    }
    return true;
}

void trainer_count_step(Trainer *trainer, int64_t rows, double loss, bool must_keep) {
    Position *position = &trainer->position;
    position->step++;
    position->raised_jitter = fmax(position->raised_jitter, executor_raised_jitter(trainer->learner.executor));
    position->loss_sum += loss * (double)rows;
    position->rows += (double)rows;
    bool is_last = position->step == trainer->setup->epochs * trainer->setup->steps_per_epoch;
    history_add_step(&trainer->history, position->step, loss, trainer->learning_rate, must_keep || is_last);
}

/* Of the step that follows so many. */
static bool is_measured(const Trainer *trainer, int64_t step) {
    const Setup *setup = trainer->setup;
    int64_t full_batches = setup->training_rows.count / setup->batch_rows;
    return step % setup->steps_per_epoch + 1 == full_batches &&
           statistics_are_due(trainer->statistics, step + 1, trainer->position.epoch + 1);
}

/* The batch that comes after `ahead` others. */
static RowSet batch_of(const Trainer *trainer, RowSet rows, int64_t ahead) {
    int64_t first = ahead * trainer->setup->batch_rows;
    return row_set_part(rows, first, size_min(trainer->setup->batch_rows, rows.count - first));
}

static Pass training_pass(const Trainer *trainer, RowSet batch, int64_t step) {
    Pass pass = learner_pass(&trainer->learner, batch, step);
    pass.moves_statistics = true;
    return pass;
}

static void queue_pass(Trainer *trainer, Pass pass, bool measures) {
    if (measures) statistics_watch(trainer->statistics, &pass);
    executor_queue(trainer->learner.executor, &pass);
    if (measures) statistics_take_gradient(trainer->statistics);
}

static bool check_loss(Trainer *trainer, double loss, RowSet batch) {
    if (isfinite(loss)) return true;
    int layer = learner_find_overflow(&trainer->learner, training_pass(trainer, batch, trainer->position.step + 1));
    return fail_diverged(trainer, "the loss is not finite", layer);
}

/* The line search has its own passes, which neither watch nor move statistics; so those need one more. */
static bool iterate_lbfgs(Trainer *trainer, RowSet batch, bool measures) {
    int64_t step = trainer->position.step + 1;
    if (measures || trainer->setup->plan->spans_rows) {
        queue_pass(trainer, training_pass(trainer, batch, step), measures);
        executor_wait(trainer->learner.executor);
    }
    Iteration iteration = lbfgs_iterate(trainer->lbfgs, step, trainer->learner.variables);
    if (!check_loss(trainer, iteration.loss, batch) || !check_variables(trainer)) return false;
    if (iteration.has_converged) trainer->stop_reason = "converged";
    trainer->learning_rate = iteration.step_length;
    trainer_count_step(trainer, batch.count, iteration.loss, true);
    return true;
}

static bool accept_step(Trainer *trainer, RowSet batch, const StepOutcome *outcome) {
    if (!check_loss(trainer, outcome->loss, batch) || (outcome->exceeds_limit && !check_variables(trainer)))
        return false;
    if (!isfinite(outcome->penalty)) return fail_diverged(trainer, "the penalty is not finite", NO_LAYER);
    trainer->learning_rate = outcome->learning_rate;
    trainer_count_step(trainer, batch.count, outcome->loss + outcome->penalty, outcome->is_at_restart);
    return true;
}

/* As many steps as the device likes to have queued, up to the next that is measured, which goes alone. */
static bool take_steps(Trainer *trainer, RowSet rows, bool measures) {
    const Position *position = &trainer->position;
    int64_t most = measures ? 1 : optimizer_queue_length(trainer->optimizer), count = 0;
    do {
        int64_t step = position->step + count + 1;
        queue_pass(trainer, training_pass(trainer, batch_of(trainer, rows, count), step), measures);
        optimizer_step(trainer->optimizer, step, position->epoch);
        count++;
    } while (count < most && count * trainer->setup->batch_rows < rows.count &&
             !is_measured(trainer, position->step + count));
    const StepOutcome *outcomes = optimizer_wait(trainer->optimizer);
    for (int64_t i = 0; outcomes && i < count; i++)
        if (!accept_step(trainer, batch_of(trainer, rows, i), &outcomes[i])) return false;
    return outcomes != NULL;
}

bool trainer_step(Trainer *trainer, RowSet rows) {
    bool measures = is_measured(trainer, trainer->position.step);
    bool is_taken = trainer->lbfgs ? iterate_lbfgs(trainer, batch_of(trainer, rows, 0), measures)
                                   : take_steps(trainer, rows, measures);
    if (is_taken && measures)
        statistics_take_update(trainer->statistics, trainer->position.step, trainer->position.epoch + 1);
    return is_taken && !error_is_set(trainer->error);
}
