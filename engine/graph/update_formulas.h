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

/* Moves as many of the element's states as the formula keeps, and returns what the weight loses. `moment` is the first
 * state: a velocity, Adam's m, or the squares of RMSprop and Adagrad. The others are Adam's v and its maximum. */
FORMULA real rule_delta(RuleFormula formula, Step step, real gradient, real *moment, real *variance, real *largest) {
    switch (formula) {
    case FORMULA_MOMENTUM:
    case FORMULA_NESTEROV:
        *moment = step.momentum * *moment - step.rate * gradient;
        return formula == FORMULA_NESTEROV ? step.rate * gradient - step.momentum * *moment : -*moment;
    case FORMULA_RMSPROP:
        *moment = step.second_decay * *moment + step.second_gain * gradient * gradient;
        return step.rate * gradient / real_sqrt(*moment + step.epsilon);
    case FORMULA_ADAGRAD:
        *moment += gradient * gradient;
        return step.rate * gradient / (real_sqrt(*moment) + step.epsilon);
    case FORMULA_ADAM:
    case FORMULA_AMSGRAD:
        *moment = step.momentum * *moment + step.first_gain * gradient;
        *variance = step.second_decay * *variance + step.second_gain * gradient * gradient;
        *largest = formula == FORMULA_AMSGRAD && *largest > *variance ? *largest : *variance;
        return step.rate * (step.gradient_share * gradient + step.moment_share * *moment) /
               (real_sqrt(step.variance_scale * *largest) + step.epsilon);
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
