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

/* Changing bytes mostly makes what is no JSON. So most changes are made to the tree, with the schema's own words. */

static json_t *words;

static void collect_words(json_t *schema) {
    const char *key;
    json_t *member;
    json_array_extend(words, json_object_get(schema, "enum"));
    json_array_append(words, json_object_get(schema, "const"));
    json_object_foreach (json_object_get(schema, "properties"), key, member)
        if (!json_lists_text(words, key)) json_array_append_new(words, json_string(key));
    json_object_foreach (schema, key, member)
        collect_words(member);
    for (size_t i = 0; i < json_array_size(schema); i++)
        collect_words(json_array_get(schema, i));
}

static size_t pick(unsigned *seed, size_t count) {
    return count ? (size_t)rand_r(seed) % count : 0;
}

static json_t *pick_value(unsigned *seed) {
    static const char VALUES[] =
        "[0, 1, 2, 3, 7, -1, 0.5, 1e-300, 1e300, 4096, 16777216, 2147483647, true, false, null, {}, [],"
        " [1], [2, 2], [[1, 0], [0, 9]], \"x\", \"n\", \"kind\", \"day\", \"picture\", \"d\", [\"x\", \"n\"]]";
    json_auto_t *values = json_loads(VALUES, 0, NULL);
    const json_t *choices = pick(seed, 3) ? values : words;
    return json_deep_copy(json_array_get(choices, pick(seed, json_array_size(choices))));
}

static void change_tree(json_t *node, unsigned *seed) {
    void *place = json_object_iter(node);
    for (size_t skipped = pick(seed, json_object_size(node)); skipped > 0; skipped--)
        place = json_object_iter_next(node, place);
    size_t index = pick(seed, json_array_size(node));
    json_t *child = place ? json_object_iter_value(place) : json_array_get(node, index);
    size_t change = pick(seed, 4);
    if ((json_is_object(child) || json_is_array(child)) && pick(seed, 5))
        change_tree(child, seed);
    else if (json_is_array(node) && change == 0)
        json_array_remove(node, index);
    else if (json_is_array(node))
        (change == 1 ? json_array_set_new : json_array_insert_new)(
            node, index, change == 2 && child ? json_deep_copy(child) : pick_value(seed));
    else if (place && change == 0)
        json_object_del(node, json_object_iter_key(place));
    else if (place && change == 1)
        json_object_iter_set_new(node, place, pick_value(seed));
    else
        json_object_set_new(node, json_string_value(json_array_get(words, pick(seed, json_array_size(words)))),
                            pick_value(seed));
}

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t capacity, unsigned seed);

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t capacity, unsigned seed) {
    if (!words) {
        json_auto_t *schema = engine_spec_schema();
        words = json_array();
        collect_words(schema);
    }
    json_auto_t *spec = pick(&seed, 8) ? json_loadb((const char *)bytes, length, 0, NULL) : NULL;
    if (!spec) return LLVMFuzzerMutate(bytes, length, capacity);
    change_tree(spec, &seed);
    size_t needed = json_dumpb(spec, (char *)bytes, capacity, JSON_COMPACT);
    return needed < capacity ? needed : capacity;
}
