/* Single cells: numbers and dates in their spellings. */
#include "tests/unit/data_support.h"

#include "engine/data/cells/date.h"
#include "engine/data/cells/dictionary.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/cells/short_numeral.h"

#include <time.h>

static void assert_same(double got, double expected, const char *text) {
    if (got != expected && !(isnan(got) && isnan(expected))) fail_msg("%s is %.17g, not %.17g", text, got, expected);
}

static void test_numbers_have_a_value_for_each_decimal_mark(void **state) {
    (void)state;
    static const struct {
        const char *text;
        double point, comma;
    } CASES[] = {
        {"12", 12, 12},
        {"-0.5", -0.5, NAN},
        {"+.5", 0.5, NAN},
        {"1e3", 1000, 1000},
        {"1,5E-1", NAN, 0.15},
        {"1.234", 1.234, 1234},
        {"1,234", 1234, 1.234},
        {"0.234", 0.234, NAN},
        {"1234.567", 1234.567, NAN},
        {"1,234.5", 1234.5, NAN},
        {"1.234,5", NAN, 1234.5},
        {"1.234.567", NAN, 1234567},
        {"1\u00A0234,5", NAN, 1234.5},
        {"1'234.5", 1234.5, NAN},
        {"12,34,567", 1234567, NAN},
        {"$1,200.50", 1200.5, NAN},
        {"-$5", -5, -5},
        {"$-5", -5, -5},
        {"12,5 €", NAN, 12.5},
        {"USD 7", 7, 7},
        {"(12.5)", -12.5, NAN},
        {"$(1,200.50)", -1200.5, NAN},
        {"$ -", 0, 0},
        {"12.5-", -12.5, NAN},
        {"−3", -3, -3},
        {"1.1%", 0.011, NAN},
        {"50 %", 0.5, 0.5},
        {"１２．５", 12.5, NAN},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Numeral numeral;
        if (!numeral_parse(span_of(CASES[i].text), &numeral)) fail_msg("%s is not a number", CASES[i].text);
        assert_same(numeral.values[MARK_POINT], CASES[i].point, CASES[i].text);
        assert_same(numeral.values[MARK_COMMA], CASES[i].comma, CASES[i].text);
    }
}

static void test_near_misses_are_not_numbers(void **state) {
    (void)state;
    static const char *const TEXTS[] = {"-",      ".",       "1e",        "e5",    "0x10", "1-2",
                                        "1,2,3",  "1.2.3",   "12 34",     "$",     "--1",  "5 kg",
                                        "1,23.4", "0,123.5", "1,234 567", "10:30", "(5",   "1e5e5"};
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++)
        if (numeral_parse(span_of(TEXTS[i]), &(Numeral){0})) fail_msg("%s is a number", TEXTS[i]);
}

static void test_random_decimals_round_as_the_c_library_does(void **state) {
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    int short_ones = 0;
    for (int i = 0; i < 200000; i++) {
        char text[64] = {0}, *at = text;
        int length = 1 + (int)(nrand48(seed) % 22), point = (int)(nrand48(seed) % (length + 3));
        if (i % 3 == 0) *at++ = '-';
        for (int digit = 0; digit < length; digit++) {
            if (digit == point) *at++ = '.';
            *at++ = (char)('0' + (i % 7 == 0 && digit < 4 ? 0 : nrand48(seed) % 10));
        }
        if (i % 5 == 0) snprintf(at, 8, "e%d", (int)(nrand48(seed) % 80) - 40);
        Span cell = span_of(text);
        double quick, exact = strtod(text, NULL);
        assert_same(numeral_parse_plain(cell), exact, text);
        if (short_numerals_parse(&cell, 1, MARK_POINT, &quick, &(NumeralCounts){0}) == 0) continue;
        assert_same(quick, exact, text);
        short_ones++;
    }
    assert_true(short_ones > 80000);
}

static void test_the_quick_parser_accepts_nothing_that_the_full_one_refuses(void **state) {
    (void)state;
    static const char BYTES[] = "0123456789012345678901.,-/:e \xB1\xFA";
    unsigned short seed[3] = {4, 5, 6};
    for (int i = 0; i < 200000; i++) {
        char text[32];
        for (size_t at = 0; at < sizeof text; at++)
            text[at] = BYTES[nrand48(seed) % (long)(sizeof BYTES - 1)];
        Span cell = {text, i % 13};
        DecimalMark mark = i % 2;
        double quick;
        Numeral numeral;
        NumeralCounts tally;
        if (short_numerals_parse(&cell, 1, mark, &quick, &tally) == 0) continue;
        assert_true(numeral_parse(cell, &numeral));
        assert_same(quick, numeral.values[mark], span_excerpt(cell).text);
        assert_int_equal(tally.padded, numeral.is_code);
        assert_int_equal(tally.endings, numeral.ending ? UINT64_C(1) << numeral.ending : 0);
        assert_int_equal(tally.digit_cells, numeral.is_digits);
        assert_int_equal(tally.fractions - tally.ambiguous, isnan(numeral.values[!mark]) != 0);
    }
}

