/* Jobs whose parties are other services. Each mode of federation is one table, with its two sides. */
#pragma once

#include "engine/spec/spec.h"
#include "service/federation/links.h"
#include "service/federation/party.h"

typedef struct {
    const json_t *given; /* the spec, without the parties' tokens */
    const Spec *spec;    /* the same, decoded */
    Links *links;
    const JobEnvironment *environment;
} FederatedJob;

typedef struct {
    const char *name;
    /* As job_resolve, in a child process. `offers` has what links_read_offer gave for each party, or null for one that
     * is down. Each of those allows this mode. The resolved spec must keep "federated" as it is given. */
    json_t *(*resolve)(FederatedJob job, const json_t *offers, json_t *mistakes, Error *error);
    /* As job_run, but it need not handle LINKS_SUSPENDED, nor end the links. */
    JobOutcome (*run)(FederatedJob job, const char *folder, const JobObserver *observer, json_t *finished,
                      Error *error);
    const PartyHandler *handlers; /* it ends with a zeroed one, and no two modes have a type in common */
} FederationMode;

/* It ends with NULL. */
extern const FederationMode *const FEDERATION_MODES[];

/* These are job_resolve and job_run for a spec of which spec_has_links is true. The resolved spec has no tokens, so the
 * second takes `parties` as they were given. */
json_t *federation_resolve(const json_t *spec, const JobEnvironment *environment, json_t *mistakes, Error *error);

typedef struct {
    const char *id;
    const json_t *spec, *parties;
    const char *folder;
} FederationTask;

JobOutcome federation_run(FederationTask task, const JobEnvironment *environment, const JobObserver *observer,
                          json_t *finished, Error *error);
