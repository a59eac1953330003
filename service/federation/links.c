/* A message is posted with a random name, and its party holds the request for a second at most. An empty reply means
 * that it is still at work, and the coordinator then asks for that name again, with no body. A party ends a session
 * that nobody asks about, so one that has answered is reminded while the others work. */
#include "service/federation/links.h"

#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/federation/link.h"
#include "store/store.h"

#include <math.h>

/* A worker that dies so often with no step gained will die again. */
enum { MOST_DEATHS = 10, SHORT_CALL_SECONDS = 5 };

static const double REPORT_SECONDS = 0.1, REMINDER_SECONDS = 20, PATIENCE_SECONDS = 5;
static const double FIRST_RETRY_SECONDS = 0.02, LONGEST_RETRY_SECONDS = 2;

typedef struct {
    Link link;
    Id message; /* the name of the last one; empty before the first */
    const char *body;
    size_t length;
    Message *reply; /* NULL unless one is awaited */
    bool has_message, is_calling;
    double due, retry_seconds, down_since;
    Error trouble; /* set while it is down */
    int deaths;
} Peer;

struct Links {
    LinkRequest request;
    const char *path;
    Peer *peers, *end;
    CURLM *transfers;
    json_t *progress;
    int64_t furthest_step;
    double next_report;
};

static void release_links(void *context) {
    Links *links = context;
    curl.multi_cleanup(links->transfers);
    json_decref(links->progress);
}

Links *links_open(LinkRequest request, Arena *arena, Error *error) {
    size_t count = json_array_size(request.parties);
    Links *links = ARENA_NEW(arena, Links);
    *links = (Links){request, arena_format(arena, "/v1/party/%s/%s", request.job, request.session),
                     arena_alloc(arena, count, sizeof(Peer))};
    links->end = links->peers + count;
    if (count == 0) error_set(error, ERROR_INVALID, "no_parties", "the job's links to its parties are gone");
    for (size_t i = 0; i < count && !error_is_set(error); i++) {
        const json_t *party = json_array_get(request.parties, i);
        if (!link_open(&links->peers[i].link, json_text_at(party, "url"), json_text_at(party, "token"), arena, error))
            links_blame(links, (int)i, error);
    }
    if (error_is_set(error)) return NULL;
    links->transfers = curl.multi_init();
    links->progress = json_pack("{s:i, s:i, s:i, s:i, s:n, s:n, s:n}", "fraction", 0, "epoch", 0, "epochs", 0, "step",
                                0, "samples_per_second", "eta_seconds", "loss");
    arena_defer(arena, release_links, links);
    return links;
}

int links_count(const Links *links) {
    return (int)(links->end - links->peers);
}

const char *links_job(const Links *links) {
    return links->request.job;
}

const char *links_url(const Links *links, int party) {
    return links->peers[party].link.url;
}

bool links_blame(const Links *links, int party, Error *error) {
    Error cause = *error;
    *error = (Error){0};
    return error_set(error, cause.kind, cause.code, "the party %.200s: %s", links_url(links, party), cause.detail);
}

json_t *links_read_offer(Links *links, int party, Error *error) {
    Link *link = &links->peers[party].link;
    link_prepare(link, (LinkCall){"GET", "/v1/party", .seconds = SHORT_CALL_SECONDS});
    link_outcome(link, curl.easy_perform(link->handle), error);
    json_t *offer = error_is_set(error) ? NULL : json_parse(buffer_text(&link->reply), link->reply.length, &(Error){0});
    if (json_is_array(json_object_get(offer, "modes")) && json_is_array(json_object_get(offer, "columns")))
        return offer;
    json_decref(offer);
    message_refuse(error, "it is not the offer of a share");
    links_blame(links, party, error);
    return NULL;
}

void links_end(Links *links) {
    for (Peer *peer = links->peers; peer < links->end; peer++) {
        if (!*peer->message.text || error_is_set(&peer->trouble)) continue;
        link_prepare(&peer->link, (LinkCall){"DELETE", links->path, .seconds = SHORT_CALL_SECONDS});
        curl.easy_perform(peer->link.handle);
    }
}

