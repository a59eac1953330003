/* .xlsx workbooks, written here part by part. */
#include "tests/unit/data_support.h"

#include "engine/data/formats/number_format.h"

#define RELATION(id, type, target) "<Relationship Id='" id "' Type='http://x/" type "' Target='" target "'/>"
#define TEXT(text) "<c t='inlineStr'><is><t>" text "</t></is></c>"
#define NUMBER(style, number) "<c s='" #style "'><v>" #number "</v></c>"

static const char RELATIONS[] =
    "<Relationships>" RELATION("r1", "worksheet", "notes.xml") RELATION("r2", "worksheet", "/xl/data.xml")
        RELATION("r3", "styles", "styles.xml") RELATION("r4", "sharedStrings", "strings.xml") "</Relationships>";
static const char STYLES[] =
    "<s><numFmts><numFmt numFmtId='9164' formatCode='yyyy\\-mm\\-dd hh:mm'/>"
    "<numFmt numFmtId='165' formatCode='[Red]0.0 \"days\"'/><numFmt numFmtId='166' formatCode='00000'/></numFmts>"
    "<cellStyleXfs><xf numFmtId='14'/></cellStyleXfs><cellXfs><xf numFmtId='0'/><xf numFmtId='14'/>"
    "<xf numFmtId='9164'/><xf numFmtId='165'/><xf numFmtId='166'/><xf numFmtId='20'/></cellXfs></s>";
static const char STRINGS[] =
    "<sst><si><t>name</t></si><si><r><t>a \"b\"</t></r><r><t>_x000A_c &amp; d</t></r><rPh><t>no</t></rPh></si></sst>";
static const char NOTES[] = "<w><row>" TEXT("Notes") "</row><row>" TEXT("draft") "</row></w>";

static Buffer make_workbook(const char *properties, const char *rows) {
    Buffer workbook = {.limit = SIZE_HUGE}, sheet = {.limit = SIZE_HUGE};
    buffer_format(&workbook, "<w><workbookPr %s/><sheet name='Notes' r:id='r1'/><sheet name='Data' r:id='r2'/></w>",
                  properties);
    buffer_format(&sheet, "<x:worksheet><x:sheetData>%s</x:sheetData></x:worksheet>", rows);
    Buffer file = data_pack(PACK_ZIP, (DataMember[]){{"xl/data.xml", buffer_span(&sheet)},
                                                     {"xl/notes.xml", span_of(NOTES)},
                                                     {"xl/workbook.xml", buffer_span(&workbook)},
                                                     {"xl/_rels/workbook.xml.rels", span_of(RELATIONS)},
                                                     {"xl/styles.xml", span_of(STYLES)},
                                                     {"xl/strings.xml", span_of(STRINGS)},
                                                     {0}});
    buffer_free(&sheet);
    buffer_free(&workbook);
    return file;
}

static void check_sheet(const char *properties, const char *rows, DataCase expected) {
    expected.content = rows;
    if (!expected.options) expected.options = "{'sheet': 'data'}";
    data_check_and_free(make_workbook(properties, rows), expected);
}

static void test_kinds_of_cell(void **state) {
    (void)state;
    check_sheet(
        "",
        "<row><c t='s'><v>0</v></c>" TEXT("ok") TEXT("sum") TEXT("bad")
            TEXT("typed") "</row>"
                          "<row><c t='s'><v>1</v></c><c t='b'><v>1</v></c><c><f>A1</f><v>1.234</v></c><c "
                          "t='e'><v>#DIV/0!</v></c>" TEXT("2,5") "</row>",
        (DataCase){.table = "['name', 'ok', 'sum', 'bad', 'typed'], ['a \\'b\\'\\nc & d', true, 1.234, null, 2.5]"});
    check_sheet("", "<row>" TEXT("a") TEXT("b") "</row><row>" NUMBER(0, 1) "<c><f>A1</f></c></row>",
                (DataCase){.table = "['a', 'b'], [1, null]", .warning = "no saved result"});
}

