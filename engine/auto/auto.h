/* The auto model: it writes the specs that a user would, to suit the data. It trains nothing. */
#pragma once

#include "engine/prepare/prepared.h"
#include "engine/spec/training_defaults.h"

/* The models that may be compared. Each kind of data has a run of them, and defines them in its file. */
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
    NO_CANDIDATE /* the model is the spec's own, or the only one that the auto model has for such data */
} Candidate;

typedef LIST_OF(Candidate) Candidates;

typedef struct {
    ModelSpec base;
    Candidates candidates;
} AutoSpec;

extern const Variant AUTO_MODEL;
/* NULL for NO_CANDIDATE. */
extern const char *const CANDIDATE_NAMES[];

/* Those that the spec lists, or else those that suit the data; at least one. */
Candidates auto_candidates(const Prepared *prepared, Arena *arena, json_t *mistakes);
/* The prepared spec, with a candidate's model and its encodings. */
Spec auto_choose(const Prepared *prepared, Candidate candidate, Arena *arena);
/* For any network on this data, the user's own too, once its encoders are fitted. */
TrainingDefaults auto_training_defaults(const Prepared *prepared, Candidate candidate, const Features *features,
                                        Arena *arena);
