#include "service/federation/sessions.h"

#include "api/log.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/child.h"
#include "service/federation/links.h"
#include "service/timeout.h"
#include "store/shares.h"

#include <pthread.h>
#include <unistd.h>

enum { ABANDONED_FOLDER_SECONDS = 7 * 86400 };

/* A request waits no longer for its reply, so that it holds up neither a thread nor a shutdown. */
static const double WAIT_SECONDS = 1;

/* It is free while it has no share. Only the thread that has taken it touches more than the first two lines. */
typedef struct {
    Id share, job, name;
    bool is_taken;
    double asked_at;
    Child child;
    Id message; /* the latest */
    Path message_file, reply_file;
    Timeout work;
    json_t *reply; /* the event; NULL until the message is answered */
} Session;

struct Sessions {
    Store *store;
    ApiSettings settings;
    pthread_mutex_t mutex;
    pthread_cond_t has_changed;
    pthread_t watcher;
    bool has_watcher, is_closing;
    Session *items, *end;
};

Sessions *sessions_create(Store *store, const ApiSettings *settings) {
    Sessions *sessions = memory_alloc(1, sizeof *sessions);
    *sessions = (Sessions){store, *settings, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                           .items = memory_alloc((size_t)settings->max_party_sessions, sizeof(Session))};
    sessions->end = sessions->items + settings->max_party_sessions;
    return sessions;
}

static void forget_message(Session *session) {
    if (!*session->message.text) return;
    unlink(session->message_file.text);
    unlink(session->reply_file.text);
    json_decrefp(&session->reply);
    session->message = (Id){0};
}

static void end_process(Session *session) {
    child_free(&session->child);
    forget_message(session);
}

/* With the mutex, for one that is not taken. */
static void clear(Session *session) {
    end_process(session);
    session->share = (Id){0};
}

/* A cancelled job's coordinator says nothing more, so its silence is what ends its work here. */
static void *end_silent_sessions(void *context) {
    Sessions *sessions = context;
    pthread_mutex_lock(&sessions->mutex);
    while (!sessions->is_closing) {
        for (Session *session = sessions->items; session < sessions->end; session++)
            if (*session->share.text && !session->is_taken &&
                clock_seconds() - session->asked_at > SESSION_IDLE_SECONDS)
                clear(session);
        pthread_cond_timedwait(&sessions->has_changed, &sessions->mutex, &(struct timespec){time(NULL) + 5});
    }
    pthread_mutex_unlock(&sessions->mutex);
    return NULL;
}

void sessions_free(Sessions *sessions) {
    if (!sessions) return;
    pthread_mutex_lock(&sessions->mutex);
    sessions->is_closing = true;
    pthread_cond_broadcast(&sessions->has_changed);
    pthread_mutex_unlock(&sessions->mutex);
    if (sessions->has_watcher) pthread_join(sessions->watcher, NULL);
    for (Session *session = sessions->items; session < sessions->end; session++)
        clear(session);
    free(sessions->items);
    free(sessions);
}

static bool has_name(const Session *session, SessionName name) {
    return text_equals(session->share.text, name.share) && (!name.job || text_equals(session->job.text, name.job)) &&
           (!name.session || text_equals(session->name.text, name.session));
}

/* With the mutex. It waits until the session is not taken. NULL if there is none. */
static Session *find(Sessions *sessions, SessionName name) {
    for (Session *session = sessions->items; session < sessions->end;) {
        if (!has_name(session, name)) {
            session++;
            continue;
        }
        if (!session->is_taken) return session;
        pthread_cond_wait(&sessions->has_changed, &sessions->mutex);
        session = sessions->items;
    }
    return NULL;
}

/* One share gets half of the sessions, so that its coordinator cannot shut the others out. */
static bool share_has_room(const Sessions *sessions, const char *share, Error *error) {
    int64_t count = 0, most = (sessions->settings.max_party_sessions + 1) / 2;
    for (const Session *session = sessions->items; session < sessions->end; session++)
        count += text_equals(session->share.text, share);
    return count < most ||
           error_set(error, ERROR_BUSY, "too_many_sessions",
                     "its share is in %lld session(s), which is its limit (half of --max-party-sessions)",
                     (long long)most);
}

