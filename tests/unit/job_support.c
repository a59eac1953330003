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
    buffer_append_text(&table, "a,b,c,kind,label,size,amount\n");
    for (int row = 0; row < JOB_ROWS; row++) {
        double a = draw_number(&draws, 1), b = draw_number(&draws, 3), c = draw_number(&draws, 1);
        double amount = a - b / 3 + a * c + row % 4 / 2.0 + draw_number(&draws, 1);
        buffer_format(&table, "%g,%g,%g,k%d,%s,%s,%g\n", a, b, c, row % 4, amount > 1 ? "yes" : "no",
                      amount > 1.5 ? "large"
                      : amount > 0 ? "middle"
                                   : "small",
                      amount);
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

/* Events are kept as they read once written out, which is how a replayed one comes. */
static void note_event(void *context, const json_t *event) {
    Sitting *sitting = context;
    const char *kind = json_text_at(event, "event");
    char *text = json_to_text(json_object_get(event, kind));
    json_auto_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    free(text);
    json_object_del(value, "seconds");
    if (text_equals(kind, "epoch")) json_array_append(sitting->epochs, value);
    if (text_equals(kind, "steps")) json_array_extend(sitting->steps, value);
    if (text_equals(kind, "result")) json_object_update(sitting->result, value);
    if (!text_equals(kind, "warnings")) return;
    json_array_clear(sitting->warnings);
    json_array_extend(sitting->warnings, value);
}

static JobCommand give_command(void *context) {
    Sitting *sitting = context;
    return sitting->steps_left-- == 0 ? sitting->command : JOB_GO_ON;
}

Sitting sitting_run(const json_t *spec, const char *folder, int64_t steps, JobCommand command) {
    Sitting sitting = {steps, command, .epochs = json_array(), json_array(), json_array(), json_object()};
    JobObserver observer = {&sitting, note_event, give_command};
    sitting.outcome = job_run(spec, &TEST_ENVIRONMENT, folder, &observer, &sitting.error);
    return sitting;
}

void sitting_free(Sitting *sitting) {
    json_decref(sitting->epochs);
    json_decref(sitting->steps);
    json_decref(sitting->warnings);
    json_decref(sitting->result);
}
