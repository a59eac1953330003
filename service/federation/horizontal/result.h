/* The result that the leader hands over, which goes into the coordinator's API. */
#pragma once

#include <jansson.h>

/* The fields that a horizontal job's result has; NULL if one is missing or of the wrong type. */
json_t *result_from_leader(const json_t *theirs);
