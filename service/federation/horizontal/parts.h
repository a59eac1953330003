/* The coordinator's arithmetic: from the parties' parts of one step to its result. See horizontal.h. */
#pragma once

#include "engine/crypto/paillier.h"
#include "service/federation/message.h"

typedef struct {
    int aggregation, party_count;
    const PaillierKey *key; /* the public one, from the first part that has its modulus */
    Arena *arena;           /* for that */
    int culprit;            /* after an error, the party whose part was wrong */
} Combiner;

/* The result has `items` or a payload, and lives in the arena. It has no fields if the step is "done". */
bool parts_combine(Combiner *combiner, const Message *parts, Message *result, Arena *arena, Error *error);
