#include "store/tokens.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/sha256.h"
#include "engine/base/text.h"
#include "store/internal.h"

#define TOKEN_COLUMNS "id, name, scopes, created_at"

/* In the order of Scope's bits. */
static const char *const SCOPE_NAMES[] = {"predict", "read", "train", "admin", "share"};

struct TokenEntry {
    char hash[SHA256_TEXT_SIZE];
    AccessToken token;
};

const char *scope_name(Scope scope) {
    return SCOPE_NAMES[__builtin_ctz(scope)];
}

/* 0 unless the array is all scope names. */
static unsigned scopes_from_json(const json_t *names) {
    unsigned scopes = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        size_t bit = 0;
        while (bit < COUNT_OF(SCOPE_NAMES) &&
               !text_equals(json_string_value(json_array_get(names, i)), SCOPE_NAMES[bit]))
            bit++;
        if (bit == COUNT_OF(SCOPE_NAMES)) return 0;
        scopes |= 1U << bit;
    }
    return scopes;
}

static json_t *scopes_to_json(unsigned scopes) {
    json_t *names = json_array();
    for (size_t bit = 0; bit < COUNT_OF(SCOPE_NAMES); bit++)
        if (scopes & 1U << bit) json_array_append_new(names, json_string(SCOPE_NAMES[bit]));
    return names;
}

/* A secret is 160 random bits, which no one can guess, so its hash needs no salt and need not be slow. */
static void hash_secret(const char *secret, char hash[SHA256_TEXT_SIZE]) {
    Sha256 *sha256 = sha256_create();
    sha256_add(sha256, secret, strlen(secret));
    sha256_finish(sha256, hash);
    sha256_free(sha256);
}

TokenSecret token_secret_create(void) {
    TokenSecret secret = {id_create(id_create("traind_").text)};
    hash_secret(secret.text.text, secret.hash);
    return secret;
}

bool token_is_of_share(const AccessToken *token) {
    return text_starts_with(token->id.text, "share_");
}

/* An entry starts with its hash. */
static int compare_hashes(const void *left, const void *right) {
    return strcmp(left, right);
}

/* A revoked share's token stays known, so that even a service with no token file refuses it. */
bool tokens_commit(Store *store, Sql *sql) {
    json_auto_t *rows = sql_rows(sql, "SELECT hash, id, name, scopes FROM tokens");
    json_auto_t *of_shares = sql_rows(sql, "SELECT hash, id, coalesce(name, id) AS name, revoked_at FROM shares");
    for (size_t i = 0; i < json_array_size(of_shares); i++) {
        json_t *row = json_array_get(of_shares, i);
        json_object_set_new(row, "scopes", scopes_to_json(json_text_at(row, "revoked_at") ? 0 : SCOPE_SHARE));
        json_array_append(rows, row);
    }
    if (!sql_commit(sql)) return false;
    size_t count = json_array_size(rows);
    TokenEntry *entries = memory_alloc(count + 1, sizeof *entries);
    for (size_t i = 0; i < count; i++) {
        const json_t *row = json_array_get(rows, i);
        AccessToken *token = &entries[i].token;
        snprintf(entries[i].hash, sizeof entries[i].hash, "%s", json_text_at(row, "hash"));
        snprintf(token->name, sizeof token->name, "%s", json_text_at(row, "name"));
        token->id = id_from_text(json_text_at(row, "id"));
        token->scopes = scopes_from_json(json_object_get(row, "scopes"));
    }
    qsort(entries, count, sizeof *entries, compare_hashes);
    TokenIndex *index = &store->tokens;
    pthread_mutex_lock(&index->mutex);
    free(index->entries);
    index->entries = entries;
    index->count = count;
    pthread_mutex_unlock(&index->mutex);
    return true;
}

json_t *tokens_create(Store *store, const char *name, const json_t *scopes, Error *error) {
    unsigned granted = scopes_from_json(scopes);
    if (!name || !*name || strlen(name) > TOKEN_NAME_LIMIT)
        error_set(error, ERROR_INVALID, "invalid_token", "a token's \"name\" is a text of 1 to %d bytes",
                  TOKEN_NAME_LIMIT);
    if (text_equals(name, TOKEN_FILE_NAME))
        error_set(error, ERROR_INVALID, "invalid_token",
                  "the log calls the token file's token \"" TOKEN_FILE_NAME "\": choose another \"name\"");
    if (!granted || granted & SCOPE_SHARE)
        error_set(error, ERROR_INVALID, "invalid_token",
                  "a token's \"scopes\" lists one or more of predict, read, train and admin");
    if (error_is_set(error)) return NULL;

    Id id = id_create("token_");
    TokenSecret secret = token_secret_create();
    json_auto_t *names = scopes_to_json(granted);
    ScopedSql *sql = sql_write(store->database, error);
    if (sql_integer(sql, "SELECT count(*) FROM tokens") >= TOKEN_COUNT_LIMIT)
        error_set(error, ERROR_CONFLICT, "too_many_tokens", "there are %d tokens, which is the limit: revoke one",
                  TOKEN_COUNT_LIMIT);
    sql_run(sql, "INSERT INTO tokens (id, name, scopes, hash, created_at) VALUES (?, ?, ?, ?, " SQL_NOW ")", id.text,
            name, names, secret.hash);
    json_auto_t *token = sql_row(sql, "SELECT " TOKEN_COLUMNS " FROM tokens WHERE id = ?", id.text);
    if (!tokens_commit(store, sql)) return NULL;
    json_object_set_new(token, "token", json_string(secret.text.text));
    return json_incref(token);
}

json_t *tokens_list(Store *store, Page page, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_page(sql, page.limit,
                    "SELECT serial AS cursor, " TOKEN_COLUMNS " FROM tokens WHERE serial < ? ORDER BY serial DESC",
                    page.after);
}

bool tokens_revoke(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    if (sql_run(sql, "DELETE FROM tokens WHERE id = ?", id)) return tokens_commit(store, sql);
    return error_set(error, ERROR_NOT_FOUND, "token_not_found", "there is no token \"%.100s\"", id);
}

/* The search's time depends only on hashes, and those tell nothing about a secret. */
bool tokens_find(Store *store, const char *secret, AccessToken *token) {
    char hash[SHA256_TEXT_SIZE];
    hash_secret(secret, hash);
    TokenIndex *index = &store->tokens;
    pthread_mutex_lock(&index->mutex);
    const TokenEntry *entry = bsearch(hash, index->entries, index->count, sizeof *entry, compare_hashes);
    if (entry) *token = entry->token;
    pthread_mutex_unlock(&index->mutex);
    return entry != NULL;
}
