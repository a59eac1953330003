/* How a network trains, where the spec does not say. */
#include "engine/base/memory.h"
#include "engine/families/network/training.h"

enum { LEAST_EPOCHS = 3, MOST_LBFGS_ITERATIONS = 1000, SMALLEST_BATCH = 32, ROWS_PER_BATCH_ROW = 32 };
enum { WARMUP_PERCENT = 3, MANY_LABELS = 200 };
static const double LABELS_EPSILON = 2e-5;
/* Updating one weight, in the operations of a dense product. A second thread pays only in a job of so many. */
static const double UPDATE_FLOPS = 50, LEAST_SHARED_JOB_FLOPS = 5e8;

static bool has_variable(const VariableTable *table, VariableKind kind, bool must_train) {
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++)
        if (variable->kind == kind && (variable->is_trainable || !must_train)) return true;
    return false;
}

static const OptimizerSpec *choose_optimizer(const Choice *choice, const TrainingDefaults *defaults, Arena *arena) {
    if (defaults->optimizer) return defaults->optimizer;
    bool bears_more = defaults->batch_norm_learning_rate > 0 && !choice->origin &&
                      has_variable(&choice->design.variables, VARIABLE_STATISTIC, false);
    OptimizerSpec *adamw = optimizer_spec_new("adamw", arena);
    adamw->learning_rate = bears_more ? defaults->batch_norm_learning_rate : defaults->learning_rate;
    adamw->beta_2 = 0.99;
    /* Most of a rare input's gradients are the tiny ones of absent labels, which Adam would make into whole steps. */
    const Target *target = choice->design.target;
    if (target->label_names && choice->design.features.groups[0].sparse_width > 0)
        adamw->epsilon = target->width <= MANY_LABELS ? LABELS_EPSILON : LABELS_EPSILON / 10;
    return adamw;
}

static int64_t choose_batch_rows(const TrainingDefaults *defaults, int64_t rows) {
    if (defaults->batch_rows) return defaults->batch_rows;
    double nearest_power = exp2(round(log2((double)rows / ROWS_PER_BATCH_ROW)));
    return (int64_t)fmin((double)defaults->largest_batch, fmax(SMALLEST_BATCH, nearest_power));
}

static int64_t count_steps(const TrainingSpec *training, int64_t rows) {
    return training->batch_size.rows.is_set ? size_divide_up(rows, training->batch_size.rows.value) : 1;
}

/* A weight of a dense product takes six operations for each row. */
static int64_t choose_epochs(const Choice *choice, const TrainingDefaults *defaults, double flops_per_row, int64_t rows,
                             int64_t steps_per_epoch) {
    double weights = (double)choice->design.variables.size, epoch_flops = flops_per_row * (double)rows;
    if (defaults->counts_weights)
        epoch_flops =
            (6 * weights + defaults->sparse_flops) * (double)rows + UPDATE_FLOPS * weights * (double)steps_per_epoch;
    double wanted = (double)size_max(defaults->epochs, size_divide_up(defaults->least_steps, steps_per_epoch));
    return size_min(defaults->most_epochs,
                    (int64_t)fmin(wanted, fmax(LEAST_EPOCHS, defaults->most_flops / epoch_flops)));
}

/* A job that says nothing of its training keeps its best epoch. */
static const TrainingSpec *choose_length(const Choice *choice, const Fold *fold, const TrainingDefaults *defaults,
                                         double flops_per_row, Arena *arena) {
    const TrainingSpec *given = choice->spec.training;
    TrainingSpec *training = given ? ARENA_COPY(arena, given) : SECTION_DEFAULTS(TrainingSpec, TRAINING_FIELDS, arena);
    bool is_lbfgs = spec_names_lbfgs(&choice->spec);
    int64_t rows = fold->training.count;
    if (!training->batch_size.rows.is_set && !training->batch_size.full.is_set)
        training->batch_size = (BatchSize){{choose_batch_rows(defaults, rows), !is_lbfgs}, {0, is_lbfgs}};
    if (!training->epochs.is_set)
        training->epochs =
            some_integer(is_lbfgs ? MOST_LBFGS_ITERATIONS
                                  : choose_epochs(choice, defaults, flops_per_row, rows, count_steps(training, rows)));
    if ((given && !defaults->always_stops_early) || is_lbfgs || fold->validation.count == 0) return training;
    EarlyStoppingSpec *early_stopping = SECTION_DEFAULTS(EarlyStoppingSpec, EARLY_STOPPING_FIELDS, arena);
    early_stopping->patience = (int64_t)ceil(defaults->patience * (double)training->epochs.value);
    early_stopping->calibrate = (OptionalFlag){defaults->calibrates, defaults->calibrates};
    early_stopping->restore_best = !(defaults->calibrates && defaults->prefers_last_epoch);
    training->early_stopping = early_stopping;
    return training;
}

/* A warm-up and then one cosine. Each shard counts its own steps, and must get past the warm-up. */
static const ScheduleSpec *choose_schedule(const Choice *choice, Arena *arena) {
    int64_t epochs = choice->spec.training->epochs.value * spec_local_epochs(&choice->spec);
    int64_t steps = size_multiply(epochs, count_steps(choice->spec.training, choice->prepared->totals.fewest_rows));
    ScheduleSpec schedule = {.warmup_steps = size_min((int64_t)MOST_STEPS, steps) * WARMUP_PERCENT / 100,
                             .cosine = SECTION_DEFAULTS(CosineSpec, COSINE_FIELDS, arena)};
    return ARENA_COPY(arena, &schedule);
}

static int64_t choose_threads(const Choice *choice, const Fold *fold, double flops_per_row) {
    const Spec *spec = &choice->spec;
    double flops = flops_per_row * (double)training_batch_rows(spec, fold) * (double)training_total_steps(spec, fold);
    int64_t cores = size_max(1, choice->resources.threads / choice->resources.ranks_on_machine);
    return flops >= LEAST_SHARED_JOB_FLOPS ? size_min(cores, training_useful_lanes(spec, fold, flops_per_row)) : 1;
}

/* A spec that names its optimizer gets no schedule and no regularization that it did not ask for. */
void training_choose(Choice *choice, const Fold *fold, double flops_per_row, Arena *arena) {
    const NetworkTraits *traits = network_of(&choice->design)->traits;
    TrainingDefaults defaults = traits->training_defaults ? traits->training_defaults(choice, arena) : choice->defaults;
    Spec *spec = &choice->spec;
    bool is_free = !spec->optimizer;
    if (is_free) spec->optimizer = choose_optimizer(choice, &defaults, arena);
    spec->training = choose_length(choice, fold, &defaults, flops_per_row, arena);
    if (is_free && !spec->schedule && !spec_names_lbfgs(spec)) spec->schedule = choose_schedule(choice, arena);
    if (is_free && !spec->regularization && has_variable(&choice->design.variables, VARIABLE_WEIGHT, true))
        spec->regularization = defaults.regularization;
    if (!spec->schedule) spec->schedule = ARENA_NEW(arena, ScheduleSpec);
    if (!spec->regularization) spec->regularization = ARENA_NEW(arena, RegularizationSpec);
    if (!spec->threads.is_set) spec->threads = some_integer(choose_threads(choice, fold, flops_per_row));
}
