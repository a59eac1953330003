/* A network on its fit's data: the loss and its gradient over any rows. It knows no optimizer. */
#pragma once

#include "engine/families/network/optim/curvature.h"
#include "engine/families/network/training.h"

typedef struct {
    Fit *fit;
    const VariableTable *table;
    FlatBuffer *variables; /* the fit's weights */
    Start start;
    StepPlan steps;
    Recipe recipe;
    Team *team;
    Source *feed;          /* the fit's, with the labels in the first slots */
    const double *weights; /* by row: the sample weight times the class's; NULL if all are 1 */
    Executor *executor;    /* NULL in a fit that takes no steps */
    /* For Hessian products: */
    Executor *curvature_executor; /* where the product is exact */
    FlatBuffer *saved_variables;
    int32_t *sample;
    double *probe;
} Learner;

/* In the fit's arena, with the weights at their starting values. It gives the fit its predictor. */
bool learner_open(Learner *learner, Fit *fit);
void learner_join_ranks(Learner *learner, Ranks *ranks);

/* A pass that gives the mean loss of these rows, and leaves its gradient in the lanes. */
Pass learner_pass(const Learner *learner, RowSet rows, int64_t step);
/* For the quasi-Newton rules. */
Objective learner_objective(Learner *learner);

/* The first layer that gives a number that is not finite on this pass; NO_LAYER if none does. */
int learner_find_overflow(Learner *learner, Pass pass);
