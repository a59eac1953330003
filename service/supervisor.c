#include "service/supervisor.h"

#include "api/log.h"
#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/attempt.h"
#include "service/child_task.h"
#include "service/timeout.h"
#include "store/queue.h"
#include "store/sweeps.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

static const double SHUTDOWN_SECONDS = 20, CLAIM_RETRY_SECONDS = 0.5, SURVEY_SECONDS = 120;

struct Supervisor {
    Store *store;
    SupervisorSettings settings;
    pthread_t thread;
    int wake_event; /* counts the announcements of the store and of the GPUs */
    int stop_event; /* stays readable once it is set */

    Gpus *gpus;
    Attempt **attempts;
    double claim_at; /* when to look at the queue next, by clock_seconds() */
    bool was_held_back;
    _Atomic int64_t attempt_count, job_threads, job_bytes, task_threads;
};

static void on_job_change(void *context, const char *job, JobChange change) {
    (void)job;
    const Supervisor *supervisor = context;
    if (change != JOB_CHANGE_PROGRESS) eventfd_write(supervisor->wake_event, 1);
}

static json_t *probe_gpus(void *context) {
    const Supervisor *supervisor = context;
    Error error = {0};
    json_auto_t *task = json_pack("{s:s}", "kind", "gpus");
    json_t *survey =
        child_task_run(supervisor->store, task, (TaskOptions){SURVEY_SECONDS, supervisor->stop_event, -1}, &error);
    if (survey) return survey;
    json_t *reason = text_equals(error.code, "took_too_long")
                         ? json_sprintf("looking for one took over %g seconds", SURVEY_SECONDS)
                         : json_sprintf("looking for one failed: %s", error.detail);
    return json_pack("{s:[], s:o}", "gpus", "reason", reason);
}

static void on_survey(void *context) {
    const Supervisor *supervisor = context;
    eventfd_write(supervisor->wake_event, 1);
}

Supervisor *supervisor_create(Store *store, SupervisorSettings settings, Error *error) {
    Supervisor *supervisor = memory_alloc(1, sizeof *supervisor);
    *supervisor = (Supervisor){store,
                               settings,
                               .wake_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                               .stop_event = eventfd(0, EFD_CLOEXEC),
                               .gpus = gpus_create((GpuProbe){supervisor, probe_gpus, on_survey, clock_seconds}),
                               .attempts = memory_alloc((size_t)settings.workers, sizeof(Attempt *))};
    if (supervisor->wake_event < 0 || supervisor->stop_event < 0) {
        error_from_errno(error, "cannot start the supervisor");
        supervisor_free(supervisor);
        return NULL;
    }
    store_listen(store, on_job_change, supervisor);
    return supervisor;
}

void supervisor_free(Supervisor *supervisor) {
    if (!supervisor) return;
    eventfd_write(supervisor->stop_event, 1); /* ends a survey */
    gpus_free(supervisor->gpus);
    close(supervisor->wake_event);
    close(supervisor->stop_event);
    free(supervisor->attempts);
    free(supervisor);
}

/* Workers' threads spin while they wait, so they must never outnumber the cores. A job that asks for more cores or
 * memory than there are may still run alone. */
static Capacity free_room(const Supervisor *supervisor) {
    if (supervisor->job_threads == 0) return (Capacity){INT64_MAX, INT64_MAX};
    return (Capacity){supervisor->settings.cores - supervisor->job_threads,
                      supervisor->settings.memory_bytes - supervisor->job_bytes};
}

/* Gives its GPUs to the attempt that awaits them, of which there is at most one. False if that must wait for a survey.
 */
static bool hand_out_gpus(Supervisor *supervisor, GpuNeed first) {
    for (int64_t i = 0; i < supervisor->attempt_count; i++) {
        Attempt *attempt = supervisor->attempts[i];
        if (attempt_gpus(attempt).is_pending)
            attempt_set_gpus(attempt, gpus_acquire(supervisor->gpus, attempt_capacity(attempt).gpus, first));
        if (attempt_gpus(attempt).is_pending) return false;
    }
    return true;
}

