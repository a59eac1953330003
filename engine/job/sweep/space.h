/* The points that a sweep tries. The keys of a space and of a point are pointers into the job. */
#pragma once

#include "engine/spec/fields.h"

/* It has one of these. */
typedef struct {
    JsonList values;
    NumberList uniform, log_uniform;
} Range;

typedef MAP_OF(const Range *) Space;

extern const Field RANGE_FIELD[];

/* Where a parameter stands in the request. */
Pointer space_blame(const char *parameter);
/* All that the field table cannot say of a space. */
void space_check(Space space, json_t *mistakes);
/* The number of points in the grid; infinite if a parameter is continuous. */
double space_grid_size(Space space);

/* In the grid, the last parameter changes fastest. */
json_t *space_grid_point(Space space, int64_t index);
/* It depends on nothing else, so a sweep with more trials starts with the same ones. Where the job has a whole number,
 * so does the point. */
json_t *space_random_point(Space space, const json_t *job, uint64_t seed, int64_t index);

/* A copy of the job with the point's values; NULL after a mistake. */
json_t *space_apply(const json_t *job, const json_t *point, json_t *mistakes);
