#include "engine/base/team.h"

#include "engine/base/clock.h"
#include "engine/base/memory.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A wait spins while the answer is likely microseconds away, then yields in case the member that it waits for needs
 * this core, and at last sleeps. */
enum { SPINS = 400 };
static const double YIELD_SECONDS = 1e-3, MOVE_SECONDS = 5e-3;

typedef struct {
    Team *team;
    int number;
    pthread_t thread;
} Member;

struct Team {
    atomic_int size;
    Member *members;
    alignas(CACHE_LINE) atomic_int arrived;
    alignas(CACHE_LINE) atomic_uint generation;
    atomic_int sleepers;
    atomic_int releasing_core; /* of the member that came last */
    TeamWork *work;            /* NULL sends the members home */
    void *context;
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

static bool has_passed(Team *team, unsigned generation) {
    return atomic_load(&team->generation) != generation;
}

/* Linux often starts or wakes a thread on the core of the one that asked, and takes many milliseconds to part two that
 * keep yielding to each other. Forbidding that core for an instant moves this thread at once. */
static void leave_shared_core(const Team *team) {
    static _Thread_local double next_move;
    int core = sched_getcpu();
    cpu_set_t allowed;
    if (core != team->releasing_core || clock_seconds() < next_move) return;
    next_move = clock_seconds() + MOVE_SECONDS;
    if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

static void wait_long(Team *team, unsigned generation) {
    for (double until = clock_seconds() + YIELD_SECONDS; clock_seconds() < until; sched_yield())
        if (has_passed(team, generation)) return;
    atomic_fetch_add(&team->sleepers, 1);
    while (!has_passed(team, generation))
        syscall(SYS_futex, &team->generation, FUTEX_WAIT_PRIVATE, generation, NULL, NULL, 0);
    atomic_fetch_sub(&team->sleepers, 1);
}

static void wait_for_others(Team *team, unsigned generation) {
    for (int spin = 0; spin < SPINS; spin++, relax())
        if (has_passed(team, generation)) return;
    wait_long(team, generation);
    leave_shared_core(team);
}

void team_barrier(Team *team) {
    if (team->size == 1) return;
    unsigned generation = atomic_load(&team->generation);
    if (atomic_fetch_add(&team->arrived, 1) + 1 < team->size) {
        wait_for_others(team, generation);
        return;
    }
    atomic_store_explicit(&team->arrived, 0, memory_order_relaxed);
    atomic_store_explicit(&team->releasing_core, sched_getcpu(), memory_order_relaxed);
    atomic_fetch_add(&team->generation, 1);
    if (atomic_load(&team->sleepers) > 0)
        syscall(SYS_futex, &team->generation, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void *serve(void *argument) {
    const Member *member = argument;
    Team *team = member->team;
    flush_denormals();
    for (team_barrier(team); team->work; team_barrier(team)) {
        team->work(team->context, member->number);
        team_barrier(team);
    }
    return NULL;
}

void team_run(Team *team, TeamWork *work, void *context) {
    uint64_t mode = flush_denormals();
    team->work = work;
    team->context = context;
    team_barrier(team);
    work(context, 0);
    team_barrier(team);
    restore_float_mode(mode);
}

Team *team_create(int size, Error *error) {
    Team *team = memory_map(sizeof *team, error);
    if (!team) return NULL;
    team->size = size;
    team->members = memory_alloc((size_t)size, sizeof *team->members);
    for (int number = 1; number < size; number++) {
        Member *member = &team->members[number];
        *member = (Member){.team = team, .number = number};
        errno = pthread_create(&member->thread, NULL, serve, member);
        if (errno == 0) continue;
        error_from_errno(error, "cannot start thread %d of %d", number + 1, size);
        team->size = number;
        team_free(team);
        return NULL;
    }
    return team;
}

void team_free(Team *team) {
    if (!team) return;
    team->work = NULL;
    team_barrier(team);
    for (int number = 1; number < team->size; number++)
        pthread_join(team->members[number].thread, NULL);
    free(team->members);
    memory_unmap(team, sizeof *team);
}

int team_size(const Team *team) {
    return team->size;
}
