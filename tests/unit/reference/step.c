#include "tests/unit/reference/step.h"

#include "engine/base/json.h"
#include "engine/base/text.h"

#include <math.h>

#define AT json_object_get

static double number_or(const json_t *section, const char *key, double fallback) {
    return AT(section, key) ? json_number_at(section, key) : fallback;
}

static double sign(double x) {
    return (x > 0) - (x < 0);
}

static double first_period(const PlainOptimizer *plain) {
    return number_or(AT(AT(plain->spec, "schedule"), "cosine"), "total_iterations", (double)plain->total_steps);
}

static double decayed_rate(const PlainOptimizer *plain) {
    const json_t *schedule = AT(plain->spec, "schedule");
    bool counts_steps = text_equals(json_text_at(schedule, "decay_per"), "step");
    int64_t finished = (plain->step - 1) / (counts_steps ? 1 : plain->steps_per_epoch);
    double divisor = 1 + json_number_at(schedule, "decay") * (double)finished;
    return json_number_at(AT(plain->spec, "optimizer"), "learning_rate") /
           (json_flag_at(schedule, "decay_sqrt") ? sqrt(divisor) : divisor);
}

static double annealing(const PlainOptimizer *plain) {
    const json_t *schedule = AT(plain->spec, "schedule"), *cosine = AT(schedule, "cosine");
    double warmth = fmin(1, (double)plain->step / json_number_at(schedule, "warmup_steps"));
    if (!cosine) return warmth;
    double period = first_period(plain), place = json_number_at(cosine, "t_cur");
    for (int64_t step = 1; step < plain->step; step++) {
        bool restarts = json_flag_at(cosine, "autorestart") && place == period - 1;
        place = restarts ? 0 : place + 1;
        period *= restarts ? json_number_at(cosine, "period_multiplier") : 1;
    }
    double least = json_number_at(cosine, "eta_min"), most = json_number_at(cosine, "eta_max");
    return warmth * (least + (most - least) / 2 * (1 + cos(M_PI * place / (period - 1))));
}

static double multiplier(const PlainOptimizer *plain, const Variable *variable) {
    const char *part;
    json_t *factor;
    json_object_foreach (AT(AT(plain->spec, "optimizer"), "lr_multipliers"), part, factor)
        if (strstr(variable->name, part)) return json_number_value(factor);
    return 1;
}

static bool is_rule(const PlainOptimizer *plain, const char *name) {
    return text_equals(json_text_at(AT(plain->spec, "optimizer"), "type"), name);
}

static bool decouples(const PlainOptimizer *plain) {
    const json_t *given = AT(AT(plain->spec, "regularization"), "decouple");
    return given ? json_is_true(given) : is_rule(plain, "adamw") || is_rule(plain, "nadamw") || is_rule(plain, "sgdw");
}

/* A setting that only weights get. */
static double for_weights(const Variable *variable, const json_t *section, const char *key) {
    return variable->kind == VARIABLE_WEIGHT ? number_or(section, key, 0) : 0;
}

static Penalty decay_of(const PlainOptimizer *plain, const Variable *variable) {
    const json_t *decay = AT(AT(plain->spec, "regularization"), "weight_decay");
    const json_t *named = AT(AT(decay, "variables"), variable->name);
    if (named) return (Penalty){json_number_at(named, "l1"), json_number_at(named, "l2")};
    if (decouples(plain) && variable->regularizer.l1 + variable->regularizer.l2 > 0) return variable->regularizer;
    return (Penalty){for_weights(variable, decay, "l1"), for_weights(variable, decay, "l2")};
}

/* Adds the penalties to the loss and to the gradient, clamps it, and returns its squares. */
static double penalise(PlainOptimizer *plain, const Variable *variable, const double *weights, double *gradient) {
    const json_t *regularization = AT(plain->spec, "regularization");
    Penalty own = decouples(plain) ? (Penalty){0} : variable->regularizer;
    double l1 = for_weights(variable, regularization, "l1"), l2 = for_weights(variable, regularization, "l2");
    double mu = for_weights(variable, AT(regularization, "proximal"), "mu");
    double limit = number_or(AT(plain->spec, "optimizer"), "clip_value", INFINITY), squares = 0;
    for (int64_t i = variable->offset; i < variable->offset + variable->count; i++) {
        double w = weights[i], away = w - plain->states[i].anchor;
        plain->penalty += own.l1 * fabs(w) + own.l2 * w * w + l1 * fabs(w) + l2 / 2 * w * w + mu / 2 * away * away;
        gradient[i] = fmax(-limit, fmin(limit, gradient[i] + own.l1 * sign(w) + 2 * own.l2 * w + l2 * w));
        squares += gradient[i] * gradient[i];
    }
    return squares;
}

/* The rule's settings and what follows from the step, looked up once for all elements. */
typedef struct {
    enum { SGD, MOMENTUM, NESTEROV, RMSPROP, ADAGRAD, ADAM, ADAMW, AMSGRAD, NADAMW } kind;
    double momentum, rho, epsilon, beta_1, beta_2;
    double first_bias, second_bias, k, next_k, k_product;
} PlainRule;

