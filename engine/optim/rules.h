/* The rules. One is a row of the table in rules.c and, unless it shares one, a formula in update_formulas.h. */
#pragma once

#include "engine/graph/update.h"
#include "engine/spec/fields.h"

typedef struct {
    const json_t *settings; /* the spec's `optimizer` */
    int64_t step;           /* from 1 */
    double *product;        /* one number that lasts from step to step; it starts at 1 */
} RuleStep;

typedef struct {
    Variant variant;
    /* Sets this step's coefficients, and returns its formula, which is the same at every step. */
    RuleFormula (*prepare)(RuleStep step, StepCoefficients *coefficients);
    bool decouples; /* by default, layers' penalties leave the loss */
} Rule;

/* These two also work on all the variables as one vector; see sqn.h and lbfgs.h. */
extern const Rule *const SQN_RULE, *const LBFGS_RULE;

VariantAt rule_at;
int rule_state_count(const Rule *rule, const json_t *settings);