static Span draw_numeral(unsigned short seed[3], char text[32]) {
    static const char BYTES[] = "00001123456789.,-/:\xB1";
    int length = 1 + (int)(nrand48(seed) % 9), choices = nrand48(seed) % 16 ? 14 : (int)sizeof BYTES - 1;
    for (int at = 0; at < 32; at++)
        text[at] = BYTES[nrand48(seed) % choices];
    if (nrand48(seed) % 2) text[nrand48(seed) % 8] = '.';
    if (nrand48(seed) % 4 == 0) text[0] = '-';
    return (Span){text, length};
}

static void test_numerals_in_a_run_are_read_as_they_are_alone(void **state) {
    (void)state;
    enum { RUN = 5 };
    unsigned short seed[3] = {7, 8, 9};
    for (int i = 0; i < 50000; i++) {
        char texts[RUN][32];
        Span cells[RUN];
        double together[RUN], alone[RUN];
        NumeralCounts tally, one, sum = {0};
        DecimalMark mark = i % 8 == 0;
        for (int cell = 0; cell < RUN; cell++)
            cells[cell] = draw_numeral(seed, texts[cell]);
        int count = 0;
        for (; count < RUN && short_numerals_parse(cells + count, 1, mark, alone + count, &one); count++)
            sum = (NumeralCounts){
                sum.fractions + one.fractions, sum.ambiguous + one.ambiguous,       sum.digit_cells + one.digit_cells,
                sum.bits + one.bits,           sum.digit_counts | one.digit_counts, sum.padded + one.padded,
                sum.endings | one.endings};
        assert_int_equal(short_numerals_parse(cells, RUN, mark, together, &tally), count);
        assert_memory_equal(together, alone, (size_t)count * sizeof *alone);
        assert_memory_equal(&tally, &sum, sizeof sum);
    }
}

static void test_the_quick_parser_of_dates_agrees_with_the_full_one(void **state) {
    (void)state;
    static const char BYTES[] = "0123456789-:TZ x";
    unsigned short seed[3] = {1, 2, 3};
    int accepted = 0;
    for (int i = 0; i < 20000; i++) {
        char text[] = "2024-02-29T23:59:59Z";
        text[nrand48(seed) % 20] = BYTES[nrand48(seed) % (long)(sizeof BYTES - 1)];
        Span cell = {text, 9 + i % 12};
        Date date;
        if (isnan(date_parse_iso(cell))) continue;
        assert_true(date_parse(cell, &date));
        assert_same(date_parse_iso(cell), date.seconds[ORDER_DAY_FIRST], text);
        accepted++;
    }
    assert_true(accepted > 1000);
}

