/* Resolving one spec after another, as a sweep does. Most of the time goes into the data, so a spec that differs from
 * the last only in how it trains takes the same prepared data. */
#pragma once

#include "engine/job/resolved.h"

/* What is learnt of a job's first candidate, which a sweep compares. */
typedef struct {
    bool has_folds, has_candidates;
    bool shuffles, has_validation_dataset;
    struct LossUnit {
        const LinkMethods *link;
        NamedLoss loss;
        bool is_scaled, is_one_vs_rest;
    } loss;
} JobFacts;

/* It starts zeroed but for the environment, and must not move. */
typedef struct {
    const JobEnvironment *environment;
    Job job;
    json_t *data_key; /* all that the job's data was prepared from; NULL if no other spec may share it */
    json_t *data_warnings, *pitfalls;
} Resolver;

/* As job_resolve. */
json_t *resolver_resolve(Resolver *resolver, const json_t *spec, JobFacts *facts, json_t *mistakes, Error *error);
void resolver_close(Resolver *resolver);
