#include "engine/data/formats/formats.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/formats/encoding.h"
#include "engine/data/formats/picture.h"

typedef enum {
    FORMAT_UNKNOWN,
    FORMAT_CSV,
    FORMAT_JSON,
    FORMAT_LIBSVM,
    FORMAT_NPY,
    FORMAT_IDX,
    FORMAT_XLS,
    FORMAT_ARROW,
    FORMAT_ARCHIVE,
    FORMAT_PICTURES
} Format;

static const struct {
    const char *name;
    Format format;
} FORMAT_NAMES[] = {
    {"csv", FORMAT_CSV},       {"tsv", FORMAT_CSV},         {"json", FORMAT_JSON}, {"jsonl", FORMAT_JSON},
    {"libsvm", FORMAT_LIBSVM}, {"npy", FORMAT_NPY},         {"idx", FORMAT_IDX},   {"npz", FORMAT_ARCHIVE},
    {"xlsx", FORMAT_ARCHIVE},  {"images", FORMAT_PICTURES}, {"xls", FORMAT_XLS},   {"parquet", FORMAT_ARROW},
    {"arrow", FORMAT_ARROW},
};

typedef struct {
    int64_t offset;
    Span magic;
} Signature;

#define AT(offset, literal)              \
    {                                    \
        offset, {                        \
            literal, sizeof(literal) - 1 \
        }                                \
    }

static const Signature GZIP = AT(0, "\x1F\x8B"), NPY = AT(0, "\x93NUMPY"), XLS = AT(0, "\xD0\xCF\x11\xE0");
static const Signature ARCHIVES[] = {AT(0, "PK\3\4"), AT(0, "PK\5\6"), AT(257, "ustar\0"), AT(257, "ustar  \0")};

#define AS_CSV "save it as CSV"
#define AS_GZIP "send it plain, or in gzip or zip"
#define AS_PNG "convert it to PNG or JPEG"

/* What people send that we do not read, so that the refusal can name it. */
static const struct {
    Signature signature;
    const char *name, *cure;
} FOREIGN_FORMATS[] = {
    {AT(0, "FEA1\0"), "in version 1 of the Feather format", "save it as Feather 2, Parquet or CSV"},
    {AT(0, "Obj\1"), "in Avro format", AS_CSV},
    {AT(0, "SQLite format 3"), "an SQLite database", "export a table as CSV"},
    {AT(0, "\x89HDF"), "in HDF5 format", "save its arrays as .npz"},
    {AT(0, "MATLAB 5"), "a MATLAB file", "save its arrays as .npz"},
    {AT(0, "\x80\4\x95"), "a Python pickle", AS_CSV},
    {AT(0, "\x80\5\x95"), "a Python pickle", AS_CSV},
    {AT(0, "$FL2@"), "an SPSS file", AS_CSV},
    {AT(0, "<stata_dta>"), "a Stata file", AS_CSV},
    {AT(0, "%PDF-"), "a PDF document", "copy its table into a spreadsheet"},
    {AT(4, "1AY&SY"), "compressed with bzip2", AS_GZIP},
    {AT(0, "\3757zXZ"), "compressed with xz", AS_GZIP},
    {AT(0, "\x28\xB5\x2F\xFD"), "compressed with Zstandard", AS_GZIP},
    {AT(0, "7z\xBC\xAF"), "a 7-Zip archive", AS_GZIP},
    {AT(0, "Rar!\x1A"), "a RAR archive", AS_GZIP},
    {AT(0, "GIF87a"), "a GIF picture", AS_PNG},
    {AT(0, "GIF89a"), "a GIF picture", AS_PNG},
};

static bool has_signature(Span bytes, Signature signature) {
    return bytes.length >= signature.offset && span_starts_with(span_after(bytes, signature.offset), signature.magic);
}

bool gzip_matches(Span bytes) {
    return has_signature(bytes, GZIP);
}

bool archive_matches(Span bytes) {
    for (size_t i = 0; i < COUNT_OF(ARCHIVES); i++)
        if (has_signature(bytes, ARCHIVES[i])) return true;
    return false;
}

static bool refuse_foreign(Import *import, const char *name, const char *cure) {
    return import_refuse(import, "unsupported_format", "the file is %s, which is not read; %s", name, cure);
}

static bool check_not_foreign(Import *import, Span bytes) {
    for (size_t i = 0; i < COUNT_OF(FOREIGN_FORMATS); i++)
        if (has_signature(bytes, FOREIGN_FORMATS[i].signature))
            return refuse_foreign(import, FOREIGN_FORMATS[i].name, FOREIGN_FORMATS[i].cure);
    return true;
}

