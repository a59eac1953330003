#include "service/model_workers.h"

#include "api/integrity.h"
#include "api/limits.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/channel.h"
#include "service/child_task.h"
#include "service/model_worker.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

/* A batch gains little from more cores than this, so a larger machine runs several at once. */
enum { CORES_PER_BATCH = 8 };

/* A batch that has taken so long may hang, and others no longer wait for it. */
static const double BATCH_PATIENCE_SECONDS = 5;
/* A short call is finished even if its client has gone, which costs less than to load the model again. */
static const double UNWATCHED_SECONDS = 1, EXIT_SECONDS = 2;

typedef struct Worker {
    Child child;
    char *model_file;
    int64_t model_bytes, resident_bytes;
    double idle_since; /* by clock_seconds(); 0 until it has answered a call */
    struct Worker *next;
} Worker;

/* A call that may share a batch. It is on its own thread's stack. */
typedef struct Rider {
    InferenceCall *call;
    bool is_alone; /* it takes its turn, but has a batch to itself */
    enum { WAITING, LEADING, RIDING, ANSWERED, UNANSWERED } state;
    double began_at; /* of the batch that it leads */
    struct Rider *next;
} Rider;

struct ModelWorkers {
    const Store *store;
    Supervisor *supervisor;
    ApiSettings settings;

    pthread_mutex_t mutex; /* for all below */
    pthread_cond_t has_changed;
    Worker *idle;          /* the latest first */
    Rider *riders;         /* in the order of their arrival */
    int64_t batched_calls; /* that have shared a batch */
    bool is_closed;
};

