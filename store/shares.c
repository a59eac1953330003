#include "store/shares.h"

#include "engine/base/json.h"
#include "engine/base/text.h"
#include "store/internal.h"

#define SHARE_STATE "iif(revoked_at NOT NULL, 'revoked', iif(expires_at <= " SQL_NOW ", 'expired', 'active'))"
#define SHARE_COLUMNS \
    "id, name, dataset, " SHARE_STATE " AS state, fingerprint, created_at, expires_at, revoked_at, terms"

Path store_share_folder(const Store *store, const char *id, const char *job) {
    return path_format("%s/shares/%s/%s", store->folder, id, job);
}

static bool not_found(const char *id, Error *error) {
    return error_set(error, ERROR_NOT_FOUND, "share_not_found", "there is no share \"%.100s\"", id);
}

static json_t *with_terms(json_t *row) {
    json_object_update(row, json_object_get(row, "terms"));
    json_object_del(row, "terms");
    return row;
}

static json_t *present(Sql *sql, json_t *row, int log_limit) {
    json_object_set_new(with_terms(row), "log",
                        sql_rows(sql,
                                 "SELECT job, client, mode, subject, messages, bytes, first_at, last_at FROM share_log "
                                 "WHERE share = ? ORDER BY serial DESC LIMIT ?",
                                 json_text_at(row, "id"), log_limit));
    return row;
}

/* The rest of a job's record is secret. */
static json_t *select_models(Sql *sql, const char *id) {
    json_t *models = sql_rows(sql,
                              "SELECT job, record ->> 'coefficients' AS coefficients FROM share_jobs "
                              "WHERE share = ? AND coefficients NOT NULL ORDER BY rowid DESC LIMIT ?",
                              id, SHARE_LISTED_LOG_LIMIT);
    for (size_t i = 0; i < json_array_size(models); i++) {
        json_t *model = json_array_get(models, i);
        json_object_set_new(model, "coefficients", json_loads(json_text_at(model, "coefficients"), 0, NULL));
    }
    return models;
}

static json_t *select_share(Sql *sql, const char *id) {
    json_t *row = sql_row(sql, "SELECT " SHARE_COLUMNS " FROM shares WHERE id = ?", id);
    if (!row) {
        not_found(id, sql_error(sql));
        return NULL;
    }
    json_object_set_new(row, "models", select_models(sql, id));
    return present(sql, row, SHARE_LOG_LIMIT);
}

/* As the store writes times. SQLite would also take a number of days, or "now". */
static Id read_expiry(Sql *sql, const char *given) {
    if (!given) return (Id){0};
    Id time = sql_id(sql,
                     "SELECT time FROM (SELECT strftime('%Y-%m-%dT%H:%M:%fZ', ?1) AS time) "
                     "WHERE ?1 GLOB '[0-9][0-9][0-9][0-9]-*' AND time > " SQL_NOW,
                     given);
    if (!*time.text)
        error_set(sql_error(sql), ERROR_INVALID, "invalid_share",
                  "/expires_at: must be a time that is still to come, written as 2031-12-31T23:00:00Z");
    return time;
}

json_t *shares_create(Store *store, const NewShare *share, Error *error) {
    Id id = id_create("share_");
    TokenSecret secret = token_secret_create();
    ScopedSql *sql = sql_write(store->database, error);
    Id expiry = read_expiry(sql, share->expires_at);
    if (sql_integer(sql, "SELECT count(*) FROM shares WHERE " SHARE_STATE " = 'active'") >= SHARE_COUNT_LIMIT)
        error_set(error, ERROR_CONFLICT, "too_many_shares", "%d shares are active, which is the limit: revoke one",
                  SHARE_COUNT_LIMIT);
    /* It no longer goes with the job that it came with. */
    if (!sql_run(sql, "UPDATE datasets SET is_implicit = 0 WHERE id = ?", share->dataset))
        error_set(error, ERROR_CONFLICT, "just_deleted", "%s has just been deleted", share->dataset);
    sql_run(sql, "INSERT OR IGNORE INTO party_keys VALUES (?, ?)", share->dataset, share->key);
    sql_run(sql,
            "INSERT INTO shares (id, name, dataset, hash, terms, expires_at, fingerprint, created_at) "
            "SELECT ?1, ?2, ?3, ?4, ?5, nullif(?6, ''), json_extract(key, '$.fingerprint'), " SQL_NOW
            " FROM party_keys WHERE dataset = ?3",
            id.text, share->name, share->dataset, secret.hash, share->terms, expiry.text);
    json_auto_t *created = select_share(sql, id.text);
    if (!tokens_commit(store, sql)) return NULL;
    json_object_set_new(created, "token", json_string(secret.text.text));
    return json_incref(created);
}

json_t *shares_get(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return select_share(sql, id);
}

json_t *shares_list(Store *store, Page page, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    json_t *list = sql_page(
        sql, page.limit, "SELECT serial AS cursor, " SHARE_COLUMNS " FROM shares WHERE serial < ? ORDER BY serial DESC",
        page.after);
    json_t *rows = json_object_get(list, "data");
    for (size_t i = 0; i < json_array_size(rows); i++)
        present(sql, json_array_get(rows, i), SHARE_LISTED_LOG_LIMIT);
    return list;
}

