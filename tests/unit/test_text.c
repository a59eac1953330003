/* Text in engine/base: UTF-8, numbers, suggestions, JSON and the words of errors. */
#include "engine/base/text.h"
#include "tests/unit/assert_json.h"
#include "tests/unit/draw.h"

#include <errno.h>

/* Long texts are checked in blocks, and those shorter than a block a letter at a time. */
static void test_a_flaw_in_long_utf8_is_found_wherever_it_lies(void **state) {
    (void)state;
    static const unsigned char BYTES[] = {'a',  0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC1,
                                          0xC2, 0xDF, 0xE0, 0xE1, 0xED, 0xF0, 0xF1, 0xF4, 0xF5};
    enum { KINDS = sizeof BYTES, LENGTH = 200 };
    for (int choice = 0; choice < KINDS * KINDS * KINDS * KINDS; choice++) {
        char text[LENGTH], *odd = text + choice % 151;
        memset(text, 'a', sizeof text);
        for (int i = 0, rest = choice; i < 4; i++, rest /= KINDS)
            odd[i] = (char)BYTES[rest % KINDS];
        size_t alone = text_valid_utf8_length(odd, 8);
        assert_int_equal(text_valid_utf8_length(text, LENGTH), alone == 8 ? LENGTH : (size_t)(odd - text) + alone);
    }
}

static void test_utf8_is_checked_and_repaired(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {"aé€😀\xF4\x8F\xBF\xBF", "aé€😀\xF4\x8F\xBF\xBF"},
        {"a\x80z", "a?z"},
        {"é\xE2\x82", "é??"},
        {"\xC0\xAF", "??"},           /* overlong */
        {"\xE0\x9F\xBF", "???"},      /* overlong */
        {"\xED\xA0\x80", "???"},      /* a surrogate */
        {"\xF4\x90\x80\x80", "????"}, /* past U+10FFFF */
        {"\xC3z\xFF", "?z?"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_int_equal(text_valid_utf8_length(CASES[i][0], strlen(CASES[i][0])), strcspn(CASES[i][1], "?"));
        json_auto_t *repaired = json_from_text(CASES[i][0]);
        assert_string_equal(json_string_value(repaired), CASES[i][1]);
    }
}

static void test_numbers_take_few_digits(void **state) {
    (void)state;
    assert_string_equal(text_from_double(3).text, "3");
    assert_string_equal(text_from_double(0.1 + 0.2).text, "0.30000000000000004");
    assert_string_equal(text_from_double(0x1p-1074).text, "5e-324");
    assert_string_equal(text_from_float(0.1f).text, "0.1");
    assert_string_equal(text_from_float(16777216).text, "16777216");
    static const char *const AS_PRINTF_DOES[] = {
        "-0", "0.0001", "1e-05", "100000000000000", "1e+15", "1234567890123456", "1.234567890123456e+16", "-inf"};
    for (size_t i = 0; i < COUNT_OF(AS_PRINTF_DOES); i++)
        assert_string_equal(text_from_double(strtod(AS_PRINTF_DOES[i], NULL)).text, AS_PRINTF_DOES[i]);
    assert_json_new(json_from_float(0.3f), "0.3");
    assert_json_new(json_from_float(INFINITY), "null");
    assert_json_new(json_from_double(NAN), "null");
}

static void test_any_number_reads_back_the_same(void **state) {
    (void)state;
    for (uint64_t i = 0; i < 5000; i++) {
        union {
            uint64_t bits;
            double wide;
            float narrow;
        } any = {random_bits(1, i)};
        if (!isfinite(any.wide) || !isfinite(any.narrow)) continue;
        json_auto_t *parsed = data_json(text_from_double(any.wide).text);
        assert_true(json_number_value(parsed) == any.wide);
        assert_true(strtof(text_from_float(any.narrow).text, NULL) == any.narrow);
    }
}

