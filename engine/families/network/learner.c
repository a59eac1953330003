#include "engine/families/network/learner.h"

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/comm/exchange.h"

#include <float.h>

static Source source_of(const double *numbers) {
    return (Source){.type = ELEMENT_FLOAT64, .elements = numbers, .scale = 1};
}

static bool combine_weights(Learner *learner) {
    const Fit *fit = learner->fit;
    const Prepared *prepared = fit->choice->prepared;
    const Examples *examples = fit->fold.examples;
    learner->weights = examples->labels.weights;
    if (!prepared->class_weights) return true;
    double *weights =
        arena_scratch(fit->arena, prepared->scratch_folder, examples->dataset->rows, sizeof *weights, fit->error);
    for (int64_t i = 0; weights && i < fit->fold.training.count; i++) {
        int64_t row = row_set_at(fit->fold.training, i);
        weights[row] =
            prepared->class_weights[(int64_t)examples->labels.values[row]] * labels_weight(&examples->labels, row);
    }
    learner->weights = weights;
    return weights != NULL;
}

static void add_labels_to_feed(Learner *learner) {
    const Fit *fit = learner->fit;
    size_t slots = (size_t)dense_slot(fit->choice->design.features.group_count);
    learner->feed = memcpy(arena_alloc(fit->arena, slots, sizeof(Source)), fit->feed, slots * sizeof(Source));
    learner->feed[SLOT_TARGET] = source_of(fit->fold.examples->labels.values);
    learner->feed[SLOT_WEIGHT] = source_of(learner->weights);
    learner->feed[SLOT_OFFSET] = source_of(fit->fold.examples->labels.offsets);
}

static Executor *open_executor(const Learner *learner, const Plan *plan) {
    const Fit *fit = learner->fit;
    Executor *executor = executor_create(plan, learner->team, fit->weights, fit->arena, fit->error);
    if (executor) executor_keep(executor, learner->feed, fit->fold.examples->dataset->rows);
    return executor;
}

static int64_t sample_rows(const Learner *learner) {
    return size_min(learner->fit->fold.training.count, learner->recipe.settings->sample_size);
}

static bool prepare_curvature(Learner *learner) {
    const Fit *fit = learner->fit;
    const Design *design = &fit->choice->design;
    learner->saved_variables = flat_create(fit->device, learner->table, fit->arena, fit->error);
    learner->sample = arena_try_alloc(fit->arena, sample_rows(learner), sizeof(int32_t), fit->error);
    learner->probe = arena_try_alloc(fit->arena, variables_trainable_count(learner->table), sizeof(double), fit->error);
    if (error_is_set(fit->error) || !network_of(design)->traits->has_exact_curvature) return !error_is_set(fit->error);
    Graph graph;
    network_build(design, (GraphRequest){BUILD_CURVATURE, .has_weights = learner->weights != NULL}, fit->arena, &graph);
    learner->curvature_executor = open_executor(learner, plan_create(&graph, fit->device, NULL, sample_rows(learner)));
    return learner->curvature_executor != NULL;
}

static bool open_steps(Learner *learner) {
    if (!combine_weights(learner)) return false;
    add_labels_to_feed(learner);
    learner->executor = open_executor(learner, learner->steps.plan);
    return learner->executor && (learner->recipe.rule != SQN_RULE || prepare_curvature(learner));
}

static bool open_predictor(const Learner *learner) {
    Fit *fit = learner->fit;
    PredictorRequest request = {.rows = size_max(1, fit->fold.validation.count), learner->team, fit->device};
    fit->predictor = predictor_open(&fit->choice->design, fit->weights, request, fit->arena, fit->error);
    if (fit->predictor)
        executor_keep(fit->predictor->own, fit->validation_feed, fit->fold.validation_examples->dataset->rows);
    return fit->predictor != NULL;
}

/* The choice has been checked, so nothing here has any findings. */
bool learner_open(Learner *learner, Fit *fit) {
    const Choice *choice = fit->choice;
    *learner = (Learner){fit, &choice->design.variables, fit->weights,
                         start_find(choice, fit->fold.index, fit->arena, (Findings){.error = fit->error})};
    Graph graph;
    training_build(choice, &fit->fold, fit->arena, &graph);
    learner->steps = training_plan(choice, &fit->fold, &graph, fit->device);
    learner->recipe = recipe_create(&choice->spec, learner->table, training_total_steps(&choice->spec, &fit->fold),
                                    fit->arena, (Findings){0});
    learner->team = team_create_in(fit->arena, learner->steps.lanes, fit->error);
    return learner->team && start_fill(&learner->start, fit, flat_write(fit->weights)) &&
           (!fit->takes_steps || open_steps(learner)) && open_predictor(learner);
}

void learner_join_ranks(Learner *learner, Ranks *ranks) {
    Executor *executors[] = {learner->executor, learner->curvature_executor, learner->fit->predictor->own};
    for (size_t i = 0; i < COUNT_OF(executors); i++)
        if (executors[i]) exchange_join(executors[i], ranks, learner->fit->error);
}

Pass learner_pass(const Learner *learner, RowSet rows, int64_t step) {
    double weight = learner->weights ? 0 : (double)rows.count;
    for (int64_t i = 0; learner->weights && i < rows.count; i++)
        weight += learner->weights[row_set_at(rows, i)];
    return (Pass){learner->feed, rows, weight > 0 ? 1 / weight : 0,
                  random_key(fit_seed(learner->fit), RANDOM_STEP, (uint64_t)step)};
}