/* It also gives the need of the first job that waits for this machine's GPUs, if any of them is in use. */
static GpuNeed free_gpus(const Supervisor *supervisor, GpuNeed *first, Error *error) {
    if (gpus_are_idle(supervisor->gpus)) return (GpuNeed){INT64_MAX, INT64_MAX};
    GpuNeed need = queue_first_gpu_need(supervisor->store, error);
    if (launcher_uses_hosts(&supervisor->settings.launcher, need.count)) return need;
    *first = need;
    return gpus_offer(supervisor->gpus, need);
}

/* With the disk full or read-only, jobs wait in the queue instead of failing one after another. A cluster hands out its
 * own cores, memory and GPUs. */
static void claim_jobs(Supervisor *supervisor) {
    const Launcher *launcher = &supervisor->settings.launcher;
    bool is_local = launcher->kind == LAUNCHER_LOCAL;
    Error error = {0};
    bool are_gpus_known = hand_out_gpus(supervisor, (GpuNeed){0});
    sweeps_advance(supervisor->store, &error);
    while (!error_is_set(&error) && supervisor->attempt_count < supervisor->settings.workers &&
           store_require_writable(supervisor->store, &error)) {
        Capacity room = free_room(supervisor);
        GpuNeed first = {0};
        if (are_gpus_known) room.gpus = free_gpus(supervisor, &first, &error);
        json_t *claim = room.threads > 0 ? queue_claim(supervisor->store, room, is_local, &error) : NULL;
        if (!claim) break;
        Attempt *attempt = attempt_create(supervisor->store, claim, launcher, supervisor->settings.hang_seconds);
        supervisor->attempts[supervisor->attempt_count++] = attempt;
        supervisor->job_threads += attempt_capacity(attempt).threads;
        supervisor->job_bytes += attempt_capacity(attempt).memory_bytes;
        are_gpus_known = hand_out_gpus(supervisor, first);
    }
    if (error_is_set(&error) && !supervisor->was_held_back) log_error("queue_held_back", NULL, &error);
    supervisor->was_held_back = error_is_set(&error);
    bool must_look_again = error_is_set(&error) || queue_has_paused_jobs(supervisor->store, &error);
    supervisor->claim_at = must_look_again ? clock_seconds() + CLAIM_RETRY_SECONDS : INFINITY;
}

static void drop_attempt(Supervisor *supervisor, int64_t index) {
    Capacity held = attempt_capacity(supervisor->attempts[index]);
    supervisor->job_threads -= held.threads;
    supervisor->job_bytes -= held.memory_bytes;
    gpus_release(supervisor->gpus, attempt_gpus(supervisor->attempts[index]));
    attempt_free(supervisor->attempts[index]);
    supervisor->attempts[index] = supervisor->attempts[--supervisor->attempt_count];
    supervisor->claim_at = 0;
}

/* One pass of the event loop: waits for an event or for the time `until`, and advances every attempt. True if
 * `stop_event` is set. */
static bool poll_attempts(Supervisor *supervisor, struct pollfd *polled, int stop_event, double until) {
    polled[0] = (struct pollfd){.fd = supervisor->wake_event, .events = POLLIN};
    polled[1] = (struct pollfd){.fd = stop_event, .events = POLLIN};
    nfds_t count = 2;
    for (int64_t i = 0; i < supervisor->attempt_count; i++, count += CHILD_PIPES) {
        attempt_fill_poll(supervisor->attempts[i], polled + count);
        until = fmin(until, attempt_due(supervisor->attempts[i]));
    }
    child_poll(polled, count, until);

    eventfd_t changes;
    bool is_woken = polled[0].revents && eventfd_read(supervisor->wake_event, &changes) == 0;
    if (is_woken) supervisor->claim_at = 0;
    for (int64_t i = supervisor->attempt_count - 1; i >= 0; i--) {
        if (is_woken) attempt_apply_client_command(supervisor->attempts[i]);
        if (attempt_advance(supervisor->attempts[i])) drop_attempt(supervisor, i);
    }
    return polled[1].revents != 0;
}

