#include "engine/train/learner.h"

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/comm/exchange.h"

#include <float.h>

static Source source_of(const double *numbers) {
    return (Source){.type = ELEMENT_FLOAT64, .elements = numbers, .scale = 1};
}

static bool combine_weights(Learner *learner, Error *error) {
    const Setup *setup = learner->setup;
    const Labels *labels = &setup->table.labels;
    learner->weights = labels->weights;
    if (!setup->class_weights) return true;
    if (!mapping_create_scratch(&learner->weight_room, setup->environment->scratch_folder,
                                setup->table.dataset->rows * (int64_t)sizeof(double), error))
        return false;
    double *weights = (double *)learner->weight_room.bytes;
    for (int64_t i = 0; i < setup->training_rows.count; i++) {
        int64_t row = row_set_at(setup->training_rows, i);
        weights[row] =
            setup->class_weights[(int64_t)labels->values[row]] * (labels->weights ? labels->weights[row] : 1);
    }
    learner->weights = weights;
    return true;
}

/* Levels that only validation rows have are expected, so what the feed would warn of is dropped. */
static bool open_feed(const Learner *learner, Feed *feed, const Plan *plan, const Dataset *dataset, Error *error) {
    const Setup *setup = learner->setup;
    return feed_open(feed, &setup->design.features, plan->needs, dataset, NULL, error) &&
           feed_encode(feed, 0, dataset->rows, setup->environment->scratch_folder, error);
}

static bool open_training_feed(Learner *learner, Error *error) {
    const Setup *setup = learner->setup;
    if (!combine_weights(learner, error) ||
        !open_feed(learner, &learner->feed, setup->plan, setup->table.dataset, error))
        return false;
    learner->feed.sources[SLOT_TARGET] = source_of(setup->table.labels.values);
    learner->feed.sources[SLOT_WEIGHT] = source_of(learner->weights);
    learner->feed.sources[SLOT_OFFSET] = source_of(setup->table.labels.offsets);
    return true;
}

/* A federated job's training rows are its parties' to read. */
static bool open_feeds(Learner *learner, Error *error) {
    const Setup *setup = learner->setup;
    if (!setup->parties && !open_training_feed(learner, error)) return false;
    return !setup->other_table.dataset ||
           open_feed(learner, &learner->other_feed, setup->predictor->plan, setup->other_table.dataset, error);
}

static FlatBuffer *allocate_flat(const Learner *learner, Error *error) {
    return flat_create(learner->setup->plan->device, learner->table, error);
}

static int64_t sample_rows(const Setup *setup) {
    return size_min(setup->training_rows.count, json_integer_at(setup->recipe.settings, "sample_size"));
}

static bool prepare_curvature(Learner *learner, Error *error) {
    Setup *setup = learner->setup;
    learner->saved_variables = allocate_flat(learner, error);
    learner->sample = memory_try_alloc(sample_rows(setup), sizeof(int32_t), error);
    learner->probe = memory_try_alloc(variables_trainable_count(learner->table), sizeof(double), error);
    if (error_is_set(error) || setup->design.family != &LINEAR_FAMILY) return !error_is_set(error);
    Graph graph;
    design_build(&setup->design, (GraphRequest){BUILD_CURVATURE, .has_weights = setup_has_weights(setup)},
                 &setup->arena, &graph);
    const Plan *plan = plan_create(&graph, setup->plan->device, NULL, sample_rows(setup));
    learner->curvature_executor = executor_create(plan, learner->team, learner->variables, error);
    return learner->curvature_executor != NULL;
}

static void keep_feeds(const Learner *learner) {
    const Setup *setup = learner->setup;
    executor_keep(learner->executor, learner->feed.sources, setup->table.dataset->rows);
    if (learner->curvature_executor)
        executor_keep(learner->curvature_executor, learner->feed.sources, setup->table.dataset->rows);
    executor_keep(setup->predictor->executor, learner_validation_feed(learner)->sources,
                  setup->validation_table->dataset->rows);
}

void learner_join_ranks(Learner *learner, Ranks *ranks, Error *error) {
    Executor *executors[] = {learner->executor, learner->curvature_executor, learner->setup->predictor->executor};
    learner->ranks = ranks;
    for (size_t i = 0; i < COUNT_OF(executors); i++)
        if (executors[i]) exchange_join(executors[i], ranks, error);
}

