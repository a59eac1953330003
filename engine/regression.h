/* Linear, logistic and Poisson regression by Newton's method, on inputs that the caller can read and add to. It is for
 * a model that cannot be trained as a graph, because some of its inputs are not at hand. */
#pragma once

#include "engine/base/rows.h"
#include "engine/job.h"
#include "engine/spec/spec.h"

/* One encoded input of every row. */
typedef struct {
    const char *column;
    json_t *name;          /* what tells it from its column's others, such as a level; NULL for a number */
    bool is_level;         /* it is 0 or 1, and a row has at most one of its column's */
    double center, spread; /* it is (value − center)/spread */
    double penalty;        /* adds penalty·coefficient²/2 to a loss */
    int64_t count;
    int32_t *rows; /* of its values, ascending; NULL if it has one for every row */
    double *values;
} Input;

/* The matrix X, by columns. */
typedef struct {
    int64_t rows, count;
    Input *items; /* add to them with ARENA_PUSH */
} Inputs;

static inline int64_t input_row(const Input *input, int64_t index) {
    return input->rows ? input->rows[index] : index;
}

typedef struct {
    Names columns;
    RowSet fitted;       /* the rows that the encoders learn from */
    int64_t least_rows;  /* of those, that a level or a word needs */
    int64_t most_levels; /* or words, of one column; the commonest get inputs */
    int64_t most_inputs, most_bytes;
} InputRequest;

/* Encodes every row of some columns as a linear model would, and leaves out those that look like ids. Beyond the
 * request's limits it is ERROR_TOO_LARGE. */
bool inputs_encode(Inputs *inputs, const Dataset *dataset, InputRequest request, Arena *arena, Error *error);
/* Adds an input that is always 1, and has no penalty. */
bool inputs_add_intercept(Inputs *inputs, Arena *arena, Error *error);

/* outputs = X·coefficients */
void inputs_multiply(const Inputs *inputs, const double *coefficients, double *outputs);
/* The inner product of an input with a number for each row. */
double input_dot(const Input *input, const double *by_row);
/* Solves (Xᵀ·diag(weights)·X + diag(penalties))·solution = right. */
void inputs_solve(const Inputs *inputs, const double *weights, const double *right, double *solution);

/* A job's linear model, which has one output. */
typedef struct {
    RowSet training, validation; /* of the job's dataset, but the second is of its validation dataset if it has one */
    /* Their rows are those two sets, one after the other. The kernel's inputs come first, and then the intercept. */
    Inputs inputs;
    int64_t intercept;    /* its place */
    double *coefficients; /* by input */
    double l2;            /* as the spec gives it, or as the job would choose it */
    double *weights;      /* by row; they sum to 1, and a validation row has none */
    /* regression_solve sets the rest. */
    double *outputs;
    double *residuals; /* by row: the loss's derivative by its output */
    double loss;       /* of the training rows, with the penalties */
    double excess;     /* of that over a perfect model's */
    double curvature;  /* the mean of the second derivatives */
    struct RegressionJob *job;
} Regression;

/* Prepares the data of a spec as job_run would. It lives in the arena, and starts with the best constant. */
Regression *regression_open(const json_t *spec, const JobEnvironment *environment, Arena *arena, Error *error);
/* Adds an input with a coefficient of 0, and gives its values to be filled. NULL if there is no room. */
double *regression_add_input(Regression *regression, Error *error);
/* Goes from the present coefficients to the optimum. */
void regression_solve(Regression *regression);
/* The metrics of the validation rows; null if there are none. */
json_t *regression_validate(const Regression *regression, Error *error);
/* The coefficients of the kernel and the intercept, as a spec's init.variables. */
json_t *regression_variables(const Regression *regression);
