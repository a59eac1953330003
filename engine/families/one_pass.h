/* What the families share that are fitted on the CPU in one pass, with no optimizer. */
#pragma once

#include "engine/families/family.h"

/* Refuses the spec's settings that would do nothing, and gives it one epoch unless it asks for none. */
void one_pass_settle(Choice *choice, Arena *arena, json_t *mistakes);
/* A summary with no layers. It takes `inputs`. */
json_t *one_pass_summary(const Design *design, json_t *inputs);
/* An item of those, for a group of features. It takes `shape`. */
json_t *one_pass_input(const FeatureGroup *group, const char *name, json_t *shape);
