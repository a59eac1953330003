/* The driver posts a run, and each thread takes its own member and then any that nobody has begun. So while all the
 * threads are running, a member stays on one core with its data, and a thread that is not running holds nobody up. That
 * leaves a helper that loses its core in the middle of a member, which backoff.h deals with. */
#include "engine/base/team.h"

#include "engine/base/backoff.h"
#include "engine/base/clock.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A running thread hears of a run within so many spins, and a wait that outlasts the seconds goes on asleep. */
enum { PATIENT_SPINS = 100 };
static const double SPIN_SECONDS = 3e-4;
/* How often a thread looks at the time that it has lost, which takes system calls. */
static const double REVIEW_SECONDS = 5e-4;

/* The number of a run, for which others wait. The numbers are even, and a thread that sleeps sets the lowest bit. */
typedef atomic_uint Signal;
enum { HAS_SLEEPERS = 1, RUN_STEP = 2 };

typedef struct {
    alignas(CACHE_LINE) atomic_uint taken; /* the last run in which a thread has begun it */
    alignas(CACHE_LINE) Signal done;
} Member;

/* A thread's clocks, at some moment. */
typedef struct {
    double wall, running;
    long sleeps;
} Usage;

typedef struct {
    alignas(CACHE_LINE) Team *team;
    int own_member;
    pthread_t thread;
    Backoff backoff;
    /* At its last review, and the seconds since then: */
    Usage usage;
    double driver_lost;
    double worked, held_up, stalled;
} Helper;

struct Team {
    int size, helper_count;
    Member *members;
    Helper *helpers;

    alignas(CACHE_LINE) Signal runs;
    TeamWork *work;
    void *context;
    atomic_int driver_core;
    atomic_bool is_short_handed; /* so members without a thread are to be expected, and are taken at once */

    /* These seldom change. */
    alignas(CACHE_LINE) atomic_uint has_ended;
    atomic_int resting;
    atomic_bool has_missed;        /* a member has been run by another thread than its own */
    _Atomic double driver_lost;    /* seconds in all, to other threads on its core */
    _Atomic double driver_waiting; /* since when it has had nothing to do; infinite unless that is long */
    _Atomic double driver_worked;  /* seconds, in the run in which it waits */
};

static atomic_int thread_limit = INT_MAX;

#if defined(__x86_64__)
#include <xmmintrin.h>

static void relax(void) {
    _mm_pause();
}

static uint64_t flush_denormals(void) {
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
    return mode;
}

static void restore_float_mode(uint64_t mode) {
    _mm_setcsr((unsigned)mode);
}
#else
/* Other processors take denormals at full speed. */
static void relax(void) {
}

static uint64_t flush_denormals(void) {
    return 0;
}

static void restore_float_mode(uint64_t mode) {
    (void)mode;
}
#endif

static void sleep_while(atomic_uint *word, unsigned value, const struct timespec *timeout) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, timeout, NULL, 0);
}

static void wake_all(atomic_uint *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static unsigned signal_read(const Signal *signal) {
    return *signal & ~(unsigned)HAS_SLEEPERS;
}

static void signal_send(Signal *signal, unsigned run) {
    if (atomic_exchange(signal, run) & HAS_SLEEPERS) wake_all(signal);
}

/* Whether it moves on from the old run within a moment. */
static bool signal_spin(const Signal *signal, unsigned old) {
    for (int spin = 0; spin < PATIENT_SPINS; spin++, relax())
        if (signal_read(signal) != old) return true;
    return false;
}

static void signal_await(Signal *signal, unsigned old) {
    if (signal_spin(signal, old)) return;
    for (double until = clock_seconds() + SPIN_SECONDS; clock_seconds() < until;)
        if (signal_spin(signal, old)) return;
    atomic_compare_exchange_strong(signal, &(unsigned){old}, old | HAS_SLEEPERS);
    while (signal_read(signal) == old)
        sleep_while(signal, old | HAS_SLEEPERS, NULL);
}

static Usage usage_now(void) {
    struct timespec running;
    struct rusage counts;
    double wall = clock_seconds();
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &running);
    getrusage(RUSAGE_THREAD, &counts);
    return (Usage){wall, (double)running.tv_sec + 1e-9 * (double)running.tv_nsec, counts.ru_nvcsw};
}

