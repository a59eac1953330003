/* Every rule with every stage of the step, on every set of kernels, against the plain reference. */
#include "engine/devices/cpu/cpu.h"
#include "engine/families/network/optim/optimizer.h"
#include "tests/unit/assert_json.h"
#include "tests/unit/reference/step.h"
#include "tests/unit/rule_settings.h"
#include "tests/unit/toy_model.h"

/* The large kernel is shared between lanes, and is more than one block of the pass for a lone lane. */
enum { SMALL_KERNEL = 37, LARGE_KERNEL = 4201, MOST_LANES = 4 };

typedef struct {
    const char *optimizer, *schedule, *regularization;
} Stages;

static const Stages EACH_STAGE[] = {
    {"", "", ""},
    {"", "'decay': 0.5", ""},
    {"", "'decay': 0.5, 'decay_sqrt': true, 'decay_per': 'step'", ""},
    {"", "'warmup_steps': 5", ""},
    {"", "'cosine': {}", "'weight_decay': {'l2': 0.1}"},
    {"", "'cosine': {'total_iterations': 4, 'eta_min': 0.2, 'eta_max': 1.5, 't_cur': 1}",
     "'weight_decay': {'l2': 0.1}"},
    {"", "'cosine': {'total_iterations': 2, 'period_multiplier': 2}", ""},
    {"", "'cosine': {'total_iterations': 5, 'autorestart': false}", ""},
    {", 'lr_multipliers': {'bias': 0, 'dense_1/': 0.5, 'kernel': 2}", "", ""},
    {", 'clip_value': 0.7", "", ""},
    {", 'clip_norm': 4", "", ""},
    {"", "", "'l2': 0.3"},
    {"", "", "'l1': 1.5"},
    {"", "", "'decouple': true"},
    {"", "", "'decouple': false"},
    {"", "", "'weight_decay': {'l1': 0.02, 'l2': 0.1, 'iterations': 50}"},
    {"", "", "'weight_decay': {'l2': 0.1, 'variables': {'dense_1/bias': {'l2': 0.3}, 'dense_1/kernel': {}}}"},
    {", 'lr_multipliers': {'dense_10': 3}", "'decay': 1",
     "'weight_decay': {'l1': 0.1, 'l2': 0.5, 'scale': 'learning_rate'}"},
    {"", "", "'proximal': {'mu': 0.2, 'every_epochs': 0}"},
    {"", "", "'proximal': {'mu': 0.2, 'every_epochs': 2}"},
};

static const Stages ALL_STAGES = {
    ", 'lr_multipliers': {'dense_10': 2}, 'clip_value': 1, 'clip_norm': 5",
    "'decay': 0.1, 'warmup_steps': 3, 'cosine': {'total_iterations': 5, 'eta_min': 0.1}",
    "'l1': 0.5, 'l2': 0.1, 'weight_decay': {'l1': 0.01, 'l2': 0.05}, 'proximal': {'mu': 0.1}",
};

/* The optimizer and the reference, side by side. */
typedef struct {
    json_t *sections;
    ToyModel toy;
    State state;
    Team *team;
    FlatBuffer *variables;
    Executor *executor; /* of a plan with no ops, whose gradients the test writes */
    Optimizer *optimizer;
    PlainOptimizer plain;
    double *weights, *gradient; /* the reference's */
    double weight_limit;
    Draws draws;
} Pairing;

typedef struct {
    const Device *device;
    ElementType type;
    int lanes;
    int64_t kernel_size;
    Objective objective;
} Scale;

