#include "service/federation/vertical/vertical.h"

#include "service/federation/vertical/own_job.h"
#include "service/federation/vertical/party.h"

static const PartyHandler HANDLERS[] = {
    {"offer_keys", party_offer_keys},
    {"intersect", party_intersect},
    {"begin", party_begin},
    {"residuals", party_take_residuals},
    {"gradient", party_take_gradient},
    {"replay", party_replay},
    {"finish", party_finish},
    {"recall_keys", party_recall_keys},
    {"score", party_score},
    {0},
};

const FederationMode VERTICAL_MODE = {"vertical", vertical_resolve, vertical_run, HANDLERS};