/* Double quotes, as Excel writes them, let the plain cells bypass expat. */
static void test_plain_cells_are_read_like_the_others(void **state) {
    (void)state;
    static const char ROWS[] =
        "<row r='2'><c r='A2' t='s'><v>0</v></c><c r='B2' t='inlineStr'><is><t>day</t></is></c>"
        "<c r='D2' t='inlineStr'><is><t xml:space='preserve'> café_x0021_ </t></is></c></row>"
        "<row r='3' spans='1:4' ht='a>b'><c r='A3' t='s'><v>0</v></c><c t='n' s='1'><v>45000</v></c><c s='2'/>"
        "<c t='inlineStr'><is><t>a &lt; b</t></is></c></row><row r='4'/><row spans='1:4' r='6'>"
        "<c r='A6' t='e'><v>#REF!</v></c><!-- </c><c><v>9</v></c> --><c r='B6' s='1'><v>45001</v></c>"
        "<c r='D6' t='str'><f>A1</f><v>é</v></c></row><row><c t='b'><v>0</v></c><c s='1'><v>45002</v></c></row>";
    static const char TABLE[] = "['name', 'day', 'column_3', 'café!'], ['name', '2023-03-15', null, 'a < b'], "
                                "[null, '2023-03-16', null, 'é'], ['false', '2023-03-17', null, null]";
    char quoted[sizeof ROWS];
    for (size_t i = 0; i < sizeof ROWS; i++)
        quoted[i] = ROWS[i] == '\'' ? '"' : ROWS[i];
    DataCase expected = {.options = "{'sheet': 'data', 'header': 'true'}", .table = TABLE};
    check_sheet("", ROWS, expected);
    check_sheet("", quoted, expected);
    check_sheet("", "<row>" TEXT("a") "<c t=\"inlineStr\"><is><t>\xC3(</t></is></c></row>",
                (DataCase){.error = "damaged"});
    check_sheet("", "<row>" TEXT("a") "<c r=\"ZZZZ1\"><v>1</v></c></row>", (DataCase){.error = "outside Excel's grid"});
}

static void test_styles_tell_dates_from_numbers(void **state) {
    (void)state;
    static const char ROWS[] = "<row>" TEXT("day") TEXT("moment") TEXT("span") TEXT("zip")
        TEXT("time") "</row>"
                     "<row>" NUMBER(1, 45322) NUMBER(2, 45322.5) NUMBER(3, 45322) NUMBER(4, 2134)
                         NUMBER(5, 0.4375) "</row>";
    check_sheet("", ROWS,
                (DataCase){.table = "['day', 'moment', 'span', 'zip', 'time'], ['2024-01-31', '2024-01-31T12:00:00Z', "
                                    "45322, '02134', 37800]"});
    check_sheet("date1904='1'", "<row>" TEXT("day") "</row><row>" NUMBER(1, 43860) "</row>",
                (DataCase){.table = "['day'], ['2024-01-31']"});
}

