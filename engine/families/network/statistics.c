#include "engine/families/network/statistics.h"

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/graph/op_traits.h"
#include "engine/prepare/spread.h"

#include <math.h>

/* A unit is dead if none of this many rows or more wakes it. */
enum { LEAST_WATCHED_ROWS = 32 };
static const double MOSTLY_DEAD = 0.8, VANISHED = 1e-5, EXPLODED_GRADIENT = 1e3, EXPLODED_UPDATE = 0.5;

typedef enum { WEIGHT_NORM, GRADIENT_NORM, UPDATE_RATIO, ZERO_SHARE, DEAD_SHARE, TIME_SHARE, FIGURE_COUNT } Figure;
static const char *const FIGURE_NAMES[] = {"weight_norm", "gradient_norm", "update_ratio",
                                           "zero_share",  "dead_share",    "time_share"};

struct Statistics {
    const Learner *learner;
    const Network *network;
    int64_t least_gap; /* in steps */
    double gradient_unit;
    int64_t step, epoch;
    double (*figures)[FIGURE_COUNT]; /* by node; NaN where one does not apply */
    FlatBuffer *before;              /* the variables, ahead of the step that is measured */
    /* The units of each node's ReLU, if it has one, and for each lane a flag for each. */
    int64_t *first_unit, unit_count;
    bool *is_awake;
    double clock;
};

static bool ends_in_relu(const Op *op) {
    return (op->kind == OP_ACTIVATION || OP_TRAITS[op->kind].fuses_activation) &&
           op->attributes.activation == ACTIVATION_RELU;
}

static void count_units(Statistics *statistics, const Plan *plan) {
    int64_t *first = statistics->first_unit;
    for (int i = 0; i < plan->op_count; i++)
        if (ends_in_relu(plan->ops[i]))
            first[plan->ops[i]->layer + 1] =
                size_max(first[plan->ops[i]->layer + 1], shape_last(plan->ops[i]->outputs[0]->shape));
    for (int node = 0; node < statistics->network->node_count; node++)
        first[node + 1] += first[node];
    statistics->unit_count = first[statistics->network->node_count];
}

/* The steps between measurements that keep their rough cost to a hundredth of the time. */
static int64_t affordable_gap(StepPlan steps) {
    static const double SECONDS_PER_ELEMENT = 5e-9;
    const Plan *plan = steps.plan;
    double step = plan_pass_seconds(plan, plan->device->speed, steps.batch_rows, steps.lanes);
    double watching = plan->device->speed.seconds_per_watched_op * plan->op_count + step / 8;
    return (int64_t)(100 * (SECONDS_PER_ELEMENT * (double)plan->variables->size + watching) / step);
}

/* The Poisson loss has gradients as large as the counts, which no scaling can change. */
static double gradient_unit(const Fit *fit) {
    if (fit->choice->design.target->task != TASK_COUNT) return 1;
    return fmax(1, spread_of(fit->fold.examples->labels.values, 1, fit->fold.training).mean);
}

Statistics *statistics_create(const Learner *learner) {
    const Fit *fit = learner->fit;
    const Network *network = network_of(&fit->choice->design);
    size_t nodes = (size_t)network->node_count;
    Statistics *statistics = ARENA_NEW(fit->arena, Statistics);
    *statistics = (Statistics){learner, network, affordable_gap(learner->steps), gradient_unit(fit)};
    statistics->figures = arena_alloc(fit->arena, nodes, sizeof *statistics->figures);
    statistics->first_unit = arena_alloc(fit->arena, nodes + 1, sizeof *statistics->first_unit);
    count_units(statistics, learner->steps.plan);
    statistics->is_awake =
        arena_try_alloc(fit->arena, statistics->unit_count * learner->steps.lanes, sizeof(bool), fit->error);
    statistics->before = flat_create(fit->device, learner->table, fit->arena, fit->error);
    state_add_integer(fit->state, "statistics/step", &statistics->step);
    state_add_integer(fit->state, "statistics/epoch", &statistics->epoch);
    state_add(fit->state, "statistics/figures", STATE_FLOAT64, statistics->figures, (int64_t)nodes * FIGURE_COUNT);
    return error_is_set(fit->error) ? NULL : statistics;
}

bool statistics_are_due(const Statistics *statistics, int64_t step, int64_t epoch) {
    return epoch == 1 || epoch == statistics->learner->fit->choice->spec.training->epochs.value ||
           step - statistics->step >= statistics->least_gap;
}

