#include "service/allocation.h"

#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <math.h>
#include <sys/wait.h>

enum { HISTORY_LENGTH = 20 };

static const double FIRST_INTERVAL_SECONDS = 0.5, LONGEST_INTERVAL_SECONDS = 30, QUERY_POLL_SECONDS = 0.02;
/* A running worker reports several times a second. After this long without an event, Slurm may have suspended it. */
static const double RUNNING_SILENCE_SECONDS = 2;

struct Allocation {
    const Store *store;
    const char *job;
    Id name;
    json_t *history;  /* the statuses of the job's earlier allocations */
    json_t *status;   /* of this one */
    bool has_changed; /* since the status was last stored */

    Child query; /* the process that runs squeue, while there is one */
    double next_query_at, interval_seconds;
    double last_heard; /* when the worker last sent an event */
    bool has_started, has_worker_ended;
    bool is_final;        /* the worker has exited, and Slurm has said why */
    bool was_unreachable; /* some query has failed, so srun too may have failed to reach the controller */
};

Allocation *allocation_create(const Store *store, const json_t *claim) {
    Allocation *allocation = memory_alloc(1, sizeof *allocation);
    *allocation = (Allocation){store, json_text_at(claim, "id"), .has_changed = true, .next_query_at = INFINITY};
    snprintf(allocation->name.text, sizeof allocation->name.text, "%.40s.%.6s", allocation->job, id_create("").text);
    allocation->status = json_pack("{s:n, s:s, s:n, s:n}", "id", "state", "pending", "reason", "nodes");
    allocation->history = json_deep_copy(json_object_get(claim, "allocations"));
    while (json_array_size(allocation->history) >= HISTORY_LENGTH)
        json_array_remove(allocation->history, 0);
    return allocation;
}

void allocation_free(Allocation *allocation) {
    if (!allocation) return;
    child_free(&allocation->query);
    json_decref(allocation->history);
    json_decref(allocation->status);
    free(allocation);
}

const char *allocation_name(const Allocation *allocation) {
    return allocation->name.text;
}

static bool is_in_state(const Allocation *allocation, const char *state) {
    return text_equals(json_text_at(allocation->status, "state"), state);
}

static bool has_ended(const Allocation *allocation) {
    static const char *const STATES[] = {"completed", "failed",    "cancelled", "timeout",      "preempted",
                                         "node_fail", "boot_fail", "deadline",  "out_of_memory"};
    for (size_t i = 0; i < COUNT_OF(STATES); i++)
        if (is_in_state(allocation, STATES[i])) return true;
    return false;
}

static void update(Allocation *allocation, const json_t *changes) {
    json_auto_t *before = json_copy(allocation->status);
    json_object_update(allocation->status, (json_t *)changes);
    allocation->has_changed |= !json_equal(before, allocation->status);
}

static void set_state(Allocation *allocation, const char *state, const char *reason) {
    json_auto_t *changes = json_pack("{s:s, s:o}", "state", state, "reason", json_from_text(reason));
    update(allocation, changes);
}

/* After news from the worker. A query that is under way is dropped, since its answer would be out of date. */
static void reset_backoff(Allocation *allocation, double next_query_at) {
    child_free(&allocation->query);
    allocation->interval_seconds = FIRST_INTERVAL_SECONDS;
    allocation->next_query_at = next_query_at;
}

void allocation_set_started(Allocation *allocation, const json_t *status) {
    allocation->has_started = true;
    update(allocation, status);
}

/* The answer is NULL if squeue failed, and {} if Slurm does not know the job: either it never accepted it, or it has
 * forgotten it since it ended. When a request is rejected, the reason is in what srun wrote to the worker's log. */
