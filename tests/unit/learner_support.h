/* A resolved spec as far as its first network's learner, which lives in the arena. */
#pragma once

#include "engine/families/network/learner.h"
#include "tests/unit/job_support.h"

static inline Learner *job_open_learner(const json_t *spec, Arena *arena) {
    Learner *learner = ARENA_NEW(arena, Learner);
    assert_true(learner_open(learner, job_open_fit(spec, arena)));
    return learner;
}