static double seconds_not_running(Usage from, Usage to) {
    return fmax(0, (to.wall - from.wall) - (to.running - from.running));
}

/* A thread that is late for a run finds every member taken, so it never reads the work of another. */
static bool take(Team *team, int member, unsigned run) {
    unsigned before = run - RUN_STEP;
    return atomic_compare_exchange_strong(&team->members[member].taken, &before, run);
}

/* The next member after `member` that nobody had begun, which is now the caller's; 0 if there is none. */
static int take_next(Team *team, int member, unsigned run) {
    for (int i = 1; i < team->size; i++) {
        int other = (member + i) % team->size;
        if (other == 0 || team->members[other].taken == run || !take(team, other, run)) continue;
        if (!team->has_missed) team->has_missed = true;
        return other;
    }
    return 0;
}

/* Linux often starts or wakes a thread on the core of the one that asked, and takes many milliseconds to part them.
 * Forbidding that core for an instant moves this thread at once. */
static void leave_core(int core) {
    cpu_set_t allowed;
    if (core < 0 || sched_getcpu() != core || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

/* A hypervisor may take a core away without the thread's clock showing it. But the members of a run are of a size, so a
 * wait that is many times the driver's own work can only be such a stall. */
static bool is_stall(double wait, double driver_worked) {
    return wait > 1e-3 && wait > 16 * driver_worked;
}

static void help_with(Helper *helper, int member, unsigned run) {
    Team *team = helper->team;
    double began = clock_seconds();
    team->work(team->context, member);
    double ended = clock_seconds(), wait = ended - team->driver_waiting;
    bool has_stalled = wait > 0 && is_stall(wait, team->driver_worked);
    signal_send(&team->members[member].done, run);
    helper->worked += ended - began;
    if (wait > 0) helper->held_up += wait;
    if (has_stalled) helper->stalled += wait;
}

static void begin_review_period(Helper *helper, Usage usage) {
    helper->usage = usage;
    helper->driver_lost = helper->team->driver_lost;
    helper->worked = helper->held_up = helper->stalled = 0;
}

static void rest(Helper *helper, double seconds) {
    Team *team = helper->team;
    team->resting++;
    sleep_while(&team->has_ended, false, &(struct timespec){(time_t)seconds, (long)(1e9 * fmod(seconds, 1))});
    team->resting--;
    begin_review_period(helper, usage_now());
}

/* Keeping the driver waiting is a cost only as far as this thread was not running, since members may be uneven. The
 * helpers also answer for what the driver loses, which alone it might have had a core for. */
static void review(Helper *helper) {
    const Team *team = helper->team;
    Usage usage = usage_now();
    double lost = fmax(fmin(seconds_not_running(helper->usage, usage), helper->held_up), helper->stalled);
    double cost = lost + (team->driver_lost - helper->driver_lost) / team->helper_count;
    double worked = fmin(helper->worked - lost, usage.running - helper->usage.running);
    double seconds = backoff_rest_seconds(&helper->backoff, fmax(0, worked), cost);
    begin_review_period(helper, usage);
    if (seconds > 0) rest(helper, seconds);
}

static void help(Helper *helper, unsigned run) {
    Team *team = helper->team;
    int member = helper->own_member;
    if (take(team, member, run)) help_with(helper, member, run);
    if (!team->is_short_handed && signal_spin(&team->runs, run)) return;
    while ((member = take_next(team, member, run)))
        help_with(helper, member, run);
}

static void *serve(void *argument) {
    Helper *helper = argument;
    Team *team = helper->team;
    flush_denormals();
    begin_review_period(helper, usage_now());
    for (unsigned run = 0;;) {
        signal_await(&team->runs, run);
        run = signal_read(&team->runs);
        if (team->has_ended) return NULL;
        leave_core(team->driver_core);
        help(helper, run);
        if (clock_seconds() > helper->usage.wall + REVIEW_SECONDS) review(helper);
    }
}

/* Time in which the driver slept is not lost. Nor is much of a long pause between runs the helpers' doing. */
static void review_driver(Team *team, double now) {
    static const double MOST_LOST_SECONDS = 0.01;
    static _Thread_local Usage last = {.sleeps = -1};
    if (now < last.wall + REVIEW_SECONDS) return;
    Usage usage = usage_now();
    double lost = usage.sleeps == last.sleeps ? fmin(seconds_not_running(last, usage), MOST_LOST_SECONDS) : 0;
    if (lost > REVIEW_SECONDS / 16) team->driver_lost = team->driver_lost + lost;
    last = usage;
}

static void run_untaken(Team *team, unsigned run) {
    for (int member = 0; (member = take_next(team, member, run));) {
        team->work(team->context, member);
        atomic_store_explicit(&team->members[member].done, run, memory_order_relaxed);
    }
}

/* The first member from `member` on that is not done within a moment; the team's size if there is none. */
static int first_unfinished(const Team *team, int member, unsigned run) {
    while (member < team->size && signal_spin(&team->members[member].done, run - RUN_STEP))
        member++;
    return member;
}

static void finish_run(Team *team, unsigned run, double began) {
    int member = team->is_short_handed ? 1 : first_unfinished(team, 1, run);
    if (member == team->size) return;
    run_untaken(team, run);
    if ((member = first_unfinished(team, member, run)) == team->size) return;
    double now = clock_seconds();
    team->driver_worked = now - began;
    team->driver_waiting = now;
    for (; member < team->size; member++)
        signal_await(&team->members[member].done, run - RUN_STEP);
    team->driver_waiting = INFINITY;
}

static void share_run(Team *team, TeamWork *work, void *context) {
    unsigned run = signal_read(&team->runs) + RUN_STEP;
    bool has_missed = team->has_missed && atomic_exchange(&team->has_missed, false);
    int core = sched_getcpu();
    team->work = work;
    team->context = context;
    atomic_store_explicit(&team->driver_core, core, memory_order_relaxed);
    atomic_store_explicit(&team->is_short_handed, has_missed, memory_order_relaxed);
    signal_send(&team->runs, run);
    double began = clock_seconds();
    review_driver(team, began);
    work(context, 0);
    finish_run(team, run, began);
}

void team_run(Team *team, TeamWork *work, void *context) {
    uint64_t mode = flush_denormals();
    if (team->helper_count > 0)
        share_run(team, work, context);
    else
        for (int member = 0; member < team->size; member++)
            work(context, member);
    restore_float_mode(mode);
}

void team_run_alone(TeamWork *work, void *context) {
    uint64_t mode = flush_denormals();
    work(context, 0);
    restore_float_mode(mode);
}

static void end_helpers(void *resource) {
    Team *team = resource;
    if (team->helper_count == 0) return;
    team->has_ended = true;
    wake_all(&team->has_ended);
    signal_send(&team->runs, signal_read(&team->runs) + RUN_STEP);
    for (int i = 0; i < team->helper_count; i++)
        pthread_join(team->helpers[i].thread, NULL);
}

void team_limit_threads(int cores) {
    thread_limit = cores;
}

int team_thread_limit(void) {
    return thread_limit;
}

Team *team_create_in(Arena *arena, int size, Error *error) {
    int threads = (int)size_min(size, thread_limit);
    size_t bytes = sizeof(Team) + (size_t)size * sizeof(Member) + (size_t)threads * sizeof(Helper);
    Team *team = arena_map(arena, (int64_t)bytes, error);
    if (!team) return NULL;
    team->size = size;
    team->members = (Member *)(team + 1);
    team->helpers = (Helper *)(team->members + size);
    team->driver_waiting = INFINITY;
    arena_defer(arena, end_helpers, team);
    for (int number = 1; number < threads; number++) {
        Helper *helper = &team->helpers[number - 1];
        /* Each thread goes on to the members after its own, so they start evenly apart. */
        *helper = (Helper){team, number * size / threads};
        if ((errno = pthread_create(&helper->thread, NULL, serve, helper)) != 0) {
            error_from_errno(error, "cannot start thread %d of %d", number + 1, threads);
            return NULL;
        }
        team->helper_count++;
    }
    return team;
}

int team_size(const Team *team) {
    return team->size;
}

bool team_is_alone(const Team *team) {
    return team->resting == team->helper_count;
}