static json_t *describe_peer(const Peer *peer) {
    const char *state = peer->reply ? "working" : "ready";
    bool is_down = error_is_set(&peer->trouble);
    return json_pack("{s:s, s:s, s:s*}", "url", peer->link.url, "state", is_down ? "down" : state, "detail",
                     is_down ? peer->trouble.detail : NULL);
}

static void report_if_due(Links *links) {
    const JobObserver *observer = links->request.observer;
    if (!observer || clock_seconds() < links->next_report) return;
    links->next_report = clock_seconds() + REPORT_SECONDS;
    json_t *parties = json_array(), *progress = json_copy(links->progress);
    for (const Peer *peer = links->peers; peer < links->end; peer++)
        json_array_append_new(parties, describe_peer(peer));
    json_object_set_new(progress, "parties", parties);
    json_auto_t *event = json_pack("{s:s, s:o}", "event", "progress", "progress", progress);
    observer->report(observer->context, event);
}

void links_report_progress(Links *links, json_t *progress) {
    json_decref(links->progress);
    links->progress = progress;
    for (Peer *peer = links->peers; json_integer_at(progress, "step") > links->furthest_step && peer < links->end;
         peer++)
        peer->deaths = 0;
    links->furthest_step = size_max(links->furthest_step, json_integer_at(progress, "step"));
    if (json_number_at(progress, "fraction") >= 1) links->next_report = 0;
    report_if_due(links);
}

static void begin_call(const Links *links, Peer *peer) {
    char query[sizeof peer->message.text + 32];
    snprintf(query, sizeof query, "message=%s%s", peer->message.text, peer->reply ? "" : "&is_answered=true");
    bool sends = peer->reply && !peer->has_message;
    link_prepare(&peer->link,
                 (LinkCall){"POST", links->path, query, sends ? peer->body : NULL, sends ? peer->length : 0});
    curl.easy_setopt(peer->link.handle, CURLOPT_PRIVATE, peer);
    curl.multi_add_handle(links->transfers, peer->link.handle);
    peer->is_calling = true;
}

static void end_call(const Links *links, Peer *peer) {
    if (peer->is_calling) curl.multi_remove_handle(links->transfers, peer->link.handle);
    peer->is_calling = false;
}

static bool take_reply(Peer *peer, Arena *arena, Error *error) {
    Buffer bytes = peer->link.reply;
    Message *reply = peer->reply;
    peer->link.reply = (Buffer){0};
    peer->reply = NULL;
    peer->due = clock_seconds() + REMINDER_SECONDS;
    arena_defer(arena, free, bytes.bytes);
    return message_parse(reply, bytes.bytes, bytes.length, arena, error);
}

static void retry_later(Peer *peer) {
    peer->retry_seconds = fmin(2 * peer->retry_seconds + FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS);
    peer->due = clock_seconds() + peer->retry_seconds;
}

static bool take_outcome(const Links *links, Peer *peer, CURLcode code, Arena *arena, Error *error) {
    Error cause = {0};
    LinkOutcome outcome = link_outcome(&peer->link, code, &cause);
    if (!error_is_set(&peer->trouble)) peer->down_since = clock_seconds();
    peer->trouble = outcome == LINK_DOWN ? cause : (Error){0};
    peer->deaths += outcome == LINK_DIED;
    bool is_out_of_patience =
        outcome == LINK_DOWN && !links->request.observer && clock_seconds() - peer->down_since >= PATIENCE_SECONDS;
    if (outcome == LINK_REFUSED || peer->deaths >= MOST_DEATHS || is_out_of_patience) {
        *error = cause;
        return false;
    }
    if (!peer->reply) {
        peer->due = clock_seconds() + REMINDER_SECONDS;
        return true;
    }
    if (outcome == LINK_ANSWERED) return take_reply(peer, arena, error);
    if (outcome != LINK_DOWN) peer->has_message = outcome == LINK_WORKING;
    if (outcome == LINK_WORKING) peer->retry_seconds = 0;
    retry_later(peer);
    return true;
}

