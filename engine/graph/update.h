/* What an optimizer tells a device about a step, and what the device reports back. update_formulas.h has the
 * arithmetic. */
#pragma once

#include "engine/base/portable.h"
#include "engine/graph/variables.h"

#include <math.h>

/* Each with the number of state buffers that it keeps. Several named rules may share one formula. */
/* clang-format off */
#define EACH_RULE_FORMULA(X) \
    X(FORMULA_SGD, 0) \
    X(FORMULA_MOMENTUM, 1) \
    X(FORMULA_NESTEROV, 1) \
    X(FORMULA_RMSPROP, 1) \
    X(FORMULA_ADAGRAD, 1) \
    X(FORMULA_ADAM, 2) \
    X(FORMULA_AMSGRAD, 3)
/* clang-format on */

#define AS_ENUMERATOR(name, states) name,
typedef enum { EACH_RULE_FORMULA(AS_ENUMERATOR) } RuleFormula;
#undef AS_ENUMERATOR

enum { RULE_MAX_STATES = 3 };

/* The numbers of a step, as an X-macro so that a kernel can hold them in its own type. */
#define EACH_STEP_COEFFICIENT(X)                                                                               \
    X(penalty_l1) /* the gradient gains penalty_l1·sign(w) + penalty_l2·w */                                 \
    X(penalty_l2)                                                                                              \
    X(clip_value)     /* infinite for none */                                                                  \
    X(gradient_scale) /* from clip_norm */                                                                     \
    X(rate)                                                                                                    \
    X(momentum)     /* and β₁ */                                                                            \
    X(first_gain)   /* 1 − β₁ */                                                                          \
    X(second_decay) /* ρ or β₂ */                                                                          \
    X(second_gain)  /* 1 − that */                                                                           \
    X(epsilon)                                                                                                 \
    X(gradient_share) /* Adam's family: (gradient_share·g + moment_share·m)/(√(variance_scale·v) + ε) */ \
    X(moment_share)                                                                                            \
    X(variance_scale)                                                                                          \
    X(decay_l1) /* decoupled, with its scale */                                                                \
    X(decay_l2)                                                                                                \
    X(shrinkage) /* the proximal L1's threshold */                                                             \
    X(pull)      /* towards the anchor */

#define AS_MEMBER(name) double name;
typedef struct {
    EACH_STEP_COEFFICIENT(AS_MEMBER)
} StepCoefficients;
#undef AS_MEMBER

/* How one variable is updated in every step, like the options of a parameter group in PyTorch. */
typedef struct {
    double multiplier; /* of the rate */
    Penalty in_loss;   /* l1·Σ|w| + l2·Σw², from the layer's regularizer and the spec's l2 */
    Penalty decay;     /* decoupled weight decay, before its scale */
    double shrinkage;  /* the spec's l1, which soft-thresholds the weight after the step */
    double pull;       /* the proximal term's mu */
} UpdateOptions;

/* What the rule and the schedule make of one step, for all variables. None of it depends on the gradient. */
typedef struct {
    RuleFormula formula;
    StepCoefficients coefficients; /* but for those that a variable's options give */
    double decay_scale;            /* 0 where the rate scales the decay */
    bool is_at_restart;            /* of the schedule; it is only passed on to the outcome */
    bool is_settled;               /* see executor_settle */
} StepSettings;

typedef struct {
    double learning_rate; /* before multipliers */
    bool is_at_restart;
    double loss, penalty; /* of the variables as they were before the step */
    bool exceeds_limit;   /* after the step, a weight is beyond the rule's limit or a variable is not finite */
} StepOutcome;

FORMULA StepCoefficients variable_coefficients(const StepSettings *settings, const UpdateOptions *options) {
    StepCoefficients step = settings->coefficients;
    step.rate *= options->multiplier;
    step.penalty_l1 = settings->is_settled ? 0 : options->in_loss.l1;
    step.penalty_l2 = settings->is_settled ? 0 : 2 * options->in_loss.l2;
    if (settings->is_settled) step.clip_value = INFINITY;
    double decay_scale = settings->decay_scale ? settings->decay_scale : step.rate;
    step.decay_l1 = decay_scale * options->decay.l1;
    step.decay_l2 = decay_scale * options->decay.l2;
    step.shrinkage = step.rate * options->shrinkage;
    step.pull = options->pull;
    return step;
}

/* The factor that brings a gradient with this sum of squares within the norm. */
FORMULA double clipping_scale(double squares, double clip_norm) {
    return sqrt(squares) > clip_norm ? clip_norm / sqrt(squares) : 1;
}

/* Of some weights w: Σ|w|, Σw² and Σ(w − anchor)². */
typedef struct {
    double magnitudes, squares, anchor_squares;
} WeightSums;

FORMULA bool options_have_penalty(const UpdateOptions *options) {
    return options->in_loss.l1 > 0 || options->in_loss.l2 > 0 || options->shrinkage > 0 || options->pull > 0;
}

FORMULA double options_penalty(const UpdateOptions *options, WeightSums sums) {
    return (options->in_loss.l1 + options->shrinkage) * sums.magnitudes + options->in_loss.l2 * sums.squares +
           options->pull / 2 * sums.anchor_squares;
}