static void handle_answer(Allocation *allocation, const Child *worker, const Error *error) {
    const json_t *answer = allocation->query.value;
    if (!answer) {
        allocation->was_unreachable = true;
        set_state(allocation, "unknown", error_is_set(error) ? error->detail : NULL);
    } else if (json_object_size(answer) > 0) {
        update(allocation, answer);
        allocation->is_final = allocation->has_worker_ended && has_ended(allocation);
        bool has_never_run = is_in_state(allocation, "failed") && !json_text_at(answer, "nodes");
        if (allocation->is_final && has_never_run) set_state(allocation, "refused", worker->log_tail);
    } else if (allocation->has_worker_ended) {
        bool was_accepted = json_text_at(allocation->status, "id") != NULL;
        set_state(allocation, was_accepted ? "unknown" : "refused", was_accepted ? NULL : worker->log_tail);
        allocation->is_final = true;
    }
    allocation->next_query_at = clock_seconds() + allocation->interval_seconds;
    allocation->interval_seconds = fmin(1.5 * allocation->interval_seconds, LONGEST_INTERVAL_SECONDS);
}

/* An srun that was killed by a signal has not withdrawn its request, so the query then runs scancel first. */
static void start_query(Allocation *allocation, const Child *worker) {
    bool cancels = allocation->has_worker_ended && WIFSIGNALED(worker->status);
    json_auto_t *task =
        json_pack("{s:s, s:s, s:b}", "kind", "slurm", "name", allocation->name.text, "cancels", cancels);
    Error error = {0};
    if (!child_start(&allocation->query, allocation->store, task, allocation->job, NULL, &error))
        handle_answer(allocation, worker, &error);
}

void allocation_poll(Allocation *allocation, const Child *worker) {
    if (!worker->pid && !allocation->has_worker_ended) {
        allocation->has_worker_ended = true;
        reset_backoff(allocation, 0);
    } else if (worker->pid && worker->last_heard > allocation->last_heard) {
        allocation->last_heard = worker->last_heard;
        if (allocation->has_started) set_state(allocation, "running", NULL);
        double silence_seconds = allocation->has_started ? RUNNING_SILENCE_SECONDS : FIRST_INTERVAL_SECONDS;
        reset_backoff(allocation, worker->last_heard + silence_seconds);
    } else if (allocation->query.pid) {
        child_read(&allocation->query, NULL, NULL);
        if (!allocation->query.pid) handle_answer(allocation, worker, &allocation->query.error);
    } else if (clock_seconds() >= allocation->next_query_at) {
        start_query(allocation, worker);
    }
}

double allocation_due(const Allocation *allocation) {
    return allocation->query.pid ? clock_seconds() + QUERY_POLL_SECONDS : allocation->next_query_at;
}

bool allocation_is_waiting(const Allocation *allocation) {
    if (allocation->has_started) return is_in_state(allocation, "suspended") || is_in_state(allocation, "stopped");
    return !is_in_state(allocation, "running") && !has_ended(allocation);
}

Ending allocation_ending(Allocation *allocation, const Child *worker, bool was_requested) {
    bool has_finished = json_object_size(worker->value) > 0 || error_is_set(&worker->error);
    if (has_finished || was_requested) {
        set_state(allocation, child_has_died(worker) ? "cancelled" : "completed", NULL);
        return ENDING_AS_REPORTED;
    }
    if (!allocation->is_final) return ENDING_UNKNOWN;
    if (WIFSIGNALED(worker->status)) return ENDING_AS_REPORTED;
    if (is_in_state(allocation, "refused")) return allocation->was_unreachable ? ENDING_INTERRUPTED : ENDING_REFUSED;
    if (is_in_state(allocation, "cancelled")) return ENDING_CANCELLED;
    if (is_in_state(allocation, "timeout")) return ENDING_TIMED_OUT;
    bool is_interrupted = is_in_state(allocation, "preempted") || is_in_state(allocation, "node_fail") ||
                          is_in_state(allocation, "boot_fail");
    return is_interrupted ? ENDING_INTERRUPTED : ENDING_AS_REPORTED;
}

json_t *allocation_take_changes(Allocation *allocation) {
    if (!allocation->has_changed) return NULL;
    allocation->has_changed = false;
    json_t *listed = json_copy(allocation->history);
    json_array_append_new(listed, json_copy(allocation->status));
    return listed;
}
