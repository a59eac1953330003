/* The auto model: it writes the specs that a user would, to suit the data. It trains nothing. */
#pragma once

#include "engine/prepare/prepared.h"
#include "engine/spec/training_defaults.h"

/* The models that may be blended. Each set of rules has a run of them, and defines them in its file. */
typedef enum {
    CANDIDATE_PROBE,
    CANDIDATE_RIDGE,
    CANDIDATE_HEAD,
    CANDIDATE_FINE_TUNED,
    CANDIDATE_SYMMETRIC,
    CANDIDATE_SHALLOW,
    CANDIDATE_OBLIQUE,
    CANDIDATE_LEAF_WISE,
    CANDIDATE_RANDOMIZED,
    CANDIDATE_LINEAR,
    CANDIDATE_SELECTIVE,
    CANDIDATE_SMOOTH,
    CANDIDATE_DETAILED,
    CANDIDATE_SPARSE,
    CANDIDATE_GATED,
    CANDIDATE_TEXT,
    CANDIDATE_TOPICS,
    CANDIDATE_SMOOTHING,
    CANDIDATE_LAG_TREES,
    CANDIDATE_CORRECTING_TREES,
    CANDIDATE_AUTOREGRESSION,
    CANDIDATE_RELATIVE,
    CANDIDATE_ABSOLUTE,
    NO_CANDIDATE /* the model is the spec's own, or the only one that the auto model has for such data */
} Candidate;

typedef LIST_OF(Candidate) Candidates;

enum { MOST_CANDIDATES = NO_CANDIDATE };

typedef enum { EFFORT_QUICK, EFFORT_NORMAL, EFFORT_THOROUGH } Effort;

typedef struct {
    ModelSpec base;
    Effort effort;
    Candidates candidates;
    LIST_OF(double) weights; /* by candidate; left out if the held-out rows are to choose them */
    Names pretrained;        /* left out if it is to take those that are published */
} AutoSpec;

extern const Variant AUTO_MODEL;
/* NULL for NO_CANDIDATE. */
extern const char *const CANDIDATE_NAMES[];

/* Normal for a spec that names its own model. */
static inline Effort auto_effort(const Prepared *prepared) {
    const ModelSpec *model = prepared->spec.model;
    return model->type == &AUTO_MODEL ? ((const AutoSpec *)model)->effort : EFFORT_NORMAL;
}

/* What the candidates of a spec whose model is auto would read of a forecast of numbers. */
Reading auto_forecast_reading(const Spec *spec);
/* Those that the spec lists, or else those that suit the data; at least one. */
Candidates auto_candidates(const Prepared *prepared, Arena *arena, json_t *mistakes);
/* The prepared spec, with a candidate's model and its encodings. */
Spec auto_choose(const Prepared *prepared, Candidate candidate, Arena *arena);
/* For any network on this data, the user's own too, once its encoders are fitted. */
TrainingDefaults auto_training_defaults(const Prepared *prepared, Candidate candidate, const Features *features,
                                        Arena *arena);
