/* Scoped bearer tokens. A secret is shown once, when it is made; only its SHA-256 is stored. */
#pragma once

#include "store/store.h"

typedef enum {
    SCOPE_PREDICT = 1 << 0,
    SCOPE_READ = 1 << 1,
    SCOPE_TRAIN = 1 << 2,
    SCOPE_ADMIN = 1 << 3,
    SCOPE_SHARE = 1 << 4, /* only a share's token has it, until the share is revoked */
} Scope;

/* The name of the token in --token-file. No other may have it. */
#define TOKEN_FILE_NAME "--token-file"

enum { TOKEN_NAME_LIMIT = 100 /* bytes */, TOKEN_COUNT_LIMIT = 1000 };

typedef struct {
    Id id;
    char name[TOKEN_NAME_LIMIT + 1];
    unsigned scopes; /* of Scope, as they were given: none implies another here */
} AccessToken;

/* Its id is then the share's. */
bool token_is_of_share(const AccessToken *token);

/* "predict", "read", "train", "admin" or "share". */
const char *scope_name(Scope scope);

/* Returns {id, name, scopes, created_at, token}, where "token" is the secret. `scopes` is an array of scope names. A
 * bad name or scope is ERROR_INVALID, and a token past TOKEN_COUNT_LIMIT is ERROR_CONFLICT. */
json_t *tokens_create(Store *store, const char *name, const json_t *scopes, Error *error);
/* Of {id, name, scopes, created_at}. */
json_t *tokens_list(Store *store, Page page, Error *error);
/* The secret no longer works once this returns. ERROR_NOT_FOUND if there is no such token. */
bool tokens_revoke(Store *store, const char *id, Error *error);

/* False if no token has this secret. It searches memory and never waits for the disk, so any thread may call it. */
bool tokens_find(Store *store, const char *secret, AccessToken *token);
