#include "service/transfer.h"

#include "api/api.h"

#include <unistd.h>

enum { CONNECT_SECONDS = 30, MOST_REDIRECTS = 10, LEAST_SHOWN_BYTES = 1 << 20 };

/* A terminal gets one line that is redrawn, and a pipe or a log a line for each tenth. */
static int show_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent) {
    Transfer *transfer = context;
    int64_t total = transfer->earlier_bytes + (to_send ? to_send : to_get);
    int64_t done = transfer->earlier_bytes + (to_send ? sent : got);
    bool is_terminal = isatty(STDERR_FILENO);
    if (to_get + to_send == 0 || total < LEAST_SHOWN_BYTES) return 0;
    int64_t step = (is_terminal ? 100 : 10) * done / total;
    if (step <= transfer->shown_step) return 0;
    transfer->shown_step = step;
    fprintf(stderr, "%s: %3d%% of %.0f MB%c", transfer->title, (int)(100 * done / total), (double)total / 1e6,
            is_terminal && done < total ? '\r' : '\n');
    return 0;
}

void transfer_begin(Transfer *transfer, const char *url, const char *token) {
    *transfer = (Transfer){curl.easy_init(), .url = url};
    CURL *handle = transfer->handle;
    curl.easy_setopt(handle, CURLOPT_URL, url);
    curl.easy_setopt(handle, CURLOPT_USERAGENT, "traind/" TRAIND_VERSION);
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->fault);
    curl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl.easy_setopt(handle, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, show_progress);
    curl.easy_setopt(handle, CURLOPT_XFERINFODATA, transfer);
    if (!token || !*token) return;
    curl.easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl.easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, token);
}

void transfer_add_header(Transfer *transfer, const char *line) {
    transfer->headers = curl.slist_append(transfer->headers, line);
}

static size_t append_to_buffer(char *bytes, size_t size, size_t count, void *buffer) {
    buffer_append(buffer, bytes, size * count);
    return size * count;
}

void transfer_keep_reply(Transfer *transfer, Buffer *reply) {
    curl.easy_setopt(transfer->handle, CURLOPT_WRITEFUNCTION, append_to_buffer);
    curl.easy_setopt(transfer->handle, CURLOPT_WRITEDATA, reply);
}

long transfer_status(const Transfer *transfer) {
    long status = 0;
    curl.easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

long transfer_finish(Transfer *transfer, Error *error) {
    curl.easy_setopt(transfer->handle, CURLOPT_HTTPHEADER, transfer->headers);
    curl.easy_setopt(transfer->handle, CURLOPT_NOPROGRESS, (long)!transfer->title);
    CURLcode outcome = curl.easy_perform(transfer->handle);
    long status = outcome == CURLE_OK ? transfer_status(transfer) : 0;
    if (outcome != CURLE_OK)
        error_set(error, ERROR_BUSY, "transfer_failed", "%.400s: %s", transfer->url,
                  *transfer->fault ? transfer->fault : curl.easy_strerror(outcome));
    curl.easy_cleanup(transfer->handle);
    curl.slist_free_all(transfer->headers);
    return status;
}
