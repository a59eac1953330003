#include "service/child_task.h"

#include "engine/base/json.h"
#include "service/child.h"
#include "service/timeout.h"

typedef struct {
    TaskOptions options;
    Child child;
} RunningTask;

static void on_event(void *context, json_t *event) {
    const RunningTask *run = context;
    const ServerLookup *server_lookup = run->options.server_lookup;
    const json_t *question = json_object_get(event, "question");
    if (!server_lookup || !question) return;
    json_auto_t *answer = server_lookup->answer(server_lookup->context, question);
    child_answer(&run->child, answer);
}

static void await_end(RunningTask *run, Error *error) {
    enum { STOP = CHILD_PIPES, CLIENT };
    Child *child = &run->child;
    Timeout timeout = timeout_start(run->options.seconds);
    while (child->pid && !error_is_set(error)) {
        struct pollfd polled[] = {[STOP] = {.fd = run->options.stop_event, .events = POLLIN},
                                  [CLIENT] = {.fd = run->options.client_socket, .events = POLLRDHUP}};
        child_fill_poll(child, polled);
        child_poll(polled, CLIENT + 1, timeout_due(&timeout));
        if (polled[STOP].revents)
            error_set(error, ERROR_BUSY, "shutting_down", "the service is shutting down");
        else if (polled[CLIENT].revents)
            error_set(error, ERROR_MALFORMED, "client_gone", "the client hung up before the reply was ready");
        else if (timeout_has_expired(&timeout))
            error_set(error, ERROR_TOO_LARGE, "took_too_long",
                      "this took over %g seconds, which is the limit (--task-seconds)", run->options.seconds);
        else
            child_read(child, on_event, run);
    }
    if (!error_is_set(error)) *error = child->error;
    if (!child_has_died(child) || error_is_set(error)) return;
    error_set(error, ERROR_INTERNAL, "worker_died", "the process that worked on this request %s",
              child_describe_death(child).text);
}

json_t *child_task_run(const Store *store, json_t *task, TaskOptions options, Error *error) {
    RunningTask run = {options};
    json_object_set_new(task, "asks", json_boolean(options.server_lookup));
    if (child_start(&run.child, store, task, NULL, NULL, error)) await_end(&run, error);
    json_t *value = error_is_set(error) ? NULL : json_incref(run.child.value);
    child_free(&run.child);
    return value;
}
