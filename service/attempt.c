#include "service/attempt.h"

#include "api/log.h"
#include "api/telemetry.h"
#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/allocation.h"
#include "service/publishing.h"
#include "service/timeout.h"
#include "store/jobs.h"
#include "store/model_hashes.h"

#include <math.h>

enum { MOST_DEATHS = 3, MOST_UNRECORDED = 100000 };

static const double RECORD_SECONDS = 0.05, FIRST_RETRY_SECONDS = 0.01, LONGEST_RETRY_SECONDS = 2;

struct Attempt {
    Store *store;
    json_t *claim;
    const char *job;
    const Launcher *launcher;
    GpuGrant gpus;
    double hang_seconds;
    int64_t deaths;

    Child child;
    enum { CHILD_NONE, CHILD_TRAINING, CHILD_COMPARING } child_role;
    Allocation *allocation; /* while Slurm has the training */
    Timeout silence;        /* restarted by each event of the child, and while Slurm keeps it from running */
    ClientCommand client_command;
    bool is_suspending, is_hung;
    bool has_advanced; /* past the step at which it was claimed */
    JobUpdate update;
    bool has_update;
    double record_at, retry_at, retry_seconds;

    /* The outcome so far. */
    json_t *trained; /* {result, spec, description} */
    Error failure, disk_fault;
    bool is_released;
    bool is_cancelled; /* on the cluster, and not by a client */
    Release release;
    Comparison comparison;
};

Attempt *attempt_create(Store *store, json_t *claim, const Launcher *launcher, double hang_seconds) {
    Attempt *attempt = memory_alloc(1, sizeof *attempt);
    attempt->store = store;
    attempt->claim = claim;
    attempt->job = json_text_at(claim, "id");
    attempt->deaths = json_integer_at(claim, "deaths");
    attempt->launcher = launcher;
    attempt->gpus.is_pending = attempt_capacity(attempt).gpus.count > 0;
    attempt->hang_seconds = hang_seconds;
    return attempt;
}

static void clear_update(Attempt *attempt) {
    JobUpdate *update = &attempt->update;
    json_t *members[] = {update->epochs,  update->steps,    update->progress,
                         update->summary, update->warnings, update->allocations};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        json_decref(members[i]);
    *update = (JobUpdate){0};
    attempt->has_update = false;
}

void attempt_free(Attempt *attempt) {
    child_free(&attempt->child);
    allocation_free(attempt->allocation);
    clear_update(attempt);
    json_decref(attempt->claim);
    json_decref(attempt->trained);
    json_decref(attempt->comparison.verdict);
    free(attempt);
}

Capacity attempt_capacity(const Attempt *attempt) {
    if (attempt->launcher->kind != LAUNCHER_LOCAL) return (Capacity){0};
    const json_t *claim = attempt->claim;
    GpuNeed gpus = {json_integer_at(claim, "gpu_bytes"), job_rank_count(json_object_get(claim, "spec"))};
    if (gpus.bytes == 0 || launcher_uses_hosts(attempt->launcher, gpus.count)) gpus = (GpuNeed){0};
    return (Capacity){json_integer_at(claim, "threads"), json_integer_at(claim, "memory_bytes"), gpus};
}

GpuGrant attempt_gpus(const Attempt *attempt) {
    return attempt->gpus;
}

void attempt_set_gpus(Attempt *attempt, GpuGrant gpus) {
    attempt->gpus = gpus;
}

static bool awaits_gpu(const Attempt *attempt) {
    return attempt->gpus.is_pending && attempt->client_command != CLIENT_CANCEL && !attempt->is_suspending;
}

/* While the store refuses updates, the worker is made to wait on its pipe, so that memory stays bounded. */
static bool is_backed_up(const Attempt *attempt) {
    return json_array_size(attempt->update.epochs) + json_array_size(attempt->update.steps) > MOST_UNRECORDED;
}

