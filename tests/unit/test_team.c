/* Members share plain memory here, so under ThreadSanitizer a run that orders too little is a race. */
#include "engine/base/backoff.h"
#include "engine/base/team.h"
#include "tests/unit/unit.h"

#include <float.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

/* A nap outlasts the spinning, so that those who wait for it fall asleep. */
enum { MOST_MEMBERS = 5, NAP_MICROSECONDS = 3000 };

typedef struct {
    Team *team;
    int napper; /* the member that naps in this run; -1 for none */
    int notes[MOST_MEMBERS], stale_notes[MOST_MEMBERS];
    pthread_t threads[MOST_MEMBERS];
    float halves[MOST_MEMBERS];
    atomic_int begun;
} Meeting;

static Team *open_team(int size, int threads, Arena *arena) {
    Error error = {0};
    team_limit_threads(threads);
    Team *team = team_create_in(arena, size, &error);
    assert_no_error(&error);
    assert_int_equal(team_size(team), size);
    return team;
}

static void write_note(void *context, int member) {
    Meeting *meeting = context;
    if (member == meeting->napper) usleep(NAP_MICROSECONDS);
    meeting->threads[member] = pthread_self();
    meeting->notes[member]++;
}

static void read_notes(void *context, int member) {
    Meeting *meeting = context;
    for (int other = 0; other < team_size(meeting->team); other++)
        meeting->stale_notes[member] += meeting->notes[other] != meeting->notes[member];
}

static void hold_meetings(int size, int threads, int rounds, bool naps) {
    SCOPED_ARENA arena = {0};
    Meeting meeting = {open_team(size, threads, &arena)};
    for (int round = 1; round <= rounds; round++) {
        meeting.napper = naps ? round % size : -1;
        team_run(meeting.team, write_note, &meeting);
        team_run(meeting.team, read_notes, &meeting);
        for (int member = 0; member < size; member++) {
            assert_int_equal(meeting.notes[member], round);
            assert_int_equal(meeting.stale_notes[member], 0);
            if (member == 0 || threads == 1) assert_true(pthread_equal(meeting.threads[member], pthread_self()));
        }
    }
}

static void test_each_member_runs_once_and_sees_all_earlier_runs_on_any_number_of_threads(void **state) {
    (void)state;
    for (int size = 1; size <= MOST_MEMBERS; size++)
        for (int threads = 1; threads <= size; threads++)
            hold_meetings(size, threads, 2000, false);
}

static void test_sleepers_are_woken_for_a_run_at_its_end_and_to_end(void **state) {
    (void)state;
    hold_meetings(2, 2, 6, true);
    hold_meetings(4, 4, 8, true);
    hold_meetings(5, 2, 10, true);
}

/* Only a test may wait like this, and only in a new team's first run, when no helper rests. */
static void wait_for_all_to_begin(void *context, int member) {
    Meeting *meeting = context;
    meeting->threads[member] = pthread_self();
    for (meeting->begun++; meeting->begun < team_size(meeting->team);)
        usleep(100);
}

static void test_members_run_at_the_same_time(void **state) {
    (void)state;
    SCOPED_ARENA arena = {0};
    Meeting meeting = {open_team(3, 3, &arena)};
    team_run(meeting.team, wait_for_all_to_begin, &meeting);
    for (int member = 0; member < 3; member++)
        assert_false(pthread_equal(meeting.threads[member], meeting.threads[(member + 1) % 3]));
}

static void test_a_helper_rests_for_longer_while_it_keeps_costing_more_than_it_saves(void **state) {
    (void)state;
    Backoff backoff = {0};
    double first = backoff_rest_seconds(&backoff, 0.001, 0.004), last = 0;
    for (int i = 0; i < 10; i++)
        last = backoff_rest_seconds(&backoff, 0.001, 0.004);
    assert_true(first > 0 && first < 0.02);
    assert_true(last > 0.004 * 20); /* so its tries cost under a twentieth */
    assert_true(backoff_rest_seconds(&backoff, 0, 3600) <= 2);
    /* Good work earns it a stall, but no more however long it lasts, and its next rest is short again. */
    assert_true(backoff_rest_seconds(&backoff, 3600, 0) == 0);
    assert_true(backoff_rest_seconds(&backoff, 0.001, 0.004) == 0);
    double next = 0;
    for (int i = 0; i < 10 && next == 0; i++)
        next = backoff_rest_seconds(&backoff, 0.001, 0.004);
    assert_true(next > 0 && next <= first);
}

static void test_helpers_answer_only_for_a_drivers_unusual_losses(void **state) {
    (void)state;
    DriverLoss loss = {0};
    double chores = 0, neighbour = 0;
    for (int i = 0; i < 1000; i++)
        chores += backoff_unusual_loss(&loss, 0.001, i % 100 == 0 ? 0.004 : 0);
    for (int i = 0; i < 100; i++)
        neighbour += backoff_unusual_loss(&loss, 0.008, 0.004);
    assert_true(chores == 0);
    assert_true(neighbour > 0.3 && neighbour < 0.4);
}

static void begin_and_nap(void *context, int member) {
    wait_for_all_to_begin(context, member);
    if (member > 0) usleep(NAP_MICROSECONDS);
}

/* A helper that naps is not running, so its driver lends it a core. */
static void test_a_helper_that_was_lent_a_core_may_run_on_all_again(void **state) {
    (void)state;
    SCOPED_ARENA arena = {0};
    Meeting meeting = {open_team(2, 2, &arena)};
    team_run(meeting.team, begin_and_nap, &meeting);
    cpu_set_t own, helpers;
    int tries = 30000;
    assert_int_equal(pthread_getaffinity_np(pthread_self(), sizeof own, &own), 0);
    do /* it may be in the middle of a move of its own */
        assert_int_equal(pthread_getaffinity_np(meeting.threads[1], sizeof helpers, &helpers), 0);
    while (!CPU_EQUAL(&own, &helpers) && usleep(1000) == 0 && --tries > 0);
    assert_true(CPU_EQUAL(&own, &helpers));
}

static void test_a_team_may_end_before_its_threads_have_begun(void **state) {
    (void)state;
    for (int i = 0; i < 20; i++)
        hold_meetings(1 + i % MOST_MEMBERS, INT_MAX, 0, false);
}

#if defined(__x86_64__)
static void halve_the_least_float(void *context, int member) {
    volatile float least = FLT_MIN;
    ((Meeting *)context)->halves[member] = least / 2;
}

static void test_denormals_are_flushed_only_inside_the_work(void **state) {
    (void)state;
    SCOPED_ARENA arena = {0};
    Meeting meeting = {open_team(2, 2, &arena)};
    team_run(meeting.team, halve_the_least_float, &meeting);
    halve_the_least_float(&meeting, 2);
    assert_true(meeting.halves[0] == 0 && meeting.halves[1] == 0 && meeting.halves[2] > 0);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_member_runs_once_and_sees_all_earlier_runs_on_any_number_of_threads),
        cmocka_unit_test(test_sleepers_are_woken_for_a_run_at_its_end_and_to_end),
        cmocka_unit_test(test_members_run_at_the_same_time),
        cmocka_unit_test(test_a_helper_rests_for_longer_while_it_keeps_costing_more_than_it_saves),
        cmocka_unit_test(test_helpers_answer_only_for_a_drivers_unusual_losses),
        cmocka_unit_test(test_a_helper_that_was_lent_a_core_may_run_on_all_again),
        cmocka_unit_test(test_a_team_may_end_before_its_threads_have_begun),
#if defined(__x86_64__)
        cmocka_unit_test(test_denormals_are_flushed_only_inside_the_work),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