static void test_dates_in_their_spellings(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {"2024/1/31", "2024-01-31T00:00:00Z"},
        {"31.01.2024", "2024-01-31T00:00:00Z"},
        {"1/31/24", "2024-01-31T00:00:00Z"},
        {"31-Jan-99", "1999-01-31T00:00:00Z"},
        {"January 31st, 2024", "2024-01-31T00:00:00Z"},
        {"Sept. 2024", "2024-09-01T00:00:00Z"},
        {"2024-02", "2024-02-01T00:00:00Z"},
        {"02/2024", "2024-02-01T00:00:00Z"},
        {"2024M02", "2024-02-01T00:00:00Z"},
        {"1998 Q4", "1998-10-01T00:00:00Z"},
        {"2020-W01", "2019-12-30T00:00:00Z"},
        {"2020-W53", "2020-12-28T00:00:00Z"},
        {"1960W1", "1960-01-04T00:00:00Z"},
        {"2021-W53", NULL},
        {"2024Q5", NULL},
        {"2024-Q1x", NULL},
        {"2024-01-31 13:05", "2024-01-31T13:05:00Z"},
        {"1/31/2024 12:05:07 AM", "2024-01-31T00:05:07Z"},
        {"1/31/2024, 1:05 pm", "2024-01-31T13:05:00Z"},
        {"2024-01-31T13:05:07.25+05:30", "2024-01-31T07:35:07.25Z"},
        {"Wed, 31 Jan 2024 23:00:00 -0100", "2024-02-01T00:00:00Z"},
        {"2023-02-29", NULL},
        {"13/13/2024", NULL},
        {"1.2.10", NULL},
        {"1/2-2024", NULL},
        {"2024-01-31 25:00", NULL},
        {"2024-01-31x", NULL},
        {"555-12-3456", NULL},
        {"Marble 5 2024", NULL},
        {"2024-01-31 10:00 UTC", "2024-01-31T10:00:00Z"},
        {"Wed, 31 Jan 2024 10:00:00 GMT", "2024-01-31T10:00:00Z"},
        {"2024-01-31 10:00 UTC+2", "2024-01-31T08:00:00Z"},
        {"1/31/2024 1:05 PM EST", "2024-01-31T18:05:00Z"},
        {"2024-01-31 10:00 (AEDT)", "2024-01-30T23:00:00Z"},
        {"Mon Apr  6 22:19:45 PDT 2009", "2009-04-07T05:19:45Z"},
        {"Wed Oct 10 20:19:24 +0100 2018", "2018-10-10T19:19:24Z"},
        {"Oct 10 20:19:24 2018", "2018-10-10T20:19:24Z"},
        {"2024-01-31 10:00:00 +0800 CST", "2024-01-31T02:00:00Z"},
        {"Wed Jan 31 2024 10:00:00 GMT+0100 (Central European Standard Time)", "2024-01-31T09:00:00Z"},
        {"2024-10-27T02:30+01:00[Europe/Paris]", "2024-10-27T01:30:00Z"},
        {"2024-01-31 10:00 Europe/Paris", "2024-01-31T09:00:00Z"},
        {"31.07.2024 10:00 Europe/Paris", "2024-07-31T08:00:00Z"},
        {"2024-03-31 02:30 Europe/Paris", "2024-03-31T01:30:00Z"},
        {"2024-10-27 02:30 Europe/Paris", "2024-10-27T00:30:00Z"},
        {"2024-07-31T10:00[US/Eastern]", "2024-07-31T14:00:00Z"},
        {"31/Jan/2024:13:05:07 +0100", "2024-01-31T12:05:07Z"},
        {"January 31, 2024 at 1:05 p.m.", "2024-01-31T13:05:00Z"},
        {"2024-01-31 10:00 Europe/Atlantis", NULL},
        {"2024-01-31 10:00 ERROR", NULL},
        {"2024-01-31T10:00Z ERROR", NULL},
        {"2024-01-31 10:00 +0100 and more", NULL},
        {"2024-01-31 10:00 +25:00", NULL},
        {"Oct 10 20:19:24", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Date date;
        if (date_parse(span_of(CASES[i][0]), &date) != (CASES[i][1] != NULL)) fail_msg("%s", CASES[i][0]);
        if (CASES[i][1]) assert_string_equal(date_text(fmax(date.seconds[0], date.seconds[1]), true).text, CASES[i][1]);
    }
}

static void test_days_agree_with_the_c_library(void **state) {
    (void)state;
    for (time_t moment = -12000000000; moment < 16000000000; moment += 3 * SECONDS_PER_DAY + 4271) {
        char text[40];
        Date date;
        strftime(text, sizeof text, moment % 2 ? "%F %T" : "%d/%m/%Y %I:%M:%S %p", gmtime_r(&moment, &(struct tm){0}));
        assert_true(date_parse(span_of(text), &date));
        assert_same(date.seconds[ORDER_DAY_FIRST], (double)moment, text);
    }
}

