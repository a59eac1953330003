#include "engine/base/csv.h"
#include "engine/base/memory.h"
#include "tests/unit/assert_json.h"

typedef struct {
    char text[64];
} Cell;

static Cell write_cell(const json_t *value, bool is_exact) {
    Cell cell = {""};
    SCOPED_BUFFER text = {.limit = sizeof cell.text - 1};
    csv_append_value(&text, value, is_exact);
    assert_false(text.overflowed);
    memcpy(cell.text, buffer_text(&text), text.length);
    return cell;
}

static void assert_guarded(const char *text, bool is_guarded) {
    json_auto_t *value = json_string(text);
    Cell guarded = write_cell(value, false), exact = write_cell(value, true);
    size_t quote = exact.text[0] == '"';
    assert_true(strncmp(exact.text + quote, text, strlen(text)) == 0);
    if ((guarded.text[quote] == '\'') != is_guarded) fail_msg("%s is written as %s", text, guarded.text);
    assert_string_equal(guarded.text + quote + is_guarded, exact.text + quote);
}

static void test_cells_are_quoted_where_they_need_it(void **state) {
    (void)state;
    static const char *const EXPECTED[] = {"plain", "", "\"a,b\"", "\"say \"\"hi\"\"\"", "\"two\nlines\"", "\"'-a;b\"",
                                           "-3",    "", "true",    "\"[1,2]\""};
    json_auto_t *cells =
        data_json("['plain', '', 'a,b', 'say \\u0022hi\\u0022', 'two\\nlines', '-a;b', -3, null, true, [1, 2]]");
    for (size_t i = 0; i < COUNT_OF(EXPECTED); i++)
        assert_string_equal(write_cell(json_array_get(cells, i), false).text, EXPECTED[i]);
}

static void test_what_a_spreadsheet_would_run_is_guarded(void **state) {
    (void)state;
    static const char *const FORMULAS[] = {
        "=1+1", "=1",   "@SUM(A1)", "+A1",      "-A1",      "-1+1",     "+1-555-0100", "-2*3",
        "+(1)", "-E1",  "+1 E1",    "--1",      "-1e",      "-1:2",     "-5%2",        "-1&A1",
        " =1",  "\t=1", "\r=1",     "\n=1",     "\r\n @x",  "\x01=1",   "＝1",         "＋A1",
        "－A1", "＠x",  "\u3000=1", "\u00A0=1", "\uFEFF=1", "\u200B=1", "-1\n=2",      "-2+3+cmd|' /C calc'!A0"};
    for (size_t i = 0; i < COUNT_OF(FORMULAS); i++)
        assert_guarded(FORMULAS[i], true);
}

static void test_harmless_texts_are_left_alone(void **state) {
    (void)state;
    static const char *const HARMLESS[] = {"+49 30 1234", "-007", "-1.5e-3", "+1E5", "-1,5", "+5%",   " -3", "-",
                                           "++",          "a=b",  "a@b.c",   "1+1",  "",     "\tabc", "é-1"};
    for (size_t i = 0; i < COUNT_OF(HARMLESS); i++)
        assert_guarded(HARMLESS[i], false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cells_are_quoted_where_they_need_it),
        cmocka_unit_test(test_what_a_spreadsheet_would_run_is_guarded),
        cmocka_unit_test(test_harmless_texts_are_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