static bool begins_like(Span text, const char *start) {
    return span_spells(span_first(text, (int64_t)strlen(start)), start);
}

static bool check_not_markup(Import *import, Span text) {
    static const char *const HTML_STARTS[] = {"<!doctype html", "<html", "<head", "<body",
                                              "<table",         "<div",  "<meta", "<!--"};
    Span start = span_trim(span_first(text, 4096));
    for (size_t i = 0; i < COUNT_OF(HTML_STARTS); i++)
        if (begins_like(start, HTML_STARTS[i]))
            return refuse_foreign(import, "an HTML page", "if it is a download page, fetch the file that it links to");
    if (begins_like(start, "<?xml")) return refuse_foreign(import, "an XML document", AS_CSV);
    if (begins_like(start, "version https://git-lfs"))
        return refuse_foreign(import, "a Git LFS pointer", "fetch the data with git lfs pull");
    bool is_arff = span_contains(start, SPAN("@attribute ")) || span_contains(start, SPAN("@ATTRIBUTE "));
    if (is_arff && (start.bytes[0] == '%' || start.bytes[0] == '@'))
        return refuse_foreign(import, "in ARFF format", AS_CSV);
    return true;
}

/* Text that was copied from a chat or a README has a code fence around it. The line ends stay, as lines are counted. */
static Span without_fence(Span text) {
    Span inner = span_trim(text);
    if (!span_take_prefix(&inner, SPAN("```")) || !span_take_suffix(&inner, SPAN("```"))) return text;
    while (inner.length > 0 && byte_is_letter(inner.bytes[0]))
        inner = span_after(inner, 1);
    return inner;
}

static bool read_utf8(Import *import, Blob *blob, Span text, Format format) {
    text = without_fence(text);
    if (format == FORMAT_UNKNOWN && !import->options.delimiter) {
        if (!check_not_markup(import, text)) return false;
        if (json_file_matches(text)) return json_file_read(import, blob, text);
        if (libsvm_matches(text)) return libsvm_read(import, blob, text);
    }
    if (format == FORMAT_JSON) return json_file_read(import, blob, text);
    return format == FORMAT_LIBSVM ? libsvm_read(import, blob, text) : delimited_read(import, blob, text);
}

static bool read_text(Import *import, Blob *blob, Format format) {
    Blob decoded = {0};
    Span text;
    Blob *holder = encoding_to_utf8(import, blob, &decoded, &text);
    bool is_read = holder && read_utf8(import, holder, text, format);
    blob_close(&decoded);
    return is_read;
}

static Format given_format(Import *import) {
    const char *name = import->options.format;
    if (!name) return FORMAT_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(FORMAT_NAMES); i++)
        if (strcasecmp(name, FORMAT_NAMES[i].name) == 0) return FORMAT_NAMES[i].format;
    import_refuse(import, "invalid_option",
                  "format=%s is not read: it takes csv, tsv, json, jsonl, parquet, arrow, libsvm, xlsx, xls, npy, "
                  "npz, idx or images",
                  span_excerpt(span_of(name)).text);
    return FORMAT_UNKNOWN;
}

bool formats_read(Import *import, Blob *blob, int depth) {
    Span bytes = blob->span;
    Format format = given_format(import);
    import->store.progress = 0;
    if (depth > DATA_MAX_NESTING)
        import_refuse(import, "nested_too_deep", "the data is inside more than %d archives", DATA_MAX_NESTING);
    if (error_is_set(import->error)) return false;
    if (gzip_matches(bytes)) return gzip_read(import, blob, depth);
    if (archive_matches(bytes)) return archive_read(import, blob, depth);
    if (format == FORMAT_ARROW || (format != FORMAT_CSV && arrow_matches(bytes))) return arrow_read(import, blob);
    if (has_signature(bytes, NPY) || format == FORMAT_NPY) return npy_read(import, blob);
    if (has_signature(bytes, XLS) || format == FORMAT_XLS) return xls_read(import, blob);
    if (picture_matches(bytes)) return pictures_read_one(import, blob);
    if (idx_matches(bytes) || format == FORMAT_IDX) return idx_read(import, blob);
    if (format != FORMAT_CSV && !check_not_foreign(import, bytes)) return false;
    if (format == FORMAT_ARCHIVE || format == FORMAT_PICTURES)
        return import_refuse(import, "wrong_format", "format=%s was given, but the file is not a zip or tar archive",
                             import->options.format);
    return read_text(import, blob, format);
}
