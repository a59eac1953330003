/* A party's side of the vertical mode. protocol.h has the messages.
 *
 * Its record of a job is {secret, keeps_case, keeps_zeros}, and once that has finished also {tags, scores,
 * coefficients}. A share's dataset never changes, so a prediction only looks scores up. */
#pragma once

#include "engine/crypto/intersection.h"
#include "engine/spec/spec.h"
#include "service/federation/party.h"
#include "service/federation/vertical/protocol.h"

typedef struct {
    Team *team;
    PsiSecret secret;
    int64_t key_count;
    PsiTag *tags; /* sorted; a key's place here is its position */
    /* After offer_keys: */
    const Dataset *dataset;
    Names columns; /* that the share offers, but for the key */
    int32_t *rows; /* by position */
    int64_t ambiguous_keys;
    struct PartyTraining *training; /* after begin */
    /* After recall_keys: */
    double *scores; /* by position */
} VerticalParty;

/* party_keys.c */
bool party_offer_keys(Party *party, const Message *message, Error *error);
bool party_recall_keys(Party *party, const Message *message, Error *error);
bool party_intersect(Party *party, const Message *message, Error *error);
bool party_score(Party *party, const Message *message, Error *error);
/* The reply of a process that has missed the session's earlier messages. */
bool party_reply_as_new(Party *party, Error *error);
/* How many positions the message has; −1, with an error, unless each is a key's. */
int64_t party_count_positions(const VerticalParty *own, const Message *message, Error *error);

/* party_training.c */
bool party_begin(Party *party, const Message *message, Error *error);
bool party_take_residuals(Party *party, const Message *message, Error *error);
bool party_take_gradient(Party *party, const Message *message, Error *error);
bool party_replay(Party *party, const Message *message, Error *error);
bool party_finish(Party *party, const Message *message, Error *error);
