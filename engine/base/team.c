/* The driver posts a run. Each thread, the driver or one of its helpers, runs its own member and then any that nobody
 * has begun. So while all are running a member stays on one core with its data, and one that is not running holds
 * nobody up, unless it lost its core in the middle of a member. That would stop the team for a time slice:
 * milliseconds, where a member may take microseconds. The driver has nothing else to do then, so it lends that helper
 * its own core.
 *
 * Lending takes time too, and cannot help under a CPU quota or when a hypervisor has taken the core. So the driver
 * charges each helper for what it costs, and one that costs more than it saves rests; see backoff.h. */
#include "engine/base/team.h"

#include "engine/base/backoff.h"
#include "engine/base/clock.h"
#include "engine/base/scheduler.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdalign.h>

/* A running thread hears of a run within so many spins, and a wait that outlasts the seconds goes on asleep. */
enum { PATIENT_SPINS = 100 };
static const double SPIN_SECONDS = 3e-4;
/* How often a driver that waits looks whether the helper is running, while it spins and while it sleeps. */
static const double LOOK_SECONDS = 2e-5, SLEEPY_LOOK_SECONDS = 1e-3;
/* See await_member. */
static const double LEAST_STALL_SECONDS = 1e-3, LEAST_STALL_FACTOR = 16;
/* How often a thread does its accounts, which takes system calls. */
static const double REVIEW_SECONDS = 5e-4;

/* The number of a run, for which others wait. The numbers are even, and a thread that sleeps sets the lowest bit. */
typedef atomic_uint Signal;
enum { HAS_SLEEPERS = 1, RUN_STEP = 2 };

/* The last run in which a member has been begun, and by which helper. */
typedef struct {
    unsigned run;
    int helper;
} Ticket;
enum { THE_DRIVER = -1 };

typedef struct {
    alignas(CACHE_LINE) _Atomic Ticket ticket;
    alignas(CACHE_LINE) Signal done;
} Member;

typedef struct {
    alignas(CACHE_LINE) Team *team;
    int number, own_member;
    pthread_t thread;
    _Atomic double cost; /* in all; only the driver adds to it */
    /* Its own: */
    alignas(CACHE_LINE) Backoff backoff;
    double reviewed, running, paid; /* the moment of its last review, and its running time and its cost by then */
    double worked;                  /* since then */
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
    atomic_uint has_ended;

    alignas(CACHE_LINE) atomic_bool has_missed; /* in this run, a thread has taken another's member */
    atomic_int resting;
    bool was_alone;    /* the driver ran all of the last run */
    double last_began; /* the moment */
};

static atomic_int thread_limit = INT_MAX;
static _Thread_local bool runs_alone; /* this thread expects to run every member of its run */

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

static unsigned signal_read(const Signal *signal) {
    return *signal & ~(unsigned)HAS_SLEEPERS;
}

static void signal_send(Signal *signal, unsigned run) {
    if (atomic_exchange(signal, run) & HAS_SLEEPERS) scheduler_wake(signal);
}

/* Each of these three tells whether the signal has moved on from the old run. This one waits only for a moment. */
static bool signal_glance(const Signal *signal, unsigned old) {
    for (int spin = 0; spin < PATIENT_SPINS; spin++, relax())
        if (signal_read(signal) != old) return true;
    return false;
}

static bool signal_spin(const Signal *signal, unsigned old, double seconds) {
    if (signal_glance(signal, old)) return true;
    for (double until = clock_seconds() + seconds; clock_seconds() < until;)
        if (signal_glance(signal, old)) return true;
    return false;
}

/* It may wake early. */
static bool signal_sleep(Signal *signal, unsigned old, double seconds) {
    atomic_compare_exchange_strong(signal, &(unsigned){old}, old | HAS_SLEEPERS);
    scheduler_sleep(signal, old | HAS_SLEEPERS, seconds);
    return signal_read(signal) != old;
}

/* A thread that is late for a run finds every member taken, so it never reads the work of another. */
static bool take(Team *team, int member, Ticket own) {
    Ticket last = team->members[member].ticket;
    return last.run == own.run - RUN_STEP && atomic_compare_exchange_strong(&team->members[member].ticket, &last, own);
}

