/* From the members' scores to the number that is explained.
 *
 * A member's scores are its outputs in a form that all members share: a logit for each class or label, a log rate, or
 * standardised values. The explained number is a logit or a value of the whole model, and is not linear in them, as a
 * softmax, an exponential or a mean of probabilities lies between. Each such step is replaced by its secant between the
 * base and the row, which is DeepLIFT's rescale rule (Shrikumar et al., 2017). That gives a direction for each member,
 * such that Σ direction·(scores − base scores) is exactly the explained number less its base. So contributions to the
 * scores, taken along those directions, add up. */
#pragma once

#include "engine/model/model.h"

/* There are target_prediction_width of them. */
void scores_from_outputs(const Link *link, const double *outputs, double *scores);
/* The value with this index, or the logit of this class or label. `offset` is the log exposure. */
double scores_explained_number(const Target *target, const double *scores, int64_t outcome, double offset);

typedef struct {
    const double *base, *row; /* [member, score] */
    int64_t outcome;
    double offset; /* the row's; the base has none */
} Secant;

/* Fills `directions`, which is [member, score], and returns the explained number's base. */
double rescale_members(const Model *model, Secant secant, double *directions);
/* Turns a direction of a member's scores into that of its outputs, which it returns. The link has no methods. */
const double *rescale_outputs(const Link *link, const double *base_outputs, const double *row_outputs,
                              double *direction);
