/* Which inputs trees get beside a table's numbers. The table in plan.c says what each field means. */
#pragma once

#include "engine/spec/spec.h"

typedef struct {
    OptionalInteger one_hot_levels, statistic_levels;
    OptionalFlag category_pairs, linear_scores;
    OptionalInteger derived;
} TreeInputSpec;

extern const Field TREE_INPUT_FIELDS[];
