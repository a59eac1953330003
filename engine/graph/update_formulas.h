/* What a step does to one element, on every device. docs/optimizers.md numbers the stages. */
#pragma once

#include "engine/graph/real_math.h"
#include "engine/graph/update.h"

#define AS_MEMBER(name) real name;
typedef struct {
    EACH_STEP_COEFFICIENT(AS_MEMBER)
} Step;
#undef AS_MEMBER

FORMULA Step step_in_real(const StepCoefficients *coefficients) {
#define AS_INITIALIZER(name) (real) coefficients->name,
    Step step = {EACH_STEP_COEFFICIENT(AS_INITIALIZER)};
#undef AS_INITIALIZER
    return step;
}

FORMULA real step_gradient(Step step, real gradient, real weight) {
    gradient += step.penalty_l1 * real_sign(weight) + step.penalty_l2 * weight;
    return real_clamp(gradient, -step.clip_value, step.clip_value) * step.gradient_scale;
}

/* Moves as many of the three states as the formula keeps, and returns what the weight loses. */
FORMULA real rule_delta(RuleFormula formula, Step step, real gradient, real *first, real *second, real *third) {
    switch (formula) {
    case FORMULA_MOMENTUM:
    case FORMULA_NESTEROV:
        *first = step.momentum * *first - step.rate * gradient;
        return formula == FORMULA_NESTEROV ? step.rate * gradient - step.momentum * *first : -*first;
    case FORMULA_RMSPROP:
        *first = step.second_decay * *first + step.second_gain * gradient * gradient;
        return step.rate * gradient / real_sqrt(*first + step.epsilon);
    case FORMULA_ADAGRAD:
        *first += gradient * gradient;
        return step.rate * gradient / (real_sqrt(*first) + step.epsilon);
    case FORMULA_ADAM:
    case FORMULA_AMSGRAD:
        *first = step.momentum * *first + step.first_gain * gradient;
        *second = step.second_decay * *second + step.second_gain * gradient * gradient;
        *third = formula == FORMULA_AMSGRAD && *third > *second ? *third : *second;
        return step.rate * (step.gradient_share * gradient + step.moment_share * *first) /
               (real_sqrt(step.variance_scale * *third) + step.epsilon);
    default: return step.rate * gradient;
    }
}

FORMULA real step_weight_plain(Step step, real weight, real delta) {
    return weight - delta - step.decay_l2 * weight;
}

FORMULA real step_weight(Step step, real weight, real delta, real anchor) {
    weight = step_weight_plain(step, weight, delta) - step.decay_l1 * real_sign(weight);
    weight -= real_clamp(weight, -step.shrinkage, step.shrinkage);
    return weight - step.pull * (weight - anchor);
}
