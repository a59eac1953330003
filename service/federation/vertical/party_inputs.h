/* A party's inputs, made so that no number of its gradient stands on fewer than ten rows. */
#pragma once

#include "engine/regression.h"

typedef struct {
    Inputs all;      /* of every row of the dataset, as they are encoded */
    double *medians; /* by input, among the training rows */
    Inputs training; /* the same inputs of the training rows, less their medians and clipped; and then an intercept */
} PartyInputs;

/* The training rows are ascending. It refuses columns that make fewer than two inputs, or too many for the rows. */
bool party_inputs_open(PartyInputs *inputs, const Dataset *dataset, Names columns, RowSet training,
                       int64_t memory_limit, Arena *arena, Error *error);
/* For every row of the dataset. */
void party_inputs_score(const PartyInputs *inputs, const double *coefficients, double *scores);
/* As a linear model's summary lists them. */
json_t *party_inputs_describe(const PartyInputs *inputs, const double *coefficients);
