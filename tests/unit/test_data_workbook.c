/* .xlsx workbooks, written here part by part. */
#include "tests/unit/data_support.h"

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

static void check_sheet(const char *properties, const char *rows, DataCase expected) {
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
    expected.content = rows;
    if (!expected.options) expected.options = "{'sheet': 'data'}";
    data_check_bytes(buffer_span(&file), expected);
    buffer_free(&file);
    buffer_free(&sheet);
    buffer_free(&workbook);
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

static void test_styles_tell_dates_from_numbers(void **state) {
    (void)state;
    static const char ROWS[] = "<row>" TEXT("day") TEXT("moment") TEXT("span") TEXT("zip")
        TEXT("time") "</row>"
                     "<row>" NUMBER(1, 45322) NUMBER(2, 45322.5) NUMBER(3, 45322) NUMBER(4, 2134)
                         NUMBER(5, 0.4375) "</row>";
    check_sheet("", ROWS,
                (DataCase){.table = "['day', 'moment', 'span', 'zip', 'time'], ['2024-01-31', '2024-01-31T12:00:00Z', "
                                    "45322, '02134', '10:30:00']"});
    check_sheet("date1904='1'", "<row>" TEXT("day") "</row><row>" NUMBER(1, 43860) "</row>",
                (DataCase){.table = "['day'], ['2024-01-31']"});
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
    check_sheet("", "<row><c r='B1'><v>2</v></c><c r='A1'><v>2</v></c></row>", (DataCase){.error = "out of order"});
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
        cmocka_unit_test(test_styles_tell_dates_from_numbers),
        cmocka_unit_test(test_a_table_away_from_the_corner),
        cmocka_unit_test(test_the_choice_of_sheet),
        cmocka_unit_test(test_damaged_workbooks),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
