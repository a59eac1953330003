/* How a step, which is the same for the whole model, comes to each variable, on every device. */
#pragma once

#include "engine/base/portable.h"
#include "engine/graph/update.h"
#include "engine/graph/variables.h"

typedef struct {
    double multiplier; /* of the rate */
    Penalty in_loss;   /* l1·Σ|w| + l2·Σw², from the layer's regularizer and the spec's l2 */
    Penalty decay;     /* decoupled, before its scale */
    double shrinkage;  /* the spec's l1, which is applied after the step */
    double pull;       /* the proximal term's mu */
} Treatment;

/* What the rule and the schedule make of a step. None of it depends on the gradient. */
typedef struct {
    RuleFormula formula;
    StepCoefficients coefficients; /* but those that a treatment gives */
    double decay_scale;            /* 0 where the rate scales the decay */
    bool is_at_restart;
} StepOrder;

FORMULA StepCoefficients treated_coefficients(const StepOrder *order, const Treatment *treatment) {
    StepCoefficients step = order->coefficients;
    step.rate *= treatment->multiplier;
    step.penalty_l1 = treatment->in_loss.l1;
    step.penalty_l2 = 2 * treatment->in_loss.l2;
    double decay_scale = order->decay_scale ? order->decay_scale : step.rate;
    step.decay_l1 = decay_scale * treatment->decay.l1;
    step.decay_l2 = decay_scale * treatment->decay.l2;
    step.shrinkage = step.rate * treatment->shrinkage;
    step.pull = treatment->pull;
    return step;
}

FORMULA bool treatment_has_penalty(const Treatment *treatment) {
    return treatment->in_loss.l1 > 0 || treatment->in_loss.l2 > 0 || treatment->shrinkage > 0 || treatment->pull > 0;
}

FORMULA double treatment_penalty(const Treatment *treatment, const UpdateSums *sums) {
    return (treatment->in_loss.l1 + treatment->shrinkage) * sums->magnitudes + treatment->in_loss.l2 * sums->squares +
           treatment->pull / 2 * sums->anchor_squares;
}