void attempt_fill_poll(const Attempt *attempt, struct pollfd polled[CHILD_PIPES]) {
    child_fill_poll(is_backed_up(attempt) ? &(Child){0} : &attempt->child, polled);
}

static bool may_hang(const Attempt *attempt) {
    return !attempt->is_hung && attempt->child.pid;
}

double attempt_due(const Attempt *attempt) {
    if (attempt->child_role == CHILD_NONE) return awaits_gpu(attempt) ? INFINITY : attempt->retry_at;
    double due = fmin(may_hang(attempt) ? timeout_due(&attempt->silence) : INFINITY, child_due(&attempt->child));
    if (attempt->allocation) due = fmin(due, allocation_due(attempt->allocation));
    return fmin(due, attempt->has_update ? attempt->record_at : INFINITY);
}

static void replace(json_t **member, json_t *value) {
    if (!value) return;
    json_decref(*member);
    *member = json_incref(value);
}

static void on_ready(Attempt *attempt, const json_t *event) {
    if (attempt->client_command == CLIENT_STOP) child_command(&attempt->child, JOB_STOP);
    if (!attempt->allocation) return;
    allocation_set_started(attempt->allocation, json_object_get(event, "allocation"));
    attempt->update.has_started = true;
}

static int64_t step_of(const json_t *holder) {
    return json_integer_at(json_object_get(holder, "progress"), "step");
}

/* Merges a worker's event (see engine/job.h) into the update that is not yet stored. */
static void on_event(void *context, json_t *event) {
    Attempt *attempt = context;
    JobUpdate *update = &attempt->update;
    if (!update->epochs) update->epochs = json_array();
    if (!update->steps) update->steps = json_array();
    if (text_equals(json_text_at(event, "event"), "ready")) on_ready(attempt, event);
    if (text_equals(json_text_at(event, "event"), "start")) {
        update->is_restarted = true;
        json_array_clear(update->epochs);
        json_array_clear(update->steps);
    }
    json_array_append(update->epochs, json_object_get(event, "epoch"));
    json_array_extend(update->steps, json_object_get(event, "steps"));
    attempt->has_advanced |= step_of(event) > step_of(attempt->claim);
    replace(&update->progress, json_object_get(event, "progress"));
    replace(&update->summary, json_object_get(event, "summary"));
    replace(&update->warnings, json_object_get(event, "warnings"));
    attempt->has_update = true;
}

static bool record_update(Attempt *attempt, Error *error) {
    bool is_recorded = !attempt->has_update || queue_record(attempt->store, attempt->job, &attempt->update, error);
    if (is_recorded) clear_update(attempt);
    attempt->record_at = clock_seconds() + RECORD_SECONDS;
    return is_recorded;
}

void attempt_apply_client_command(Attempt *attempt) {
    Error error = {0};
    attempt->client_command = queue_client_command(attempt->store, attempt->job, &error);
    if (attempt->client_command == CLIENT_STOP) child_command(&attempt->child, JOB_STOP);
    if (attempt->client_command == CLIENT_CANCEL) child_kill(&attempt->child);
}

void attempt_suspend(Attempt *attempt) {
    attempt->is_suspending = true;
    child_command(&attempt->child, JOB_SUSPEND);
}

/* Takes ownership of the task, and adds the spec, the paths of the datasets and models that the spec names, and the
 * hashes of those that are uploaded weights. */
