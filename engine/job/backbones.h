/* A job's pretrained models: finding them, reading its pictures as they want them, and embedding its rows once. */
#pragma once

#include "engine/job/ensemble.h"
#include "engine/job/reporter.h"
#include "engine/job/resolved.h"
#include "engine/model/backbones.h"

/* These are steps of a job's preparation, in this order. Those that return false have added a mistake. */

/* Puts the auto model that a pretrained one stands for in its place, and has fine-tuning start from its backbone. */
void backbones_expand_model(Job *job, Spec *spec);
/* Opens those that the spec names, and gives it their ids, as a name's meaning may change. */
bool backbones_open_named(Job *job, Spec *spec);
/* For the training dataset: chooses the backbone for its pictures. Returns the schema by which they are to be read
 * again from their files, or NULL. It lives in the job's arena. */
const json_t *backbones_choose_for_pictures(Job *job, const Spec *spec, const Dataset *dataset);
/* Once the features are known: chooses the backbone for the texts, and has the prepared spec list all that are used. */
bool backbones_settle(Job *job);

/* What a blend's finished spec lists as `pretrained`. */
Names backbones_of_members(const Job *job, const Ensemble *ensemble);

/* embed.c. Embeds every column that a member reads so, unless that has been done. The vectors are kept in the job's
 * folder as they come, and a later worker goes on from there. */
JobOutcome ensemble_embed(const Ensemble *ensemble, int threads, const Reporter *reporter, Error *error);
/* The memory that the choice's backbones take while they work. */
int64_t choice_backbone_bytes(const Choice *choice);