static void pairing_open(Pairing *pair, const char *rule, Stages stages, Scale scale) {
    static Error error;
    *pair = (Pairing){.draws = {2}};
    pair->team = team_create_in(&pair->state.arena, scale.lanes, &error);
    pair->sections =
        json_sprintf("'optimizer': {%s, 'learning_rate': 0.05%s}, 'schedule': {%s}, 'regularization': {%s}", rule,
                     stages.optimizer, stages.schedule, stages.regularization);
    ToyModel *toy = &pair->toy;
    toy_open(toy, json_string_value(pair->sections), scale.type, scale.kernel_size);
    assert_json(toy->mistakes, "[]");
    const Plan *plan = plan_create(&(Graph){&toy->arena, &toy->table}, scale.device, NULL, 1);
    pair->variables = flat_wrap(scale.device, &toy->table, toy->variables, &pair->state.arena, &error);
    pair->executor = executor_create(plan, pair->team, pair->variables, &pair->state.arena, &error);
    /* Some steps end beyond it and some within. SQN would stop learning at the first. */
    pair->weight_limit = scale.objective.curvature ? INFINITY : 0.75;
    OptimizerParts parts = {&toy->recipe, plan, pair->executor, pair->variables, scale.objective, pair->weight_limit};
    pair->optimizer = optimizer_create(parts, &pair->state, &pair->state.arena, &error);
    assert_no_error(&error);
    pair->plain = (PlainOptimizer){toy->given, &toy->table, TOY_STEPS, TOY_STEPS_PER_EPOCH,
                                   toy_allocate(toy, toy->table.size, sizeof(ElementState))};
    pair->weights = toy_allocate(toy, toy->table.size, sizeof(double));
    pair->gradient = toy_allocate(toy, toy->table.size, sizeof(double));
}

static void pairing_close(Pairing *pair) {
    arena_free(&pair->state.arena);
    toy_close(&pair->toy);
    json_decref(pair->sections);
}

/* The reference starts each step from the optimizer's weights, so that rounding cannot set their signs apart. Frozen
 * variables and the gaps between variables get gradients too, which must count for nothing. */
static void deal_gradients(Pairing *pair) {
    const VariableTable *table = &pair->toy.table;
    for (int64_t i = 0; i < table->size; i++) {
        pair->weights[i] = element_get(table->type, pair->toy.variables, i);
        pair->gradient[i] = 0;
        for (int lane = 0; lane < team_size(pair->team); lane++) {
            double share = draw_number(&pair->draws, 0.6);
            element_set(table->type, flat_write(executor_gradient(pair->executor, lane)), i, share);
            pair->gradient[i] += share;
        }
    }
}

static void check_step(Pairing *pair) {
    const VariableTable *table = &pair->toy.table;
    double tolerance = table->type == ELEMENT_FLOAT32 ? 5e-6 : 1e-12;
    int64_t step = pair->plain.step + 1;
    deal_gradients(pair);
    reference_step(&pair->plain, pair->weights, pair->gradient);
    optimizer_step(pair->optimizer, step, (step - 1) / TOY_STEPS_PER_EPOCH);
    StepOutcome outcome = *optimizer_wait(pair->optimizer);
    if (step % TOY_STEPS_PER_EPOCH == 0) optimizer_end_epoch(pair->optimizer, step / TOY_STEPS_PER_EPOCH);
    for (int64_t i = 0; i < table->size; i++) {
        double got = element_get(table->type, pair->toy.variables, i);
        if (!(fabs(got - pair->weights[i]) <= tolerance) || (pair->weights[i] == 0 && got != 0))
            fail_msg("%s\n%s, step %d: element %d is %.15g, not %.15g", json_string_value(pair->sections),
                     element_name(table->type), (int)step, (int)i, got, pair->weights[i]);
    }
    double largest = 0;
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++)
        for (int64_t i = 0; variable->is_trainable && variable->kind == VARIABLE_WEIGHT && i < variable->count; i++)
            largest = fmax(largest, fabs(pair->weights[variable->offset + i]));
    assert_int_equal(outcome.exceeds_limit, largest > pair->weight_limit);
    assert_near(outcome.learning_rate, pair->plain.rate, 1e-14);
    assert_near(outcome.penalty, pair->plain.penalty, 10 * tolerance);
}

static void check_steps(const char *rule, Stages stages, Scale scale, int steps) {
    Pairing pair;
    pairing_open(&pair, rule, stages, scale);
    for (int step = 0; step < steps; step++)
        check_step(&pair);
    pairing_close(&pair);
}

static void check_on_every_device(const char *rule, Stages stages, int64_t kernel_size, int steps) {
    for (InstructionSet set = CPU_PORTABLE; set < CPU_INSTRUCTION_SETS; set++)
        for (ElementType type = ELEMENT_FLOAT32; type <= ELEMENT_FLOAT64 && cpu_device_with(set); type++)
            check_steps(rule, stages, (Scale){cpu_device_with(set), type, 1, kernel_size}, steps);
}

