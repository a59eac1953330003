/* A coordinator's connections to its parties. One thread uses them at a time.
 *
 * Only hosts of --party-allow are called. Beyond loopback a link needs TLS, which is verified. No redirect is followed,
 * no proxy is used, and a reply has a size limit. */
#pragma once

#include "engine/job.h"
#include "service/federation/message.h"

/* A process has one policy: {hosts, ca_file, most_bytes}. Set it before any thread starts. */
void links_set_policy(json_t *policy);
json_t *links_policy(void);
/* A usage error if an option of it cannot work. */
bool links_check_policy(Error *error);

typedef struct Links Links;

/* The session in which a job trains. Any other, such as a prediction's, needs a random name. */
#define TRAINING_SESSION "train"

typedef struct {
    const json_t *parties; /* [{url, token}] */
    const char *job;       /* its id, under which each party keeps its record */
    const char *session;   /* each has a process of its own at a party */
    /* With an observer, a party that is down is waited for without end, and the observer hears of it. With none it is
     * an error after a few seconds, with the code "party_down". */
    const JobObserver *observer;
} LinkRequest;

/* ERROR_INVALID unless the policy allows a link to this URL. */
bool links_check_url(const char *url, Error *error);
/* It calls no one yet. It lives in the arena, and borrows all that it is given. */
Links *links_open(LinkRequest request, Arena *arena, Error *error);
int links_count(const Links *links);
const char *links_job(const Links *links);
const char *links_url(const Links *links, int party);

/* What a party's share offers: {modes, aggregations, columns: [{name, type}], key, fingerprint}. It is tried once. */
json_t *links_read_offer(Links *links, int party, Error *error);

/* Sends messages[i] to party i, all at once, and waits for every reply, which lives in the arena. A message with no
 * fields is not sent. Each is repeated until it is answered, and a party's process handles it only once; but a party
 * that has been killed may get it again in a new process.
 *
 * An error names the party. A handler's error keeps its code. A revoked or expired share is "share_revoked". If the
 * observer asks to suspend the job, the code is LINKS_SUSPENDED. */
bool links_exchange(Links *links, const Message *messages, Message *replies, Arena *arena, Error *error);
/* The same with one message for all, and with one party. */
bool links_broadcast(Links *links, Message message, Message *replies, Arena *arena, Error *error);
bool links_send(Links *links, int party, Message message, Message *reply, Arena *arena, Error *error);

#define LINKS_SUSPENDED "suspended"

/* Puts the party's URL before the error's detail. Returns false. */
bool links_blame(const Links *links, int party, Error *error);
/* Tells the observer the job's progress (engine/job.h), to which it adds each party's state, at most ten times a second
 * unless the job is done. It takes the object. */
void links_report_progress(Links *links, json_t *progress);
/* Ends the session at each party that can be reached. After TRAINING_SESSION, a party then deletes the job's folder. */
void links_end(Links *links);
