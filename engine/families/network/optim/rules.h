/* The rules. One is a row of the table in rules.c and, unless it shares one, a formula in update_formulas.h. */
#pragma once

#include "engine/graph/update.h"
#include "engine/spec/spec.h"

typedef struct {
    const OptimizerSpec *settings;
    int64_t step;    /* from 1 */
    double *product; /* one number that lasts from step to step; it starts at 1 */
} RuleStep;

typedef struct {
    Variant variant;
    RuleFormula formula;
    void (*correct_bias)(RuleStep step, StepCoefficients *coefficients); /* Adam's family only */
    bool decouples; /* by default, layers' penalties leave the loss */
} Rule;

/* These two also work on all the variables as one vector; see sqn.h and lbfgs.h. */
extern const Rule *const SQN_RULE, *const LBFGS_RULE;

VariantAt rule_at;

static inline const Rule *rule_of(const OptimizerSpec *settings) {
    return (const Rule *)settings->type;
}

/* With its rule's defaults. The type must be one that there is. */
OptimizerSpec *optimizer_spec_new(const char *type, Arena *arena);
int rule_state_count(const OptimizerSpec *settings);
/* Sets this step's coefficients, and returns its formula, which is the same at every step. */
RuleFormula rule_prepare(RuleStep step, StepCoefficients *coefficients);