static Session *add(Sessions *sessions, SessionName name, Error *error) {
    if (!share_has_room(sessions, name.share, error)) return NULL;
    Session *session = find(sessions, (SessionName){""});
    if (!session) {
        error_set(error, ERROR_BUSY, "too_many_sessions",
                  "it is in %lld sessions, which is its limit (--max-party-sessions)",
                  (long long)sessions->settings.max_party_sessions);
        return NULL;
    }
    *session = (Session){id_from_text(name.share), id_from_text(name.job), id_from_text(name.session)};
    if (!sessions->has_watcher && pthread_create(&sessions->watcher, NULL, end_silent_sessions, sessions) != 0) abort();
    sessions->has_watcher = true;
    return session;
}

static bool refuse_unknown(Error *error) {
    return error_set(error, ERROR_CONFLICT, "unknown_message", "this service does not have that message: send it");
}

static Session *take(Sessions *sessions, const PartyDelivery *delivery, Error *error) {
    pthread_mutex_lock(&sessions->mutex);
    Session *session = find(sessions, delivery->name);
    if (!session && delivery->file) session = add(sessions, delivery->name, error);
    if (session) session->is_taken = true;
    pthread_mutex_unlock(&sessions->mutex);
    if (!session) refuse_unknown(error);
    return session;
}

static void release(Sessions *sessions, Session *session) {
    pthread_mutex_lock(&sessions->mutex);
    session->asked_at = clock_seconds();
    session->is_taken = false;
    if (!session->child.pid) clear(session);
    pthread_cond_broadcast(&sessions->has_changed);
    pthread_mutex_unlock(&sessions->mutex);
}

static bool start_process(const Sessions *sessions, Session *session, Error *error) {
    Store *store = sessions->store;
    const char *job = session->job.text;
    json_auto_t *task = shares_begin_session(store, session->share.text, job, error);
    if (!task) return false;
    Path folder = store_share_folder(store, session->share.text, job);
    Path dataset = store_dataset_folder(store, json_text_at(json_object_get(task, "share"), "dataset"));
    if (text_equals(session->name.text, TRAINING_SESSION) && !folder_create(folder.text, error)) return false;
    json_object_update_new(task, json_pack("{s:s, s:b, s:s, s:s, s:s, s:I, s:I}", "kind", "party", "asks", true, "job",
                                           job, "folder", folder.text, "dataset_folder", dataset.text, "threads",
                                           (json_int_t)sessions->settings.job_threads, "memory_limit",
                                           (json_int_t)sessions->settings.job_memory_bytes));
    return child_start(&session->child, store, task, job, NULL, error);
}

/* A new message that overtakes an unanswered one comes from a coordinator that has started again. */
static bool hand_over(const Sessions *sessions, Session *session, const PartyDelivery *delivery, Error *error) {
    if (!session->reply) end_process(session);
    forget_message(session);
    if (!session->child.pid && !start_process(sessions, session, error)) return false;
    Path scratch = store_scratch_folder(sessions->store);
    session->message = id_from_text(delivery->message);
    session->message_file = path_format("%s/%s", scratch.text, id_create("message_").text);
    session->reply_file = path_format("%s/%s", scratch.text, id_create("reply_").text);
    session->work = timeout_start(sessions->settings.task_seconds);
    if (rename(delivery->file, session->message_file.text) != 0) {
        error_from_errno(error, "cannot keep the message");
        end_process(session);
        return false;
    }
    json_auto_t *files =
        json_pack("{s:s, s:s}", "message", session->message_file.text, "reply", session->reply_file.text);
    child_answer(&session->child, files);
    return true;
}

static void on_event(void *context, json_t *event) {
    Session *session = context;
    if (!session->reply && text_equals(json_text_at(event, "event"), "reply")) session->reply = json_incref(event);
}

/* A handler's error is for the coordinator. Any other may name a path or show memory, and stays in the log. */
static bool explain_end(const Session *session, Error *error) {
    const Child *child = &session->child;
    if (error_is_set(&child->error) && child->error.kind != ERROR_INTERNAL) {
        *error = child->error;
        return false;
    }
    bool has_died = child_has_died(child);
    log_event(LOG_WARNING, "session_failed", "{s:s, s:s, s:s}", "share", session->share.text, "job", session->job.text,
              "detail", has_died ? child_describe_death(child).text : child->error.detail);
    return error_set(error, ERROR_INTERNAL, has_died ? "worker_died" : "party_failed",
                     "its worker %s; its log says why", has_died ? "died" : "failed");
}

