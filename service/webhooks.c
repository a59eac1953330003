#include "service/webhooks.h"

#include "api/api.h"
#include "api/log.h"
#include "api/telemetry.h"
#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/allowed_hosts.h"
#include "service/signature.h"
#include "store/outbox.h"

#include <gnutls/crypto.h>
#include <math.h>
#include <pthread.h>

/* Deliveries at once. A receiver that hangs can use up only its own share, and once half of all are in use, the rest
 * are kept for hosts that have none. */
enum { MOST_AT_ONCE = 128, MOST_FOR_ORIGIN = 32, MOST_FOR_URL = 8 };
enum { TIMEOUT_SECONDS = 15, GONE = 410 };

static const double LONGEST_RETRY_AFTER = 86400, JITTER = 0.2, ERASING_SECONDS = 1, IDLE_SECONDS = 60;

/* After the first failure, the second, and so on: about three days in all. */
static const double RETRY_SECONDS[] = {1, 5, 30, 300, 1800, 7200, 18000, 36000, 50400, 72000, 86400};

typedef struct {
    json_t *message; /* NULL while this one is free */
    CURL *transfer;
    CURLU *url;
    struct curl_slist *headers;
} Delivery;

struct Webhooks {
    Store *store;
    AllowedHosts allowed;
    CURLM *transfers; /* NULL with no allowed host */
    pthread_t thread;
    _Atomic bool is_stopping;
    Delivery deliveries[MOST_AT_ONCE];
    double paused_until; /* by time_now() */
    double erase_at;     /* by clock_seconds() */
};

static double time_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool webhooks_check_url(const Webhooks *webhooks, const char *url, Error *error) {
    if (!webhooks->transfers)
        return error_set(error, ERROR_INVALID, "host_not_allowed",
                         "this service sends no webhooks: start it with --webhook-allow HOST");
    curl.url_cleanup(allowed_hosts_parse_url(webhooks->allowed, url, error));
    return !error_is_set(error);
}

static void clear_delivery(Webhooks *webhooks, Delivery *delivery) {
    if (delivery->transfer) curl.multi_remove_handle(webhooks->transfers, delivery->transfer);
    curl.easy_cleanup(delivery->transfer);
    curl.url_cleanup(delivery->url);
    curl.slist_free_all(delivery->headers);
    json_decref(delivery->message);
    *delivery = (Delivery){0};
}

/* The jitter keeps messages that failed together from all coming back together. */
static double seconds_until_retry(const Delivery *delivery, size_t attempts) {
    curl_off_t retry_after = 0;
    if (delivery->transfer) curl.easy_getinfo(delivery->transfer, CURLINFO_RETRY_AFTER, &retry_after);
    double seconds = fmax(RETRY_SECONDS[attempts], fmin((double)retry_after, LONGEST_RETRY_AFTER));
    uint32_t random = 0;
    gnutls_rnd(GNUTLS_RND_NONCE, &random, sizeof random);
    return seconds * (1 + JITTER * random / UINT32_MAX);
}

/* `status` is 0 if there was no answer, and `fault` then says why. A URL may hold a secret, so none is logged. */
static void end_delivery(Webhooks *webhooks, Delivery *delivery, long status, const char *fault) {
    const char *id = json_text_at(delivery->message, "id");
    size_t attempts = (size_t)json_integer_at(delivery->message, "attempts");
    bool is_taken = status / 100 == 2, is_last = is_taken || status == GONE || attempts >= COUNT_OF(RETRY_SECONDS);
    telemetry_count(is_taken ? COUNTER_WEBHOOKS_DELIVERED : COUNTER_WEBHOOK_FAILURES);
    if (is_last && !is_taken) telemetry_count(COUNTER_WEBHOOKS_ABANDONED);
    const char *failure = is_last ? "webhook_abandoned" : "webhook_failed";
    log_event(is_taken ? LOG_INFO : LOG_WARNING, is_taken ? "webhook_delivered" : failure, "{s:s, s:s, s:i, s:i, s:s*}",
              "job", json_text_at(delivery->message, "job"), "webhook_id", id, "attempt", (int)attempts + 1, "status",
              (int)status, "detail", fault);
    Error error = {0};
    if (is_last)
        outbox_remove(webhooks->store, id, &error);
    else
        outbox_postpone(webhooks->store, id, time_now() + seconds_until_retry(delivery, attempts), &error);
    if (error_is_set(&error)) { /* it is still due, and the receiver must not be flooded */
        log_error("webhook_not_recorded", json_text_at(delivery->message, "job"), &error);
        webhooks->paused_until = time_now() + 5;
    }
    clear_delivery(webhooks, delivery);
}

static void add_header(Delivery *delivery, const char *name, const char *value) {
    char line[160];
    snprintf(line, sizeof line, "%s: %s", name, value);
    struct curl_slist *longer = curl.slist_append(delivery->headers, line);
    if (longer) delivery->headers = longer;
}

static size_t discard_reply(const char *bytes, size_t size, size_t count, void *context) {
    (void)bytes, (void)context;
    return size * count;
}

