/* A request's body. A small one stays in memory; a large one, and each part of a form, streams to a file in a
 * scratch folder of the request's own. */
#pragma once

#include "api/follower.h"
#include "api/multipart.h"
#include "store/keys.h"

typedef struct {
    PartHeader header; /* empty for a body that is no form */
    char *path;
    int64_t bytes;
    Follower *follower; /* only the first large file of a body that is kept has one */
} BodyFile;

typedef struct {
    Store *store;
    Error *error;
    int64_t bytes, limit;
    bool is_kept;    /* its files will be hashed and synced; to be set after body_begin() */
    Buffer memory;   /* all of it, or else what is not yet in the last file */
    BodyFile *files; /* none while it is all in memory */
    int file_count;
    int descriptor; /* of the last file, while that is being written */
    bool is_form;
    Multipart form;
    Sha256 *hash; /* for the fingerprint; may be NULL */
    char *folder;
} Body;

/* With `purpose`, it also makes a fingerprint of that text and the content. A form's boundary is no part of it, since
 * a client picks a new one when it tries again. The Body must not move, and all its faults go to `error`. */
void body_begin(Body *body, Store *store, const char *content_type, int64_t limit, const char *purpose, Error *error);
/* Refuses at once a body that says it will be too long for its limit or for the disk. */
void body_expect(Body *body, int64_t bytes);
void body_feed(Body *body, const char *bytes, size_t length);
void body_end(Body *body, RequestKey *key);
/* Removes the scratch folder too. It may be called twice, and on a zeroed Body. */
void body_free(Body *body);

/* The request's scratch folder, which is made on first use. */
const char *body_folder(Body *body);
/* Moves a body that is in memory to files[0]. */
bool body_to_file(Body *body);
/* Sets the error if the file holds only something like "churn.csv". */
void body_refuse_file_name(Body *body, const BodyFile *file);

/* The whole body, or one of its files, as JSON within the limits. */
json_t *body_json(Body *body);
json_t *body_file_json(Body *body, const BodyFile *file);
/* A short text field of a form, as a JSON string. */
json_t *body_file_text(Body *body, const BodyFile *file);

/* json_parse, with the limit on nesting. */
json_t *body_parse_json(const char *text, size_t length, Error *error);