static void test_dates_that_may_start_with_the_year(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"d\n24-01-31\n24-02-15\n", .table = "['d'], ['2031-01-24'], ['2015-02-24']",
         .warning = "date_order=year_first"},
        {"d\n99/12/31\n", .table = "['d'], ['99/12/31']", .warning = "date_order=year_first"},
        {"d\n24/03/15\n99/2/1\n24-Mar-05\n2024-01-02\n", "{'date_order': 'year_first'}",
         .table = "['d'], ['2024-03-15'], ['1999-02-01'], ['2024-03-05'], ['2024-01-02']"},
        {"d,e,v\n24.03.15 13:05,13/02/2024,10.1.2\n", "{'date_order': 'year_first'}",
         .table = "['d', 'e', 'v'], ['2024-03-15T13:05:00Z', '2024-02-13', '10.1.2']"},
        {"d\n24-01-31\n24-02-99\n", .table = "['d'], ['2031-01-24'], ['1999-02-24']"},
        {"d\n24-01-31\n", "{'date_order': 'day_first'}", .table = "['d'], ['2031-01-24']"},
        {"d\n24-01-31\n", .training = "d\n24-02-99\n", .table = "['d'], ['2031-01-24']"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_dates_that_are_guessed_or_not_read_give_a_warning(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"t\n2024-01-31 10:00 CET\n", .table = "['t'], ['2024-01-31T09:00:00Z']"},
        {"t\n2024-01-31 10:00 IST\n", .table = "['t'], ['2024-01-31T04:30:00Z']", .warning = "several meanings"},
        {"t\n2024-01-31 10:00 NPT\n", .table = "['t'], ['2024-01-31 10:00 NPT']", .warning = "is not known"},
        {"t\n2024-01-31 10:00 Europe/Atlantis\n", .warning = "is not known"},
        {"t\n2024年1月31日\n", .warning = "is not known"},
        {"t;n\n31. März 2024;1\n", .warning = "is not known"},
        {"t\n31JAN2024\n", .warning = "is not known"},
        {"t\n31JAN2024\n", "{'types': 't:category'}", .table = "['t'], ['31JAN2024']"},
        {"a,b,c,d,e\n2019 Mazda 3,2019-20,INV-2024-01-15,2024-001-17,2024-01-31 10:00 the job has been started\n",
         "{'header': 'true'}"},
        {"t\n01/07/2024 10:00 Europe/Paris\n", "{'date_order': 'day_first'}",
         .table = "['t'], ['2024-07-01T08:00:00Z']"},
    };
    DATA_CHECK_ALL(CASES);
}

/* The labels differ in pairs of bits that cancel in a hash of multiplications and shifts, with a seed or without. */
static void test_labels_cannot_be_chosen_to_share_a_slot(void **state) {
    (void)state;
    enum { PAIRS = 12 };
    Import *import = import_begin(NULL, NULL, NULL, 0, &(Error){0});
    Dictionary dictionary = {import, import_add_column(import, SPAN("label")), .must_be_category = true};
    for (uint64_t label = 0; label < 1 << PAIRS; label++) {
        uint64_t words[2 * PAIRS + 1] = {0};
        for (int pair = 0; pair < PAIRS; pair++) {
            words[2 * pair] = (label >> pair & 1) << 63;
            words[2 * pair + 1] = words[2 * pair] | words[2 * pair] >> 32;
        }
        dictionary_add(&dictionary, (Span){(const char *)words, sizeof words}, 0);
        assert_int_equal(((const int32_t *)dictionary.builder->parts[PART_CODES].bytes)[label], label);
    }
    for (int64_t slot = 0, run = 0; slot < dictionary.slot_count; slot++) {
        run = dictionary.slots[slot] ? run + 1 : 0;
        assert_in_range(run, 0, 200);
    }
    dictionary_free(&dictionary);
    import_free(import);
}

static void test_numbers_that_may_be_a_spreadsheets_dates(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"Order Date\n45116\n", .table = "['Order Date'], [45116]", .warning = "types=Order Date:datetime"},
        {"date\n45116\n", "{'types': 'date:number'}", .table = "['date'], [45116]"},
        {"salary,updates\n45116,3\n", .table = "['salary', 'updates'], [45116, 3]"},
    };
    DATA_CHECK_ALL(CASES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_numbers_have_a_value_for_each_decimal_mark),
        cmocka_unit_test(test_near_misses_are_not_numbers),
        cmocka_unit_test(test_random_decimals_round_as_the_c_library_does),
        cmocka_unit_test(test_the_quick_parser_accepts_nothing_that_the_full_one_refuses),
        cmocka_unit_test(test_numerals_in_a_run_are_read_as_they_are_alone),
        cmocka_unit_test(test_the_quick_parser_of_dates_agrees_with_the_full_one),
        cmocka_unit_test(test_dates_in_their_spellings),
        cmocka_unit_test(test_days_agree_with_the_c_library),
        cmocka_unit_test(test_dates_that_may_start_with_the_year),
        cmocka_unit_test(test_dates_that_are_guessed_or_not_read_give_a_warning),
        cmocka_unit_test(test_labels_cannot_be_chosen_to_share_a_slot),
        cmocka_unit_test(test_numbers_that_may_be_a_spreadsheets_dates),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
