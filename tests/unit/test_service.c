/* The parts of the service that HTTP tests cannot reach in all their cases. */
#include "api/progress_bar.h"
#include "engine/base/files.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "service/gpus.h"
#include "service/machine.h"
#include "store/order.h"
#include "tests/unit/unit.h"

#include <libgen.h>
#include <semaphore.h>

static void put_file(const char *root, const char *name, const char *text) {
    Error error = {0};
    Path path = path_format("%s/%s", root, name), folder = path;
    folder_create(dirname(folder.text), &error);
    file_save(path.text, text, strlen(text), &error);
    assert_no_error(&error);
}

static void test_control_groups_limit_cores_and_memory(void **state) {
    (void)state;
    char root[] = "/tmp/traind-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    int64_t cores = machine_cores(root), memory = machine_memory_bytes(root);

    put_file(root, "proc/self/cgroup", "0::/pods/one\n");
    put_file(root, "sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
    put_file(root, "sys/fs/cgroup/pods/one/memory.max", "max\n");
    assert_int_equal(machine_cores(root), cores);
    assert_int_equal(machine_memory_bytes(root), memory);

    put_file(root, "sys/fs/cgroup/pods/cpu.max", "190000 100000\n");
    put_file(root, "sys/fs/cgroup/memory.max", "5000000\n");
    assert_int_equal(machine_cores(root), 1);
    assert_int_equal(machine_memory_bytes(root), 5000000);

    put_file(root, "sys/fs/cgroup/pods/one/memory.high", "max\n");
    put_file(root, "sys/fs/cgroup/memory.high", "6000000\n");
    assert_int_equal(machine_memory_bytes(root), 5000000);
    put_file(root, "sys/fs/cgroup/pods/memory.high", "4000000\n");
    assert_int_equal(machine_memory_bytes(root), 4000000);
    put_file(root, "sys/fs/cgroup/pods/one/memory.high", "3000000\n");
    assert_int_equal(machine_memory_bytes(root), 3000000);

    put_file(root, "proc/self/cgroup", "4:memory:/old\n2:cpu,cpuacct:/old\n");
    put_file(root, "sys/fs/cgroup/memory/old/memory.limit_in_bytes", "7000000\n");
    put_file(root, "sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_period_us", "100000\n");
    put_file(root, "sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(machine_cores(root), cores);
    put_file(root, "sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_quota_us", "25000\n");
    assert_int_equal(machine_cores(root), 1);
    assert_int_equal(machine_memory_bytes(root), 7000000);
    assert_true(path_remove(root, &(Error){0}));
}

static void test_queue_positions_match_a_count(void **state) {
    (void)state;
    enum { COUNT = 500 };
    QueueOrder order = QUEUE_ORDER_EMPTY;
    QueueKey keys[COUNT];
    for (int i = 0; i < COUNT; i++) {
        keys[i] = (QueueKey){.priority = i * 7 % 5 - 2, .serial = i * 211 % COUNT};
        order_add(&order, keys[i]);
    }
    for (int i = 0; i < 2 * COUNT; i += 4) /* each twice */
        order_remove(&order, keys[i % COUNT]);
    assert_int_equal(order_length(&order), COUNT * 3 / 4);
    for (int i = 0; i < COUNT; i++) {
        int ahead = 0;
        for (int j = 0; j < COUNT; j++)
            ahead += j % 4 && keys[j].priority * COUNT - keys[j].serial > keys[i].priority * COUNT - keys[i].serial;
        assert_int_equal(order_position(&order, keys[i]), ahead + 1);
    }
    order_free(&order);
}

static const char *draw(ProgressBar *bar, double fraction, int epoch, double loss, BarState state) {
    json_auto_t *progress =
        json_pack("{s:f, s:i, s:i, s:f}", "fraction", fraction, "epoch", epoch, "epochs", 10, "loss", loss);
    return progress_bar_update(bar, progress, state);
}

static void test_the_progress_bar_redraws_only_what_changed(void **state) {
    (void)state;
    ProgressBar bar = {0};
    assert_string_equal(draw(&bar, 0.35, 4, 12.4123, BAR_RUNNING),
                        "[.......             ] 35.0% epoch 4/10 loss 12.412");
    assert_string_equal(draw(&bar, 0.35, 4, 12.4124, BAR_RUNNING), "");
    assert_string_equal(draw(&bar, 0.4, 4, 0.412, BAR_RUNNING),
                        "\r[........            ] 40.0% epoch 4/10 loss 0.412 ");
    assert_string_equal(draw(&bar, 0.9, 9, 0.398, BAR_DONE),
                        "\r[....................] 100.0% Done. epoch 9/10 loss 0.398\n");
    assert_string_equal(progress_bar_update(&(ProgressBar){0}, NULL, BAR_HALTED),
                        "[                    ] 0.0% Halt. epoch 0/0\n");
    json_auto_t *round = json_pack("{s:s, s:i}", "candidate", "smooth", "fold", 2);
    assert_string_equal(progress_bar_update(&(ProgressBar){0}, round, BAR_RUNNING),
                        "[                    ] 0.0% epoch 0/0 (smooth, fold 2)");
}

/* Two GPUs, whose survey ends only when the test lets it. */
static struct {
    sem_t may_end, has_ended;
    _Atomic int free_bytes[2], now;
} scene;

static json_t *survey_scene(void *context) {
    (void)context;
    sem_wait(&scene.may_end);
    return json_pack("{s:[{s:i, s:i}, {s:i, s:i}]}", "gpus", "number", 0, "free_bytes", scene.free_bytes[0], "number",
                     1, "free_bytes", scene.free_bytes[1]);
}

static void announce_survey(void *context) {
    (void)context;
    sem_post(&scene.has_ended);
}

static double scene_clock(void) {
    return scene.now;
}

static const GpuNeed NO_WAITING = {0};

static GpuGrant take_after_survey(Gpus *gpus, GpuNeed need, int first_free, int second_free) {
    assert_true(gpus_acquire(gpus, need, NO_WAITING).is_pending);
    scene.free_bytes[0] = first_free;
    scene.free_bytes[1] = second_free;
    sem_post(&scene.may_end);
    sem_wait(&scene.has_ended);
    return gpus_acquire(gpus, need, NO_WAITING);
}

static Gpus *open_scene(void) {
    sem_init(&scene.may_end, 0, 0);
    sem_init(&scene.has_ended, 0, 0);
    return gpus_create((GpuProbe){NULL, survey_scene, announce_survey, scene_clock});
}

static void test_gpus_go_by_size_and_are_surveyed_again_only_while_idle(void **state) {
    (void)state;
    Gpus *gpus = open_scene();
    GpuGrant large = take_after_survey(gpus, (GpuNeed){1, 1}, 8, 80);
    assert_int_equal(large.numbers, 2);

    scene.now += 100;
    GpuGrant small = gpus_acquire(gpus, (GpuNeed){1, 1}, NO_WAITING);
    assert_int_equal(small.numbers, 1);
    gpus_release(gpus, large);
    assert_false(gpus_are_idle(gpus));
    gpus_release(gpus, small);
    assert_true(gpus_are_idle(gpus));

    assert_int_equal(take_after_survey(gpus, (GpuNeed){50, 1}, 8, 3).numbers, 1);
    json_auto_t *survey = gpus_describe(gpus, true);
    const json_t *listed = json_object_get(survey, "gpus");
    assert_true(json_flag_at(json_array_get(listed, 0), "busy"));
    assert_int_equal(json_integer_at(json_array_get(listed, 1), "free_bytes"), 3);
    gpus_free(gpus);
}

static void test_jobs_share_a_gpu_but_starve_no_larger_job(void **state) {
    (void)state;
    Gpus *gpus = open_scene();
    GpuNeed middling = {9, 1}, large = {75, 1}, small = {5, 1}, pair = {1, 2};
    GpuGrant grants[MOST_JOBS_PER_GPU] = {take_after_survey(gpus, middling, 8, 80)};
    for (int i = 1; i < MOST_JOBS_PER_GPU; i++) {
        assert_int_equal(gpus_offer(gpus, middling).bytes, middling.bytes);
        assert_int_equal((grants[i] = gpus_acquire(gpus, middling, middling)).numbers, 2);
    }
    assert_int_equal(gpus_offer(gpus, middling).bytes, 8);
    for (int i = 1; i < MOST_JOBS_PER_GPU; i++)
        gpus_release(gpus, grants[i]);

    /* The large job waits for the large GPU, so the small ones may have only the other. */
    GpuGrant overtaking = gpus_acquire(gpus, small, large);
    assert_int_equal(overtaking.numbers, 1);
    assert_int_equal(gpus_offer(gpus, large).bytes, 3);
    assert_int_equal(gpus_acquire(gpus, small, large).numbers, 0);
    gpus_release(gpus, overtaking);

    assert_int_equal(gpus_offer(gpus, pair).bytes, 0);
    gpus_release(gpus, grants[0]);
    assert_int_equal(gpus_acquire(gpus, pair, pair).numbers, 3);
    assert_int_equal(gpus_offer(gpus, small).bytes, 0);
    gpus_free(gpus);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_control_groups_limit_cores_and_memory),
        cmocka_unit_test(test_queue_positions_match_a_count),
        cmocka_unit_test(test_gpus_go_by_size_and_are_surveyed_again_only_while_idle),
        cmocka_unit_test(test_jobs_share_a_gpu_but_starve_no_larger_job),
        cmocka_unit_test(test_the_progress_bar_redraws_only_what_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
