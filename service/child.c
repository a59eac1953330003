#include "service/child.h"

#include "api/log.h"
#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "service/document.h"
#include "service/federation/links.h"
#include "service/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EVENTS, LOG };
enum { PIECE_BYTES = 64 << 10, EVENT_LIMIT = 256 << 20, LOG_LINE_LIMIT = 4096 };

static const double WRAPPER_GRACE_SECONDS = 10;

/* The signals that carry commands stay blocked until the child has handlers for them. It has a process group of its
 * own, so that Ctrl-C reaches only the server. /proc/self/exe is this very binary even after an upgrade has replaced
 * the file. */
static int spawn(Child *child, int answers, int events, int log) {
    sigset_t blocked, defaulted;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGNAL_STOP);
    sigaddset(&blocked, SIGNAL_SUSPEND);
    sigaddset(&blocked, SIGTERM);
    sigemptyset(&defaulted);
    sigaddset(&defaulted, SIGPIPE);
    sigaddset(&defaulted, SIGNAL_QUIT);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setsigdefault(&attributes, &defaulted);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, answers, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, events, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    char *arguments[] = {"traind", child->is_wrapped ? "launch" : "worker", child->task_file.text, NULL};
    int fault = posix_spawn(&child->pid, "/proc/self/exe", &actions, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return fault;
}

static void close_descriptor(int *descriptor) {
    if (*descriptor >= 0) close(*descriptor);
    *descriptor = -1;
}

static void clean_up(Child *child) {
    for (int i = 0; i < CHILD_PIPES; i++) {
        close_descriptor(&child->pipes[i].descriptor);
        buffer_free(&child->pipes[i].unread);
    }
    close_descriptor(&child->answers);
    unlink(child->task_file.text);
    child->pid = 0;
}

bool child_start(Child *child, const Store *store, json_t *task, const char *job, const json_t *wrapper, Error *error) {
    child_free(child);
    Path scratch = store_scratch_folder(store);
    *child = (Child){.job = job,
                     .is_wrapped = wrapper != NULL,
                     .last_heard = clock_seconds(),
                     .task_file = path_format("%s/%s", scratch.text, id_create("task_").text)};
    json_object_update_new(task, json_pack("{s:i, s:s, s:O*, s:O*}", "protocol", WORKER_PROTOCOL, "scratch",
                                           scratch.text, "link_policy", links_policy(), "wrapper", wrapper));
    document_write(child->task_file.text, task, error);

    int ends[CHILD_PIPES][2] = {{-1, -1}, {-1, -1}};
    for (int i = 0; i < CHILD_PIPES; i++) {
        if (pipe2(ends[i], O_CLOEXEC) != 0 || fcntl(ends[i][0], F_SETFL, O_NONBLOCK) != 0)
            error_from_errno(error, "cannot make a pipe");
        child->pipes[i] = (struct ChildPipe){ends[i][0], {.limit = EVENT_LIMIT}};
    }
    int input[2] = {-1, -1};
    bool asks = json_flag_at(task, "asks");
    if ((asks ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input) : pipe2(input, O_CLOEXEC)) != 0)
        error_from_errno(error, "cannot make a pipe");
    child->answers = input[1];
    errno = error_is_set(error) ? 0 : spawn(child, input[0], ends[EVENTS][1], ends[LOG][1]);
    if (errno) error_from_errno(error, "cannot start a worker");
    for (int i = 0; i < CHILD_PIPES; i++)
        close_descriptor(&ends[i][1]);
    close_descriptor(&input[0]);
    if (!asks) close_descriptor(&child->answers);
    if (error_is_set(error)) clean_up(child);
    return !error_is_set(error);
}

void child_fill_poll(const Child *child, struct pollfd polled[CHILD_PIPES]) {
    for (int i = 0; i < CHILD_PIPES; i++)
        polled[i] = (struct pollfd){.fd = child->pid ? child->pipes[i].descriptor : -1, .events = POLLIN};
}

void child_poll(struct pollfd *polled, nfds_t count, double until) {
    poll(polled, count, (int)ceil(1000 * fmin(fmax(until - clock_seconds(), 0), 60)));
}

static void take_event(Child *child, const char *line, size_t length, EventHandler *handler, void *context) {
    json_auto_t *event =
        json_loadb(line, length, JSON_ALLOW_NUL, NULL); /* a killed child's last line may be cut short */
    const char *kind = json_text_at(event, "event");
    child->last_heard = clock_seconds();
    child->is_ready |= text_equals(kind, "ready");
    if (text_equals(kind, "done"))
        child->value = json_incref(json_object_get(event, "value"));
    else if (text_equals(kind, "error"))
        error_set(&child->error, (ErrorKind)json_integer_at(event, "kind"), json_text_at(event, "code"), "%s",
                  json_text_at(event, "detail"));
    else if (kind && handler)
        handler(context, event);
}

