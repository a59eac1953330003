/* A job's model on its data: the variables, and the loss and its gradient over any rows. It knows no rule. */
#pragma once

#include "engine/features/feed.h"
#include "engine/optim/curvature.h"
#include "engine/setup/setup.h"

typedef struct {
    Setup *setup;
    const VariableTable *table;
    Team *team;
    FlatBuffer *variables;
    Feed feed, other_feed; /* the second is the validation dataset's */
    Mapping weight_room;
    const double *weights; /* by row: the sample weight times the class's; NULL if all are 1 */
    Executor *executor;
    Ranks *ranks; /* that share every pass */
    /* For Hessian products: */
    Executor *curvature_executor; /* where the product is exact */
    FlatBuffer *saved_variables;
    int32_t *sample;
    double *probe;
    const int64_t *step; /* the trainer's count, which keys the sample */
} Learner;

/* With the variables at their starting values. Close it in any case; it must not move. */
bool learner_open(Learner *learner, Setup *setup, const int64_t *step, Error *error);
void learner_close(Learner *learner);
/* It opens with the environment's; NULL makes it work alone. */
void learner_join_ranks(Learner *learner, Ranks *ranks, Error *error);

/* A pass that gives the mean loss of these rows, and leaves its gradient in the lanes. */
Pass learner_pass(const Learner *learner, RowSet rows, int64_t step);
/* For the quasi-Newton rules. */
Objective learner_objective(Learner *learner);

const Feed *learner_validation_feed(const Learner *learner);
/* The variables as they are, on the validation rows. The caller frees the scorer. */
Scorer *learner_validate(Learner *learner, Error *error);

/* The first layer that gives a number that is not finite on this pass; NO_LAYER if none does. */
int learner_find_overflow(Learner *learner, Pass pass);
