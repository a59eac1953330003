/* A job's way through its stages, up to its choices:
 *
 *     JSON ─► Spec ─► Prepared ─► a Choice for each candidate
 *
 * Submission goes all the way, and so finds every mistake. The worker does it on the resolved spec, with nothing left
 * to choose, and takes what was fitted from the file that submission saved. */
#pragma once

#include "engine/auto/auto.h"
#include "engine/model/model.h"

/* fields.c */
extern const Field JOB_FIELD;

typedef struct {
    Arena arena;
    const JobEnvironment *environment;
    Findings findings;
    const Model *origin_model; /* init.from; these three may be NULL */
    const SeenRows *seen_by_origin;
    const Inherited *inherited; /* from the first of the next */
    /* Those of its members that the job goes on from, each as a candidate. */
    const Member *origin_members;
    int origin_member_count;
    const Prepared *scored; /* in a refit, the original job's; else NULL */
    Prepared prepared;
    json_t *fitted;        /* the encoders' records; see features_fit */
    Candidates candidates; /* at least one */
    const Spec *given;     /* as it went into `prepared` */
    JobBackbones *backbones;
    const char *backbone_pointer; /* where the spec names those of the auto model */
} Job;

/* Takes it as far as `prepared`, with the help of `saved`, a JOB_PREPARED_FILE, which may be missing or NULL. False,
 * with the error set, if it cannot go on. Free its arena in any case; it must not move. */
bool job_prepare(Job *job, const json_t *spec, const JobEnvironment *environment, const char *saved, json_t *mistakes,
                 Error *error);
/* The same for a spec that has not been resolved yet. */
bool job_prepare_submitted(Job *job, const json_t *spec, const JobEnvironment *environment, json_t *mistakes,
                           Error *error);
/* The same for a spec that is made of another job's, and that must outlive this one. */
bool job_prepare_again(Job *job, Spec *spec, const Job *original, json_t *mistakes, Error *error);
/* Preparing ends with this. It is to be done again if the prepared spec is changed. */
void job_list_candidates(Job *job);
/* For a dataset that is large enough to be worth it, once each candidate has been chosen. It may fail unnoticed. */
void job_save_prepared(const Job *job, const char *path);

/* choose.c. False, with the error set, if the job has any mistake by then. The choice must not move. */
bool job_choose(const Job *job, int64_t index, Choice *choice, Arena *arena, json_t *warnings);
/* The same with the model, the encodings and the training of `resolved`, the spec of another job's choice. */
bool job_choose_again(const Job *job, int64_t index, const Spec *resolved, Choice *choice, Arena *arena);
/* Gives a spec the sections in which a job's candidates differ. */
void spec_take_recipe(Spec *spec, const Spec *from);
/* All that can be checked though a mistake has stopped the job, so that the user hears of it at once. */
void job_check_rest(const Job *job, Choice *choice, Arena *arena, json_t *mistakes);
/* Sets the error from the job's mistakes, and returns whether there was neither. */
bool job_is_right(const Job *job);

/* sharing.c: what a job may be when it is shared out, among ranks or among shards. */
#define SHARDS_POINTER "/federated/parties"

/* First of all. Such a job is on the CPU, unless it has ranks and asks for GPUs. False if the job has no data to open.
 */
bool sharing_check_spec(Spec *spec, const JobEnvironment *environment, json_t *mistakes);
/* The same for its family, which init.from may give. */
bool sharing_check_family(const Spec *spec, const Family *family, json_t *mistakes);
/* Checks the fit on each shard, and adds its memory to the choice's. */
void sharing_check_shards(Choice *choice, Findings findings);
/* That of a shard's fit, which lasts all the job's local epochs and leaves stopping to the job. */
Choice sharing_shard_choice(const Choice *choice, Arena *arena);
