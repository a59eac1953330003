/* JSON is written with ' for ". */
#pragma once

#include "tests/unit/data_support.h"

/* The same text once written out: 1 and 1.0 are alike, and the order of members counts. */
static inline void assert_json(const json_t *got, const char *expected) {
    json_auto_t *parsed = data_json(expected);
    char *got_text = json_to_text(got), *expected_text = json_to_text(parsed);
    assert_string_equal(got_text, expected_text);
    free(got_text);
    free(expected_text);
}

/* The same for one member of each object in a list, such as the pointers of mistakes. */
static inline void assert_each(const json_t *list, const char *key, const char *expected) {
    json_auto_t *members = json_array();
    for (size_t i = 0; i < json_array_size(list); i++)
        json_array_append(members, json_object_get(json_array_get(list, i), key));
    assert_json(members, expected);
}

/* Takes the value. */
static inline void assert_json_new(json_t *got, const char *expected) {
    assert_json(got, expected);
    json_decref(got);
}
