#include "engine/base/team.h"

#include "engine/base/clock.h"
#include "engine/base/memory.h"

#include <assert.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A wait spins while the answer is likely microseconds away, then yields in case the member that it waits for needs
 * this core, and at last sleeps. */
enum { SPINS = 400, MOST_STAGES = 16 };
static const double YIELD_SECONDS = 1e-3, MOVE_SECONDS = 5e-3;

/* One member counts up and one other waits, so each signal costs a single cache line's trip. */
typedef struct {
    atomic_uint count;
    atomic_int sender_core;
    atomic_bool has_sleeper;
} Signal;

/* Work goes down a binary tree of members, and word of its end comes back up. */
typedef struct {
    alignas(CACHE_LINE) Team *team;
    int number;
    pthread_t thread;
    unsigned runs, barriers;
    alignas(CACHE_LINE) Signal start;
    TeamWork *work; /* NULL ends its thread */
    void *context;
    alignas(CACHE_LINE) Signal end;
    struct {
        alignas(CACHE_LINE) Signal signal;
    } stages[MOST_STAGES];
} Member;

struct Team {
    int size;
    Member members[];
};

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

/* Linux often starts or wakes a thread on the core of the one that asked, and takes many milliseconds to part two that
 * keep yielding to each other. Forbidding that core for an instant moves this thread at once. */
static void leave_shared_core(const Signal *signal) {
    static _Thread_local double next_move;
    int core = sched_getcpu();
    cpu_set_t allowed;
    if (core != signal->sender_core || clock_seconds() < next_move) return;
    next_move = clock_seconds() + MOVE_SECONDS;
    if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

static void send_count(Signal *signal, unsigned count) {
    atomic_store_explicit(&signal->sender_core, sched_getcpu(), memory_order_relaxed);
    atomic_store(&signal->count, count);
    if (signal->has_sleeper) syscall(SYS_futex, &signal->count, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* The sender may be one further already. */
static bool has_come(const Signal *signal, unsigned count) {
    return signal->count != count - 1;
}

static void await_long(Signal *signal, unsigned count) {
    for (double until = clock_seconds() + YIELD_SECONDS; clock_seconds() < until; sched_yield())
        if (has_come(signal, count)) return;
    signal->has_sleeper = true;
    while (!has_come(signal, count))
        syscall(SYS_futex, &signal->count, FUTEX_WAIT_PRIVATE, count - 1, NULL, NULL, 0);
    signal->has_sleeper = false;
}

static void await_count(Signal *signal, unsigned count) {
    for (int spin = 0; spin < SPINS; spin++, relax())
        if (has_come(signal, count)) return;
    await_long(signal, count);
    leave_shared_core(signal);
}

/* A dissemination barrier: after k stages, a member has heard from the 2^k before it. */
void team_barrier(Team *team, int member) {
    Member *self = &team->members[member];
    self->barriers++;
    for (int stage = 0; 1 << stage < team->size; stage++) {
        send_count(&team->members[(member + (1 << stage)) % team->size].stages[stage].signal, self->barriers);
        await_count(&self->stages[stage].signal, self->barriers);
    }
}

static void run_subtree(Member *self, TeamWork *work, void *context) {
    Team *team = self->team;
    int first_child = 2 * self->number + 1, end = (int)size_min(first_child + 2, team->size);
    self->runs++;
    for (int child = first_child; child < end; child++) {
        team->members[child].work = work;
        team->members[child].context = context;
        send_count(&team->members[child].start, self->runs);
    }
    if (!work) return;
    work(context, self->number);
    for (int child = first_child; child < end; child++)
        await_count(&team->members[child].end, self->runs);
}

static void *serve(void *argument) {
    Member *self = argument;
    flush_denormals();
    for (;;) {
        await_count(&self->start, self->runs + 1);
        run_subtree(self, self->work, self->context);
        if (!self->work) return NULL;
        send_count(&self->end, self->runs);
    }
}

void team_run(Team *team, TeamWork *work, void *context) {
    uint64_t mode = flush_denormals();
    run_subtree(&team->members[0], work, context);
    restore_float_mode(mode);
}

void team_run_alone(TeamWork *work, void *context) {
    uint64_t mode = flush_denormals();
    work(context, 0);
    restore_float_mode(mode);
}

static void join_members(void *resource) {
    Team *team = resource;
    run_subtree(&team->members[0], NULL, NULL);
    for (int number = 1; number < team->size; number++)
        pthread_join(team->members[number].thread, NULL);
}

Team *team_create_in(Arena *arena, int size, Error *error) {
    assert(size <= 1 << MOST_STAGES);
    Team *team = arena_map(arena, (int64_t)(sizeof(Team) + (size_t)size * sizeof(Member)), error);
    if (!team) return NULL;
    arena_defer(arena, join_members, team);
    team->members[0].team = team;
    for (team->size = 1; team->size < size; team->size++) {
        Member *member = &team->members[team->size];
        member->team = team;
        member->number = team->size;
        errno = pthread_create(&member->thread, NULL, serve, member);
        if (errno == 0) continue;
        error_from_errno(error, "cannot start thread %d of %d", member->number + 1, size);
        return NULL;
    }
    return team;
}

int team_size(const Team *team) {
    return team->size;
}
