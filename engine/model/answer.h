/* One row's prediction as a reply has it, in JSON or in CSV. */
#pragma once

#include "engine/families/family.h"
#include "engine/model.h"

/* No more digits than a model of this type computed. */
json_t *answer_number(ElementType type, double value);

/* The index of the label: by the target's threshold if it has one, and else the likeliest. */
static inline int64_t answer_class(const Target *target, const double *probabilities) {
    if (!target->threshold.is_set) return likeliest_class(probabilities, target->class_count);
    return probabilities[target->positive] >= target->threshold.value ? target->positive : 1 - target->positive;
}

/* The indices of the `top` greatest of `count` numbers, from the greatest, and of equals the first. The caller frees
 * them. */
int64_t *answer_rank(const double *numbers, int64_t count, int64_t top);

/* {label, probabilities} */
json_t *answer_of_classes(const Target *target, const double *probabilities, ElementType type, PredictionDetail detail);
/* Several targets have lists, under the plural. It takes the value. */
void answer_add_for_target(const Target *target, json_t *answer, const char *key, const char *plural, json_t *value);

/* The kept columns, and then a column for each number or label of the answer. The first has the header above it. */
void answer_write_csv(const Target *target, json_t *answer, const PredictOptions *options, bool is_first, FILE *stream);
