/* A job spec, for a small dataset named "d". It is refused with its mistakes, or resolves to one that is accepted too.
 */
#include "tests/fuzz/fuzz.h"

#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/engine.h"
#include "engine/job.h"

#include <stdlib.h>

enum { ROWS = 24 };

static char folder[] = "/tmp/traind-fuzz-XXXXXX";

static void remove_dataset(void) {
    path_remove(folder, &(Error){0});
}

static void create_dataset(void) {
    Buffer rows = {.limit = FUZZED_BYTES};
    for (int row = 0; row < ROWS; row++)
        buffer_format(&rows,
                      "{\"x\": %d.5, \"n\": %d, \"kind\": \"%c\", \"day\": \"2024-02-%02d\", \"y\": %s,"
                      " \"picture\": [[%d, 1, 2, 3], [4, 5, 6, 7], [3, 2, 1, 0], [7, 6, 5, 4]]}\n",
                      row * 7 % 11, row % 4, 'a' + row % 3, row + 1, row % 2 ? "true" : "false", row);
    Error error = {0};
    if (!mkdtemp(folder)) abort();
    atexit(remove_dataset);
    Path file = path_format("%s/rows", folder);
    file_save(file.text, rows.bytes, rows.length, &error);
    json_decref(dataset_create(folder, &(DataSource){.path = file.text}, 1, NULL, &error));
    buffer_free(&rows);
    if (error_is_set(&error)) abort();
}

static bool find_dataset(void *context, const char *id, Path *found) {
    (void)context;
    *found = path_format("%s", folder);
    return text_equals(id, "d");
}

static bool find_no_model(void *context, const char *reference, char id[JOB_ID_SIZE], Path *file) {
    (void)context, (void)reference, (void)id, (void)file;
    return false;
}

static json_t *resolve(const json_t *spec) {
    JobEnvironment environment = {NULL, find_dataset, find_no_model, folder, 2, .memory_limit = 64 << 20};
    Error error = {0};
    json_auto_t *mistakes = json_array();
    json_t *resolved = job_resolve(spec, &environment, mistakes, &error);
    if (resolved ? error_is_set(&error) || json_array_size(mistakes) > 0 : error.kind != ERROR_INVALID) abort();
    return resolved;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static bool is_ready;
    if (!is_ready) {
        engine_start();
        create_dataset();
        is_ready = true;
    }
    json_auto_t *spec = json_parse((const char *)bytes, length, &(Error){0});
    json_auto_t *first = spec ? resolve(spec) : NULL;
    json_auto_t *second = first ? resolve(json_object_get(first, "spec")) : NULL;
    if (first && !second) abort();
    return 0;
}
