/* A request's body. A small one stays in memory; a large one, and each part of a form, streams to a file in a
 * scratch folder of the request's own. So does any body past LIMIT_UNBUDGETED_BYTES while the budget is used up. */
#pragma once

#include "api/budget.h"
#include "api/multipart.h"
#include "api/upload_hasher.h"
#include "store/keys.h"

typedef struct {
    Budget buffer_bytes, json_nodes;
} BodyBudgets;

typedef struct {
    Store *store;
    BodyBudgets *budgets;
    const char *content_type; /* may be NULL */
    int64_t limit;            /* in bytes */
    bool is_kept;             /* it may become a dataset or a model, so its file will be hashed and synced */
} BodyOptions;

typedef struct {
    PartHeader header; /* empty for a body that is no form */
    char *path;
    int64_t bytes;
    UploadHasher *hasher; /* only the first large file of a body that is kept has one */
} BodyFile;

typedef struct {
    BodyOptions options;
    Error *error;
    int64_t bytes;
    Buffer memory;   /* all of it, or else what is not yet in the last file */
    BodyFile *files; /* none while it is all in memory */
    int file_count;
    int descriptor; /* of the last file, while that is being written */
    bool is_form;
    Multipart form;
    Sha256 *fingerprint; /* may be NULL */
    char *folder;
    Reservation buffer_bytes, json_nodes;
} Body;

/* With a `fingerprint_prefix`, it also hashes that text and the content, for the Idempotency-Key. A form's boundary is
 * left out, since a client picks a new one when it tries again. The Body must not move, and all its functions report
 * their failures to `error`. */
void body_begin(Body *body, BodyOptions options, const char *fingerprint_prefix, Error *error);
/* Refuses at once a body whose declared length is too much for its limit or for the disk. */
void body_expect(Body *body, int64_t bytes);
void body_feed(Body *body, const char *bytes, size_t length);
/* Sets the key's fingerprint, if there is one. */
void body_end(Body *body, RequestKey *key);
/* Removes the scratch folder too. It may be called twice, and on a zeroed Body. */
void body_free(Body *body);

/* The request's scratch folder, which is made on first use. */
const char *body_folder(Body *body);
/* Moves a body that is in memory to files[0]. */
bool body_to_file(Body *body);

/* body_content.c: reading a body that has arrived. */

/* The whole body, or one of its files, as JSON. A large tree is charged to the budget of nodes, or refused with
 * ERROR_BUSY, so the handler must free it before it returns. */
json_t *body_json(Body *body);
json_t *body_file_json(Body *body, const BodyFile *file);
/* A short text field of a form, as a JSON string. */
json_t *body_file_text(Body *body, const BodyFile *file);
/* Sets the error if the file holds only something like "churn.csv", as curl sends when the @ is forgotten. */
void body_refuse_file_name(Body *body, const BodyFile *file);