/* Unit by unit, since most wake at once. */
static void note_awake_units(bool *is_awake, const OpOutput *output) {
    const Value *y = output->op->outputs[0];
    int64_t units = shape_last(y->shape);
    is_awake += y->origin;
    for (int64_t unit = 0; unit < units; unit++)
        for (int64_t i = unit; !is_awake[unit] && i < output->count; i += units)
            is_awake[unit] = element_get(output->type, output->elements, i) != 0;
}

static void watch(void *context, int lane, const OpOutput *output) {
    Statistics *statistics = context;
    const Op *op = output ? output->op : NULL;
    if (lane == 0 && op) statistics->figures[op->layer][TIME_SHARE] += clock_seconds() - statistics->clock;
    if (op && ends_in_relu(op))
        note_awake_units(statistics->is_awake + lane * statistics->unit_count + statistics->first_unit[op->layer],
                         output);
    if (lane == 0) statistics->clock = clock_seconds();
}

void statistics_watch(Statistics *statistics, Pass *pass) {
    const Learner *learner = statistics->learner;
    memset(statistics->figures, 0, (size_t)statistics->network->node_count * sizeof *statistics->figures);
    memset(statistics->is_awake, 0, (size_t)(statistics->unit_count * learner->steps.lanes));
    flat_copy(statistics->before, learner->variables);
    pass->watcher = watch;
    pass->watcher_context = statistics;
}

static double dead_share(const Statistics *statistics, int node) {
    int64_t first = statistics->first_unit[node], end = statistics->first_unit[node + 1], dead = 0;
    for (int64_t unit = first; unit < end; unit++) {
        bool is_awake = false;
        for (int lane = 0; lane < statistics->learner->steps.lanes; lane++)
            is_awake |= statistics->is_awake[lane * statistics->unit_count + unit];
        dead += !is_awake;
    }
    return end > first ? (double)dead / (double)(end - first) : NAN;
}

void statistics_take_gradient(Statistics *statistics) {
    const Learner *learner = statistics->learner;
    const VariableTable *table = learner->table;
    double seconds = 0;
    ranks_any(learner->fit->ranks, statistics->is_awake, statistics->unit_count * learner->steps.lanes);
    for (int node = 0; node < statistics->network->node_count; node++)
        seconds += statistics->figures[node][TIME_SHARE];
    for (int node = 0; node < statistics->network->node_count; node++) {
        statistics->figures[node][TIME_SHARE] /= seconds;
        statistics->figures[node][DEAD_SHARE] = dead_share(statistics, node);
    }
    SCOPED FlatBuffer **gradients = memory_alloc((size_t)learner->steps.lanes, sizeof *gradients);
    for (int lane = 0; lane < learner->steps.lanes; lane++)
        gradients[lane] = executor_gradient(learner->executor, lane);
    SCOPED VariableSums *sums = memory_alloc((size_t)table->count, sizeof *sums);
    flat_measure(gradients, learner->steps.lanes, NULL, sums);
    for (int i = 0; i < table->count; i++)
        if (table->items[i].is_trainable) statistics->figures[table->items[i].layer][GRADIENT_NORM] += sums[i].squares;
}

typedef struct {
    double squares, moved, weights, zeros;
    bool has_variables, is_trained;
} LayerSums;

static void add_variable(const Variable *variable, VariableSums own, LayerSums *sums) {
    sums->squares += own.squares;
    sums->moved += own.squared_moves;
    sums->has_variables = true;
    sums->is_trained |= variable->is_trainable;
    if (variable->kind != VARIABLE_WEIGHT) return;
    sums->weights += (double)variable->count;
    sums->zeros += own.zeros;
}

void statistics_take_update(Statistics *statistics, int64_t step, int64_t epoch) {
    const VariableTable *table = statistics->learner->table;
    SCOPED LayerSums *sums = memory_alloc((size_t)statistics->network->node_count, sizeof *sums);
    SCOPED VariableSums *by_variable = memory_alloc((size_t)table->count, sizeof *by_variable);
    flat_measure(&statistics->learner->variables, 1, statistics->before, by_variable);
    for (int i = 0; i < table->count; i++)
        if (table->items[i].kind != VARIABLE_STATISTIC)
            add_variable(&table->items[i], by_variable[i], &sums[table->items[i].layer]);
    for (int node = 0; node < statistics->network->node_count; node++) {
        double *figures = statistics->figures[node];
        figures[WEIGHT_NORM] = sums[node].has_variables ? sqrt(sums[node].squares) : NAN;
        figures[GRADIENT_NORM] = sums[node].is_trained ? sqrt(figures[GRADIENT_NORM]) : NAN;
        figures[UPDATE_RATIO] = sums[node].is_trained ? sqrt(sums[node].moved / sums[node].squares) : NAN;
        figures[ZERO_SHARE] = sums[node].zeros / sums[node].weights;
    }
    statistics->step = step;
    statistics->epoch = epoch;
}