static bool start_child(Attempt *attempt, json_t *task, const json_t *spec, const json_t *wrapper, Error *error) {
    json_t *paths = json_object(), *hashes = json_object();
    const json_t *needs = json_object_get(attempt->claim, "needs");
    for (size_t i = 0; i < json_array_size(needs); i++) {
        const char *id = json_string_value(json_array_get(needs, i));
        json_object_set_new(paths, id, json_string(store_path_of(attempt->store, id).text));
        json_t *hash = model_hash_find(attempt->store, id, error);
        if (hash) json_object_set_new(hashes, id, hash);
    }
    json_object_update_new(task, json_pack("{s:O, s:o, s:o}", "spec", spec, "paths", paths, "hashes", hashes));
    attempt->is_hung = false;
    attempt->silence = timeout_start(attempt->hang_seconds);
    bool is_started =
        !error_is_set(error) && child_start(&attempt->child, attempt->store, task, attempt->job, wrapper, error);
    json_decref(task);
    if (is_started) attempt_apply_client_command(attempt);
    return is_started;
}

static void start_training(Attempt *attempt, Error *error) {
    const json_t *claim = attempt->claim;
    if (attempt->launcher->kind == LAUNCHER_SLURM && !attempt->allocation)
        attempt->allocation = allocation_create(attempt->store, claim);
    const char *name = attempt->allocation ? allocation_name(attempt->allocation) : NULL;
    json_auto_t *wrapper = launcher_wrapper(attempt->launcher, attempt->store, claim, name);
    json_t *task = json_pack(
        "{s:s, s:s, s:b, s:I}", "kind", "train", "folder", store_job_folder(attempt->store, attempt->job).text,
        "must_stop", json_integer_at(claim, "must_stop") != 0, "pause_epoch", json_integer_at(claim, "pause_epoch"));
    json_object_update_new(task,
                           json_pack("{s:s, s:O}", "id", attempt->job, "parties", json_object_get(claim, "parties")));
    if (attempt->gpus.numbers) json_object_set_new(task, "gpus", gpu_grant_numbers(attempt->gpus));
    if (!start_child(attempt, task, json_object_get(claim, "spec"), wrapper, error)) return;
    if (attempt->allocation) allocation_poll(attempt->allocation, &attempt->child);
    attempt->child_role = CHILD_TRAINING;
    telemetry_count(COUNTER_WORKERS_STARTED);
    log_event(LOG_INFO, "job_started", "{s:s, s:O, s:O, s:i}", "job", attempt->job, "attempt",
              json_object_get(attempt->claim, "attempts"), "threads", json_object_get(attempt->claim, "threads"), "pid",
              attempt->child.pid);
}

static void start_comparing(Attempt *attempt, Error *error) {
    json_t *task = publishing_comparison_task(attempt->store, attempt->job, &attempt->comparison, error);
    if (task && start_child(attempt, task, json_object_get(attempt->trained, "spec"), NULL, error))
        attempt->child_role = CHILD_COMPARING;
}

/* Logs a worker's death, and sets `fault` if the job has now had MOST_DEATHS. */
static void count_death(Attempt *attempt, Ending ending, Error *fault) {
    DeathText death = child_describe_death(&attempt->child);
    if (attempt->is_hung)
        snprintf(death.text, sizeof death.text, "was silent for %g seconds (--hang-seconds)", attempt->hang_seconds);
    if (ending == ENDING_TIMED_OUT) snprintf(death.text, sizeof death.text, "saved no step within Slurm's time limit");
    telemetry_count(COUNTER_WORKER_DEATHS);
    log_event(LOG_WARNING, "worker_died", "{s:s, s:s}", "job", attempt->job, "detail", death.text);
    if (++attempt->deaths < MOST_DEATHS) return;
    if (ending == ENDING_REFUSED)
        error_set(fault, ERROR_INVALID, "launch_refused", "Slurm refused the job: %s", attempt->child.log_tail);
    else if (ending == ENDING_TIMED_OUT)
        error_set(fault, ERROR_INTERNAL, "timed_out",
                  "Slurm's time limit ended the job's worker before it had saved a step: "
                  "raise it with --slurm-option=--time=MINUTES");
    else
        error_set(fault, ERROR_INTERNAL, attempt->is_hung ? "worker_hung" : "worker_died",
                  "the job's worker died %d times; the last one %s", MOST_DEATHS, death.text);
}

