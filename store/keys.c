#include "engine/base/json.h"
#include "engine/base/text.h"
#include "store/internal.h"

Id keys_find(Store *store, const RequestKey *key, Error *error) {
    if (!key->text) return (Id){""};
    ScopedSql *sql = sql_read(store->database, error);
    json_auto_t *row = sql_row(sql, "SELECT fingerprint, resource FROM request_keys WHERE key = ?", key->text);
    if (!row || text_equals(json_text_at(row, "fingerprint"), key->fingerprint))
        return id_from_text(json_text_at(row, "resource"));
    error_set(error, ERROR_INVALID, "idempotency_key_reused",
              "this Idempotency-Key came with another request before: a new request needs a new key");
    return (Id){""};
}

bool keys_take(Sql *sql, const RequestKey *key, const char *resource) {
    if (!key || !key->text) return true;
    if (sql_run(sql, "INSERT OR IGNORE INTO request_keys VALUES (?, ?, ?, " SQL_NOW ")", key->text, key->fingerprint,
                resource))
        return true;
    return error_set(sql_error(sql), ERROR_CONFLICT, "idempotency_key_taken", "another request took this key first");
}