ModelWorkers *model_workers_create(const Store *store, Supervisor *supervisor, const ApiSettings *settings) {
    ModelWorkers *workers = memory_alloc(1, sizeof *workers);
    *workers = (ModelWorkers){store, supervisor, *settings, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    return workers;
}

static void free_worker(Worker *worker) {
    child_free(&worker->child);
    free(worker->model_file);
    free(worker);
}

/* Each is hung up on, and killed if it does not end by itself. */
static void end_workers(Worker *first) {
    for (const Worker *worker = first; worker; worker = worker->next)
        shutdown(worker->child.answers, SHUT_RDWR);
    for (Worker *next; first; first = next) {
        next = first->next;
        ChildWatch watch = child_watch_start(&first->child, (TaskOptions){EXIT_SECONDS, -1, -1});
        child_await_end(&watch, &(Error){0});
        free_worker(first);
    }
}

static Worker *start_worker(const ModelWorkers *workers, const char *model_file, Error *error) {
    Worker *worker = memory_alloc(1, sizeof *worker);
    *worker = (Worker){.model_file = memory_copy_text(model_file), file_stats(model_file).bytes};
    json_auto_t *task =
        json_pack("{s:s, s:o, s:b}", "kind", "infer", "model", json_string_nocheck(model_file), "asks", true);
    if (child_start(&worker->child, workers->store, task, NULL, NULL, error)) return worker;
    free_worker(worker);
    return NULL;
}

static Worker *take_idle(ModelWorkers *workers, const char *model_file) {
    pthread_mutex_lock(&workers->mutex);
    Worker **link = &workers->idle;
    while (*link && !text_equals((*link)->model_file, model_file))
        link = &(*link)->next;
    Worker *worker = *link;
    if (worker) *link = worker->next;
    pthread_mutex_unlock(&workers->mutex);
    return worker;
}

static bool is_stale(const ModelWorkers *workers, const Worker *worker) {
    return clock_seconds() - worker->idle_since > workers->settings.idle_seconds ||
           access(worker->model_file, F_OK) != 0 ||
           poll(&(struct pollfd){worker->child.answers, POLLRDHUP}, 1, 0) != 0; /* someone has killed it */
}

/* Adds a worker to the idle ones, unless it is NULL, and ends those for which there is no room. The latest may hold its
 * model's size on top of the limit, so that a model of any size stays loaded while it is the only one in use. */
static void update_idle(ModelWorkers *workers, Worker *added, bool checks_staleness) {
    pthread_mutex_lock(&workers->mutex);
    if (added) {
        added->next = workers->idle;
        workers->idle = added;
    }
    Worker *ended = NULL;
    int64_t bytes = 0, count = 0, limit = workers->settings.model_cache_bytes;
    for (Worker **link = &workers->idle, *worker; (worker = *link);) {
        int64_t room = limit - bytes + (count == 0 && limit > 0 ? worker->model_bytes : 0);
        if (workers->is_closed || worker->resident_bytes >= room || count == LIMIT_IDLE_WORKERS ||
            (checks_staleness && is_stale(workers, worker))) {
            *link = worker->next;
            worker->next = ended;
            ended = worker;
            continue;
        }
        bytes += worker->resident_bytes;
        count++;
        link = &worker->next;
    }
    pthread_mutex_unlock(&workers->mutex);
    end_workers(ended);
}

/* The server's wait for one batch. */
typedef struct {
    ChildWatch watch;
    Error error;
} Exchange;

static bool await_worker(void *context, short events) {
    Exchange *exchange = context;
    return child_await(&exchange->watch, events, &exchange->error);
}

static bool send_call(const Channel *channel, const InferenceCall *call, int count, int64_t threads) {
    json_auto_t *head =
        json_pack("{s:O, s:i, s:I}", "task", call->task, "count", count, "threads", (json_int_t)threads);
    return channel_send(channel, &(Message){head, (char *)call->body, call->body_length, -1});
}

static void take_outcome(InferenceCall *call, Message *message) {
    const json_t *error = json_object_get(message->head, "error");
    if (json_text_at(error, "code") && json_text_at(error, "detail")) {
        error_set(call->error, (ErrorKind)json_integer_at(error, "kind"), json_text_at(error, "code"), "%s",
                  json_text_at(error, "detail"));
    } else if (message->descriptor >= 0) {
        call->reply = (Spool){.has_file = true, message->descriptor, json_integer_at(message->head, "file_bytes")};
        message->descriptor = -1;
    } else {
        call->reply = (Spool){.memory = {message->bytes, message->length}};
        message->bytes = NULL;
    }
    call->warnings = json_incref(json_object_get(message->head, "warnings"));
}

/* Gives every call its outcome, or else none of them, and then sets `error`. */
static bool exchange_batch(const ModelWorkers *workers, Worker *worker, InferenceCall **calls, int count,
                           int64_t threads, Error *error) {
    TaskOptions options = supervisor_task_options(workers->supervisor, count == 1 ? calls[0]->client_socket : -1);
    options.unwatched_seconds = UNWATCHED_SECONDS;
    Exchange exchange = {child_watch_start(&worker->child, options)};
    Channel channel = {worker->child.answers, await_worker, &exchange};
    Message outcomes[MOST_BATCHED_CALLS];
    int received = 0;
    bool is_open = true;
    for (int i = 0; is_open && i < count; i++)
        is_open = send_call(&channel, calls[i], count, threads);
    is_open = is_open && await_worker(&exchange, POLLIN);
    while (is_open && received < count)
        is_open = channel_receive(&channel, &outcomes[received++]);
    for (int i = 0; i < received; i++) {
        if (is_open) take_outcome(calls[i], &outcomes[i]);
        worker->resident_bytes = json_integer_at(outcomes[i].head, "resident_bytes");
        message_free(&outcomes[i]);
    }
    if (is_open) return true;
    if (worker->child.pid) shutdown(worker->child.answers, SHUT_RDWR);
    child_await_end(&exchange.watch, &exchange.error);
    error_set(&exchange.error, ERROR_INTERNAL, "worker_died", "the process that worked on this request broke off");
    *error = exchange.error;
    return false;
}

static bool has_own_fault(InferenceCall **calls, int count) {
    for (int i = 0; i < count; i++)
        if (calls[i]->error->kind == ERROR_INTERNAL) return true;
    return false;
}

/* Takes the worker, or starts one for NULL. It is kept only if nothing suggests that it is unsound. */
static bool run_on(ModelWorkers *workers, Worker *worker, InferenceCall **calls, int count, Error *error) {
    if (!worker && !(worker = start_worker(workers, calls[0]->model_file, error))) return false;
    int64_t threads = supervisor_take_cores(workers->supervisor, calls[0]->may_share ? CORES_PER_BATCH : INT64_MAX);
    bool is_answered = exchange_batch(workers, worker, calls, count, threads, error);
    supervisor_return_cores(workers->supervisor, threads);
    if (!is_answered || !worker->child.pid || calls[0]->is_one_off || has_own_fault(calls, count)) {
        free_worker(worker);
        return is_answered;
    }
    if (worker->idle_since == 0) unlink(worker->child.task_file.text);
    worker->idle_since = clock_seconds();
    update_idle(workers, worker, false);
    return true;
}

/* False if each call is to be tried again, alone: one of them may have crashed a whole batch, and
 * a worker that has served before may have died of something else. */
static bool try_batch(ModelWorkers *workers, InferenceCall **calls, int count) {
    Worker *used = calls[0]->is_one_off ? NULL : take_idle(workers, calls[0]->model_file);
    bool was_used = used != NULL;
    Error error = {0};
    if (run_on(workers, used, calls, count, &error)) return true;
    if (count > 1 || (was_used && text_equals(error.code, "worker_died"))) return false;
    *calls[0]->error = error;
    return true;
}

/* The functions on riders run under the mutex. */

static bool is_for_same_model(const Rider *a, const Rider *b) {
    return text_equals(a->call->model_file, b->call->model_file);
}

static bool may_lead(const ModelWorkers *workers, const Rider *self) {
    int64_t batches = 0;
    bool is_first = true, is_before = true;
    for (const Rider *rider = workers->riders; rider; rider = rider->next) {
        is_before &= rider != self;
        if (!is_for_same_model(rider, self)) continue;
        is_first &= !(is_before && rider->state == WAITING);
        batches += rider->state == LEADING && clock_seconds() - rider->began_at < BATCH_PATIENCE_SECONDS;
    }
    return is_first && batches < size_divide_up(workers->settings.cores, CORES_PER_BATCH);
}

/* It takes along all who wait for the same model, and lets go of the mutex meanwhile. */
static void lead_batch(ModelWorkers *workers, Rider *self) {
    Rider *riders[MOST_BATCHED_CALLS] = {self};
    InferenceCall *calls[MOST_BATCHED_CALLS] = {self->call};
    int count = 1, most = self->is_alone ? 1 : MOST_BATCHED_CALLS;
    for (Rider *rider = self->next; rider && count < most; rider = rider->next) {
        if (rider->state != WAITING || rider->is_alone || !is_for_same_model(rider, self)) continue;
        rider->state = RIDING;
        riders[count] = rider;
        calls[count++] = rider->call;
    }
    if (count == most) pthread_cond_broadcast(&workers->has_changed); /* those left behind may lead another */
    self->state = LEADING;
    self->began_at = clock_seconds();
    pthread_mutex_unlock(&workers->mutex);
    bool is_answered = try_batch(workers, calls, count);
    pthread_mutex_lock(&workers->mutex);
    if (is_answered && count > 1) workers->batched_calls += count;
    for (int i = 0; i < count; i++)
        riders[i]->state = is_answered ? ANSWERED : UNANSWERED;
    pthread_cond_broadcast(&workers->has_changed);
}

/* Nobody waits for a batch to fill. A call starts at once unless its model is at work, and those that arrive meanwhile
 * make up the next batch. */
static bool try_in_turn(ModelWorkers *workers, InferenceCall *call, bool is_alone) {
    Rider self = {call, is_alone, WAITING}, **link = &workers->riders;
    pthread_mutex_lock(&workers->mutex);
    while (*link)
        link = &(*link)->next;
    *link = &self;
    while (self.state != ANSWERED && self.state != UNANSWERED) {
        if (self.state == WAITING && may_lead(workers, &self))
            lead_batch(workers, &self);
        else
            pthread_cond_wait(&workers->has_changed, &workers->mutex);
    }
    for (link = &workers->riders; *link != &self;)
        link = &(*link)->next;
    *link = self.next;
    pthread_mutex_unlock(&workers->mutex);
    return self.state == ANSWERED;
}

void model_workers_call(ModelWorkers *workers, InferenceCall *call) {
    bool is_answered = call->may_share && !call->is_one_off
                           ? try_in_turn(workers, call, false) || try_in_turn(workers, call, true)
                           : try_batch(workers, &call, 1);
    if (!is_answered) run_on(workers, NULL, &call, 1, call->error);
}

void model_workers_tidy(ModelWorkers *workers) {
    update_idle(workers, NULL, true);
    pthread_cond_broadcast(&workers->has_changed); /* a batch may have outlasted the riders' patience */
}

json_t *model_workers_describe(ModelWorkers *workers) {
    json_int_t count = 0, bytes = 0, riders = 0;
    pthread_mutex_lock(&workers->mutex);
    for (const Worker *worker = workers->idle; worker; worker = worker->next, count++)
        bytes += worker->resident_bytes;
    for (const Rider *rider = workers->riders; rider; rider = rider->next)
        riders++;
    json_int_t batched = workers->batched_calls;
    pthread_mutex_unlock(&workers->mutex);
    return json_pack("{s:I, s:I, s:I, s:I}", "idle", count, "idle_bytes", bytes, "batching", riders, "batched",
                     batched);
}

void model_workers_close(ModelWorkers *workers) {
    pthread_mutex_lock(&workers->mutex);
    workers->is_closed = true;
    pthread_mutex_unlock(&workers->mutex);
    update_idle(workers, NULL, false);
}

void model_workers_free(ModelWorkers *workers) {
    if (workers) model_workers_close(workers);
    free(workers);
}