/* A full or read-only disk may also show as another error, or as a death, as by SIGBUS in a mapped file. So after
 * those the disk is looked at. */
static bool blame_disk(Attempt *attempt, bool has_died) {
    const Error *reported = &attempt->child.error;
    if (reported->kind == ERROR_NO_SPACE)
        attempt->disk_fault = *reported;
    else if (has_died || reported->kind == ERROR_INTERNAL)
        store_require_writable(attempt->store, &attempt->disk_fault);
    return error_is_set(&attempt->disk_fault);
}

static void take_training_outcome(Attempt *attempt, Ending ending, bool has_died) {
    const Child *child = &attempt->child;
    attempt->failure = child->error;
    if (has_died) count_death(attempt, ending, &attempt->failure);
    replace(&attempt->trained, json_object_get(child->value, "result") ? child->value : NULL);
    attempt->is_released = true; /* unless it has trained or failed, which are looked at first */
    attempt->is_cancelled = ending == ENDING_CANCELLED;
    attempt->release = json_flag_at(child->value, "is_paused") ? RELEASE_UNTIL_NEXT_RUNG : RELEASE_PLAIN;
    if (has_died) attempt->release = RELEASE_AFTER_DEATH;
}

static void take_comparison_outcome(Attempt *attempt, Ending ending, bool has_died) {
    const Child *child = &attempt->child;
    attempt->comparison.fault = child->error;
    if (has_died) count_death(attempt, ending, &attempt->comparison.fault);
    json_decrefp(&attempt->comparison.verdict);
    replace(&attempt->comparison.verdict, child->value);
    attempt->comparison.is_finished = child->value || error_is_set(&attempt->comparison.fault);
}

static void take_outcome(Attempt *attempt, Ending ending) {
    const Child *child = &attempt->child;
    bool was_withdrawn = attempt->client_command == CLIENT_CANCEL || (attempt->is_suspending && !child->is_ready);
    bool is_stalled = ending == ENDING_TIMED_OUT && !attempt->has_advanced; /* it would time out for ever */
    bool has_died = (child_has_died(child) || is_stalled) && !was_withdrawn && ending != ENDING_INTERRUPTED &&
                    ending != ENDING_CANCELLED;
    if (blame_disk(attempt, has_died)) {
        json_decrefp(&attempt->trained);
        attempt->is_released = true;
        attempt->release = RELEASE_UNTIL_DISK_HAS_ROOM;
    } else if (attempt->child_role == CHILD_TRAINING) {
        take_training_outcome(attempt, ending, has_died);
    } else {
        take_comparison_outcome(attempt, ending, has_died);
    }
    attempt->child_role = CHILD_NONE;
    allocation_free(attempt->allocation);
    attempt->allocation = NULL;
}

static bool succeed(Attempt *attempt, Error *error) {
    const json_t *publish = json_object_get(json_object_get(attempt->claim, "spec"), "publish");
    json_t *result = json_object_get(attempt->trained, "result");
    Publication publication = {0};
    if (json_is_object(publish) &&
        !publishing_decide(attempt->store, publish, &attempt->comparison, result, &publication, error)) {
        if (!error_is_set(error)) start_comparing(attempt, error);
        return false;
    }
    JobSuccess success = {result, json_object_get(attempt->trained, "spec"),
                          json_object_get(attempt->trained, "description"), publication.name ? &publication : NULL};
    if (queue_succeed(attempt->store, attempt->job, &success, error)) return true;
    if (error->kind == ERROR_NOT_FOUND) attempt->failure = *error;
    if (error->kind == ERROR_CONFLICT) *error = (Error){0}; /* the name has moved, so the next step compares again */
    return false;
}

/* `cause` is NULL unless something went wrong. */
static bool log_end(const Attempt *attempt, const char *event, const Error *cause) {
    log_event(cause ? LOG_WARNING : LOG_INFO, event, "{s:s, s:s*, s:s*}", "job", attempt->job, "code",
              cause ? cause->code : NULL, "detail", cause ? cause->detail : NULL);
    return true;
}