static void test_the_nearest_name(void **state) {
    (void)state;
    static const char *const NAMES[] = {"ship", "shop", "price", "prize", "validation", "max_pooling2d", "x", ""};
    static const char *const CASES[][2] = {
        {"shpo", "shop"},
        {"PRIZE", "prize"},
        {"prie", "price"},
        {"", ""},
        {"valdiaton", "validation"},
        {"val", "validation"},
        {"MaxPool", "max_pooling2d"},
        {"calibration", NULL},
        {"up_sampling2d", NULL},
        {"yy", NULL},
        {"chap", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Suggestion suggestion = {CASES[i][0]};
        for (size_t name = 0; name < COUNT_OF(NAMES); name++)
            suggestion_offer(&suggestion, NAMES[name]);
        assert_true(CASES[i][1] ? text_equals(suggestion.nearest, CASES[i][1]) : !suggestion.nearest);
    }
    Suggestion near = {"shp"}, far = {"elephant"};
    for (size_t name = 0; name < 2; name++) {
        suggestion_offer(&near, NAMES[name]);
        suggestion_offer(&far, NAMES[name]);
    }
    assert_string_equal(suggestion_advice(&near).text, "did you mean \"ship\"?");
    assert_string_equal(suggestion_advice(&far).text, "choose from ship, shop");
    json_auto_t *long_name = json_sprintf("%01000d", 1);
    suggestion_offer(&far, json_string_value(long_name));
    assert_string_equal(suggestion_advice(&far).text, "choose from ship, shop, and more");
}

static void test_json_is_written_compactly_with_its_escapes(void **state) {
    (void)state;
    static const char TEXT[] = "{\"z\\\"\":[1,-2.5,1e+21,true,false,null,{},[]],\"a\":\"é\\n\\u0009\\u001f\\\\\"}";
    json_auto_t *value = json_parse(TEXT, strlen(TEXT), &(Error){0});
    char *written = json_to_text(value);
    assert_string_equal(written, TEXT);
    free(written);
    for (size_t limit = 0; limit <= strlen(TEXT); limit++) {
        Buffer buffer = {.limit = limit};
        assert_int_equal(json_append(&buffer, value), limit == strlen(TEXT));
        buffer_free(&buffer);
    }
}

static void test_json_is_parsed_strictly(void **state) {
    (void)state;
    static const char *const WRONG[] = {"",      "{\"a\": 1, \"a\": 2}", "[1,]",    "1 2", "NaN",
                                        "1e999", "\"\\u0000\"",          "\"\xFF\""};
    for (size_t i = 0; i < COUNT_OF(WRONG); i++) {
        Error error = {0};
        assert_null(json_parse(WRONG[i], strlen(WRONG[i]), &error));
        assert_int_equal(error.kind, ERROR_MALFORMED);
    }
    Error error = {0};
    assert_null(json_parse("[\n x", 4, &error));
    assert_contains(error.detail, "line 2, column 2");
    assert_json_new(data_json("\xEF\xBB\xBF[1]"), "[1]");
}

static const char *verdict_on_repeats(const char *start, const char *repeated, int count, const char *end) {
    static Error error;
    Buffer text = {.limit = SIZE_HUGE};
    buffer_append_text(&text, start);
    for (int i = 0; i < count; i++)
        buffer_append_text(&text, repeated);
    buffer_append_text(&text, end);
    error = (Error){0};
    json_decref(json_parse(text.bytes, text.length, &error));
    buffer_free(&text);
    return error.code;
}

static void test_a_tree_is_bounded(void **state) {
    (void)state;
    assert_string_equal(verdict_on_repeats("[", "null,", JSON_MAX_NODES - 4, "0]"), "");
    assert_string_equal(verdict_on_repeats("[", "null,", JSON_MAX_NODES - 3, "0]"), "json_too_large");
    assert_string_equal(verdict_on_repeats("[", "{},", JSON_MAX_NODES / 3, "0]"), "json_too_large");
    assert_string_equal(verdict_on_repeats("[\"\\\\\", \"\\\"", "{[,", JSON_MAX_NODES / 3, "\"]"), "");
    assert_string_equal(verdict_on_repeats("", "[", JSON_MAX_DEPTH, ""), "invalid_json");
    assert_string_equal(verdict_on_repeats("", "[", JSON_MAX_DEPTH + 1, ""), "json_too_deep");
}

static void test_a_warning_is_given_once(void **state) {
    (void)state;
    json_auto_t *warnings = json_array();
    for (int i = 0; i < 4; i++)
        warning_add(warnings, "odd", "row %d", i % 2);
    assert_each(warnings, "detail", "['row 0', 'row 1']");
}

static void test_an_error_keeps_its_first_cause_and_stays_utf8(void **state) {
    (void)state;
    Error error = {0}, full = {0};
    assert_false(error_set(&error, ERROR_INVALID, "first", "%*s€", (int)sizeof error.detail - 3, ""));
    assert_false(error_set(&error, ERROR_BUSY, "second", "later"));
    assert_string_equal(error.code, "first");
    assert_int_equal(text_valid_utf8_length(error.detail, strlen(error.detail)), sizeof error.detail - 1);
    errno = ENOSPC;
    assert_false(error_from_errno(&full, "cannot write %s", "it"));
    assert_int_equal(full.kind, ERROR_NO_SPACE);
    assert_contains(full.detail, "cannot write it: ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_utf8_is_checked_and_repaired),
        cmocka_unit_test(test_a_flaw_in_long_utf8_is_found_wherever_it_lies),
        cmocka_unit_test(test_numbers_take_few_digits),
        cmocka_unit_test(test_any_number_reads_back_the_same),
        cmocka_unit_test(test_the_nearest_name),
        cmocka_unit_test(test_json_is_written_compactly_with_its_escapes),
        cmocka_unit_test(test_json_is_parsed_strictly),
        cmocka_unit_test(test_a_tree_is_bounded),
        cmocka_unit_test(test_a_warning_is_given_once),
        cmocka_unit_test(test_an_error_keeps_its_first_cause_and_stays_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
