/* A recipe: the spec's optimizer, schedule and regularization, worked out for each variable. */
#pragma once

#include "engine/families/network/optim/rules.h"

typedef struct {
    const Rule *rule;
    /* The three sections, resolved: */
    const OptimizerSpec *settings;
    const ScheduleSpec *schedule;
    const RegularizationSpec *regularization;
    double clip_value, clip_norm; /* infinite for none */
    double decay_scale;           /* 1/√T, or 0 where the rate scales the decay */
    bool has_anchor;              /* for the proximal term */
    UpdateOptions *options;       /* by variable */
} Recipe;

/* The spec has all three sections. What they leave open follows from the steps of the training. */
Recipe recipe_create(const Spec *spec, const VariableTable *variables, int64_t total_steps, Arena *arena,
                     Findings findings);
/* Adds the multiplier, the effective decay and the penalties to a variable's row of a summary. */
void recipe_describe(const Recipe *recipe, int variable, json_t *row);

/* The pointer of the first of the spec's settings that L-BFGS cannot follow; NULL if there is none. */
const char *recipe_obstacle_to_lbfgs(const Spec *spec);
