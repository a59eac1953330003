/* Jobs whose ranks have a GPU each, and sum over NCCL. The ranks are children of this process, which itself never
 * starts CUDA, and their hosts talk through shared memory, so no MPI need be installed. There are as many as there are
 * GPUs, up to three; a lone rank still takes every sum through NCCL. An argument picks tests. */
#include "engine/comm/transport.h"
#include "tests/gpu/jobs.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_TEST_RANKS = 3, MESSAGE_BYTES = 16 << 20, REPORT_BYTES = 1 << 20 };

static struct {
    pthread_barrier_t barrier;
    int rank_count;
    char message[MESSAGE_BYTES];
    JobOutcome outcome; /* these are the leader's */
    Error error;
    char report[REPORT_BYTES];
} * shared;

static int own_rank;

static void join(int *own, int *count) {
    *own = own_rank;
    *count = shared->rank_count;
}

static void meet(void) {
    pthread_barrier_wait(&shared->barrier);
}

static void broadcast(void *bytes, int length, int from) {
    if (own_rank == from) memcpy(shared->message, bytes, (size_t)length);
    meet();
    memcpy(bytes, shared->message, (size_t)length);
    meet();
}

static void gather(void *bytes, const int *lengths, const int *starts) {
    for (int rank = 0; rank < shared->rank_count; rank++)
        broadcast((char *)bytes + starts[rank], lengths[rank], rank);
}

static const Transport SHARED_MEMORY = {TRANSPORT_VERSION, join, meet, broadcast, gather};

/* Ranks on GPUs send no gradient between the hosts, so the transport needs no more than that. */
static void run_rank(const TestJob *job, int64_t waits) {
    gpu_keep_to(own_rank);
    JobEnvironment environment = TEST_ENVIRONMENT;
    environment.ranks = ranks_join_over(&SHARED_MEMORY);
    JobTrace trace = job_run_steps_in(&environment, job->spec, job->folder.text, waits, JOB_SUSPEND);
    ranks_leave(environment.ranks);
    if (own_rank > 0) return;
    shared->outcome = trace.outcome;
    shared->error = trace.error;
    json_auto_t *report = json_pack("[O, O, O, O]", trace.epochs, trace.steps, trace.warnings, trace.result);
    shared->report[json_dumpb(report, shared->report, REPORT_BYTES - 1, 0)] = '\0';
}

/* As mpirun does, it ends the others when one dies. */
static bool await_ranks(pid_t *ranks) {
    bool have_lived = true;
    for (int left = shared->rank_count, status; left > 0; left--) {
        pid_t ended = wait(&status);
        have_lived &= status == 0;
        for (int rank = 0; rank < MOST_TEST_RANKS; rank++) {
            if (ranks[rank] == ended) ranks[rank] = 0;
            if (ranks[rank] && !have_lived) kill(ranks[rank], SIGKILL);
        }
    }
    return have_lived;
}

/* Runs the job to its end, or suspends it after so many waits for its steps. False if a rank has died. */
static bool run_ranks(TestJob *job, int64_t waits) {
    pthread_barrierattr_t between_processes;
    pthread_barrierattr_init(&between_processes);
    pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &between_processes, (unsigned)shared->rank_count);
    pid_t ranks[MOST_TEST_RANKS] = {0};
    for (own_rank = 0; own_rank < shared->rank_count; own_rank++) {
        if ((ranks[own_rank] = fork()) != 0) continue;
        run_rank(job, waits);
        _exit(0);
    }
    job_trace_free(&job->trace);
    job->trace = (JobTrace){0};
    if (!await_ranks(ranks)) return false;
    JobTrace *trace = &job->trace;
    *trace = (JobTrace){.outcome = shared->outcome, shared->error};
    json_auto_t *report = json_loads(shared->report, 0, NULL);
    return json_unpack(report, "[O, O, O, O]", &trace->epochs, &trace->steps, &trace->warnings, &trace->result) == 0;
}

static TestJob job_with_ranks(const char *dtype, const char *members) {
    TestJob job = job_on("cuda", dtype, members);
    json_object_set_new(job.spec, "distributed", json_pack("{s:i}", "ranks", shared->rank_count));
    return job;
}