static bool release(Attempt *attempt, Error *error) {
    if (!queue_release(attempt->store, attempt->job, attempt->release, &attempt->disk_fault, error)) return false;
    if (attempt->release == RELEASE_UNTIL_DISK_HAS_ROOM) return log_end(attempt, "job_paused", &attempt->disk_fault);
    return log_end(attempt, attempt->release == RELEASE_UNTIL_NEXT_RUNG ? "job_paused" : "job_requeued", NULL);
}

/* With no child running: ends the attempt, or starts the child that comes next. */
static bool take_next_step(Attempt *attempt, Error *error) {
    Store *store = attempt->store;
    if (attempt->client_command == CLIENT_CANCEL)
        return queue_release(store, attempt->job, RELEASE_PLAIN, NULL, error) &&
               log_end(attempt, "worker_cancelled", NULL);
    if (!record_update(attempt, error)) return false;
    if (attempt->is_cancelled) {
        if (jobs_cancel(store, attempt->job, error)) attempt->client_command = CLIENT_CANCEL;
        return false;
    }
    if (error_is_set(&attempt->failure))
        return queue_fail(store, attempt->job, &attempt->failure, error) &&
               log_end(attempt, "job_failed", &attempt->failure);
    if (attempt->trained) return succeed(attempt, error) && log_end(attempt, "job_succeeded", NULL);
    if (attempt->is_released || attempt->is_suspending) return release(attempt, error);
    start_training(attempt, error);
    return false;
}

/* What the worker's end means, if it has ended. */
static Ending watch_allocation(Attempt *attempt) {
    Allocation *allocation = attempt->allocation;
    const Child *child = &attempt->child;
    if (allocation_is_waiting(allocation)) attempt->silence = timeout_start(attempt->hang_seconds);
    allocation_poll(allocation, child);
    bool was_told = attempt->client_command == CLIENT_CANCEL || attempt->is_suspending || attempt->is_hung;
    Ending ending = child->pid ? ENDING_UNKNOWN : allocation_ending(allocation, child, was_told);
    json_auto_t *allocations = allocation_take_changes(allocation);
    replace(&attempt->update.allocations, allocations);
    attempt->has_update |= allocations != NULL;
    return ending;
}

static void watch_child(Attempt *attempt, Error *error) {
    Child *child = &attempt->child;
    if (is_backed_up(attempt))
        child->last_heard = clock_seconds();
    else
        child_read(child, on_event, attempt);
    Ending ending = child->pid ? ENDING_UNKNOWN : ENDING_AS_REPORTED;
    if (attempt->allocation) ending = watch_allocation(attempt);
    if (ending != ENDING_UNKNOWN) {
        take_outcome(attempt, ending);
        return;
    }
    if (attempt->has_update && clock_seconds() >= attempt->record_at) record_update(attempt, error);
    if (child->last_heard >= attempt->silence.checked_at) attempt->silence = timeout_start(attempt->hang_seconds);
    if (!may_hang(attempt) || !timeout_has_expired(&attempt->silence)) return;
    attempt->is_hung = true;
    child_kill(child);
}

bool attempt_advance(Attempt *attempt) {
    if (awaits_gpu(attempt)) return false;
    Error error = {0};
    if (attempt->child_role != CHILD_NONE) watch_child(attempt, &error);
    bool is_over =
        attempt->child_role == CHILD_NONE && clock_seconds() >= attempt->retry_at && take_next_step(attempt, &error);
    if (!error_is_set(&error)) return is_over;
    log_error("job_delayed", attempt->job, &error);
    attempt->retry_seconds = fmin(2 * attempt->retry_seconds + FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS);
    attempt->retry_at = attempt->record_at = clock_seconds() + attempt->retry_seconds;
    return false;
}
