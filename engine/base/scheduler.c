#include "engine/base/scheduler.h"

#include "engine/base/clock.h"

#include <limits.h>
#include <linux/futex.h>
#include <math.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Longer than an interrupt, which a thread's clock may leave out. */
static const double WATCH_SECONDS = 5e-6;

void scheduler_sleep(atomic_uint *word, unsigned value, double seconds) {
    struct timespec limit = {0};
    if (isfinite(seconds)) limit = (struct timespec){(time_t)seconds, (long)(1e9 * fmod(seconds, 1))};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, isfinite(seconds) ? &limit : NULL, NULL, 0);
}

void scheduler_wake(atomic_uint *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static double read_clock(pthread_t thread) {
    clockid_t clock;
    struct timespec running = {0};
    if (pthread_getcpuclockid(thread, &clock) == 0) clock_gettime(clock, &running);
    return (double)running.tv_sec + 1e-9 * (double)running.tv_nsec;
}

static bool has_fine_clocks;

static void try_clock(void) {
    double first = read_clock(pthread_self());
    has_fine_clocks = read_clock(pthread_self()) > first;
}

/* In some sandboxes a thread's clock moves only every few milliseconds. There a thread counts as always running. */
double scheduler_running_seconds(pthread_t thread) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_clock);
    return has_fine_clocks ? read_clock(thread) : clock_seconds();
}

bool scheduler_is_running(pthread_t thread) {
    double before = scheduler_running_seconds(thread), until = clock_seconds() + WATCH_SECONDS;
    while (scheduler_running_seconds(thread) == before)
        if (clock_seconds() > until) return false;
    return true;
}

long scheduler_sleep_count(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* Forbidding a thread's core for an instant moves it at once, where Linux would take many milliseconds. The cores that
 * it gets back are the main thread's, since another mover may have narrowed its own just now. */
static void move(pthread_t thread, int core, bool is_wanted) {
    cpu_set_t allowed, narrowed;
    if (core < 0 || sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0) return;
    CPU_ZERO(&narrowed);
    CPU_SET(core, &narrowed);
    if (!is_wanted) CPU_XOR(&narrowed, &narrowed, &allowed);
    if (pthread_setaffinity_np(thread, sizeof narrowed, &narrowed) == 0)
        pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

void scheduler_move_to(pthread_t thread, int core) {
    move(thread, core, true);
}

void scheduler_move_off(pthread_t thread, int core) {
    move(thread, core, false);
}
