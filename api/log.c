#include "api/log.h"

#include "engine/base/files.h"
#include "engine/base/json.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LINE_LIMIT = 64 << 10, QUEUE_LIMIT = 1 << 20, EXIT_WAIT_SECONDS = 1 };

static LogLevel lowest_level;

/* The lines that wait for the writer thread. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t has_changed;
    Buffer lines;
    long long dropped;
    bool has_writer, is_writing;
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, {.limit = QUEUE_LIMIT}};

void log_set_level(LogLevel lowest) {
    lowest_level = lowest;
}

/* The level and the event are our own words, which need no escapes. */
static void begin_line(Buffer *line, const char *level, const char *event) {
    struct timespec now;
    struct tm parts;
    char seconds[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    buffer_format(line, "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"event\":\"%s\"", seconds, now.tv_nsec / 1000000,
                  level, event);
}

static void write_lines(const Buffer *lines) {
    file_write_all(STDERR_FILENO, lines->bytes, lines->length, &(Error){0});
}

static void write_dropped_count(long long dropped) {
    Buffer line = {.limit = LINE_LIMIT};
    begin_line(&line, "warning", "log_dropped");
    if (buffer_format(&line, ",\"lines\":%lld}\n", dropped)) write_lines(&line);
    buffer_free(&line);
}

static void *run_writer(void *unused) {
    (void)unused;
    pthread_mutex_lock(&queue.mutex);
    for (;;) {
        while (queue.lines.length == 0 && queue.dropped == 0)
            pthread_cond_wait(&queue.has_changed, &queue.mutex);
        Buffer lines = queue.lines;
        long long dropped = queue.dropped;
        queue.lines = (Buffer){.limit = QUEUE_LIMIT};
        queue.dropped = 0;
        queue.is_writing = true;
        pthread_mutex_unlock(&queue.mutex);

        write_lines(&lines);
        buffer_free(&lines);
        if (dropped > 0) write_dropped_count(dropped);

        pthread_mutex_lock(&queue.mutex);
        queue.is_writing = false;
        pthread_cond_broadcast(&queue.has_changed);
    }
    return NULL;
}

static void flush_at_exit(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += EXIT_WAIT_SECONDS;
    pthread_mutex_lock(&queue.mutex);
    while ((queue.lines.length > 0 || queue.is_writing) &&
           pthread_cond_timedwait(&queue.has_changed, &queue.mutex, &deadline) == 0)
        continue;
    pthread_mutex_unlock(&queue.mutex);
}

/* A regular file has no reader to wait for. It is written directly, so that a crash loses none of the last lines. */
static void start_writer(void) {
    struct stat status;
    if (fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode)) return;
    sigset_t all, before; /* the thread must never take a signal that the main thread waits for */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_writer, NULL) != 0) abort();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_detach(thread);
    atexit(flush_at_exit);
    queue.has_writer = true;
}

static void send_line(const Buffer *line) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_writer);
    if (!queue.has_writer) {
        write_lines(line);
        return;
    }
    pthread_mutex_lock(&queue.mutex);
    if (!buffer_append(&queue.lines, line->bytes, line->length)) queue.dropped++;
    pthread_cond_broadcast(&queue.has_changed);
    pthread_mutex_unlock(&queue.mutex);
}

void log_event(LogLevel level, const char *event, const char *fields, ...) {
    static const char *const LEVELS[] = {"info", "warning", "error"};
    va_list arguments;
    va_start(arguments, fields);
    json_auto_t *details = json_vpack_ex(NULL, 0, fields, arguments); /* at any level, since it may own its values */
    va_end(arguments);
    if (level < lowest_level) return;

    Buffer line = {.limit = LINE_LIMIT};
    begin_line(&line, LEVELS[level], event);
    if (json_append_members(&line, ",", details) && buffer_append_text(&line, "}\n")) send_line(&line);
    buffer_free(&line);
}

void log_error(const char *event, const char *job, const Error *error) {
    log_event(LOG_ERROR, event, "{s:s*, s:s, s:s}", "job", job, "code", error->code, "detail", error->detail);
}
