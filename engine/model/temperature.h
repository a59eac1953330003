/* Temperature scaling (Guo et al., 2017): dividing a classifier's logits by the one number that suits held-out rows. */
#pragma once

#include "engine/families/family.h"

typedef struct {
    double scale; /* 1/temperature. It is at most 1, since a few rows that are all right would ask for any certainty. */
    double optimism; /* how much of these rows' summed loss it saves only by having been fitted on them */
} Temperature;

#define NO_TEMPERATURE ((Temperature){1, 0})

/* For a logistic or a softmax link, and a row of outputs for each of `rows`. */
Temperature temperature_fit(const Link *link, const double *outputs, const Labels *labels, RowSet rows);