/* Takes the next member after `member` that nobody has begun; 0 if there is none. */
static int take_next(Team *team, int member, Ticket own) {
    for (int i = 1; i < team->size; i++) {
        int other = (member + i) % team->size;
        if (other == 0 || !take(team, other, own)) continue;
        if (!team->has_missed) atomic_store_explicit(&team->has_missed, true, memory_order_relaxed);
        return other;
    }
    return 0;
}

/* Linux often starts, wakes or puts a helper on its driver's core, and it is there after a loan. */
static void leave_drivers_core(const Team *team) {
    int core = team->driver_core;
    if (sched_getcpu() == core) scheduler_move_off(pthread_self(), core);
}

/* These two begin now, and return the moment at which the last member that they ran ended. */
static double help_with(Helper *helper, int member, unsigned run, double now) {
    Team *team = helper->team;
    team->work(team->context, member);
    signal_send(&team->members[member].done, run);
    double ended = clock_seconds();
    helper->worked += ended - now;
    leave_drivers_core(team);
    return ended;
}

static double help(Helper *helper, unsigned run, double now) {
    Team *team = helper->team;
    Ticket own = {run, helper->number};
    int member = helper->own_member;
    if (take(team, member, own)) now = help_with(helper, member, run, now);
    if (!team->is_short_handed && signal_glance(&team->runs, run)) return now;
    while ((member = take_next(team, member, own)))
        now = help_with(helper, member, run, clock_seconds());
    return now;
}

static double seconds_to_rest(Helper *helper) {
    double running = scheduler_running_seconds(pthread_self()), cost = helper->cost;
    double worked = fmin(helper->worked, running - helper->running);
    double seconds = backoff_rest_seconds(&helper->backoff, worked, cost - helper->paid);
    helper->reviewed = clock_seconds();
    helper->running = running;
    helper->paid = cost;
    helper->worked = 0;
    return seconds;
}

/* While the driver goes on losing time no core is free, and one rest follows another. */
static void review(Helper *helper) {
    Team *team = helper->team;
    for (double seconds; !team->has_ended && (seconds = seconds_to_rest(helper)) > 0;) {
        team->resting++;
        scheduler_sleep(&team->has_ended, false, seconds);
        team->resting--;
    }
}

static void *serve(void *argument) {
    Helper *helper = argument;
    Team *team = helper->team;
    flush_denormals();
    for (unsigned run = 0;;) {
        if (!signal_spin(&team->runs, run, SPIN_SECONDS))
            while (!signal_sleep(&team->runs, run, INFINITY))
                continue;
        run = signal_read(&team->runs);
        if (team->has_ended) return NULL;
        leave_drivers_core(team);
        if (help(helper, run, clock_seconds()) > helper->reviewed + REVIEW_SECONDS) review(helper);
    }
}

static void charge(Helper *helper, double seconds) {
    helper->cost = helper->cost + seconds;
}

/* Different threads may drive a team in turn, so each keeps its own times. What it loses is unknown if it has slept. */
static void review_driver(Team *team, double now) {
    static _Thread_local DriverLoss loss;
    static _Thread_local struct DriverTimes {
        double moment, running;
        long sleeps;
    } last;
    if (now < last.moment + REVIEW_SECONDS) return;
    struct DriverTimes present = {now, scheduler_running_seconds(pthread_self()), scheduler_sleep_count()};
    double period = now - last.moment, lost = period - (present.running - last.running);
    double unusual = backoff_unusual_loss(&loss, period, present.sleeps == last.sleeps ? lost : 0);
    for (int i = 0; unusual > 0 && i < team->helper_count; i++)
        charge(&team->helpers[i], unusual / team->helper_count);
    last = present;
}

/* Waits for a member for as long as its helper is running. Returns whether it is done. */
static bool await_running(const Helper *helper, Signal *done, unsigned old) {
    for (double until = clock_seconds() + SPIN_SECONDS;;) {
        bool spins = clock_seconds() < until;
        if (spins ? signal_spin(done, old, LOOK_SECONDS) : signal_sleep(done, old, SLEEPY_LOOK_SECONDS)) return true;
        if (!scheduler_is_running(helper->thread)) return signal_read(done) != old;
    }
}

