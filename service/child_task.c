#include "service/child_task.h"

#include "engine/base/json.h"

static void on_event(void *context, json_t *event) {
    const ChildWatch *watch = context;
    const ServerLookup *server_lookup = watch->options.server_lookup;
    const json_t *question = json_object_get(event, "question");
    if (!server_lookup || !question) return;
    json_auto_t *answer = server_lookup->answer(server_lookup->context, question);
    child_answer(watch->child, answer);
}

ChildWatch child_watch_start(Child *child, TaskOptions options) {
    return (ChildWatch){child, options, timeout_start(options.seconds), clock_seconds() + options.unwatched_seconds};
}

bool child_await(ChildWatch *watch, short events, Error *error) {
    enum { STOP = CHILD_PIPES, CLIENT, INPUT, COUNT };
    Child *child = watch->child;
    const TaskOptions *options = &watch->options;
    while (child->pid && !error_is_set(error)) {
        int client = clock_seconds() >= watch->watches_client_at ? options->client_socket : -1;
        struct pollfd polled[] = {[STOP] = {.fd = options->stop_event, .events = POLLIN},
                                  [CLIENT] = {.fd = client, .events = POLLRDHUP},
                                  [INPUT] = {.fd = events ? child->answers : -1, .events = events}};
        child_fill_poll(child, polled);
        child_poll(polled, COUNT, timeout_due(&watch->timeout));
        if (polled[STOP].revents)
            error_set(error, ERROR_BUSY, "shutting_down", "the service is shutting down");
        else if (polled[CLIENT].revents)
            error_set(error, ERROR_MALFORMED, "client_gone", "the client hung up before the reply was ready");
        else if (timeout_has_expired(&watch->timeout))
            error_set(error, ERROR_TOO_LARGE, "took_too_long",
                      "this took over %g seconds, which is the limit (--task-seconds)", options->seconds);
        else if (polled[INPUT].revents)
            return true;
        else
            child_read(child, on_event, watch);
    }
    return false;
}

void child_await_end(ChildWatch *watch, Error *error) {
    const Child *child = watch->child;
    child_await(watch, 0, error);
    if (!error_is_set(error)) *error = child->error;
    if (!child_has_died(child) || error_is_set(error)) return;
    error_set(error, ERROR_INTERNAL, "worker_died", "the process that worked on this request %s",
              child_describe_death(child).text);
}

json_t *child_task_run(const Store *store, json_t *task, TaskOptions options, Error *error) {
    Child child = {0};
    ChildWatch watch = child_watch_start(&child, options);
    json_object_set_new(task, "asks", json_boolean(options.server_lookup));
    if (child_start(&child, store, task, NULL, NULL, error)) child_await_end(&watch, error);
    json_t *value = error_is_set(error) ? NULL : json_incref(child.value);
    child_free(&child);
    return value;
}
