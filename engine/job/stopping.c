#include "engine/job/stopping.h"

#include "engine/base/memory.h"

#include <math.h>

enum { OVERFIT_EPOCHS = 3 };
static const double OVERFIT_RISE = 0.1, OVERFIT_LEAST_RISE = 0.01;

static FlatBuffer *add_copy(Fit *fit, const char *name) {
    FlatBuffer *copy = flat_create(fit->device, &fit->choice->design.variables, fit->arena, fit->error);
    if (copy) flat_copy(copy, fit->weights);
    flat_join_state(copy, fit->state, name);
    return copy;
}

static void add_epoch(BestEpoch *epoch, const char *name, State *state) {
    state_add_integer(state, arena_format(&state->arena, "%s/epoch", name), &epoch->epoch);
    state_add_number(state, arena_format(&state->arena, "%s/score", name), &epoch->score);
    state_add_number(state, arena_format(&state->arena, "%s/train_loss", name), &epoch->train_loss);
}

static bool restores_best(const Stopping *stopping) {
    return stopping->early_stopping && stopping->early_stopping->restore_best;
}

bool stopping_open(Stopping *stopping, Fit *fit) {
    const TrainingSpec *training = fit->choice->spec.training;
    State *state = fit->state;
    *stopping = (Stopping){fit, training->converge, training->early_stopping, .previous_loss = NAN};
    state_add_number(state, "stopping/previous_loss", &stopping->previous_loss);
    add_epoch(&stopping->best, "stopping/best", state);
    add_epoch(&stopping->least_loss, "stopping/least_loss", state);
    add_epoch(&stopping->latest, "stopping/latest", state);
    if (stopping->converge && stopping->converge->type == CONVERGE_WEIGHT_DIFF)
        stopping->previous_variables = add_copy(fit, "stopping/previous_variables");
    if (restores_best(stopping) && !fit->choice->design.family->truncate)
        stopping->best_variables = add_copy(fit, "stopping/best_variables");
    if (stopping->best_variables) state_make_last_optional(state);
    return !error_is_set(fit->error);
}

/* ‖w − w_previous‖ / max(1, ‖w‖) */
static double relative_move(Stopping *stopping) {
    const VariableTable *table = &stopping->fit->choice->design.variables;
    SCOPED VariableSums *sums = memory_alloc((size_t)table->count, sizeof *sums);
    flat_measure(&stopping->fit->weights, 1, stopping->previous_variables, sums);
    flat_copy(stopping->previous_variables, stopping->fit->weights);
    double squares = 0, moved = 0;
    for (int i = 0; i < table->count; i++) {
        if (!table->items[i].is_trainable) continue;
        squares += sums[i].squares;
        moved += sums[i].squared_moves;
    }
    return sqrt(moved) / fmax(1, sqrt(squares));
}

static bool has_converged(Stopping *stopping, double loss) {
    double tolerance = stopping->converge->tol, change = fabs(loss - stopping->previous_loss);
    stopping->previous_loss = loss;
    if (stopping->previous_variables) return relative_move(stopping) < tolerance;
    return stopping->converge->type == CONVERGE_ABS ? loss <= tolerance : change < tolerance;
}

static double watched_score(const Stopping *stopping, const Metrics *validation) {
    return metrics_get(validation, stopping->early_stopping->metric);
}

static bool beats_best(const Stopping *stopping, double score) {
    if (stopping->best.epoch == 0) return !isnan(score);
    double gain = metric_is_higher_better(stopping->early_stopping->metric) ? score - stopping->best.score
                                                                            : stopping->best.score - score;
    return gain > stopping->early_stopping->min_delta;
}

static bool is_out_of_patience(Stopping *stopping, int64_t epoch, double train_loss, const Metrics *validation) {
    double score = watched_score(stopping, validation);
    if (!beats_best(stopping, score)) return epoch - stopping->best.epoch >= stopping->early_stopping->patience;
    stopping->best = (BestEpoch){epoch, score, train_loss};
    if (stopping->best_variables) flat_copy(stopping->best_variables, stopping->fit->weights);
    return false;
}

StopReason stopping_check(Stopping *stopping, int64_t epoch, double train_loss, const Metrics *validation) {
    stopping->latest = (BestEpoch){epoch, metrics_get(validation, METRIC_LOSS), train_loss};
    if (stopping->least_loss.epoch == 0 || stopping->latest.score < stopping->least_loss.score)
        stopping->least_loss = stopping->latest;
    if (stopping->early_stopping && is_out_of_patience(stopping, epoch, train_loss, validation))
        return STOP_EARLY_STOPPING;
    return stopping->converge && has_converged(stopping, train_loss) ? STOP_CONVERGED : STOP_NONE;
}

bool stopping_restore_best(Stopping *stopping, const Metrics *validation) {
    const Design *design = &stopping->fit->choice->design;
    if (!restores_best(stopping) || stopping->best.epoch == 0 ||
        beats_best(stopping, watched_score(stopping, validation)))
        return false;
    if (stopping->best_variables)
        flat_copy(stopping->fit->weights, stopping->best_variables);
    else
        design->family->truncate(design, flat_write(stopping->fit->weights), stopping->best.epoch);
    return true;
}

/* Where the best epoch is restored, the later ones do no harm; and a temperature undoes most of it. */
void stopping_warn_of_overfitting(const Stopping *stopping, json_t *warnings) {
    BestEpoch least = stopping->least_loss, latest = stopping->latest;
    bool has_risen = latest.score - least.score > fmax(OVERFIT_LEAST_RISE, OVERFIT_RISE * fabs(least.score));
    if (restores_best(stopping) || spec_calibrates(&stopping->fit->choice->spec) || !has_risen ||
        latest.epoch - least.epoch < OVERFIT_EPOCHS || latest.train_loss >= least.train_loss)
        return;
    warning_add(
        warnings, "overfitting",
        "since epoch %lld the validation loss has risen from %.3g to %.3g while the training loss fell: the model is "
        "memorising its rows; set training.early_stopping, %sor use a smaller model",
        (long long)least.epoch, least.score, latest.score,
        stopping->fit->choice->design.family->has_no_optimizer ? "" : "add dropout or weight decay, ");
}
