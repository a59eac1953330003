/* Members share plain memory here, so under ThreadSanitizer a barrier that orders too little is a race. */
#include "engine/base/team.h"
#include "tests/unit/unit.h"

#include <float.h>
#include <pthread.h>
#include <unistd.h>

/* A nap outlasts the spinning and the yielding, so that those who wait for it fall asleep. */
enum { MOST_MEMBERS = 5, NAP_MICROSECONDS = 5000 };

typedef struct {
    Team *team;
    int rounds;
    bool naps;
    int notes[MOST_MEMBERS], stale_notes[MOST_MEMBERS];
    pthread_t threads[MOST_MEMBERS];
    float halves[MOST_MEMBERS];
} Meeting;

static Meeting open_meeting(int size, int rounds, bool naps, Arena *arena) {
    Error error = {0};
    Meeting meeting = {team_create_in(arena, size, &error), rounds, naps};
    assert_no_error(&error);
    assert_int_equal(team_size(meeting.team), size);
    return meeting;
}

static void pass_notes(void *context, int member) {
    Meeting *meeting = context;
    int size = team_size(meeting->team);
    meeting->threads[member] = pthread_self();
    for (int round = 0; round < meeting->rounds; round++) {
        if (meeting->naps && round % size == member) usleep(NAP_MICROSECONDS);
        meeting->notes[member]++;
        team_barrier(meeting->team, member);
        for (int other = 0; other < size; other++)
            meeting->stale_notes[member] += meeting->notes[other] != meeting->notes[member];
        team_barrier(meeting->team, member);
    }
}

static void hold_meetings(int size, int runs, int rounds, bool naps) {
    SCOPED_ARENA arena = {0};
    Meeting meeting = open_meeting(size, rounds, naps, &arena);
    for (int run = 1; run <= runs; run++) {
        team_run(meeting.team, pass_notes, &meeting);
        for (int member = 0; member < size; member++) {
            assert_int_equal(meeting.notes[member], run * rounds);
            assert_int_equal(meeting.stale_notes[member], 0);
            assert_int_equal(pthread_equal(meeting.threads[member], pthread_self()) != 0, member == 0);
        }
        if (naps) usleep(NAP_MICROSECONDS);
    }
}

static void test_a_barrier_shows_every_member_the_writes_of_all(void **state) {
    (void)state;
    for (int size = 1; size <= MOST_MEMBERS; size++)
        hold_meetings(size, 10, 10, false);
}

static void test_sleepers_are_woken_at_a_barrier_for_a_run_and_to_end(void **state) {
    (void)state;
    hold_meetings(2, 3, 2, true);
    hold_meetings(4, 3, 4, true);
}

static void test_a_team_may_end_before_its_threads_have_begun(void **state) {
    (void)state;
    for (int i = 0; i < 20; i++)
        hold_meetings(1 + i % MOST_MEMBERS, 0, 0, false);
}

#if defined(__x86_64__)
static void halve_the_least_float(void *context, int member) {
    volatile float least = FLT_MIN;
    ((Meeting *)context)->halves[member] = least / 2;
}

static void test_denormals_are_flushed_only_inside_the_work(void **state) {
    (void)state;
    SCOPED_ARENA arena = {0};
    Meeting meeting = open_meeting(2, 0, false, &arena);
    team_run(meeting.team, halve_the_least_float, &meeting);
    halve_the_least_float(&meeting, 2);
    assert_true(meeting.halves[0] == 0 && meeting.halves[1] == 0 && meeting.halves[2] > 0);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_barrier_shows_every_member_the_writes_of_all),
        cmocka_unit_test(test_sleepers_are_woken_at_a_barrier_for_a_run_and_to_end),
        cmocka_unit_test(test_a_team_may_end_before_its_threads_have_begun),
#if defined(__x86_64__)
        cmocka_unit_test(test_denormals_are_flushed_only_inside_the_work),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
