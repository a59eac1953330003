#include "engine/train/stopping.h"

#include "engine/base/memory.h"

#include <math.h>

enum { OVERFIT_EPOCHS = 3 };
static const double OVERFIT_RISE = 0.1, OVERFIT_LEAST_RISE = 0.01;

static void *add_copy(const Learner *learner, const char *name, State *state, Error *error) {
    void *copy = memory_try_alloc(variables_bytes(learner->table), 1, error);
    if (copy) memcpy(copy, flat_read(learner->variables), (size_t)variables_bytes(learner->table));
    state_add_reals(state, name, learner->table->type, copy, learner->table->size);
    return copy;
}

static void add_epoch(BestEpoch *epoch, const char *name, State *state) {
    state_add_integer(state, arena_format(&state->arena, "%s/epoch", name), &epoch->epoch);
    state_add_number(state, arena_format(&state->arena, "%s/score", name), &epoch->score);
    state_add_number(state, arena_format(&state->arena, "%s/train_loss", name), &epoch->train_loss);
}

bool stopping_open(Stopping *stopping, const Learner *learner, State *state, Error *error) {
    const json_t *training = setup_section(learner->setup, "training");
    *stopping = (Stopping){learner, json_object_get(training, "converge"), json_object_get(training, "early_stopping"),
                           .previous_loss = NAN};
    state_add_number(state, "stopping/previous_loss", &stopping->previous_loss);
    add_epoch(&stopping->best, "stopping/best", state);
    add_epoch(&stopping->least_loss, "stopping/least_loss", state);
    add_epoch(&stopping->latest, "stopping/latest", state);
    if (text_equals(json_text_at(stopping->converge, "type"), "weight_diff"))
        stopping->previous_variables = add_copy(learner, "stopping/previous_variables", state, error);
    if (json_flag_at(stopping->early_stopping, "restore_best"))
        stopping->best_variables = flat_create(learner->setup->plan->device, learner->table, error);
    if (stopping->best_variables) flat_copy(stopping->best_variables, learner->variables);
    flat_join_state(stopping->best_variables, state, "stopping/best_variables");
    return !error_is_set(error);
}

void stopping_close(Stopping *stopping) {
    free(stopping->previous_variables);
    flat_free(stopping->best_variables);
    *stopping = (Stopping){0};
}

/* ‖w − w_previous‖ / max(1, ‖w‖) */
static double relative_move(Stopping *stopping) {
    const VariableTable *table = stopping->learner->table;
    const void *values = flat_read(stopping->learner->variables);
    double squares = 0, moved = 0;
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++) {
        for (int64_t i = variable->offset; variable->is_trainable && i < variable->offset + variable->count; i++) {
            double weight = element_get(table->type, values, i);
            double move = weight - element_get(table->type, stopping->previous_variables, i);
            squares += weight * weight;
            moved += move * move;
        }
    }
    memcpy(stopping->previous_variables, values, (size_t)variables_bytes(table));
    return sqrt(moved) / fmax(1, sqrt(squares));
}

static bool has_converged(Stopping *stopping, double loss) {
    double tolerance = json_number_at(stopping->converge, "tol"), change = fabs(loss - stopping->previous_loss);
    stopping->previous_loss = loss;
    if (stopping->previous_variables) return relative_move(stopping) < tolerance;
    return text_equals(json_text_at(stopping->converge, "type"), "abs") ? loss <= tolerance : change < tolerance;
}

static double watched_score(const Stopping *stopping, const json_t *validation) {
    return json_number_at(validation, json_text_at(stopping->early_stopping, "metric"));
}

static bool beats_best(const Stopping *stopping, double score) {
    if (stopping->best.epoch == 0) return !isnan(score);
    double gain = metric_is_higher_better(json_text_at(stopping->early_stopping, "metric"))
                      ? score - stopping->best.score
                      : stopping->best.score - score;
    return gain > json_number_at(stopping->early_stopping, "min_delta");
}

static bool is_out_of_patience(Stopping *stopping, int64_t epoch, double train_loss, const json_t *validation) {
    double score = watched_score(stopping, validation);
    if (!beats_best(stopping, score))
        return epoch - stopping->best.epoch >= json_integer_at(stopping->early_stopping, "patience");
    stopping->best = (BestEpoch){epoch, score, train_loss};
    if (stopping->best_variables) flat_copy(stopping->best_variables, stopping->learner->variables);
    return false;
}

const char *stopping_check(Stopping *stopping, int64_t epoch, double train_loss, const json_t *validation) {
    stopping->latest = (BestEpoch){epoch, json_number_at(validation, "loss"), train_loss};
    if (stopping->least_loss.epoch == 0 || stopping->latest.score < stopping->least_loss.score)
        stopping->least_loss = stopping->latest;
    if (stopping->early_stopping && is_out_of_patience(stopping, epoch, train_loss, validation))
        return "early_stopping";
    return stopping->converge && has_converged(stopping, train_loss) ? "converged" : NULL;
}

bool stopping_restore_best(Stopping *stopping, const json_t *validation) {
    if (!stopping->best_variables || stopping->best.epoch == 0 ||
        beats_best(stopping, watched_score(stopping, validation)))
        return false;
    flat_copy(stopping->learner->variables, stopping->best_variables);
    return true;
}

/* Where the best epoch is restored, the later ones do no harm. */
void stopping_warn_of_overfitting(const Stopping *stopping, json_t *warnings) {
    BestEpoch least = stopping->least_loss, latest = stopping->latest;
    bool has_risen = latest.score - least.score > fmax(OVERFIT_LEAST_RISE, OVERFIT_RISE * fabs(least.score));
    if (stopping->best_variables || !has_risen || latest.epoch - least.epoch < OVERFIT_EPOCHS ||
        latest.train_loss >= least.train_loss)
        return;
    warning_add(
        warnings, "overfitting",
        "since epoch %lld the validation loss has risen from %.3g to %.3g while the training loss fell: the model is "
        "memorising its rows; set training.early_stopping, add dropout or weight decay, or use a smaller model",
        (long long)least.epoch, least.score, latest.score);
}
