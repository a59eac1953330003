/* One HTTP request of the command line's, which waits for its end. Call libcurl_load first. */
#pragma once

#include "engine/base/buffer.h"
#include "service/libcurl.h"

typedef struct {
    CURL *handle;
    struct curl_slist *headers;
    const char *url;
    char fault[CURL_ERROR_SIZE];
    /* For showing progress: */
    const char *title; /* NULL for none */
    int64_t earlier_bytes, shown_step;
} Transfer;

/* `token` may be NULL. It is not sent on to another host. The transfer must not move. */
void transfer_begin(Transfer *transfer, const char *url, const char *token);
void transfer_add_header(Transfer *transfer, const char *line);
/* Has the reply's body go to this buffer. */
void transfer_keep_reply(Transfer *transfer, Buffer *reply);
/* Of the last reply so far; 0 if there is none. */
long transfer_status(const Transfer *transfer);
/* Runs and frees it, and returns the reply's status; 0, with an error, if no whole reply came. */
long transfer_finish(Transfer *transfer, Error *error);
