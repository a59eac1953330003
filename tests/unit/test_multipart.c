#include "api/multipart.h"
#include "tests/unit/unit.h"

#define FORM "multipart/form-data; boundary=edge"

static void write_header(void *seen, const PartHeader *header) {
    buffer_format(seen, "<%s|%s>", header->name, header->filename);
}

static void write_content(void *seen, const char *bytes, size_t length) {
    buffer_append(seen, bytes, length);
}

/* The outcome must be the same wherever the body is cut into pieces. It is the parts, or a part of the error. */
static void assert_reads(const char *content_type, const char *body, const char *outcome) {
    size_t length = strlen(body);
    for (size_t piece = 1; piece <= length; piece += 1 + piece / 50) {
        Buffer seen = {.limit = 1 << 16};
        Error error = {0};
        Multipart reader;
        multipart_begin(&reader, content_type, (PartSink){&seen, write_header, write_content}, &error);
        for (size_t at = 0; at < length; at += piece)
            multipart_feed(&reader, body + at, length - at < piece ? length - at : piece);
        if (multipart_end(&reader))
            assert_string_equal(buffer_text(&seen), outcome);
        else
            assert_contains(error.detail, outcome);
        multipart_free(&reader);
        buffer_free(&seen);
    }
}

static void test_parts_keep_their_bytes(void **state) {
    (void)state;
    assert_reads(FORM,
                 "a preamble\r\n--edge \r\nContent-Type: text/csv\r\n"
                 "content-disposition: form-data; filename=\"a;name=\\\"b\\\".csv\"; name=data\r\n\r\n"
                 "x\r\n--edg\r\n\r\n--edge\r\nContent-Disposition: form-data; name=\"empty\"\r\n\r\n"
                 "\r\n--edge--\r\nan epilogue",
                 "<data|a;name=\"b\".csv>x\r\n--edg\r\n<empty|>");
}

static void test_the_boundary_ends_where_its_parameter_does(void **state) {
    (void)state;
    static const char BODY[] = "--a b\r\nContent-Disposition: form-data; name=x\r\n\r\n1\r\n--a b--";
    assert_reads("Multipart/Form-Data; charset=utf-8; BOUNDARY=\"a b\"; other=1", BODY, "<x|>1");
    assert_reads("multipart/form-data", BODY, "needs a boundary");
}

static void test_names_become_valid_text(void **state) {
    (void)state;
    assert_reads(FORM, "--edge\r\nContent-Disposition: form-data; name=\"caf\xE9\"\r\n\r\n\r\n--edge--", "<caf?|>");
}

static void test_names_need_no_quotes_and_no_spaces(void **state) {
    (void)state;
    assert_reads(
        FORM,
        "--edge\r\nContent-Disposition: form-data; name=data; filename=a.csv; filename*=utf-8''a.csv\r\n\r\n1\r\n"
        "--edge\r\nContent-Disposition:form-data;name=\"target\"\r\n\r\ny\r\n--edge--\r\n\r\n",
        "<data|a.csv>1<target|>y");
}

static void test_base64_is_decoded_in_its_own_part_only(void **state) {
    (void)state;
#define PART(encoding, content)                                                                                        \
    "--edge\r\nContent-Disposition: form-data; name=x\r\ncontent-transfer-encoding: " encoding "\r\n\r\n" content "\r" \
    "\n"
    assert_reads(FORM, PART("BASE64", "YSxi\r\nCjE=\r\n") PART("8bit", "YQ==") PART("base64", "YQ==") "--edge--",
                 "<x|>a,b\n1<x|>YQ==<x|>a");
    assert_reads(FORM, PART("base64", "a,b") "--edge--", "says it is base64");
    assert_reads(FORM, PART("base64", "YSxiC") "--edge--", "says it is base64");
    assert_reads(FORM, PART("quoted-printable", "a=3Db") "--edge--", "quoted-printable is not read");
}

static void test_what_is_wrong_is_named(void **state) {
    (void)state;
    assert_reads(FORM, "--edge\r\nContent-Disposition: form-data; name=x\r\n\r\n1\r\n--edge", "closing boundary");
    assert_reads(FORM, "--edge\r\nContent-Type: text/csv\r\n\r\n1\r\n--edge--", "no name");
    assert_reads(FORM, "--edge\r\nContent-Disposition: form-data; name=x\r\n\r\n\r\n--edges\r\n--edge--",
                 "inside a part");
    Buffer endless = {.limit = 1 << 16};
    buffer_format(&endless, "--edge\r\nPadding: %9000s\r\n\r\n", "");
    assert_reads(FORM, endless.bytes, "over 8 KiB");
    buffer_free(&endless);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parts_keep_their_bytes),
        cmocka_unit_test(test_the_boundary_ends_where_its_parameter_does),
        cmocka_unit_test(test_names_become_valid_text),
        cmocka_unit_test(test_names_need_no_quotes_and_no_spaces),
        cmocka_unit_test(test_base64_is_decoded_in_its_own_part_only),
        cmocka_unit_test(test_what_is_wrong_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