static void begin_delivery(Webhooks *webhooks, Delivery *delivery) {
    const json_t *message = delivery->message;
    const char *id = json_text_at(message, "id"), *body = json_text_at(message, "body"),
               *secret = json_text_at(message, "secret");
    Error refusal = {0};
    delivery->url = allowed_hosts_parse_url(webhooks->allowed, json_text_at(message, "url"),
                                            &refusal); /* the allowed hosts may have changed */
    CURL *transfer = delivery->transfer = delivery->url ? curl.easy_init() : NULL;
    if (!transfer) {
        end_delivery(webhooks, delivery, 0, refusal.detail);
        return;
    }
    time_t now = time(NULL);
    add_header(delivery, "Content-Type", "application/json");
    add_header(delivery, "Expect", "");
    add_header(delivery, "webhook-id", id);
    add_header(delivery, "webhook-timestamp", text_from_double((double)now).text);
    if (secret) add_header(delivery, "webhook-signature", signature_make(secret, id, now, body).text);
    curl.easy_setopt(transfer, CURLOPT_CURLU, delivery->url);
    curl.easy_setopt(transfer, CURLOPT_HTTPHEADER, delivery->headers);
    curl.easy_setopt(transfer, CURLOPT_POSTFIELDS, body);
    curl.easy_setopt(transfer, CURLOPT_USERAGENT, "traind/" TRAIND_VERSION);
    curl.easy_setopt(transfer, CURLOPT_FOLLOWLOCATION, 0L);
    curl.easy_setopt(transfer, CURLOPT_PROXY, "");
    curl.easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(transfer, CURLOPT_TIMEOUT, (long)TIMEOUT_SECONDS);
    curl.easy_setopt(transfer, CURLOPT_WRITEFUNCTION, discard_reply);
    curl.easy_setopt(transfer, CURLOPT_PRIVATE, delivery);
    curl.multi_add_handle(webhooks->transfers, transfer);
}

/* Begins a delivery, if one is due. Returns the seconds until it should be called again. */
static double begin_next(Webhooks *webhooks) {
    double now = time_now();
    if (now < webhooks->paused_until) return webhooks->paused_until - now;
    Delivery *unused = NULL;
    json_auto_t *under_way = json_array();
    for (Delivery *delivery = webhooks->deliveries; delivery < webhooks->deliveries + MOST_AT_ONCE; delivery++) {
        if (!delivery->message) unused = delivery;
        json_array_append(under_way, json_object_get(delivery->message, "id"));
    }
    if (!unused) return IDLE_SECONDS;
    int most_for_origin = json_array_size(under_way) < MOST_AT_ONCE / 2 ? MOST_FOR_ORIGIN : 1;
    Error error = {0};
    json_auto_t *message = outbox_next(webhooks->store, under_way, MOST_FOR_URL, most_for_origin, &error);
    if (!message) return error_is_set(&error) ? 1 : IDLE_SECONDS;
    if (json_number_at(message, "due_at") > now) return fmin(json_number_at(message, "due_at") - now, IDLE_SECONDS);
    unused->message = json_incref(message);
    begin_delivery(webhooks, unused);
    return 0;
}

/* Erasing syncs the database, so a burst of deliveries shares it. Returns the seconds until it should be called again.
 */
static double erase_secrets(Webhooks *webhooks) {
    if (clock_seconds() < webhooks->erase_at) return webhooks->erase_at - clock_seconds();
    if (!outbox_has_secrets_to_erase(webhooks->store)) return IDLE_SECONDS;
    outbox_erase_secrets(webhooks->store);
    webhooks->erase_at = clock_seconds() + ERASING_SECONDS;
    return ERASING_SECONDS;
}

static void end_those_done(Webhooks *webhooks) {
    int count;
    curl.multi_perform(webhooks->transfers, &count);
    for (const CURLMsg *done; (done = curl.multi_info_read(webhooks->transfers, &count));) {
        Delivery *delivery;
        long status = 0;
        curl.easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &delivery);
        curl.easy_getinfo(done->easy_handle, CURLINFO_RESPONSE_CODE, &status);
        end_delivery(webhooks, delivery, status, done->data.result ? curl.easy_strerror(done->data.result) : NULL);
    }
}

static void *deliver(void *context) {
    Webhooks *webhooks = context;
    while (!webhooks->is_stopping) {
        double pause = fmin(begin_next(webhooks), erase_secrets(webhooks));
        curl.multi_poll(webhooks->transfers, NULL, 0, (int)ceil(1000 * pause), NULL);
        end_those_done(webhooks);
    }
    for (int i = 0; i < MOST_AT_ONCE; i++)
        clear_delivery(webhooks, &webhooks->deliveries[i]);
    return NULL;
}

static void on_job_change(void *context, const char *job, JobChange change) {
    (void)job;
    const Webhooks *webhooks = context;
    if (change == JOB_CHANGE_ENDED) curl.multi_wakeup(webhooks->transfers);
}

Webhooks *webhooks_create(Store *store, const json_t *allowed, Error *error) {
    AllowedHosts hosts = {"--webhook-allow", allowed};
    if (allowed && !(allowed_hosts_check(hosts, error) && libcurl_load(error))) return NULL;
    Webhooks *webhooks = memory_alloc(1, sizeof *webhooks);
    *webhooks = (Webhooks){store, hosts, .transfers = allowed ? curl.multi_init() : NULL};
    if (webhooks->transfers) store_listen(store, on_job_change, webhooks);
    return webhooks;
}

void webhooks_start(Webhooks *webhooks) {
    if (webhooks->transfers && pthread_create(&webhooks->thread, NULL, deliver, webhooks) != 0) abort();
}

void webhooks_stop(Webhooks *webhooks) {
    if (!webhooks->transfers) return;
    webhooks->is_stopping = true;
    curl.multi_wakeup(webhooks->transfers);
    pthread_join(webhooks->thread, NULL);
}

void webhooks_free(Webhooks *webhooks) {
    if (webhooks && webhooks->transfers) curl.multi_cleanup(webhooks->transfers);
    free(webhooks);
}