static bool take_outcomes(Links *links, Arena *arena, Error *error) {
    int count;
    curl.multi_perform(links->transfers, &count);
    for (const CURLMsg *done; (done = curl.multi_info_read(links->transfers, &count));) {
        Peer *peer;
        CURLcode code = done->data.result;
        curl.easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &peer);
        end_call(links, peer);
        if (!take_outcome(links, peer, code, arena, error))
            return links_blame(links, (int)(peer - links->peers), error);
    }
    return true;
}

/* Returns the seconds until the next one is. */
static double begin_due_calls(Links *links) {
    double pause = REPORT_SECONDS, now = clock_seconds();
    for (Peer *peer = links->peers; peer < links->end; peer++) {
        if (peer->is_calling || !*peer->message.text) continue;
        if (peer->due <= now)
            begin_call(links, peer);
        else
            pause = fmin(pause, peer->due - now);
    }
    return pause;
}

static bool awaits_reply(const Links *links) {
    for (const Peer *peer = links->peers; peer < links->end; peer++)
        if (peer->reply) return true;
    return false;
}

/* A short exchange is let finish, so that a mode can tell its parties of the suspension. */
static bool may_wait(Links *links, double began, Error *error) {
    const JobObserver *observer = links->request.observer;
    report_if_due(links);
    if (!observer || clock_seconds() - began < 1 ||
        observer->command(observer->context, json_integer_at(links->progress, "epoch") - 1) != JOB_SUSPEND)
        return true;
    return error_set(error, ERROR_CONFLICT, LINKS_SUSPENDED, "the job was suspended");
}

static bool address_message(Peer *peer, const Message *message, Arena *arena, Error *error) {
    MessageHead head = message_head(message->fields, arena);
    char *body = arena_try_alloc(arena, (int64_t)(head.length + message->length), 1, error);
    if (!body) return false;
    memcpy(body, head.bytes, head.length);
    if (message->length) memcpy(body + head.length, message->payload, message->length);
    peer->body = body;
    peer->length = head.length + message->length;
    return true;
}

static bool address_messages(Links *links, const Message *messages, Message *replies, Arena *arena, Error *error) {
    for (int i = 0; i < links_count(links); i++) {
        Peer *peer = &links->peers[i];
        if (!messages[i].fields) continue;
        if (i > 0 && memcmp(&messages[i], &messages[i - 1], sizeof *messages) == 0) {
            peer->body = peer[-1].body;
            peer->length = peer[-1].length;
        } else if (!address_message(peer, &messages[i], arena, error)) {
            return false;
        }
        peer->message = id_create("");
        peer->reply = &replies[i];
        peer->has_message = false;
        peer->due = peer->retry_seconds = 0;
    }
    return true;
}

bool links_exchange(Links *links, const Message *messages, Message *replies, Arena *arena, Error *error) {
    SCOPED_ARENA bodies = {0};
    bool goes_on = address_messages(links, messages, replies, &bodies, error);
    for (double began = clock_seconds(); goes_on && awaits_reply(links);) {
        curl.multi_poll(links->transfers, NULL, 0, (int)ceil(1000 * begin_due_calls(links)), NULL);
        goes_on = take_outcomes(links, arena, error) && (!awaits_reply(links) || may_wait(links, began, error));
    }
    for (Peer *peer = links->peers; peer < links->end; peer++) {
        end_call(links, peer);
        if (peer->reply) peer->due = clock_seconds() + REMINDER_SECONDS;
        peer->reply = NULL;
    }
    return goes_on;
}

bool links_broadcast(Links *links, Message message, Message *replies, Arena *arena, Error *error) {
    SCOPED Message *messages = memory_alloc((size_t)links_count(links), sizeof *messages);
    for (int i = 0; i < links_count(links); i++)
        messages[i] = message;
    return links_exchange(links, messages, replies, arena, error);
}

bool links_send(Links *links, int party, Message message, Message *reply, Arena *arena, Error *error) {
    SCOPED Message *messages = memory_alloc((size_t)links_count(links), sizeof *messages);
    SCOPED Message *replies = memory_alloc((size_t)links_count(links), sizeof *replies);
    messages[party] = message;
    bool is_answered = links_exchange(links, messages, replies, arena, error);
    *reply = replies[party];
    return is_answered;
}