static void *supervise(void *context) {
    Supervisor *supervisor = context;
    struct pollfd *polled = memory_alloc(2 + CHILD_PIPES * (size_t)supervisor->settings.workers, sizeof *polled);
    while (!poll_attempts(supervisor, polled, supervisor->stop_event, supervisor->claim_at))
        if (clock_seconds() >= supervisor->claim_at) claim_jobs(supervisor);

    for (int64_t i = 0; i < supervisor->attempt_count; i++)
        attempt_suspend(supervisor->attempts[i]);
    Timeout shutdown = timeout_start(SHUTDOWN_SECONDS);
    while (supervisor->attempt_count > 0 && !timeout_has_expired(&shutdown))
        poll_attempts(supervisor, polled, -1, timeout_due(&shutdown));
    while (supervisor->attempt_count > 0) /* these resume from an earlier checkpoint */
        drop_attempt(supervisor, 0);
    free(polled);
    return NULL;
}

void supervisor_start(Supervisor *supervisor) {
    if (pthread_create(&supervisor->thread, NULL, supervise, supervisor) != 0) abort();
}

void supervisor_begin_shutdown(Supervisor *supervisor) {
    eventfd_write(supervisor->stop_event, 1);
}

void supervisor_join(Supervisor *supervisor) {
    pthread_join(supervisor->thread, NULL);
}

int64_t supervisor_take_cores(Supervisor *supervisor, int64_t most) {
    int64_t idle_cores = supervisor->settings.cores - supervisor->job_threads - supervisor->task_threads;
    int64_t cores = size_max(size_min(idle_cores, most), 1);
    supervisor->task_threads += cores;
    return cores;
}

void supervisor_return_cores(Supervisor *supervisor, int64_t cores) {
    supervisor->task_threads -= cores;
}

bool supervisor_may_have_gpu(Supervisor *supervisor) {
    return supervisor->settings.launcher.kind == LAUNCHER_LOCAL && gpus_may_exist(supervisor->gpus);
}

GpuGrant supervisor_take_gpu(Supervisor *supervisor, int64_t bytes) {
    json_decref(gpus_describe(supervisor->gpus, false));
    return gpus_try_acquire(supervisor->gpus, bytes, queue_first_gpu_need(supervisor->store, &(Error){0}));
}

void supervisor_return_gpu(Supervisor *supervisor, GpuGrant grant) {
    gpus_release(supervisor->gpus, grant);
    eventfd_write(supervisor->wake_event, 1);
}

TaskOptions supervisor_task_options(const Supervisor *supervisor, int client_socket) {
    return (TaskOptions){supervisor->settings.task_seconds, supervisor->stop_event, client_socket};
}

json_t *supervisor_run_task(Supervisor *supervisor, const json_t *task, int client_socket,
                            const ServerLookup *server_lookup, Error *error) {
    json_auto_t *given = json_copy((json_t *)task);
    TaskOptions options = supervisor_task_options(supervisor, client_socket);
    options.server_lookup = server_lookup;
    int64_t cores = supervisor_take_cores(supervisor, 1);
    json_t *value = child_task_run(supervisor->store, given, options, error);
    supervisor_return_cores(supervisor, cores);
    return value;
}

json_t *supervisor_describe(const Supervisor *supervisor) {
    return json_pack("{s:i, s:i, s:i, s:i, s:I, s:I}", "limit", (int)supervisor->settings.workers, "busy",
                     (int)supervisor->attempt_count, "cores", (int)supervisor->settings.cores, "busy_cores",
                     (int)supervisor->job_threads, "memory_bytes", (json_int_t)supervisor->settings.memory_bytes,
                     "busy_memory_bytes", (json_int_t)supervisor->job_bytes);
}

json_t *supervisor_list_gpus(Supervisor *supervisor, bool is_for_job) {
    return supervisor->settings.launcher.kind == LAUNCHER_LOCAL ? gpus_describe(supervisor->gpus, is_for_job) : NULL;
}
