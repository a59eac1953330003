/* Reads multipart/form-data (RFC 7578) in pieces of any size, in constant memory.
 *
 * libmicrohttpd's post processor cannot take its place. In 0.9.75 it drops a name or a file name that is not in quotes,
 * which is how .NET's HttpClient sends them, and cuts one short at an escaped quote. It shows its caller no headers
 * from which to mend that. */
#pragma once

#include "engine/base/buffer.h"

#include <nettle/base64.h>

enum { MULTIPART_BOUNDARY_LIMIT = 70, MULTIPART_NAME_SIZE = 256 };

/* Both are valid UTF-8. */
typedef struct {
    char name[MULTIPART_NAME_SIZE];
    char filename[MULTIPART_NAME_SIZE]; /* empty if it has none */
} PartHeader;

/* `write` gets a part's content after any base64 is decoded. Either function may set the reader's error to stop it. */
typedef struct {
    void *context;
    void (*begin)(void *context, const PartHeader *header);
    void (*write)(void *context, const char *bytes, size_t length);
} PartSink;

typedef struct {
    enum { MULTIPART_PREAMBLE, MULTIPART_AFTER_DELIMITER, MULTIPART_HEADERS, MULTIPART_CONTENT, MULTIPART_DONE } state;
    char delimiter[MULTIPART_BOUNDARY_LIMIT + 5];
    Buffer pending; /* input that may be the start of a delimiter or of a part's headers */
    bool is_base64;
    struct base64_decode_ctx base64;
    PartSink sink;
    Error *error;
} Multipart;

bool multipart_is_form(const char *content_type);

/* What does not parse is ERROR_MALFORMED. Call multipart_free whatever happens. */
void multipart_begin(Multipart *reader, const char *content_type, PartSink sink, Error *error);
void multipart_feed(Multipart *reader, const char *bytes, size_t length);
bool multipart_end(const Multipart *reader);
void multipart_free(Multipart *reader);
