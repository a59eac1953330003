/* The coordinator's side of the intersection: which of its rows every party has, and where.
 *
 * A key that all have is known by its position among the first party's tags. Those are pseudorandom, so listing keys in
 * that order tells no party anything of the coordinator's rows, which may well be sorted by their target. */
#pragma once

#include "engine/crypto/intersection.h"
#include "service/federation/links.h"
#include "service/federation/vertical/keys.h"
#include "service/federation/vertical/protocol.h"

/* The code of the error after which a session must start over. */
#define PARTY_IS_NEW "party_is_new"

/* As links_exchange, with that error. It then zeroes the messages. */
bool parties_exchange(Links *links, Message *messages, Message *replies, Arena *arena, Error *error);
/* The scores in a party's reply, which must be so many; NULL, with an error that names the party, if they are not. */
const double *party_read_scores(const Links *links, int party, const Message *reply, int64_t count, Error *error);

typedef struct {
    KeyRules rules;
    int64_t count, ambiguous_keys;
    const PsiTag *tags;
    int32_t *positions; /* by shared key */
} PartyKeys;

typedef struct {
    Links *links;
    Team *team;
    int party_count;
    PartyKeys *parties;
    Arena *arena;
} Intersection;

/* Sends all parties the request for their tags, which it takes. */
bool intersection_open(Intersection *intersection, Links *links, json_t *request, int threads, Arena *arena,
                       Error *error);

enum { KEY_NOT_SHARED = -1, KEY_BLANK = -2 };

/* For each row, its shared key or one of those two. NULL on error. */
int32_t *intersection_find(Intersection *intersection, const Column *column, int64_t rows, Error *error);

typedef enum { KEY_UNUSED, KEY_SCORED, KEY_TRAINED } KeyUse;

/* The keys that the parties are told of, with those that train first. */
typedef struct {
    int64_t count, training_count;
    int32_t *places;     /* by shared key */
    int32_t **positions; /* by party and place */
} KeyList;

/* A zeroed KeyUse for each shared key that there could be. */
uint8_t *intersection_new_uses(const Intersection *intersection);
KeyList intersection_list(const Intersection *intersection, const uint8_t *uses);
