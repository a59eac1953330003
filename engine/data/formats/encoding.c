#include "engine/data/formats/encoding.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <errno.h>
#include <iconv.h>

enum { STEP_BYTES = 64 << 10, SNIFFED_BYTES = 4096, ASCII_RUN = 64 };

int64_t line_number_at(Span text, const char *place) {
    int64_t line = 1;
    for (const char *at = text.bytes; at < place; at++)
        line += *at == '\n' || (*at == '\r' && (at + 1 == span_end(text) || at[1] != '\n'));
    return line;
}

int64_t blob_line_number(Blob *blob, const char *place) {
    int64_t line = 1;
    for (Span rest = blob->span; rest.bytes < place; blob_release(blob, rest.bytes)) {
        int64_t step = size_min(place - rest.bytes, STEP_BYTES);
        line += line_number_at(rest, rest.bytes + step) - 1;
        rest = span_after(rest, step);
    }
    return line;
}

static bool is_ascii_run(const char *bytes) {
    uint64_t words[ASCII_RUN / 8], all = 0;
    memcpy(words, bytes, sizeof words);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        all |= words[i];
    return (all & 0x8080808080808080) == 0;
}

/* NULL if it is all UTF-8. */
static const char *find_invalid_utf8(Blob *blob) {
    for (Span rest = blob->span; rest.length > 0;) {
        int64_t valid = ASCII_RUN;
        if (rest.length < ASCII_RUN || !is_ascii_run(rest.bytes))
            valid = (int64_t)text_valid_utf8_length(rest.bytes, (size_t)size_min(rest.length, ASCII_RUN));
        if (valid == 0) return rest.bytes;
        if ((rest.length & (STEP_BYTES - 1)) < ASCII_RUN) blob_release(blob, rest.bytes);
        rest = span_after(rest, valid);
    }
    return NULL;
}

/* From a byte order mark, or from the zeros that ASCII characters have in UTF-16. */
static const char *find_wide_encoding(Span bytes) {
    if (span_starts_with(bytes, SPAN("\xFF\xFE\0\0"))) return "UTF-32LE";
    if (span_starts_with(bytes, SPAN("\0\0\xFE\xFF"))) return "UTF-32BE";
    if (span_starts_with(bytes, SPAN("\xFF\xFE"))) return "UTF-16LE";
    if (span_starts_with(bytes, SPAN("\xFE\xFF"))) return "UTF-16BE";
    int64_t zeros[2] = {0, 0}, length = size_min(bytes.length, SNIFFED_BYTES);
    for (int64_t i = 0; i < length; i++)
        zeros[i % 2] += bytes.bytes[i] == 0;
    if (8 * zeros[1] > length && 8 * zeros[0] < zeros[1]) return "UTF-16LE";
    return 8 * zeros[0] > length && 8 * zeros[1] < zeros[0] ? "UTF-16BE" : NULL;
}

static bool looks_binary(Span text) {
    int64_t controls = 0, length = size_min(text.length, SNIFFED_BYTES);
    for (int64_t i = 0; i < length; i++)
        controls +=
            (unsigned char)text.bytes[i] < ' ' && (text.bytes[i] == 0 || !strchr("\t\n\r\f\x1A\x1B", text.bytes[i]));
    return controls > 2 && 20 * controls > length;
}

static void convert_all(Import *import, iconv_t converter, const char *encoding, Blob *blob, BlobWriter *writer) {
    char step[STEP_BYTES], *input = (char *)blob->span.bytes;
    int64_t line = 1;
    for (size_t left = (size_t)blob->span.length; left > 0;) {
        char *output = step;
        size_t room = sizeof step;
        bool is_stuck = iconv(converter, &input, &left, &output, &room) == (size_t)-1 && errno != E2BIG;
        line += line_number_at(span_between(step, output), output) - 1;
        if (is_stuck)
            import_refuse(import, "wrong_encoding",
                          "line %" PRId64 " is not valid %s; name the file's encoding with encoding=", line, encoding);
        if (!blob_writer_append(writer, step, output - step)) return;
        blob_release(blob, input);
    }
}

/* Python's spellings, which iconv does not know. */
static const char *iconv_name(const char *encoding) {
    if (strcasecmp(encoding, "utf-8-sig") == 0) return "UTF-8";
    return strcasecmp(encoding, "latin-1") == 0 ? "ISO-8859-1" : encoding;
}

/* NULL if the encoding is not known. After a slash, iconv would take options. */
static iconv_t open_converter(const char *encoding) {
    iconv_t converter = !*encoding || strchr(encoding, '/') ? NULL : iconv_open("UTF-8", iconv_name(encoding));
    return (intptr_t)converter == -1 ? NULL : converter;
}

bool encoding_decode_name(Span name, const char *encoding, Buffer *decoded) {
    iconv_t converter = open_converter(encoding);
    if (!converter) return false;
    buffer_clear(decoded);
    char step[256], *input = (char *)name.bytes;
    bool is_stuck = false;
    for (size_t left = (size_t)name.length; left > 0 && !is_stuck;) {
        char *output = step;
        is_stuck = iconv(converter, &input, &left, &output, &(size_t){sizeof step}) == (size_t)-1 && errno != E2BIG;
        buffer_append(decoded, step, (size_t)(output - step));
    }
    iconv_close(converter);
    return !is_stuck;
}

static bool convert(Import *import, const char *encoding, Blob *blob, Blob *decoded) {
    iconv_t converter = open_converter(encoding);
    if (!converter)
        return import_refuse(import, "invalid_option", "encoding=%s is not known; try utf-8, utf-16 or windows-1252",
                             span_excerpt(span_of(encoding)).text);
    BlobWriter writer = blob_writer_begin(import->store.folder, import->error);
    convert_all(import, converter, encoding, blob, &writer);
    iconv_close(converter);
    return blob_writer_finish(&writer, decoded);
}

static bool refuse_binary(Import *import) {
    return import_refuse(import, "unsupported_format",
                         "the file is binary, in a format that is not read; send CSV, JSON, .xlsx, .npy, .npz, IDX, "
                         "LIBSVM or an archive of pictures");
}

Blob *encoding_to_utf8(Import *import, Blob *blob, Blob *decoded, Span *text) {
    const char *encoding = import->options.encoding, *invalid;
    bool is_forced = import->options.format || import->options.delimiter;
    if (!encoding || !*encoding) encoding = find_wide_encoding(blob->span);
    if (!encoding && !is_forced && looks_binary(blob->span)) refuse_binary(import);
    if (!encoding && !error_is_set(import->error) && (invalid = find_invalid_utf8(blob))) {
        encoding = span_starts_with(blob->span, SPAN("\uFEFF")) ? "UTF-8" : "Windows-1252";
        import_warn(import, "guessed_encoding",
                    "line %" PRId64
                    " is not UTF-8, so the file is read as Windows-1252; if its letters look wrong, pass "
                    "encoding=",
                    blob_line_number(blob, invalid));
    }
    if (error_is_set(import->error) || (encoding && !convert(import, encoding, blob, decoded))) return NULL;
    Blob *holder = encoding ? decoded : blob;
    *text = holder->span;
    span_take_prefix(text, SPAN("\uFEFF"));
    return holder;
}