/* vector += factor·(the lanes' gradient) */
static void add_gradient(const Learner *learner, const Executor *executor, double factor, double *vector) {
    const VariableTable *table = learner->table;
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++) {
        if (!variable->is_trainable) continue;
        for (int lane = 0; lane < learner->steps.lanes; lane++) {
            const void *gradient = flat_read(executor_gradient(executor, lane));
            for (int64_t i = 0; i < variable->count; i++)
                vector[i] += factor * element_get(table->type, gradient, variable->offset + i);
        }
        vector += variable->count;
    }
}

/* Adds factor·(the gradient of the rows' mean loss), and returns that loss. Where an op looks across rows, they go
 * through in batches, as in training. */
static double accumulate(const Learner *learner, Executor *executor, RowSet rows, double factor, double *vector) {
    Pass pass = learner_pass(learner, rows, learner->fit->position.step);
    int64_t most = learner->steps.plan->spans_rows ? learner->steps.batch_rows : rows.count;
    double loss = 0;
    for (int64_t first = 0; first < rows.count; first += most) {
        pass.rows = row_set_part(rows, first, size_min(most, rows.count - first));
        pass.random_key = random_bits(pass.random_key, (uint64_t)first);
        loss += executor_run(executor, &pass);
        add_gradient(learner, executor, factor, vector);
    }
    return loss;
}

static double evaluate(void *context, const double *point, double *gradient) {
    Learner *learner = context;
    variables_unpack(learner->table, point, flat_write(learner->variables));
    memset(gradient, 0, (size_t)variables_trainable_count(learner->table) * sizeof *gradient);
    return accumulate(learner, learner->executor, learner->fit->fold.training, 1, gradient);
}

static RowSet draw_sample(const Learner *learner) {
    RowSet all = learner->fit->fold.training;
    int64_t count = sample_rows(learner);
    uint64_t key = random_key(fit_seed(learner->fit), RANDOM_SAMPLE, (uint64_t)learner->fit->position.step);
    if (count == all.count) return all;
    for (int64_t i = 0; i < count; i++)
        learner->sample[i] = (int32_t)row_set_at(all, random_of_stretch(key, i, count, all.count));
    return (RowSet){learner->sample, 0, count};
}

static void differentiate_gradient(Learner *learner, RowSet rows, const double *point, const double *direction,
                                   double *product) {
    int64_t length = variables_trainable_count(learner->table);
    double reach = sqrt(vector_dot(direction, direction, length)),
           size = fmax(1, sqrt(vector_dot(point, point, length)));
    double distance = size * cbrt(learner->table->type == ELEMENT_FLOAT32 ? FLT_EPSILON : DBL_EPSILON) / reach;
    for (int side = -1; reach > 0 && side <= 1; side += 2) {
        for (int64_t i = 0; i < length; i++)
            learner->probe[i] = point[i] + side * distance * direction[i];
        variables_unpack(learner->table, learner->probe, flat_write(learner->variables));
        accumulate(learner, learner->executor, rows, side / (2 * distance), product);
    }
}

static void curvature(void *context, const double *point, const double *direction, double *product) {
    Learner *learner = context;
    flat_copy(learner->saved_variables, learner->variables);
    memset(product, 0, (size_t)variables_trainable_count(learner->table) * sizeof *product);
    if (learner->curvature_executor) {
        variables_unpack(learner->table, point, flat_write(learner->variables));
        variables_unpack(learner->table, direction, flat_write(executor_direction(learner->curvature_executor)));
        accumulate(learner, learner->curvature_executor, draw_sample(learner), 1, product);
    } else {
        differentiate_gradient(learner, draw_sample(learner), point, direction, product);
    }
    flat_copy(learner->variables, learner->saved_variables);
}

Objective learner_objective(Learner *learner) {
    return (Objective){learner, evaluate, curvature};
}

/* The first value of a lane that is not finite, by its id, and the layer that gives it. */
typedef struct {
    int value, layer;
} Overflow;

static void watch_for_overflow(void *context, int lane, const OpOutput *output) {
    Overflow *first = (Overflow *)context + lane;
    for (int64_t i = 0; output && first->value == INT_MAX && i < output->count; i++)
        if (!isfinite(element_get(output->type, output->elements, i)))
            *first = (Overflow){output->op->outputs[0]->id, output->op->layer};
}

/* The rows of any lane, in any rank, may overflow first. */
int learner_find_overflow(Learner *learner, Pass pass) {
    Ranks *ranks = learner->fit->ranks;
    int lanes = learner->steps.lanes, count = lanes * ranks_count(ranks), earliest = 0;
    SCOPED Overflow *all = memory_alloc((size_t)count, sizeof *all);
    for (int i = 0; i < count; i++)
        all[i] = (Overflow){INT_MAX, NO_LAYER};
    pass.moves_statistics = false;
    pass.watcher = watch_for_overflow;
    pass.watcher_context = all + lanes * ranks_own(ranks);
    executor_run(learner->executor, &pass);
    ranks_all_gather(ranks, all, count, sizeof *all);
    for (int i = 1; i < count; i++)
        if (all[i].value < all[earliest].value) earliest = i;
    return all[earliest].layer;
}