bool learner_open(Learner *learner, Setup *setup, const int64_t *step, Error *error) {
    *learner = (Learner){setup, &setup->design.variables, team_create(setup->lanes, error), .step = step};
    if (!learner->team || !setup_start_device(setup, error) || !(learner->variables = allocate_flat(learner, error)) ||
        !setup_fill_variables(setup, flat_write(learner->variables), error) || !open_feeds(learner, error))
        return false;
    learner->executor = executor_create(setup->plan, learner->team, learner->variables, error);
    if (!learner->executor || !predictor_start_on(setup->predictor, learner->variables, learner->team, error) ||
        (setup->recipe.rule == SQN_RULE && !prepare_curvature(learner, error)))
        return false;
    keep_feeds(learner);
    learner_join_ranks(learner, setup->environment->ranks, error);
    return !error_is_set(error);
}

void learner_close(Learner *learner) {
    if (!learner->setup) return;
    predictor_stop(learner->setup->predictor);
    executor_free(learner->executor);
    executor_free(learner->curvature_executor);
    flat_free(learner->variables);
    flat_free(learner->saved_variables);
    free(learner->sample);
    free(learner->probe);
    mapping_close(&learner->weight_room);
    feed_close(&learner->feed);
    feed_close(&learner->other_feed);
    team_free(learner->team);
}

Pass learner_pass(const Learner *learner, RowSet rows, int64_t step) {
    double weight = learner->weights ? 0 : (double)rows.count;
    for (int64_t i = 0; learner->weights && i < rows.count; i++)
        weight += learner->weights[row_set_at(rows, i)];
    return (Pass){learner->feed.sources, rows, weight > 0 ? 1 / weight : 0,
                  random_key(setup_seed(learner->setup), RANDOM_STEP, (uint64_t)step)};
}

/* vector += factor·(the lanes' gradient) */
static void add_gradient(const Learner *learner, const Executor *executor, double factor, double *vector) {
    const VariableTable *table = learner->table;
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++) {
        if (!variable->is_trainable) continue;
        for (int lane = 0; lane < learner->setup->lanes; lane++) {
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
    const Setup *setup = learner->setup;
    Pass pass = learner_pass(learner, rows, *learner->step);
    int64_t most = setup->plan->spans_rows ? setup->batch_rows : rows.count;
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
    return accumulate(learner, learner->executor, learner->setup->training_rows, 1, gradient);
}

static RowSet draw_sample(const Learner *learner) {
    RowSet all = learner->setup->training_rows;
    int64_t count = sample_rows(learner->setup);
    uint64_t key = random_key(setup_seed(learner->setup), RANDOM_SAMPLE, (uint64_t)*learner->step);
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

const Feed *learner_validation_feed(const Learner *learner) {
    return learner->setup->other_table.dataset ? &learner->other_feed : &learner->feed;
}

Scorer *learner_validate(Learner *learner, Error *error) {
    const Setup *setup = learner->setup;
    const Feed *feed = learner_validation_feed(learner);
    Scorer *scorer = scorer_create(&setup->design.link, setup->validation_rows.count, error);
    if (!ranks_agree(learner->ranks, error)) {
        scorer_free(scorer);
        return NULL;
    }
    predictor_score(setup->predictor, feed->sources, setup->validation_rows, &setup->validation_table->labels, 0,
                    scorer);
    return scorer;
}

static void watch_for_overflow(void *context, int lane, const OpOutput *output) {
    const Op **first = (const Op **)context + lane;
    for (int64_t i = 0; output && !*first && i < output->count; i++)
        if (!isfinite(element_get(output->type, output->elements, i))) *first = output->op;
}

typedef struct {
    int value, layer;
} Overflow;

/* Another rank's rows may overflow sooner. */
static int earliest_layer(const Learner *learner, Overflow own) {
    int count = ranks_count(learner->ranks);
    Overflow *all = memory_alloc((size_t)count, sizeof *all), first = own;
    all[ranks_own(learner->ranks)] = own;
    ranks_gather(learner->ranks, all, count, sizeof *all);
    for (int rank = 0; rank < count; rank++)
        if (all[rank].value < first.value) first = all[rank];
    free(all);
    return first.layer;
}

int learner_find_overflow(Learner *learner, Pass pass) {
    const Op **firsts = memory_alloc((size_t)learner->setup->lanes, sizeof *firsts), *first = NULL;
    pass.moves_statistics = false;
    pass.watcher = watch_for_overflow;
    pass.watcher_context = firsts;
    executor_run(learner->executor, &pass);
    for (int lane = 0; lane < learner->setup->lanes; lane++)
        if (firsts[lane] && (!first || firsts[lane]->outputs[0]->id < first->outputs[0]->id)) first = firsts[lane];
    free(firsts);
    return earliest_layer(learner,
                          first ? (Overflow){first->outputs[0]->id, first->layer} : (Overflow){INT_MAX, NO_LAYER});
}
