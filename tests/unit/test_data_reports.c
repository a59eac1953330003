/* Tables as reports print them: totals, notes, headers of several rows, and cells that are not what they seem. */
#include "tests/unit/data_support.h"

#include "engine/data/cells/date.h"
#include "engine/data/cells/duration.h"

#define SHOPS "shop,staff,sales\na,3,412\nb,7,873\nc,2,158\nd,5,649\n"
#define SHOP_ROWS "['shop', 'staff', 'sales'], ['a', 3, 412], ['b', 7, 873], ['c', 2, 158], ['d', 5, 649]"

static void test_totals_are_found_by_their_sums(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {SHOPS "合计,17,2092\n", .table = SHOP_ROWS, .warning = "1 line, from line 6 (\"合计\")"},
        {SHOPS ",17,2092\n", .table = SHOP_ROWS, .warning = "totals"},
        {SHOPS "Yhteensä,,2092\n", .table = SHOP_ROWS, .warning = "totals"},
        {SHOPS "Razem,17,2093\n", .table = SHOP_ROWS, .warning = "totals"},
        {SHOPS "Итого,17,2092\nСреднее,4.25,523\n", .table = SHOP_ROWS, .warning = "2 lines"},
        {SHOPS "Toplam,17,2092\n\nKaynak: biz,,\n", .table = SHOP_ROWS, .warning = "totals"},
        {"shop,staff,sales\nAll,17,2092\na,3,412\nb,7,873\nc,2,158\nd,5,649\n", .table = SHOP_ROWS, .warning = "All"},
        {"shop,staff,sales\na,3,412\nb,7,873\nNord,10,1285\nc,2,158\nd,5,649\nSüd,7,807\nAlle,17,2092\n",
         .table = SHOP_ROWS, .warning = "3 lines, from line 4"},
        {"shop,staff,sales\nAlle,17,2092\na,3,412\nb,7,873\nNord,10,1285\nc,2,158\nd,5,649\nSüd,7,807\n",
         .table = SHOP_ROWS, .warning = "3 lines, from line 2"},
        {"shop,staff,sales\na,3,412\nEast,3,412\nb,7,873\nc,2,158\nd,5,649\nWest,14,1680\n", .table = SHOP_ROWS,
         .warning = "2 lines"},
        {"day;sum\n01.02.2024;1.200,50\n02.02.2024;310,25\n03.02.2024;88,10\nInsgesamt;1.598,85\n",
         .table = "['day', 'sum'], ['2024-02-01', 1200.5], ['2024-02-02', 310.25], ['2024-02-03', 88.1]",
         .warning = "totals"},
        {SHOPS "Total,17,2092\n", "{'all_rows': 'true'}", .table = SHOP_ROWS ", ['Total', 17, 2092]"},
        {"group,n,share,mean\na,41,28.7,3.2\nb,87,60.8,4.1\nc,15,10.5,2.2\nKokku,143,100.0,3.6\n", .warning = "Kokku"},
        {"group,n,share\na,40,0.2\nb,110,0.55\nc,23,0.115\nd,27,0.135\nKokku,200,1\n", .warning = "Kokku"},
        {SHOPS "e,17,2500\n", .table = SHOP_ROWS ", ['e', 17, 2500]"},
        {SHOPS "a,17,2092\n", .table = SHOP_ROWS ", ['a', 17, 2092]"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_a_model_skips_what_its_training_skipped(void **state) {
    (void)state;
    static const char REPORT[] = SHOPS "合计,17,2092\n";
    json_t *schemas[] = {data_schema(span_of(REPORT), NULL), data_schema(span_of(REPORT), "{'all_rows': 'true'}"),
                         data_json("[{'name': 'staff', 'type': 'number', 'shape': []}]") /* of release 1.0.0 */};
    for (size_t i = 0; i < COUNT_OF(schemas); i++) {
        Dataset *dataset = data_must_read(span_of(REPORT), NULL, schemas[i]);
        assert_int_equal(dataset->rows, i == 0 ? 4 : 5);
        dataset_close(dataset);
        json_decref(schemas[i]);
    }
}

static void test_a_sum_alone_is_no_total_at_prediction(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {SHOPS "e,17,2092\n", .training = SHOPS, .table = SHOP_ROWS ", ['e', 17, 2092]"},
        {SHOPS "e,17,2092\nf,1,5\n", .training = SHOPS, .table = SHOP_ROWS ", ['e', 17, 2092], ['f', 1, 5]"},
        {SHOPS ",17,2092\n", .training = SHOPS, .table = SHOP_ROWS, .warning = "totals"},
        {SHOPS "Итого,17,2092\n", .training = SHOPS, .table = SHOP_ROWS, .warning = "totals"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_a_year_prints_with_four_digits(void **state) {
    (void)state;
    assert_string_equal(date_text(-62135596800.0, false).text, "0001-01-01");
    assert_string_equal(date_text(-62135596799.5, true).text, "0001-01-01T00:00:00.5Z");
}

static void test_notes_are_unlike_the_rows(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {SHOPS "Figures are provisional,,\n", .table = SHOP_ROWS, .warning = "as a note"},
        {SHOPS ",,\nProvisional,,\nUnaudited,,\n", .table = SHOP_ROWS, .warning = "2 lines"},
        {SHOPS "Source:,ONS,\n", .table = SHOP_ROWS, .warning = "Source:"},
        {SHOPS "1,Without the closed shops,\n", .table = SHOP_ROWS, .warning = "as a note"},
        {SHOPS ",estimated,\n", .table = SHOP_ROWS, .warning = "estimated"},
        {SHOPS "Source: ONS, HMRC, Eurostat, OECD\n", .table = SHOP_ROWS, .warning = "as a note"},
        {"n,x\n1,5\n2,7\nSpring,\n3,2\n", .table = "['n', 'x'], [1, 5], [2, 7], [3, 2]", .warning = "Spring"},
        {SHOPS "Provisional figures,,\n", .table = SHOP_ROWS, .warning = "Provisional"},
        {"year,n\n2010-11,5\n2011-12,7\n2012-13,2\nEstimates,\n", .warning = "Estimates"},
        {SHOPS "New York,,\n", .table = SHOP_ROWS ", ['New York', null, null]"},
        {SHOPS "e,4,\n", .table = SHOP_ROWS ", ['e', 4, null]"},
        {SHOPS "* new,,\n", "{'all_rows': 'true'}", .table = SHOP_ROWS ", ['* new', null, null]"},
        {"day,x,y\n2024-01-01,5,1\n2024-01-02,7,1\n2024-01-03,2,1\n\n2024-01-04,,\n"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_a_long_comment_is_no_note(void **state) {
    (void)state;
    static const char REVIEWS[] = "text,stars\nthe soup was cold,1\nwe will come again,5\na bit too loud,3\n";
    const DataCase cases[] = {
        {"id,text,stars\n1,ok,5\n2,bad,1\n3,fine,4\n4,I did not like the food at all,\n5,good,\n"},
        {"year,shop,n\n2021,a,5\n2022,b,1\n2023,c,4\n1,Without the closed shops,\n", .warning = "as a note"},
        {"id,shop,n\n1,a,5\n2,b,1\n3,c,4\n\n1,Without the closed shops,\n", .warning = "as a note"},
        {"text,stars\nok,5\nbad,1\nI did not like the food at all,\nfine,4\nVerdict: never again,\n",
         .training = REVIEWS},
    };
    DATA_CHECK_ALL(cases);
}

static void test_a_row_of_dashes_is_data_to_a_model_of_release_1(void **state) {
    (void)state;
    json_auto_t *schema = data_json("[{'name': 'a', 'type': 'number', 'shape': []}]");
    Dataset *dataset = data_must_read(SPAN("a,b\n-,-\n1,2\n3,4\n"), NULL, schema);
    assert_int_equal(dataset->rows, 3);
    dataset_close(dataset);
}

static void test_headers_of_several_rows(void **state) {
    (void)state;
    static const char THREE[] = "site,Heat,,,\n,May,,June,\n,low,high,low,high\na,1,2,3,4\nb,5,6,7,8\nc,1,2,3,4\n";
    static const char JOINED[] = "['site', 'Heat May low', 'Heat May high', 'Heat June low', 'Heat June high'], "
                                 "['a', 1, 2, 3, 4], ['b', 5, 6, 7, 8], ['c', 1, 2, 3, 4]";
    const DataCase cases[] = {
        {THREE, .table = JOINED, .warning = "names: 3 lines"},
        {THREE, .training = THREE, .table = JOINED, .warning = "names: 3 lines"},
        {THREE, .training = "column_1,low,high,low_2,high_2\na,1,2,3,4\n", .warning = "now \"low_2\""},
        {"site,depth,May,\n,,low,high\na,1,2,3\nb,5,6,7\n",
         .table = "['site', 'depth', 'May low', 'May high'], ['a', 1, 2, 3], ['b', 5, 6, 7]", .warning = "2 lines"},
        {"site,May,\nsite,low,high\na,2,3\nb,6,7\n", .table = "['site', 'low', 'high'], ['a', 2, 3], ['b', 6, 7]",
         .warning = "above"},
        {"site,In,,Out,\n,2019,2020,2019,2020\na,1,2,3,4\nb,5,6,7,8\n",
         .table = "['site', 'In 2019', 'In 2020', 'Out 2019', 'Out 2020'], ['a', 1, 2, 3, 4], ['b', 5, 6, 7, 8]",
         .warning = "2 lines"},
        {"Sales,,\n,x,y\na,1,2\nb,3,4\n", .table = "['column_1', 'x', 'y'], ['a', 1, 2], ['b', 3, 4]",
         .warning = "Sales"},
    };
    DATA_CHECK_ALL(cases);
}

static void test_filler_is_no_data(void **state) {
    (void)state;
    static const char TABLE[] = "['a', 'b'], [1, 2], [3, 4]";
    const DataCase cases[] = {
        {"a,b\n-,-\n1,2\n3,4\n", .table = TABLE, .warning = "units"},
        {"a,b\nkg,[-]\n1,2\n3,4\n", .table = TABLE, .warning = "units"},
        {"a,b\nkg,cm\n---,---\n1,2\n3,4\n", .table = TABLE, .warning = "2 lines"},
        {"\"a\";\"b\"\n\"1\";\"2\";\"\n\"\n\"3\";\"4\";\"\n\"\n", .table = TABLE},
        {"\"a\";\"b\";\"\n\"\n1;2\n3;4\n", .table = TABLE},
        {"\"a\";\"b\"\n\"1\";\"2\";\" \"\n\"3\";\"4\";\" \"\n", .table = TABLE},
        {"a;b;;,,\n1;2;;\n3;4;;\n;;;,,\n", .table = TABLE, .warning = "separators: 1 line"},
        {"a,b;;\n1,2;;\n3,4;\n;;;\n", .table = TABLE, .warning = "separators: 1 line"},
        {"a;b\n1;2\n,,,\n;,\n3;4\n", .table = TABLE, .warning = "separators: 2 lines"},
        {"word\ttag\nyes\tUH\n,\t,\n", .table = "['word', 'tag'], ['yes', 'UH'], [',', ',']"},
    };
    DATA_CHECK_ALL(cases);
}

static void test_a_backslash_escapes_a_delimiter_that_is_one_too_many(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"name,n\nAl\\, Bo,1\nCy\\, Di,2\n", .table = "['name', 'n'], ['Al, Bo', 1], ['Cy, Di', 2]"},
        {"name,n\nAl,1\nBo,2\nC\\,D\\,E,3\n", .table = "['name', 'n'], ['Al', 1], ['Bo', 2], ['C,D,E', 3]"},
        {"path,n\nC:\\a\\,1\nC:\\b\\,2\n", .table = "['path', 'n'], ['C:\\\\a\\\\', 1], ['C:\\\\b\\\\', 2]"},
        {"name,n\nAl,1\nBo\\\\,x,2\nCy,3\n", .error = "line 3 has 3 cells"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_durations_in_their_spellings(void **state) {
    (void)state;
    static const struct {
        const char *text;
        double seconds;
    } CASES[] = {
        {"1:05:07", 3907},   {"-0:00:30", -30},         {"125:00:00", 450000}, {"05:07.5", 307.5},  {"1:02,250", 62.25},
        {"2h 15m", 8100},    {"1h30min", 5400},         {"1.5 hours", 5400},   {"250ms", 0.25},     {"PT1H5M", 3900},
        {"P1DT2S", 86402},   {"1 day, 2:00:00", 93600}, {"1:05 PM", 47100},    {"1,500 sec", 1500}, {"1:5", NAN},
        {"1:60:00", NAN},    {"15m 2h", NAN},           {"3D", NAN},           {"PT", NAN},         {"36 months", NAN},
        {"1:02:03:04", NAN}, {"-1 day, 1:00:00", NAN}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Duration duration;
        bool is_read = duration_parse(span_of(CASES[i].text), &duration);
        if (is_read ? duration.seconds[0] != CASES[i].seconds : !isnan(CASES[i].seconds)) fail_msg("%s", CASES[i].text);
    }
}

static void test_a_column_decides_what_its_cells_are(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"t\n1:05:07\n59:30\n0\n", .table = "['t'], [3907], [3570], [0]", .warning = "minutes and seconds"},
        {"t\n09:30\n17:00\n", .table = "['t'], [34200], [61200]", .warning = "hours and minutes"},
        {"t\n58.3\n1:02.5\n", .table = "['t'], [58.3], [62.5]"},
        {"t\n30s\n5m\n", .table = "['t'], [30], [300]", .warning = "types=t:category"},
        {"t\n2h\n3h\n", .table = "['t'], [7200], [10800]", .warning = "types=t:category"},
        {"t\n1d\n1m\n3m\n6m\n", .table = "['t'], ['1d'], ['1m'], ['3m'], ['6m']"},
        {"t\n2wk\n1m\n", .table = "['t'], ['2wk'], ['1m']"},
        {"t\n2wk\n1d\n", .table = "['t'], [1209600], [86400]"},
        {"t\n12d\n14h\n", .table = "['t'], ['12d'], ['14h']"},
        {"t\n1d\n2h\n", "{'types': 't:number'}", .table = "['t'], [86400], [7200]", .warning = "seconds"},
        {"t\n08:30\n09:15:20\n", .table = "['t'], [30600], [33320]", .warning = "hours and minutes"},
        {"t\n12:30\n1:05:07\n", .table = "['t'], [750], [3907]", .warning = "minutes and seconds"},
        {"g,n\nSEPT10,1\nDEC10,2\n", .table = "['g', 'n'], ['SEPT10', 1], ['DEC10', 2]"},
        {"m,n\nMar 15,1\nMar 16,2\n", .table = "['m', 'n'], ['Mar 15', 1], ['Mar 16', 2]", .warning = "no year"},
        {"m,n\nDec 20,1\nJan 10,2\nFeb 14,3\n", .warning = "no year"},
        {"m,n\nJan 15,1\nFeb 15,2\nMar 15,3\n", .warning = "a month and a year"},
        {"m\nMar-15\nJun-17\nSep-21\n", .table = "['m'], ['2015-03-01'], ['2017-06-01'], ['2021-09-01']"},
        {"t\n80s\n90s\n", .table = "['t'], ['80s'], ['90s']"},
        {"t\n01:00\n45\n", .training = "t\n2:00:00\n", .table = "['t'], [60], [45]"},
        {"t\n1:00:00\n", .training = "t\n5\n", .table = "['t'], [null]", .warning = "1:00:00"},
        {"m,n\nNov-19,1\nDec-19,2\nJan-20,3\n",
         .table = "['m', 'n'], ['2019-11-01', 1], ['2019-12-01', 2], ['2020-01-01', 3]"},
        {"m,n\nJan 31,1\nFeb 01,2\n", .table = "['m', 'n'], ['Jan 31', 1], ['Feb 01', 2]", .warning = "no year"},
        {"m\nJan-19\n", .training = "m\n2019-01-05\n", .table = "['m'], [null]", .warning = "Jan-19"},
        {"y\n2010-11\n2011-12\n2012-13\n", .table = "['y'], ['2010-11'], ['2011-12'], ['2012-13']"},
        {"y\n2008/09\n2009/10\n", .table = "['y'], ['2008/09'], ['2009/10']"},
        {"y\n2010-11\n2010-12\n", .table = "['y'], ['2010-11-01'], ['2010-12-01']"},
        {"y\n2011-12\n2012-13\n", "{'types': 'y:datetime'}", .table = "['y'], ['2011-01-01'], ['2012-01-01']"},
        {"id\n-4611686018427387913\n5\n", .table = "['id'], ['-4611686018427387913'], ['5']"},
        {"n\n1\n#SPILL!\n", .table = "['n'], [1], [null]"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_codes_keep_their_digits(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"c\n4.1\n4.10\n4.1\n4.10\n4.1\n4.10\n",
         .table = "['c'], ['4.1'], ['4.10'], ['4.1'], ['4.10'], ['4.1'], ['4.10']", .warning = "\"4.10\" would change"},
        {"c\n3.1\n3.2\n3.3\n3.5\n3.6\n3.7\n3.8\n3.9\n3.10\n", .warning = "types=c:number"},
        {"c\n007.2\n250.01\n401\n", .table = "['c'], ['007.2'], ['250.01'], ['401']", .warning = "007.2"},
        {"c\n007.0\n", .training = "c\n007.0\n250.1\n", .table = "['c'], ['007.0']"},
        {"c\n2.5\n2.50\n1.99\n3.05\n", .table = "['c'], [2.5], [2.5], [1.99], [3.05]"},
        {"c\n4.5\n4.50\n4.5\n4.50\n3\n3\n", .table = "['c'], [4.5], [4.5], [4.5], [4.5], [3], [3]"},
        {"c\n1.1\n1.10\n2.99\n1.1\n1.10\n2.99\n", .table = "['c'], [1.1], [1.1], [2.99], [1.1], [1.1], [2.99]"},
        {"c\n2.5\n1.10\n3.15\n", .table = "['c'], [2.5], [1.1], [3.15]"},
        {"c\n3.8\n3.9\n3.10\n3.11\n", .table = "['c'], ['3.8'], ['3.9'], ['3.10'], ['3.11']", .warning = "3.10"},
        {"c\n3.9\n3.10\n", .table = "['c'], ['3.9'], ['3.10']", .warning = "3.10"},
        {"c\n2.7\n3.10\n3.12\n", .table = "['c'], ['2.7'], ['3.10'], ['3.12']", .warning = "3.10"},
        {"c\n07.5\n3.2\n", .table = "['c'], [7.5], [3.2]"},
        {"c\n007.5\n-003.2\n", .table = "['c'], [7.5], [-3.2]"},
        {"r,n\nEMEA,NA\nNA,1\nAPAC,2\n", .table = "['r', 'n'], ['EMEA', null], ['NA', 1], ['APAC', 2]"},
        {"r,n\nEurope,3\nNA,1\nAsia,2\n", .table = "['r', 'n'], ['Europe', 3], ['NA', 1], ['Asia', 2]",
         .warning = "missing=NA"},
        {"r,n\nAsia,3\nNA,1\nAmericas,2\n", .table = "['r', 'n'], ['Asia', 3], [null, 1], ['Americas', 2]"},
        {"r,n\nmale,3\nNA,1\nfemale,2\n", .table = "['r', 'n'], ['male', 3], [null, 1], ['female', 2]"},
        {"r,n\nCA,NA\nNA,1\nNY,2\n", .table = "['r', 'n'], ['CA', null], [null, 1], ['NY', 2]", .warning = "missing="},
        {"r,n\nNA,1\n", .training = "r,n\nEU,1\nNA,2\n", .table = "['r', 'n'], ['NA', 1]"},
        {"r,n\nNA,1\n", .training = "r,n\nEU,1\nUS,2\n", .table = "['r', 'n'], [null, 1]"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_scripts_without_spaces(void **state) {
    (void)state;
    static const char *const TEXTS[] = {"t\nร้านนี้อร่อย\nอาหารแพงมาก\n", "t\nອາຫານແຊບຫຼາຍ\nຮ້ານນີ້ແພງຫຼາຍ\n",
                                        "t\nម្ហូបឆ្ងាញ់\nហាងនេះថ្លៃ\n", "t\nชาย\nหญิง\n"};
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        Dataset *dataset = data_must_read(span_of(TEXTS[i]), NULL, NULL);
        assert_int_equal(dataset->columns->type, i + 1 < COUNT_OF(TEXTS) ? COLUMN_TEXT : COLUMN_CATEGORY);
        dataset_close(dataset);
    }
    data_check_bytes(SPAN("city\nHue"),
                     (DataCase){.options = "{'encoding': 'windows-1258'}", .table = "['city'], ['Hue']"});
}

/* The hours of the first row. */
static void check_clock(const char *content, const json_t *schema, int utc_hour, int local_hour) {
    Dataset *dataset = data_must_read(span_of(content), NULL, schema);
    const Column *times = dataset->columns;
    assert_int_equal((int64_t)times->numbers[0] / 3600 % 24, utc_hour);
    assert_int_equal((int64_t)(times->local_times ? times->local_times : times->numbers)[0] / 3600 % 24, local_hour);
    dataset_close(dataset);
}

static void test_times_keep_their_own_clock(void **state) {
    (void)state;
    static const char TOKYO[] = "t\n2023-07-05T08:00+09:00\n", PLAIN[] = "t\n2023-07-05 08:00:00\n";
    static const char UTC[] = "t\n2023-07-05T23:00:00Z\n";
    json_auto_t *of_tokyo = data_schema(span_of(TOKYO), NULL);
    json_auto_t *of_plain = data_schema(span_of(PLAIN), NULL), *of_utc = data_schema(span_of(UTC), NULL);
    json_auto_t *of_release_1 = data_json("[{'name': 't', 'type': 'datetime', 'shape': []}]");
    check_clock(TOKYO, NULL, 23, 8);
    check_clock(PLAIN, of_tokyo, 23, 8);
    check_clock(UTC, of_tokyo, 23, 8);
    check_clock(TOKYO, of_plain, 23, 8);
    check_clock(TOKYO, of_utc, 23, 23);
    check_clock(TOKYO, of_release_1, 23, 23);
    check_clock("t\n2023-07-05 08:00 America/Mexico_City\n", NULL, 14, 8);
    check_clock("t\n2023-07-05 08:00 Africa/Cairo\n", NULL, 5, 8);
    data_check_bytes(SPAN("t\n2023-07-05 08:00 Etc/../UTC\n"), (DataCase){.warning = "is not known"});
}

typedef enum {
    SMALL,
    SIGNED,
    HEAVY,
    SPARSE,
    PRICE,
    PERIODIC,
    STEPS,
    DOUBLING,
    CONSTANT,
    TARIFF,
    DOUBLE_OF_LAST,
    KIND_COUNT
} Kind;

static double draw_amount(unsigned short seed[3], Kind kind, int row, double last) {
    switch (kind) {
    case SMALL: return (double)(nrand48(seed) % 6);
    case SIGNED: return (double)(nrand48(seed) % 41 - 20);
    case HEAVY: return round(3 / (erand48(seed) + 1e-6));
    case SPARSE: return nrand48(seed) % 4 ? 0 : (double)(nrand48(seed) % 100);
    case PRICE: return (double)(1 + nrand48(seed) % 4) * 19.99;
    case PERIODIC: return row % 4 / 7.0;
    case STEPS: return row / 3.0;
    case DOUBLING: return ldexp(1, row % 40);
    case CONSTANT: return nrand48(seed) % 8 ? 1250 : 0.5;
    case TARIFF: return (double[]){12.35, 48.2, 60.55, 108.75}[nrand48(seed) % 4];
    default: return 2 * last;
    }
}

static void append_label(Buffer *file, unsigned short seed[3], int form, int row) {
    static const char *const WORDS[] = {"red", "old", "north", "bay", "of", "united"};
    if (form == 0) buffer_format(file, "item %d", row);
    if (form == 1) buffer_format(file, "2024-01-%02d", 1 + row % 28);
    if (form == 2) buffer_format(file, "%d", row + 1);
    for (int words = form == 3 ? 1 + (int)(nrand48(seed) % 2) : 4 + (int)(nrand48(seed) % 6); form >= 3 && words > 0;
         words--)
        buffer_format(file, "%s ", WORDS[nrand48(seed) % 6]);
}

static void test_a_clean_table_loses_no_row(void **state) {
    (void)state;
    for (int number = 0; number < 3000; number++) {
        unsigned short seed[3] = {(unsigned short)(number >> 16), 21, (unsigned short)number};
        int rows = 2 + (int)(nrand48(seed) % (number % 3 ? 10 : 120)), columns = 1 + (int)(nrand48(seed) % 4);
        int form = (int)(nrand48(seed) % 5), gaps = number % 4 ? 0 : 3;
        Kind kinds[4];
        Buffer file = {.limit = SIZE_HUGE};
        buffer_append_text(&file, "name");
        for (int column = 0; column < columns; column++) {
            kinds[column] = (Kind)(nrand48(seed) % KIND_COUNT);
            buffer_format(&file, ",x%d", column);
        }
        for (int row = 0; row < rows; row++) {
            buffer_append_text(&file, "\n");
            append_label(&file, seed, form, row);
            double amount = 1;
            for (int column = 0; column < columns; column++) {
                amount = draw_amount(seed, kinds[column], row, amount);
                buffer_append_text(&file, ",");
                if (row == 0 || nrand48(seed) % 10 >= gaps) buffer_format(&file, "%.12g", amount);
            }
        }
        Dataset *dataset = data_must_read(buffer_span(&file), "{'header': 'true'}", NULL);
        if (dataset->rows != rows) fail_msg("table %d loses a row:\n%s", number, buffer_text(&file));
        dataset_close(dataset);
        buffer_free(&file);
    }
}

typedef struct {
    Buffer file;
    int rows;
    long staff, cents;
} Report;

static void append_sums(Report *report, const char *name, long staff, long cents) {
    buffer_format(&report->file, "%s,%ld,%ld.%02ld\n", name, staff, cents / 100, cents % 100);
}

static void append_group(Report *report, unsigned short seed[3], int rows, bool has_subtotal) {
    Report before = *report;
    for (int row = 0; row < rows; row++) {
        long staff = 1 + nrand48(seed) % 30, cents = 1000 + nrand48(seed) % 90000;
        buffer_format(&report->file, "shop %d", report->rows++);
        append_sums(report, "", staff, cents);
        report->staff += staff;
        report->cents += cents;
    }
    if (has_subtotal) append_sums(report, "小计", report->staff - before.staff, report->cents - before.cents);
}

/* The largest are longer than the first look at a file reaches. */
static void test_a_report_keeps_just_its_rows(void **state) {
    (void)state;
    for (int number = 0; number < 400; number++) {
        unsigned short seed[3] = {3, 21, (unsigned short)number};
        bool has_subtotals = number & 1, has_total = number & 2, has_note = number & 4;
        Report report = {{.limit = SIZE_HUGE}};
        buffer_append_text(&report.file, "shop,staff,sales\n");
        for (int group = 0, groups = 2 + (int)(nrand48(seed) % 5); group < groups; group++)
            append_group(&report, seed, number < 8 ? 2500 : (group ? 1 : 4) + (int)(nrand48(seed) % 9), has_subtotals);
        if (has_total) append_sums(&report, "合计", report.staff, report.cents);
        if (has_note) buffer_append_text(&report.file, "* without the shops that closed,,\n");
        Dataset *dataset = data_must_read(buffer_span(&report.file), NULL, NULL);
        if (dataset->rows != report.rows)
            fail_msg("report %d has %d rows:\n%.900s", number, (int)dataset->rows, buffer_text(&report.file));
        assert_int_equal(json_array_size(dataset_warnings(dataset)), (has_subtotals || has_total) + has_note);
        dataset_close(dataset);
        buffer_free(&report.file);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_totals_are_found_by_their_sums),
        cmocka_unit_test(test_a_model_skips_what_its_training_skipped),
        cmocka_unit_test(test_a_sum_alone_is_no_total_at_prediction),
        cmocka_unit_test(test_a_year_prints_with_four_digits),
        cmocka_unit_test(test_notes_are_unlike_the_rows),
        cmocka_unit_test(test_a_long_comment_is_no_note),
        cmocka_unit_test(test_a_row_of_dashes_is_data_to_a_model_of_release_1),
        cmocka_unit_test(test_headers_of_several_rows),
        cmocka_unit_test(test_filler_is_no_data),
        cmocka_unit_test(test_a_backslash_escapes_a_delimiter_that_is_one_too_many),
        cmocka_unit_test(test_durations_in_their_spellings),
        cmocka_unit_test(test_a_column_decides_what_its_cells_are),
        cmocka_unit_test(test_codes_keep_their_digits),
        cmocka_unit_test(test_scripts_without_spaces),
        cmocka_unit_test(test_times_keep_their_own_clock),
        cmocka_unit_test(test_a_clean_table_loses_no_row),
        cmocka_unit_test(test_a_report_keeps_just_its_rows),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
