#include "tests/unit/job_support.h"

#include "engine/base/text.h"
#include "engine/engine.h"
#include "tests/unit/draw.h"

static bool find_dataset(void *context, const char *id, Path *folder) {
    (void)context;
    *folder = path_format("%s/%s", data_folder(), id);
    return true;
}

const JobEnvironment TEST_ENVIRONMENT = {.find_dataset = find_dataset, .default_threads = 1};

int job_setup(void **state) {
    engine_start();
    if (data_setup(state) != 0) return -1;
    Buffer table = {.limit = SIZE_HUGE};
    Draws draws = {5};
    buffer_append_text(&table, "a,b,c,kind,label,size,amount,flag\n");
    for (int row = 0; row < JOB_ROWS; row++) {
        double a = draw_number(&draws, 1), b = draw_number(&draws, 3), c = draw_number(&draws, 1);
        double amount = a - b / 3 + a * c + row % 4 / 2.0 + draw_number(&draws, 1);
        buffer_format(&table, "%g,%g,%g,k%d,%s,%s,%g,%s\n", a, b, c, row % 4, amount > 1 ? "yes" : "no",
                      amount > 1.5 ? "large"
                      : amount > 0 ? "middle"
                                   : "small",
                      amount, a > 0 ? "yes" : "no");
    }
    Error error = {0};
    Path file = data_save(buffer_span(&table)), folder = path_format("%s/table", data_folder());
    if (folder_create(folder.text, &error))
        json_decref(dataset_create(folder.text, &(DataSource){file.text}, 1, NULL, &error));
    buffer_free(&table);
    return error_is_set(&error) ? -1 : 0;
}

json_t *job_resolve_members(const char *members) {
    json_auto_t *text = json_sprintf("{'dataset': 'table', 'features': ['a', 'b', 'c', 'kind'], %s}", members);
    json_auto_t *spec = data_json(json_string_value(text)), *mistakes = json_array();
    Error error = {0};
    json_auto_t *resolved = job_resolve(spec, &TEST_ENVIRONMENT, mistakes, &error);
    assert_no_error(&error);
    return json_incref(json_object_get(resolved, "spec"));
}

Path job_folder(void) {
    static int count;
    Path folder = path_format("%s/job-%d", data_folder(), ++count);
    assert_true(folder_create(folder.text, &(Error){0}));
    return folder;
}

static void release_job(void *job) {
    arena_free(&((Job *)job)->arena);
}

const EncodedChoice *job_encode(const json_t *spec, Arena *arena) {
    Job *job = ARENA_NEW(arena, Job);
    Choice *choice = ARENA_NEW(arena, Choice);
    EncodedChoice *encoded = ARENA_NEW(arena, EncodedChoice);
    Error *error = ARENA_NEW(arena, Error);
    arena_defer(arena, release_job, job);
    assert_true(job_prepare(job, spec, &TEST_ENVIRONMENT, NULL, arena_keep_json(arena, json_array()), error));
    assert_true(job_choose(job, 0, choice, arena, NULL));
    assert_true(choice_encode(encoded, choice, arena, error));
    return encoded;
}

static void release_state(void *state) {
    arena_free(&((State *)state)->arena);
}

Fit *job_open_fit(const json_t *spec, Arena *arena) {
    const EncodedChoice *encoded = job_encode(spec, arena);
    Fit *fit = ARENA_NEW(arena, Fit);
    *fit =
        (Fit){encoded->choice, encoded->choice->prepared->first, .takes_steps = true, .state = ARENA_NEW(arena, State),
              arena,           ARENA_NEW(arena, Error)};
    arena_defer(arena, release_state, fit->state);
    assert_true(fit_open(fit, encoded));
    return fit;
}

/* As it reads once written out, which is how a replayed event comes. */
static json_t *as_written(const json_t *value) {
    char *text = json_to_text(value);
    json_t *read = json_loads(text, JSON_DECODE_ANY, NULL);
    free(text);
    return read;
}

static void note_event(void *context, const json_t *event) {
    JobTrace *trace = context;
    const char *kind = json_text_at(event, "event");
    json_auto_t *value = as_written(json_object_get(event, kind));
    json_object_del(value, "seconds");
    if (text_equals(kind, "epoch")) json_array_append(trace->epochs, value);
    if (text_equals(kind, "steps")) json_array_extend(trace->steps, value);
    if (!text_equals(kind, "warnings")) return;
    json_array_clear(trace->warnings);
    json_array_extend(trace->warnings, value);
}

static JobCommand give_command(void *context, int64_t finished_epochs) {
    (void)finished_epochs;
    JobTrace *trace = context;
    return trace->steps_left-- == 0 ? trace->command : JOB_GO_ON;
}

JobTrace job_run_steps(const json_t *spec, const char *folder, int64_t steps, JobCommand command) {
    return job_run_steps_in(&TEST_ENVIRONMENT, spec, folder, steps, command);
}

JobTrace job_run_steps_in(const JobEnvironment *environment, const json_t *spec, const char *folder, int64_t steps,
                          JobCommand command) {
    JobTrace trace = {steps, command, .epochs = json_array(), json_array(), json_array(), json_object()};
    JobObserver observer = {&trace, note_event, give_command};
    json_auto_t *finished = json_object();
    trace.outcome = job_run(spec, environment, folder, &observer, finished, &trace.error);
    json_object_update_new(trace.result, as_written(json_object_get(finished, "result")));
    return trace;
}

void job_trace_free(JobTrace *trace) {
    json_decref(trace->epochs);
    json_decref(trace->steps);
    json_decref(trace->warnings);
    json_decref(trace->result);
}