static void test_formats_of_dates_and_times(void **state) {
    (void)state;
    static const struct {
        const char *code;
        double number;
        const char *shown;
    } CASES[] = {
        {"[mm]", 1.5, "36:00:00"},
        {"[H]:MM;-[H]:MM", -0.25, "-06:00:00"},
        {"mm:ss.0", 65.3 / 86400, "00:01:05.300"},
        {"[ss].00", 65.3 / 86400, "00:01:05.300"},
        {"[$-409]h:mm AM/PM;@", 0.5, "12:00:00"},
        {"yyyy-mm-dd 00:00", 45322, "2024-01-31"},
        {"d-mmm;0;0", 45322, "2024-01-31"},
        {"[Magenta]0.00E+00", 45322, ""},
        {"Standard", 45322, ""},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_string_equal(number_format_apply(number_format_parse(CASES[i].code, false), CASES[i].number, false).text,
                            CASES[i].shown);
    assert_int_equal(number_format_parse("0.0 km", true).kind, SHOWN_AS_DATE);
}

static void test_a_model_of_release_1_gets_cells_as_it_did(void **state) {
    (void)state;
    static const char ROWS[] = "<row>" TEXT("a")
        TEXT("b") "</row>"
                  "<row><c t='inlineStr'><v>12</v><is><t>12</t></is></c><c><f>A2</f><v>0</v></c></row>"
                  "<row><c r='B3'><v>5</v></c></row><mergeCell ref='A2:A3'/>";
    Buffer file = make_workbook("fullCalcOnLoad='1'", ROWS);
    json_auto_t *schema = data_json("[{'name': 'a', 'type': 'number'}, {'name': 'b', 'type': 'number'}]");
    data_check_result(data_must_read(buffer_span(&file), "{'sheet': 'data'}", schema), NULL,
                      (DataCase){.table = "['a', 'b'], [1212, 0], [null, 5]"});
    data_check_and_free(file, (DataCase){.table = "['a', 'b'], [12, null], [12, 5]", .warning = "no saved result"});
}

static void test_a_table_away_from_the_corner(void **state) {
    (void)state;
    check_sheet(
        "",
        "<row r='2'><c r='B2' t='str'><v>Report</v></c></row>"
        "<row r='4'><c r='B4' t='str'><v>a</v></c>" TEXT("b") TEXT(
            "c") "</row>"
                 "<row r='5'><c r='B5'><v>1</v></c><c r='D5'><v>3</v></c></row><row r='9'><c r='C9'><v>2</v></c></row>",
        (DataCase){.table = "['a', 'b', 'c'], [1, null, 3], [null, 2, null]", .warning = "row 2 (\"Report\")"});
}

static void test_the_choice_of_sheet(void **state) {
    (void)state;
    static const char ROWS[] = "<row>" TEXT("a") TEXT("b") "</row><row>" NUMBER(0, 1) NUMBER(0, 2) "</row>";
    check_sheet("", ROWS, (DataCase){.options = "{}", .table = "['a', 'b'], [1, 2]", .warning = "\"Data\" is read"});
    check_sheet("", ROWS, (DataCase){.options = "{'sheet': '1'}", .table = "['Notes'], ['draft']"});
    check_sheet("", ROWS, (DataCase){.options = "{'sheet': 'Sales'}", .error = "has \"Notes\", \"Data\""});
    check_sheet("", "", (DataCase){.error = "sheet is empty"});
    data_check_bytes(SPAN("a\n1\n"), (DataCase){.options = "{'sheet': '2'}", .warning = "not a workbook"});
}

static void test_damaged_workbooks(void **state) {
    (void)state;
    check_sheet("", "<row><c t='s'><v>2</v></c></row>", (DataCase){.error = "the text of a cell in row 1"});
    check_sheet("", "<row><c r='ZZZZ1'><v>2</v></c></row>", (DataCase){.error = "outside Excel's grid"});
    check_sheet("", "<row r='2'>" NUMBER(0, 1) "</row><row r='1'>" NUMBER(0, 1) "</row>",
                (DataCase){.error = "out of order"});
    check_sheet("", "<row>", (DataCase){.error = "mismatched tag"});
    Buffer rows = {.limit = SIZE_HUGE};
    buffer_format(&rows, "<row><c><v>%*s", 5 << 20, "");
    check_sheet("", rows.bytes, (DataCase){.error = "a cell is longer than"});
    rows.bytes[strlen("<row><c><v")] = ' ';
    check_sheet("", rows.bytes, (DataCase){.error = "a tag never ends"});
    buffer_free(&rows);
    Buffer file =
        data_pack(PACK_ZIP, (DataMember[]){{"xl/workbook.xml", SPAN("<!DOCTYPE w [<!ENTITY a 'b'>]><w/>")}, {0}});
    data_check_bytes(buffer_span(&file), (DataCase){.error = "document type"});
    buffer_free(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_kinds_of_cell),
        cmocka_unit_test(test_plain_cells_are_read_like_the_others),
        cmocka_unit_test(test_styles_tell_dates_from_numbers),
        cmocka_unit_test(test_formats_of_dates_and_times),
        cmocka_unit_test(test_a_model_of_release_1_gets_cells_as_it_did),
        cmocka_unit_test(test_a_table_away_from_the_corner),
        cmocka_unit_test(test_the_choice_of_sheet),
        cmocka_unit_test(test_damaged_workbooks),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
