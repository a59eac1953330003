#include "engine/families/network/optim/rules.h"

#include "engine/base/memory.h"
#include "engine/spec/limits.h"

#include <math.h>

static const Field STEP_FIELDS[] = {
    {EITHER(OptimizerSpec, lr_multipliers), NULL,
     "{part of a name: factor}, or a list of [part, factor]. A variable's rate takes the first that fits its name.",
     .fields = TABLE({MAP(MultiplierSpec, by_part), .fields = TABLE({ITEM(double), NOT_NEGATIVE})},
                     {LIST(MultiplierSpec, pairs), BETWEEN(0, MOST_LISTED_NAMES),
                      .fields = TABLE({LIST_ITEM(JsonList), BETWEEN(2, 2), .fields = TABLE({ITEM(json_t *)})})})},
    {FIELD(OptimizerSpec, clip_value), NULL, "Clamps each element of the gradient.", POSITIVE},
    {FIELD(OptimizerSpec, clip_norm), NULL, "Then scales all gradients together down to this norm.", POSITIVE},
    {0},
};

#define RATE(fallback) \
    {FIELD(OptimizerSpec, learning_rate), fallback, "The rate before any schedule.", POSITIVE}, INCLUDE(STEP_FIELDS)
#define MOMENTUM(fallback) \
    { FIELD(OptimizerSpec, momentum), fallback, "The share of the velocity that a step keeps.", FRACTION }
#define EPSILON(fallback) \
    { FIELD(OptimizerSpec, epsilon), fallback, "Keeps the divisor above 0.", POSITIVE }
#define MEMORY(fallback) \
    { FIELD(OptimizerSpec, memory), fallback, "The curvature pairs that it keeps.", BETWEEN(1, 1000) }
#define BETAS                                                                               \
    {FIELD(OptimizerSpec, beta_1), "0.9", "The decay of the gradient's mean.", FRACTION}, { \
        FIELD(OptimizerSpec, beta_2), "0.999", "The decay of its square's mean.", FRACTION  \
    }

static void adam(RuleStep step, StepCoefficients *coefficients) {
    coefficients->moment_share = 1 / (1 - pow(step.settings->beta_1, (double)step.step));
    coefficients->variance_scale = 1 / (1 - pow(step.settings->beta_2, (double)step.step));
}

/* Its ε meets the variance before the bias is corrected, not after. */
static void adamw(RuleStep step, StepCoefficients *coefficients) {
    adam(step, coefficients);
    coefficients->moment_share /= sqrt(coefficients->variance_scale);
    coefficients->variance_scale = 1;
}

static double nadam_momentum(double beta_1, int64_t step) {
    return beta_1 * (1 - 0.5 * pow(0.96, 0.004 * (double)step));
}

static void nadamw(RuleStep step, StepCoefficients *coefficients) {
    adam(step, coefficients);
    double now = nadam_momentum(step.settings->beta_1, step.step);
    double next = nadam_momentum(step.settings->beta_1, step.step + 1);
    *step.product *= now;
    coefficients->gradient_share = (1 - now) / (1 - *step.product);
    coefficients->moment_share = next / (1 - *step.product * next);
}

static const Rule RULES[] = {
    {{"lbfgs", TABLE(MEMORY("10")), "Full batches with a line search, to the optimum; orthant-wise with L1."},
     FORMULA_SGD},
    {{"sqn",
      TABLE(RATE("0.01"),
            {FIELD(OptimizerSpec, update_interval), "3", "The steps between curvature pairs.", BETWEEN(1, 1e9)},
            MEMORY("5"),
            {FIELD(OptimizerSpec, sample_size), "5000", "The rows that measure the curvature.",
             BETWEEN(1, MOST_BATCH_ROWS)}),
      "Stochastic quasi-Newton steps."},
     FORMULA_SGD},
    {{"sgd", TABLE(RATE("0.01")), "Plain gradient descent."}, FORMULA_SGD},
    {{"sgdw",
      TABLE(RATE("0.01"), MOMENTUM("0"), {FIELD(OptimizerSpec, nesterov), "false", "Look ahead along the velocity."}),
      "Momentum, with decoupled decay."},
     FORMULA_MOMENTUM,
     .decouples = true},
    {{"nesterov_momentum_sgd", TABLE(RATE("0.01"), MOMENTUM("0.9")), "Nesterov's momentum."}, FORMULA_NESTEROV},
    {{"rmsprop",
      TABLE(RATE("0.01"), {FIELD(OptimizerSpec, rho), "0.99", "The decay of the mean square.", FRACTION},
            EPSILON("1e-6")),
      "Divides by the gradient's recent size."},
     FORMULA_RMSPROP},
    {{"adagrad", TABLE(RATE("0.01"), EPSILON("1e-7")), "Divides by the gradient's size so far."}, FORMULA_ADAGRAD},
    {{"adam", TABLE(RATE("0.001"), BETAS, EPSILON("1e-8")), "Adaptive moments."}, FORMULA_ADAM, adam},
    {{"adamw",
      TABLE(RATE("0.001"), BETAS, EPSILON("1e-7"),
            {FIELD(OptimizerSpec, amsgrad), "false", "Divide by the largest variance so far."}),
      "Adam, with decoupled decay."},
     FORMULA_ADAM,
     adamw,
     .decouples = true},
    {{"nadamw", TABLE(RATE("0.001"), BETAS, EPSILON("1e-7")), "Adam with Nesterov's momentum and decoupled decay."},
     FORMULA_ADAM,
     nadamw,
     .decouples = true},
};
const Rule *const LBFGS_RULE = &RULES[0], *const SQN_RULE = &RULES[1];

const Variant *rule_at(int index) {
    return index < (int)COUNT_OF(RULES) ? &RULES[index].variant : NULL;
}

OptimizerSpec *optimizer_spec_new(const char *type, Arena *arena) {
    return field_defaults(&(Field){VARIANT_ITEM(OptimizerSpec)}, variant_find(rule_at, type), arena);
}

static RuleFormula formula_of(const OptimizerSpec *settings) {
    if (settings->nesterov) return FORMULA_NESTEROV;
    return settings->amsgrad ? FORMULA_AMSGRAD : rule_of(settings)->formula;
}

/* A setting that the rule does not have is 0. */
RuleFormula rule_prepare(RuleStep step, StepCoefficients *coefficients) {
    const OptimizerSpec *settings = step.settings;
    coefficients->momentum = fmax(settings->momentum, settings->beta_1);
    coefficients->first_gain = 1 - coefficients->momentum;
    coefficients->second_decay = fmax(settings->rho, settings->beta_2);
    coefficients->second_gain = 1 - coefficients->second_decay;
    coefficients->epsilon = settings->epsilon;
    if (rule_of(settings)->correct_bias) rule_of(settings)->correct_bias(step, coefficients);
    return formula_of(settings);
}

int rule_state_count(const OptimizerSpec *settings) {
#define AS_COUNT(formula, states) [formula] = (states),
    static const int COUNTS[] = {EACH_RULE_FORMULA(AS_COUNT)};
    return COUNTS[formula_of(settings)];
}
