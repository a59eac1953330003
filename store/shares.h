/* Shares: what this service lets a coordinator do with one of its datasets, and the log of what it has sent.
 *
 * A share is {id, name, dataset, state, fingerprint, created_at, expires_at, revoked_at}, with its terms and its log.
 * Its state is "active", "expired" or "revoked". One that has ended stays, for the sake of its log. */
#pragma once

#include "store/store.h"

enum { SHARE_COUNT_LIMIT = 1000 /* that are active */, SHARE_LOG_LIMIT = 1000, SHARE_LISTED_LOG_LIMIT = 20 };

typedef struct {
    const char *name, *dataset, *expires_at; /* the first and the last may be NULL */
    const json_t *terms;                     /* {modes, aggregations, columns, key, peers, max_jobs, max_epochs} */
    /* {public_key, secret_key, fingerprint}. A dataset keeps the key of its first share. */
    const json_t *key;
} NewShare;

/* The share with its "token", of which only a hash is stored. ERROR_INVALID unless it expires at a time to come. */
json_t *shares_create(Store *store, const NewShare *share, Error *error);
json_t *shares_get(Store *store, const char *id, Error *error);
json_t *shares_list(Store *store, Page page, Error *error);
/* `peers` may be NULL, for any. */
bool shares_set_peers(Store *store, const char *id, const json_t *peers, Error *error);
/* It erases the records of its jobs. To revoke it again is no error. */
bool shares_revoke(Store *store, const char *id, Error *error);

/* ERROR_CONFLICT, with the code "share_revoked", if it has expired or was revoked. */
bool shares_require_active(Store *store, const char *id, Error *error);
/* {share, record?, replies: [{subject, messages}]}, as party.h has them. A new job is counted against `max_jobs`. */
json_t *shares_begin_session(Store *store, const char *id, const char *job, Error *error);

typedef struct {
    const char *share, *job, *client, *mode, *subject;
    int64_t bytes;
    const json_t *record; /* the job's new one, or NULL */
} SentReply;

/* A job that has not begun is logged as "", so that made-up names cannot fill the log. A record's "first_key" becomes
 * the share's, and is an error if that has another. */
bool shares_log_reply(Store *store, const SentReply *reply, Error *error);
/* Since the last reply for that job; 0 if there has been none. */
int64_t shares_seconds_since_use(Store *store, const char *id, const char *job);

/* Where a job's checkpoints are at a party. With "" for the job, and for the share too, it gives the folders above. */
Path store_share_folder(const Store *store, const char *id, const char *job);