static void test_every_rule_has_settings_to_test(void **state) {
    (void)state;
    for (int index = 0; rule_at(index); index++) {
        const Rule *rule = (const Rule *)rule_at(index);
        json_auto_t *type = json_sprintf("'type': '%s'", rule->variant.name);
        bool is_listed = rule == SQN_RULE || rule == LBFGS_RULE;
        for (size_t i = 0; i < COUNT_OF(RULE_SETTINGS); i++)
            is_listed |= text_starts_with(RULE_SETTINGS[i], json_string_value(type));
        if (!is_listed) fail_msg("rule_settings.h lacks %s", rule->variant.name);
    }
}

static void test_each_rule_with_each_stage(void **state) {
    (void)state;
    for (size_t rule = 0; rule < COUNT_OF(RULE_SETTINGS); rule++)
        for (size_t stage = 0; stage < COUNT_OF(EACH_STAGE); stage++)
            check_on_every_device(RULE_SETTINGS[rule], EACH_STAGE[stage], SMALL_KERNEL, TOY_STEPS);
}

static void test_each_rule_with_all_stages_at_once(void **state) {
    (void)state;
    for (size_t rule = 0; rule < COUNT_OF(RULE_SETTINGS); rule++) {
        check_on_every_device(RULE_SETTINGS[rule], ALL_STAGES, SMALL_KERNEL, TOY_STEPS);
        check_on_every_device(RULE_SETTINGS[rule], ALL_STAGES, LARGE_KERNEL, 2);
    }
}

static void test_lanes_sum_their_gradients_and_share_the_elements(void **state) {
    (void)state;
    static const char ADAMW[] = "'type': 'adamw', 'beta_2': 0.9, 'epsilon': 0.01";
    for (int lanes = 2; lanes <= MOST_LANES; lanes++) {
        for (ElementType type = ELEMENT_FLOAT32; type <= ELEMENT_FLOAT64; type++) {
            check_steps("'type': 'sgd'", ALL_STAGES, (Scale){cpu_device(), type, lanes, SMALL_KERNEL}, 3);
            check_steps(ADAMW, ALL_STAGES, (Scale){cpu_device(), type, lanes, LARGE_KERNEL}, 3);
            check_steps(ADAMW, EACH_STAGE[0], (Scale){cpu_device(), type, lanes, LARGE_KERNEL}, 3);
        }
    }
}

static void test_a_gradient_that_is_no_number_shows_in_the_outcome(void **state) {
    (void)state;
    for (size_t rule = 0; rule < COUNT_OF(RULE_SETTINGS); rule++) {
        Pairing pair;
        pairing_open(&pair, RULE_SETTINGS[rule], rule % 2 ? ALL_STAGES : EACH_STAGE[0],
                     (Scale){cpu_device(), ELEMENT_FLOAT32, 1, SMALL_KERNEL});
        element_set(ELEMENT_FLOAT32, flat_write(executor_gradient(pair.executor, 0)), 20, NAN);
        optimizer_step(pair.optimizer, 1, 0);
        assert_true(optimizer_wait(pair.optimizer)->exceeds_limit);
        pairing_close(&pair);
    }
}

/* SQN by the book: the inverse Hessian is a matrix, built up by the BFGS formula from the pairs that are kept. */
enum { SQN_KERNEL = 4, SQN_LENGTH = SQN_KERNEL + 3 + 6, SQN_INTERVAL = 2, SQN_MEMORY = 3, SQN_STEPS = 16 };
static const double SQN_L2 = 0.25;

typedef struct {
    const VariableTable *table;
    double averages[SQN_STEPS / SQN_INTERVAL][SQN_LENGTH];
    double moves[SQN_STEPS][SQN_LENGTH], changes[SQN_STEPS][SQN_LENGTH];
    int pair_count, products;
} PlainSqn;

/* It depends on the point, and is negative at one window, whose pair must be dropped. */
static void multiply_by_hessian(int window, const double *point, const double *direction, double *product) {
    for (int i = 0; i < SQN_LENGTH; i++)
        product[i] = (window == 3 ? -1 : 1) *
                     ((1 + point[i] * point[i] + i % 3) * direction[i] + 0.3 * direction[SQN_LENGTH - 1 - i]);
}

static void give_curvature(void *context, const double *point, const double *direction, double *product) {
    multiply_by_hessian(++((PlainSqn *)context)->products, point, direction, product);
}

