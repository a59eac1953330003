#include "store/outbox.h"

#include "engine/base/json.h"
#include "store/internal.h"

#include <time.h>

void outbox_add(Store *store, Sql *sql, const char *id) {
    json_auto_t *row = sql_row(
        sql, "SELECT serial, webhook FROM jobs JOIN job_documents ON job = serial WHERE id = ? AND webhook NOT NULL",
        id);
    json_auto_t *job = row ? jobs_select(store, sql, id) : NULL;
    if (!job) return;
    const json_t *webhook = json_object_get(row, "webhook");
    json_auto_t *body = json_pack("{s:s+, s:O, s:O}", "type", "job.", json_text_at(job, "state"), "timestamp",
                                  json_object_get(job, "finished_at"), "data", job);
    Id message = id_create("msg_");
    sql_run(sql, "INSERT INTO outbox (id, job, due_at, url, secret, body) VALUES (?, ?, ?, ?, ?, ?)", message.text, id,
            time(NULL), json_text_at(webhook, "url"), json_text_at(webhook, "secret"), body);
    /* The secret is kept no longer than it is needed. */
    sql_run(sql, "UPDATE job_documents SET webhook = NULL WHERE job = ?", json_integer_at(row, "serial"));
}

json_t *outbox_next(Store *store, const json_t *under_way, int most_for_url, int most_for_origin, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_row(sql,
                   "WITH busy AS (SELECT id, url, origin FROM outbox WHERE id IN (SELECT value FROM json_each(?1))) "
                   "SELECT id, job, attempts, due_at, url, secret, body FROM outbox "
                   "WHERE url NOT IN (SELECT url FROM busy GROUP BY url HAVING count(*) >= ?2) "
                   "AND origin NOT IN (SELECT origin FROM busy GROUP BY origin HAVING count(*) >= ?3) "
                   "AND id NOT IN (SELECT id FROM busy) ORDER BY due_at LIMIT 1",
                   under_way, most_for_url, most_for_origin);
}

/* Neither waits for the disk: if a power cut undoes one, a receiver hears the same message once more. */
bool outbox_postpone(Store *store, const char *id, double due_at, Error *error) {
    ScopedSql *sql = sql_write_unsynced(store->database, error);
    sql_run(sql, "UPDATE outbox SET attempts = attempts + 1, due_at = ? WHERE id = ?", due_at, id);
    return sql_commit(sql);
}

bool outbox_remove(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_write_unsynced(store->database, error);
    sql_run(sql, "DELETE FROM outbox WHERE id = ?", id);
    store->log_may_hold_secret = true;
    return sql_commit(sql);
}

/* SQLite overwrites a deleted row with zeroes (secure_delete), but the write-ahead log keeps earlier versions of its
 * page, and so does the database's own file until the next checkpoint. */
void outbox_erase_secrets(Store *store) {
    store->log_may_hold_secret = false;
    if (!database_truncate_log(store->database)) store->log_may_hold_secret = true;
}

bool outbox_has_secrets_to_erase(const Store *store) {
    return store->log_may_hold_secret;
}

int64_t outbox_length(Store *store, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_integer(sql, "SELECT count(*) FROM outbox");
}