static void check_parity(const char *members) {
    TestJob alone = job_run_on("cpu", "float64", members), job = job_with_ranks("float64", members);
    assert_true(run_ranks(&job, -1));
    assert_jobs_agree(&job, &alone, 1e-6);
    job_free(&alone);
    job_free(&job);
}

/* Of the 80 training rows, the last batch has 2, and so leaves a third rank none. */
#define UNEVEN "'training': {'epochs': 3, 'batch_size': 26}"
#define UNEVEN_JOB "'target': 'size', 'optimizer': {'type': 'adam', 'clip_norm': 0.5}, " NETWORK(NOISY, 3) ", " UNEVEN
/* Its gradient makes several buckets. */
#define WIDE(units) "{'type': 'dense', 'units': " #units ", 'activation': 'tanh'}"
#define WIDE_JOB "'target': 'amount', 'optimizer': 'sgd', " NETWORK(WIDE(130) ", " WIDE(260), 1) ", " UNEVEN

static void test_ranks_train_what_one_cpu_does(void **state) {
    (void)state;
    check_parity(UNEVEN_JOB);
    check_parity(WIDE_JOB);
    check_parity("'target': 'amount', 'model': {'type': 'gp', 'inducing_points': 6}, " UNEVEN);
    check_parity("'target': 'size', 'optimizer': 'lbfgs', 'training': {'epochs': 4}, " LINEAR);
}

static void test_ranks_resume_to_the_same_bits(void **state) {
    (void)state;
    TestJob straight = job_with_ranks("float32", UNEVEN_JOB), job = job_with_ranks("float32", UNEVEN_JOB);
    assert_true(run_ranks(&straight, -1));
    assert_true(run_ranks(&job, 3));
    assert_int_equal(job.trace.outcome, JOB_SUSPENDED);
    assert_true(run_ranks(&job, -1));
    assert_jobs_agree(&job, &straight, 0);
    job_free(&straight);
    job_free(&job);
}

static void test_standin_ranks_launch_what_they_cannot_capture(void **state) {
    (void)state;
    setenv("STANDIN_REFUSES", "capture", true);
    check_parity(UNEVEN_JOB);
    unsetenv("STANDIN_REFUSES");
}

static void test_standin_ranks_fail_together_if_nccl_does_not_start(void **state) {
    (void)state;
    TestJob job = job_with_ranks("float32", UNEVEN_JOB);
    setenv("STANDIN_REFUSES", "nccl", true);
    assert_true(run_ranks(&job, -1));
    unsetenv("STANDIN_REFUSES");
    assert_string_equal(job.trace.error.code, "gpu_fault");
    assert_non_null(strstr(job.trace.error.detail, "joining the other ranks: unhandled system error"));
    job_free(&job);
}

static void test_standin_ranks_end_rather_than_wait_for_one_that_has_a_fault(void **state) {
    (void)state;
    TestJob job = job_with_ranks("float32", UNEVEN_JOB);
    setenv("STANDIN_LAST_LAUNCH", "60", true);
    assert_false(run_ranks(&job, -1));
    unsetenv("STANDIN_LAST_LAUNCH");
    job_free(&job);
}

static int count_gpus(void **state) {
    setenv("STANDIN_GPUS", "3", false);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return -1;
    if (fork() == 0) {
        size_t count = json_array_size(json_object_get(gpu_survey(), "gpus"));
        shared->rank_count = (int)size_min((int64_t)count, MOST_TEST_RANKS);
        _exit(0);
    }
    wait(NULL);
    print_message("%d rank(s)\n", shared->rank_count);
    return shared->rank_count > 0 ? job_setup(state) : -1;
}

int main(int argument_count, char **arguments) {
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ranks_train_what_one_cpu_does),
        cmocka_unit_test(test_ranks_resume_to_the_same_bits),
        cmocka_unit_test(test_standin_ranks_launch_what_they_cannot_capture),
        cmocka_unit_test(test_standin_ranks_fail_together_if_nccl_does_not_start),
        cmocka_unit_test(test_standin_ranks_end_rather_than_wait_for_one_that_has_a_fault),
    };
    return cmocka_run_group_tests(tests, count_gpus, data_teardown);
}
