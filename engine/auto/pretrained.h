/* The auto model's candidates that build on pretrained models, and the spec's short way to ask for just those. */
#pragma once

#include "engine/auto/auto.h"
#include "engine/base/safetensors.h"
#include "engine/prepare/backbone.h"

#define PUBLISHED_TEXT_BACKBONE "pretrained-text"
#define PUBLISHED_PICTURE_BACKBONE "pretrained-image"

typedef struct {
    ModelSpec base;
    const char *from;
    enum { TRAIN_HEAD, TRAIN_ALL } train;
} PretrainedSpec;

extern const Variant PRETRAINED_MODEL;

/* The auto model that a pretrained one stands for. */
AutoSpec pretrained_as_auto(const PretrainedSpec *model, Arena *arena);

static inline bool candidate_is_pretrained(Candidate candidate) {
    return candidate >= CANDIDATE_PROBE && candidate <= CANDIDATE_FINE_TUNED;
}

/* Whether a backbone is worth trying, unasked, on a column of pictures. */
bool column_holds_photographs(const Column *column);
/* The work that the auto model may spend on embedding rows. */
double embedding_budget_flops(Effort effort);
/* Whether the candidates that start from nothing are left out: on photographs, and in a job of one model. */
bool pretrained_has_no_rival(const Prepared *prepared);
/* A network that goes on from a backbone, or from a fine-tuned model, is fine-tuned: the usual rate would wipe out what
 * it knows. Any other keeps its defaults. */
void pretrained_adapt_to_origin(const Spec *spec, const Features *features, const TensorFile *origin,
                                TrainingDefaults *defaults, Arena *arena);