/* Returns the cost: the time in which neither ran, and what the helper earns for work that has saved nothing. */
static double lend_core(Team *team, const Helper *helper, Signal *done, unsigned old) {
    double began = clock_seconds(), running = scheduler_running_seconds(helper->thread);
    team->driver_core = sched_getcpu();
    scheduler_move_to(helper->thread, team->driver_core);
    while (!signal_sleep(done, old, INFINITY))
        continue;
    scheduler_move_off(helper->thread, sched_getcpu());
    return clock_seconds() - began - (1 - BACKOFF_SAVED_SHARE) * (scheduler_running_seconds(helper->thread) - running);
}

/* Members may be uneven, so a wait is no cost in itself. But one that is many times the `usual` seconds of a run means
 * that the helper's core was taken from under it, whatever its clock says. */
static void await_member(Team *team, int member, unsigned run, double usual) {
    Ticket ticket = team->members[member].ticket;
    Helper *helper = &team->helpers[ticket.helper];
    Signal *done = &team->members[member].done;
    double began = clock_seconds();
    double cost = await_running(helper, done, run - RUN_STEP) ? 0 : lend_core(team, helper, done, run - RUN_STEP);
    double wait = clock_seconds() - began;
    if (wait > fmax(LEAST_STALL_SECONDS, LEAST_STALL_FACTOR * usual)) cost = wait;
    if (cost > 0) charge(helper, cost);
}

/* Returns how many it ran. */
static int run_untaken(Team *team, unsigned run) {
    int count = 0;
    for (int member = 0; (member = take_next(team, member, (Ticket){run, THE_DRIVER})); count++) {
        team->work(team->context, member);
        atomic_store_explicit(&team->members[member].done, run, memory_order_relaxed);
    }
    return count;
}

/* The first member from this one on that is not done within a moment; the team's size if there is none. */
static int first_unfinished(const Team *team, int member, unsigned run) {
    while (member < team->size && signal_glance(&team->members[member].done, run - RUN_STEP))
        member++;
    return member;
}

static void finish_run(Team *team, unsigned run, double began) {
    int member = team->is_short_handed ? 1 : first_unfinished(team, 1, run);
    bool is_alone = member < team->size && run_untaken(team, run) == team->size - 1;
    if (is_alone != team->was_alone) team->was_alone = is_alone;
    if ((member = first_unfinished(team, member, run)) == team->size) return;
    double usual = fmax(clock_seconds() - began, began - team->last_began);
    for (; member < team->size; member = first_unfinished(team, member + 1, run))
        await_member(team, member, run, usual);
}

static void share_run(Team *team, TeamWork *work, void *context) {
    unsigned run = signal_read(&team->runs) + RUN_STEP;
    bool has_missed = team->has_missed;
    if (has_missed) atomic_store_explicit(&team->has_missed, false, memory_order_relaxed);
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
    team->last_began = began;
}

void team_run(Team *team, TeamWork *work, void *context) {
    uint64_t mode = flush_denormals();
    runs_alone = team->helper_count == 0 || team->was_alone;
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

void team_claim(const void *memory, int64_t bytes) {
    if (runs_alone) return;
    for (volatile char *line = (volatile char *)memory; line < (const char *)memory + bytes; line += CACHE_LINE)
        *line = *line;
}

/* A helper that waits for a core gets the driver's, to end on. */
static void end_helpers(void *resource) {
    Team *team = resource;
    if (team->helper_count == 0) return;
    for (Helper *helper = team->helpers; helper < team->helpers + team->helper_count; helper++)
        if (!scheduler_is_running(helper->thread)) scheduler_move_to(helper->thread, sched_getcpu());
    team->has_ended = true;
    scheduler_wake(&team->has_ended);
    signal_send(&team->runs, signal_read(&team->runs) + RUN_STEP);
    for (Helper *helper = team->helpers; helper < team->helpers + team->helper_count; helper++)
        pthread_join(helper->thread, NULL);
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
    arena_defer(arena, end_helpers, team);
    for (int number = 1; number < threads; number++) {
        Helper *helper = &team->helpers[number - 1];
        /* Each thread goes on to the members after its own, so they start evenly apart. */
        *helper = (Helper){team, number - 1, number * size / threads};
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