static void take_log_line(Child *child, const char *line, size_t length) {
    if (length > LOG_LINE_LIMIT) length = LOG_LINE_LIMIT;
    log_event(LOG_WARNING, "worker_output", "{s:s*, s:i, s:o}", "job", child->job, "pid", child->pid, "line",
              json_from_bytes(line, length));
    char joined[sizeof child->log_tail + LOG_LINE_LIMIT + 1];
    int total =
        snprintf(joined, sizeof joined, "%s%s%.*s", child->log_tail, *child->log_tail ? "\n" : "", (int)length, line);
    int kept = total < (int)sizeof child->log_tail ? total : (int)sizeof child->log_tail - 1;
    memcpy(child->log_tail, joined + total - kept, (size_t)kept + 1);
}

static void take_line(Child *child, int which, EventHandler *handler, void *context) {
    Buffer *line = &child->pipes[which].unread;
    if (line->overflowed)
        error_set(&child->error, ERROR_TOO_LARGE, "report_too_large", "the worker's report is over 256 MiB");
    if (line->length > 0 && which == EVENTS) take_event(child, line->bytes, line->length, handler, context);
    if (line->length > 0 && which == LOG) take_log_line(child, line->bytes, line->length);
    buffer_clear(line);
}

static void read_pipe(Child *child, int which, EventHandler *handler, void *context) {
    struct ChildPipe *pipe = &child->pipes[which];
    char piece[PIECE_BYTES];
    ssize_t length = pipe->descriptor < 0 ? 0 : read(pipe->descriptor, piece, sizeof piece);
    if (length < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (length <= 0) {
        take_line(child, which, handler, context);
        close_descriptor(&pipe->descriptor);
        return;
    }
    for (const char *at = piece, *end = piece + length; at < end;) {
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        buffer_append(&pipe->unread, at, (size_t)((line_end ? line_end : end) - at));
        if (!line_end) break;
        take_line(child, which, handler, context);
        at = line_end + 1;
    }
}

static void reap(Child *child) {
    while (waitpid(child->pid, &child->status, 0) < 0 && errno == EINTR)
        continue;
    clean_up(child);
}

void child_read(Child *child, EventHandler *handler, void *context) {
    if (!child->pid) return;
    if (clock_seconds() >= child_due(child)) {
        kill(-child->pid, SIGKILL); /* with its helpers */
        reap(child);                /* mpirun's ssh is in another group, and may hold the pipes for long */
        return;
    }
    read_pipe(child, EVENTS, handler, context);
    read_pipe(child, LOG, handler, context);
    if (child->pipes[EVENTS].descriptor < 0 && child->pipes[LOG].descriptor < 0) reap(child);
}

/* If this fails the child is dead, which the next read shows. */
void child_answer(const Child *child, const json_t *answer) {
    char *line = json_to_text(answer);
    size_t length = strlen(line);
    line[length] = '\n';
    file_write_all(child->answers, line, length + 1, &(Error){0});
    free(line);
}

double child_due(const Child *child) {
    return child->pid && child->kill_at > 0 ? child->kill_at : INFINITY;
}

void child_command(Child *child, JobCommand command) {
    if (!child->pid) return;
    if (!child->is_wrapped || child->is_ready)
        kill(child->pid, command == JOB_STOP ? SIGNAL_STOP : SIGNAL_SUSPEND);
    else if (command == JOB_SUSPEND)
        child_kill(child);
}

void child_kill(Child *child) {
    if (!child->pid || child->kill_at > 0) return;
    kill(child->pid, child->is_wrapped ? SIGNAL_QUIT : SIGKILL);
    if (child->is_wrapped) child->kill_at = clock_seconds() + WRAPPER_GRACE_SECONDS;
}

bool child_has_died(const Child *child) {
    return !child->value && !error_is_set(&child->error);
}

DeathText child_describe_death(const Child *child) {
    char how[160];
    int signal_number = WTERMSIG(child->status);
    if (WIFSIGNALED(child->status))
        snprintf(how, sizeof how, "was killed by signal %d (%s%s)", signal_number, strsignal(signal_number),
                 signal_number == SIGKILL ? ", as when memory runs out" : "");
    else
        snprintf(how, sizeof how, "ended with status %d", WEXITSTATUS(child->status));
    DeathText death;
    snprintf(death.text, sizeof death.text, "%s%s%s", how, *child->log_tail ? "; its log ends: " : "", child->log_tail);
    text_repair_utf8(death.text, strlen(death.text));
    return death;
}

void child_free(Child *child) {
    if (child->pid) {
        kill(child->pid, SIGKILL);
        reap(child);
    }
    json_decrefp(&child->value);
}