static void observe(PlainSqn *sqn, int step, const void *variables) {
    int window = (step - 1) / SQN_INTERVAL;
    double point[SQN_LENGTH], *move = sqn->moves[sqn->pair_count], *change = sqn->changes[sqn->pair_count];
    variables_pack(sqn->table, variables, point);
    vector_add_scaled(sqn->averages[window], point, 1.0 / SQN_INTERVAL, SQN_LENGTH);
    if (step % SQN_INTERVAL != 0 || window == 0) return;
    for (int i = 0; i < SQN_LENGTH; i++)
        move[i] = sqn->averages[window][i] - sqn->averages[window - 1][i];
    multiply_by_hessian(window, sqn->averages[window], move, change);
    for (int i = 0; i < SQN_LENGTH; i++)
        if (i < SQN_KERNEL || i >= SQN_KERNEL + 3) change[i] += SQN_L2 * move[i]; /* the three between are the bias */
    sqn->pair_count += vector_dot(move, change, SQN_LENGTH) > 0;
}

static void update_inverse(double inverse[SQN_LENGTH][SQN_LENGTH], const double *s, const double *q) {
    double bent[SQN_LENGTH], sq = vector_dot(s, q, SQN_LENGTH);
    for (int i = 0; i < SQN_LENGTH; i++)
        bent[i] = vector_dot(inverse[i], q, SQN_LENGTH);
    double gain = 1 + vector_dot(q, bent, SQN_LENGTH) / sq;
    for (int i = 0; i < SQN_LENGTH; i++)
        for (int j = 0; j < SQN_LENGTH; j++)
            inverse[i][j] += (gain * s[i] * s[j] - bent[i] * s[j] - s[i] * bent[j]) / sq;
}

static void bend(void *context, double *gradient) {
    const PlainSqn *sqn = context;
    if (sqn->pair_count == 0) return;
    double inverse[SQN_LENGTH][SQN_LENGTH] = {0}, plain[SQN_LENGTH], bent[SQN_LENGTH];
    const double *s = sqn->moves[sqn->pair_count - 1], *q = sqn->changes[sqn->pair_count - 1];
    for (int i = 0; i < SQN_LENGTH; i++)
        inverse[i][i] = vector_dot(s, q, SQN_LENGTH) / vector_dot(q, q, SQN_LENGTH);
    for (int64_t pair = size_max(0, sqn->pair_count - SQN_MEMORY); pair < sqn->pair_count; pair++)
        update_inverse(inverse, sqn->moves[pair], sqn->changes[pair]);
    variables_pack(sqn->table, gradient, plain);
    for (int i = 0; i < SQN_LENGTH; i++)
        bent[i] = vector_dot(inverse[i], plain, SQN_LENGTH);
    variables_unpack(sqn->table, bent, gradient);
}

static void test_sqn_preconditions_the_gradient_by_its_newest_pairs(void **state) {
    (void)state;
    Pairing pair;
    PlainSqn sqn = {&pair.toy.table};
    pairing_open(&pair, "'type': 'sqn', 'update_interval': 2, 'memory': 3",
                 (Stages){", 'clip_norm': 3", "'decay': 0.1", "'l2': 0.25, 'l1': 0.1"},
                 (Scale){cpu_device(), ELEMENT_FLOAT64, 2, SQN_KERNEL, {&sqn, .curvature = give_curvature}});
    pair.plain.bend = bend;
    pair.plain.context = &sqn;
    for (int step = 1; step <= SQN_STEPS; step++) {
        check_step(&pair);
        observe(&sqn, step, pair.toy.variables);
    }
    assert_int_equal(sqn.products, SQN_STEPS / SQN_INTERVAL - 1);
    assert_int_equal(sqn.pair_count, sqn.products - 1);
    pairing_close(&pair);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_rule_has_settings_to_test),
        cmocka_unit_test(test_each_rule_with_each_stage),
        cmocka_unit_test(test_each_rule_with_all_stages_at_once),
        cmocka_unit_test(test_lanes_sum_their_gradients_and_share_the_elements),
        cmocka_unit_test(test_a_gradient_that_is_no_number_shows_in_the_outcome),
        cmocka_unit_test(test_sqn_preconditions_the_gradient_by_its_newest_pairs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
