/* A recipe: the spec's optimizer, schedule and regularization, worked out for each variable. */
#pragma once

#include "engine/graph/update.h"
#include "engine/graph/variables.h"
#include "engine/optim/rules.h"
#include "engine/optim/schedule.h"

typedef struct {
    const Rule *rule;
    const json_t *settings;
    double learning_rate;
    double l2;                    /* the spec's own, which the treatments include */
    double clip_value, clip_norm; /* infinite for none */
    Schedule schedule;
    double decay_scale; /* 1/√T, or 0 where the rate scales the decay */
    bool has_anchor;
    int64_t anchor_epochs;
    UpdateOptions *treatments; /* by variable */
} Recipe;

extern const Field REGULARIZATION_FIELDS[];

/* The spec has all three sections; the defaults that depend on the job are written into them. */
Recipe recipe_read(json_t *spec, const VariableTable *variables, int64_t total_steps, Arena *arena, json_t *mistakes,
                   json_t *warnings);
/* For one of several trainings that differ in length: what defaults to all the steps is left open in the spec. */
Recipe recipe_read_open_ended(json_t *spec, const VariableTable *variables, int64_t total_steps, Arena *arena,
                              json_t *mistakes, json_t *warnings);
/* Adds the multiplier, the effective decay and the penalties to a variable's row of a summary. */
void recipe_describe(const Recipe *recipe, int variable, json_t *row);

/* The pointer of the first of the spec's settings that L-BFGS cannot follow; NULL if there is none. */
const char *recipe_obstacle_to_lbfgs(const json_t *spec);