static bool require_active(Sql *sql, const char *id) {
    Id state = sql_id(sql, "SELECT " SHARE_STATE " FROM shares WHERE id = ?", id);
    if (!*state.text) return not_found(id, sql_error(sql));
    return text_equals(state.text, "active") ||
           error_set(sql_error(sql), ERROR_CONFLICT, "share_revoked", "the share %s",
                     text_equals(state.text, "expired") ? "has expired" : "was revoked");
}

bool shares_require_active(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return require_active(sql, id);
}

bool shares_set_peers(Store *store, const char *id, const json_t *peers, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    require_active(sql, id);
    sql_run(sql, "UPDATE shares SET terms = json_set(terms, '$.peers', json(?)) WHERE id = ?", peers, id);
    return sql_commit(sql);
}

bool shares_revoke(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    if (!sql_run(sql, "UPDATE shares SET revoked_at = coalesce(revoked_at, " SQL_NOW ") WHERE id = ?", id))
        return not_found(id, error);
    sql_run(sql, "DELETE FROM share_jobs WHERE share = ?", id);
    return tokens_commit(store, sql);
}

bool shares_require_unshared(Sql *sql, const char *dataset) {
    Id share = sql_id(sql, "SELECT id FROM shares WHERE dataset = ? AND " SHARE_STATE " = 'active'", dataset);
    return !*share.text ||
           error_set(sql_error(sql), ERROR_CONFLICT, "in_use", "%s is shared: revoke %s first", dataset, share.text);
}

json_t *shares_begin_session(Store *store, const char *id, const char *job, Error *error) {
    ScopedSql *sql = sql_write_unsynced(store->database, error);
    require_active(sql, id);
    json_auto_t *share = sql_row(
        sql, "SELECT id, dataset, terms, key AS key_pair FROM shares JOIN party_keys USING (dataset) WHERE id = ?", id);
    json_object_update(with_terms(share), json_object_get(share, "key_pair"));
    json_object_del(share, "key_pair");
    int64_t most = json_integer_at(share, "max_jobs");
    if (sql_run(sql, "INSERT OR IGNORE INTO share_jobs (share, job) VALUES (?, ?)", id, job) &&
        sql_integer(sql, "SELECT count(*) FROM share_jobs WHERE share = ?", id) > most)
        error_set(error, ERROR_CONFLICT, "share_used_up", "the share has had its %lld job(s) (max_jobs)",
                  (long long)most);
    json_auto_t *kept =
        sql_row(sql, "SELECT record FROM share_jobs WHERE share = ? AND job = ? AND record NOT NULL", id, job);
    json_auto_t *replies =
        sql_rows(sql, "SELECT subject, messages FROM share_log WHERE share = ? AND job = ?", id, job);
    if (!sql_commit(sql)) return NULL;
    return json_pack("{s:O, s:O*, s:O}", "share", share, "record", json_object_get(kept, "record"), "replies", replies);
}

/* Two first jobs may run at once, so a session's own check is not enough. */
static void keep_first_key(Sql *sql, const char *id, const char *key) {
    if (key && !sql_run(sql,
                        "UPDATE shares SET terms = json_set(terms, '$.first_key', ?2) "
                        "WHERE id = ?1 AND coalesce(terms ->> 'first_key', ?2) = ?2",
                        id, key))
        error_set(sql_error(sql), ERROR_INVALID, "no_key", "its share keeps to the key of its first job");
}

/* Only a record waits for the disk. A power cut may lose the log's last few counts. */
bool shares_log_reply(Store *store, const SentReply *reply, Error *error) {
    ScopedSql *sql = reply->record ? sql_write(store->database, error) : sql_write_unsynced(store->database, error);
    require_active(sql, reply->share);
    keep_first_key(sql, reply->share, json_text_at(reply->record, "first_key"));
    if (reply->record)
        sql_run(sql, "UPDATE share_jobs SET record = ? WHERE share = ? AND job = ?", reply->record, reply->share,
                reply->job);
    sql_run(sql,
            "INSERT INTO share_log (share, job, client, mode, subject, messages, bytes, first_at, last_at) "
            "VALUES (?1, coalesce((SELECT job FROM share_jobs WHERE share = ?1 AND job = ?2), ''), "
            "?3, ?4, ?5, 1, ?6, " SQL_NOW ", " SQL_NOW ") ON CONFLICT DO UPDATE "
            "SET messages = messages + 1, bytes = bytes + excluded.bytes, last_at = excluded.last_at",
            reply->share, reply->job, reply->client, reply->mode, reply->subject, reply->bytes);
    return sql_commit(sql);
}

int64_t shares_seconds_since_use(Store *store, const char *id, const char *job) {
    ScopedSql *sql = sql_read(store->database, &(Error){0});
    return sql_integer(sql, "SELECT unixepoch() - unixepoch(max(last_at)) FROM share_log WHERE share = ? AND job = ?",
                       id, job);
}