static bool await_reply(const Sessions *sessions, Session *session, Error *error) {
    Child *child = &session->child;
    for (double until = clock_seconds() + WAIT_SECONDS; !session->reply && child->pid && clock_seconds() < until;) {
        struct pollfd polled[CHILD_PIPES];
        child_fill_poll(child, polled);
        child_poll(polled, CHILD_PIPES, fmin(until, timeout_due(&session->work)));
        child_read(child, on_event, session);
        if (session->reply || !timeout_has_expired(&session->work)) continue;
        end_process(session);
        return error_set(error, ERROR_TOO_LARGE, "took_too_long",
                         "its work on one message took over %g seconds, which is its limit (--task-seconds)",
                         sessions->settings.task_seconds);
    }
    return session->reply || child->pid || explain_end(session, error);
}

/* Nothing leaves unless the log has it, and the job's record is stored. */
static bool log_reply(const Sessions *sessions, Session *session, const PartyDelivery *delivery, Error *error) {
    json_t *event = session->reply;
    SentReply sent = {session->share.text,
                      session->job.text,
                      delivery->client,
                      json_text_at(event, "mode"),
                      json_text_at(event, "subject"),
                      json_integer_at(event, "bytes"),
                      json_object_get(event, "record")};
    if (!shares_log_reply(sessions->store, &sent, error)) return false;
    json_object_del(event, "record");
    return true;
}

static bool deliver(const Sessions *sessions, Session *session, const PartyDelivery *delivery, Path *reply,
                    Error *error) {
    bool is_known = text_equals(session->message.text, delivery->message);
    if (!is_known && !delivery->file) return refuse_unknown(error);
    if (is_known && delivery->is_answered) return true;
    /* The process counts on a record that was never stored, so it must not go on. */
    if (!is_known && json_object_get(session->reply, "record")) end_process(session);
    if ((!is_known && !hand_over(sessions, session, delivery, error)) || !await_reply(sessions, session, error))
        return false;
    if (!session->reply) return true;
    *reply = session->reply_file;
    return log_reply(sessions, session, delivery, error);
}

bool sessions_deliver(Sessions *sessions, const PartyDelivery *delivery, Path *reply, Error *error) {
    Session *session = take(sessions, delivery, error);
    if (!session) return false;
    bool is_delivered = deliver(sessions, session, delivery, reply, error);
    release(sessions, session);
    return is_delivered;
}

void sessions_end(Sessions *sessions, SessionName name) {
    pthread_mutex_lock(&sessions->mutex);
    for (Session *session; (session = find(sessions, name));)
        clear(session);
    pthread_mutex_unlock(&sessions->mutex);
    if (!name.session || text_equals(name.session, TRAINING_SESSION))
        path_discard(store_share_folder(sessions->store, name.share, name.job ? name.job : "").text);
}

static void delete_abandoned_jobs(Sessions *sessions, const char *share) {
    FolderListing jobs = folder_list(store_share_folder(sessions->store, share, "").text, &(Error){0});
    for (int i = 0; i < jobs.count; i++) {
        const char *job = jobs.entries[i]->d_name;
        if (shares_seconds_since_use(sessions->store, share, job) > ABANDONED_FOLDER_SECONDS)
            sessions_end(sessions, (SessionName){share, job});
    }
    folder_listing_free(&jobs);
}

void sessions_delete_abandoned(Sessions *sessions) {
    FolderListing shares = folder_list(store_share_folder(sessions->store, "", "").text, &(Error){0});
    for (int i = 0; i < shares.count; i++) {
        const char *share = shares.entries[i]->d_name;
        Error fault = {0};
        if (shares_require_active(sessions->store, share, &fault))
            delete_abandoned_jobs(sessions, share);
        else if (fault.kind == ERROR_CONFLICT || fault.kind == ERROR_NOT_FOUND)
            sessions_end(sessions, (SessionName){share});
    }
    folder_listing_free(&shares);
}
