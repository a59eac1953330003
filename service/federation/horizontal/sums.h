/* A party's side of the sums and unions of one session: all that it sends goes through here. See horizontal.h. */
#pragma once

#include "engine/crypto/masks.h"
#include "engine/crypto/paillier.h"
#include "service/federation/party.h"

typedef struct {
    Party *party;
    KeyPair keys;
    Nonce unused;
    /* From the coordinator's start: */
    RemoteShards remote;
    int aggregation, place;
    Addend *addends;
    const PaillierKey *paillier;
    Team *team;
    /* Set by the caller: */
    Error *error;           /* the job's */
    const json_t *mistakes; /* with one of these, nothing more is sent; may be NULL */
    json_t *events;         /* that have yet to go; NULL unless this party leads */
    bool is_saved;          /* it has written a checkpoint since its last part */
    /* Set by the coordinator's messages: */
    JobCommand command;
    bool is_greeted_again; /* the message that ended the session is a hello, which awaits its reply */
} Sums;

bool sums_open(Sums *sums, Party *party, Error *error);
/* The fields of the reply to a hello. */
json_t *sums_introduce(const Sums *sums);
/* Takes the other parties from the fields of a start, and refuses any that the share or the job's record does not
 * allow. What it makes lives in the arena. */
bool sums_begin(Sums *sums, const json_t *start, Arena *arena);
/* Replies with these fields, which it takes, and as many of the events as fit. Then waits for the next message. */
bool sums_exchange(Sums *sums, const char *subject, Message reply, const char *awaited_type, Message *next);
