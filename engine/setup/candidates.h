/* The networks that the auto model may compare. Each kind of data has a run of them, and defines them in its file. */
#pragma once

#include "engine/setup/setup.h"

typedef enum {
    CANDIDATE_SELECTIVE,
    CANDIDATE_SMOOTH,
    CANDIDATE_DETAILED,
    CANDIDATE_SPARSE,
    CANDIDATE_GATED,
    CANDIDATE_TEXT,
    CANDIDATE_TOPICS,
    CANDIDATE_RELATIVE,
    CANDIDATE_ABSOLUTE,
    CANDIDATE_COUNT
} CandidateId;

/* Takes those that the spec lists, unless one is outside the run from `first` to `last`, which is a mistake. */
bool candidates_take_listed(Setup *setup, CandidateId first, CandidateId last);
void candidates_add(Setup *setup, CandidateId candidate);
/* The one that this setup is for. */
CandidateId candidates_first(const Setup *setup);
