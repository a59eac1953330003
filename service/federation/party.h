/* A party's side of a session: a child process of its service, which answers one coordinator's messages in turn.
 *
 * The service has checked the share's token, state and expiry before each message, and logs each reply before it
 * leaves. The process may be killed at any instant, and a new one then gets the next message, or the same one again. */
#pragma once

#include "engine/job.h"
#include "service/federation/message.h"

typedef struct PartyChannel PartyChannel;

typedef struct {
    /* {id, dataset, modes, aggregations, columns, key, peers, max_epochs, public_key, secret_key}. `columns`, `key` and
     * `peers` are null where the share does not fix them. A vertical job may have added `first_key`. Handlers must hold
     * the coordinator to all but `modes`. */
    const json_t *share;
    const char *job;
    const char *folder; /* for checkpoints; it outlasts a kill, but not the training, and is in no backup */
    /* Finds the share's dataset and nothing else. Its threads and its memory are the most that a job may have here. */
    JobEnvironment environment;
    const json_t *record; /* see party_keep; NULL at first */
    Arena arena;          /* lasts as long as the process */
    void *own;            /* the mode's, for what it holds between messages; NULL in a new process */
    PartyChannel *channel;
    json_t *replies; /* how many the job has had, by subject, with those of earlier processes */
} Party;

/* It calls party_reply once, or else sets the error, which the coordinator gets: so that must show nothing of any row.
 * The message is good until the next one arrives. */
typedef struct {
    const char *type;
    bool (*handle)(Party *party, const Message *message, Error *error);
} PartyHandler;

/* `subject` says in the share's log what is sent, such as "masked weights". It takes the reply's fields. */
bool party_reply(Party *party, const char *subject, Message reply, Error *error);
/* For a handler that goes on after its reply: waits for the next message, which it must answer too. */
bool party_receive(Party *party, Message *message, Error *error);
/* Replaces the job's record, and takes it. The service stores it before the next reply leaves. It is in backups, and
 * lasts until the share is revoked. */
void party_keep(Party *party, json_t *record);

/* Whether the share lets a coordinator use this column. */
bool party_offers_column(const Party *party, const char *name);

/* The task "party" of worker.h. It ends when its standard input does. */
json_t *party_serve(const json_t *task, FILE *events, Error *error);
