/* One step's work on one run of elements, as a back end gets it. update_formulas.h says what is done with it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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

/* The buffers are flat ones, and the span is the same part of each. */
typedef struct {
    int64_t offset, count;
    void *weights;
    void *const *copies; /* they get the new weights too; one of them may be `weights` */
    int copy_count;
    void *const *gradients; /* they are summed in order */
    int gradient_count;
    void *states[RULE_MAX_STATES];
    const void *anchor; /* may be NULL where `pull` is 0 */
    RuleFormula formula;
    bool is_plain; /* only the rule and decay_l2 apply, and of the sums only `largest` is wanted */
    StepCoefficients coefficients;
} UpdateSpan;

/* `settle_gradient` leaves the sum of the gradients, penalised and clipped by value, in the first of them, and sets
 * `gradient_squares`. `update` does all that on the way unless it is told otherwise, moves the weights, and sets the
 * other members. */
typedef struct {
    double gradient_squares;
    double magnitudes, squares, anchor_squares; /* of the weights before the step */
    double largest;                             /* magnitude after it; NaN if there is one */
} UpdateSums;