typedef struct {
    const Statistics *statistics;
    double steepest; /* the largest of the layers' gradient norms */
    bool has_dead_layer;
    json_t *told, *warnings; /* the first lists the codes that have had their warning */
} Diagnosis;

/* An L1 penalty is meant to silence units, so under one it takes them all. */
static bool is_dead(const Statistics *statistics, int node) {
    const PenaltySpec *penalty = statistics->network->nodes[node].config->kernel_regularizer;
    return statistics->figures[node][DEAD_SHARE] >= (penalty && penalty->l1 > 0 ? 1 : MOSTLY_DEAD) &&
           statistics->learner->steps.batch_rows >= LEAST_WATCHED_ROWS;
}

/* A dead layer starves the others of gradient, and its cure is another. */
static bool has_vanished(const Diagnosis *diagnosis, int node) {
    return diagnosis->statistics->figures[node][GRADIENT_NORM] < VANISHED * diagnosis->steepest &&
           !diagnosis->has_dead_layer;
}

/* A first step from zeros, and a step of L-BFGS, may rightly be long. */
static bool has_exploded(const Statistics *statistics, int node) {
    const double *figures = statistics->figures[node];
    bool may_leap = statistics->step == 1 || statistics->learner->recipe.rule == LBFGS_RULE;
    return figures[GRADIENT_NORM] > EXPLODED_GRADIENT * statistics->gradient_unit ||
           (figures[UPDATE_RATIO] > EXPLODED_UPDATE && !may_leap);
}

/* A problem is marked on every layer that has it, and told once, of the first. */
static bool mark(const Diagnosis *diagnosis, json_t *problems, const char *code) {
    json_array_append_new(problems, json_string(code));
    bool is_first = !json_lists_text(diagnosis->told, code);
    if (is_first) json_array_append_new(diagnosis->told, json_string(code));
    return is_first;
}

static json_t *diagnose(const Diagnosis *diagnosis, int node) {
    const Statistics *statistics = diagnosis->statistics;
    const double *figures = statistics->figures[node];
    const char *name = statistics->network->nodes[node].name;
    json_t *problems = json_array();
    if (statistics->network->traits->layer) return problems;
    if (is_dead(statistics, node) && mark(diagnosis, problems, "dead_layer"))
        warning_add(diagnosis->warnings, "dead_layer",
                    "%.0f%% of the units of \"%s\" give 0 for every row, and cannot learn; lower the learning rate, "
                    "add a warm-up, or use leaky_relu",
                    100 * figures[DEAD_SHARE], name);
    if (has_vanished(diagnosis, node) && mark(diagnosis, problems, "vanishing_gradient"))
        warning_add(diagnosis->warnings, "vanishing_gradient",
                    "the gradient has all but vanished by \"%s\" (%.1e, against %.1e in another layer); use relu in "
                    "place of sigmoid or tanh, add normalisation or skip connections, or use fewer layers",
                    name, figures[GRADIENT_NORM], diagnosis->steepest);
    if (has_exploded(statistics, node) && mark(diagnosis, problems, "exploding_gradient"))
        warning_add(diagnosis->warnings, "exploding_gradient",
                    "the gradient of \"%s\" has a norm of %.1e, and a step moves its weights by %.3g%%; lower the "
                    "learning rate, set optimizer.clip_norm, or scale the data",
                    name, figures[GRADIENT_NORM], 100 * figures[UPDATE_RATIO]);
    return problems;
}

void statistics_describe(const Statistics *statistics, Summary *summary, json_t *warnings) {
    json_auto_t *told = json_array();
    Diagnosis diagnosis = {statistics, .told = told, .warnings = warnings};
    for (int node = 0; node < statistics->network->node_count; node++) {
        diagnosis.steepest = fmax(diagnosis.steepest, statistics->figures[node][GRADIENT_NORM]);
        diagnosis.has_dead_layer |= is_dead(statistics, node);
    }
    for (int node = 0; statistics->epoch > 0 && node < statistics->network->node_count; node++) {
        if (!summary->layers[node]) continue;
        json_t *row = json_pack("{s:I}", "epoch", (json_int_t)statistics->epoch);
        for (Figure figure = 0; figure < FIGURE_COUNT; figure++)
            json_object_set_new(row, FIGURE_NAMES[figure], json_from_float((float)statistics->figures[node][figure]));
        json_object_set_new(row, "problems", diagnose(&diagnosis, node));
        json_object_set_new(summary->layers[node], "statistics", row);
    }
}