static PlainRule read_rule(const PlainOptimizer *plain) {
    const json_t *settings = AT(plain->spec, "optimizer");
    PlainRule rule = {SGD,
                      json_number_at(settings, "momentum"),
                      json_number_at(settings, "rho"),
                      json_number_at(settings, "epsilon"),
                      json_number_at(settings, "beta_1"),
                      json_number_at(settings, "beta_2"),
                      .k_product = 1};
    if (is_rule(plain, "sgdw")) rule.kind = json_flag_at(settings, "nesterov") ? NESTEROV : MOMENTUM;
    if (is_rule(plain, "nesterov_momentum_sgd")) rule.kind = NESTEROV;
    if (is_rule(plain, "rmsprop")) rule.kind = RMSPROP;
    if (is_rule(plain, "adagrad")) rule.kind = ADAGRAD;
    if (is_rule(plain, "adam")) rule.kind = ADAM;
    if (is_rule(plain, "adamw")) rule.kind = json_flag_at(settings, "amsgrad") ? AMSGRAD : ADAMW;
    if (is_rule(plain, "nadamw")) rule.kind = NADAMW;
    rule.first_bias = 1 - pow(rule.beta_1, (double)plain->step);
    rule.second_bias = 1 - pow(rule.beta_2, (double)plain->step);
    for (int64_t t = 1; t <= plain->step; t++) {
        rule.k = rule.beta_1 * (1 - pow(0.96, 0.004 * (double)t) / 2);
        rule.next_k = rule.beta_1 * (1 - pow(0.96, 0.004 * (double)(t + 1)) / 2);
        rule.k_product *= rule.k;
    }
    return rule;
}

static double adam_delta(const PlainRule *rule, ElementState *state, double a, double g) {
    double m = state->first = rule->beta_1 * state->first + (1 - rule->beta_1) * g;
    double v = state->second = rule->beta_2 * state->second + (1 - rule->beta_2) * g * g;
    double corrected = sqrt(v / rule->second_bias) + rule->epsilon;
    if (rule->kind == ADAM) return a * m / rule->first_bias / corrected;
    if (rule->kind == NADAMW)
        return a *
               ((1 - rule->k) * g / (1 - rule->k_product) + rule->next_k * m / (1 - rule->k_product * rule->next_k)) /
               corrected;
    if (rule->kind == AMSGRAD) v = state->largest_second = fmax(state->largest_second, v);
    return a * sqrt(rule->second_bias) / rule->first_bias * m / (sqrt(v) + rule->epsilon);
}

static double delta(const PlainRule *rule, ElementState *state, double a, double g) {
    switch (rule->kind) {
    case SGD: return a * g;
    case MOMENTUM:
    case NESTEROV:
        state->first = rule->momentum * state->first - a * g;
        return rule->kind == NESTEROV ? a * g - rule->momentum * state->first : -state->first;
    case RMSPROP:
        state->second = rule->rho * state->second + (1 - rule->rho) * g * g;
        return a * g / sqrt(state->second + rule->epsilon);
    case ADAGRAD: state->second += g * g; return a * g / (sqrt(state->second) + rule->epsilon);
    default: return adam_delta(rule, state, a, g);
    }
}

static void move(PlainOptimizer *plain, const Variable *variable, double *weights, const double *gradient) {
    const json_t *regularization = AT(plain->spec, "regularization"), *section = AT(regularization, "weight_decay");
    PlainRule rule = read_rule(plain);
    Penalty decay = decay_of(plain, variable);
    double a = plain->rate * multiplier(plain, variable);
    double scale = text_equals(json_text_at(section, "scale"), "learning_rate")
                       ? a
                       : annealing(plain) / sqrt(number_or(section, "iterations", first_period(plain)));
    double l1 = for_weights(variable, regularization, "l1"),
           mu = for_weights(variable, AT(regularization, "proximal"), "mu");
    for (int64_t i = variable->offset; i < variable->offset + variable->count; i++) {
        double w = weights[i];
        w -= delta(&rule, &plain->states[i], a, gradient[i]) + scale * (decay.l1 * sign(w) + decay.l2 * w);
        w = sign(w) * fmax(0, fabs(w) - l1 * a);
        weights[i] = w - mu * (w - plain->states[i].anchor);
    }
}

static bool takes_anchor(const PlainOptimizer *plain) {
    int64_t epochs = json_integer_at(AT(AT(plain->spec, "regularization"), "proximal"), "every_epochs");
    return plain->step == 0 || (epochs > 0 && plain->step % (epochs * plain->steps_per_epoch) == 0);
}

void reference_step(PlainOptimizer *plain, double *weights, double *gradient) {
    const VariableTable *table = plain->table;
    for (int64_t i = 0, count = takes_anchor(plain) ? table->size : 0; i < count; i++)
        plain->states[i].anchor = weights[i];
    plain->step++;
    plain->rate = decayed_rate(plain) * annealing(plain);
    plain->penalty = 0;
    double squares = 0;
    for (int i = 0; i < table->count; i++)
        if (table->items[i].is_trainable) squares += penalise(plain, &table->items[i], weights, gradient);
    double scale = fmin(1, number_or(AT(plain->spec, "optimizer"), "clip_norm", INFINITY) / sqrt(squares));
    for (int64_t i = 0; i < table->size; i++)
        gradient[i] *= scale;
    if (plain->bend) plain->bend(plain->context, gradient);
    for (int i = 0; i < table->count; i++)
        if (table->items[i].is_trainable) move(plain, &table->items[i], weights, gradient);
}
