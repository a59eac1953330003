#include "engine/data/formats/encoding.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/pipeline.h"

#include <errno.h>
#include <iconv.h>

#include <unicode/ucsdet.h>

enum { STEP_BYTES = 64 << 10, SNIFFED_BYTES = 4096, ASCII_RUN = 64 };
/* A file up to KEPT_BYTES stays mapped after its check, as mapping its pages costs more than checking them. */
enum { PIECE_BYTES = 2 << 20, KEPT_BYTES = 32 << 20, MOST_THREADS = 4, LONGEST_LETTER = 4 };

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
#pragma GCC unroll 8
    for (size_t i = 0; i < COUNT_OF(words); i++)
        all |= words[i];
    return (all & 0x8080808080808080) == 0;
}

typedef struct {
    Span text;
    const char *invalid; /* NULL if it is all UTF-8 */
} Piece;

typedef struct {
    Blob *blob;
    Span rest;
    const char *invalid;
} Utf8Check;

/* It ends before a byte that starts a letter. */
static bool cut_piece(void *context, void *piece) {
    Utf8Check *check = context;
    Span text = span_first(check->rest, PIECE_BYTES);
    for (int i = 1; i < LONGEST_LETTER && text.length < check->rest.length && (*span_end(text) & 0xC0) == 0x80; i++)
        text.length++;
    check->rest = span_after(check->rest, text.length);
    *(Piece *)piece = (Piece){text};
    return text.length > 0;
}

static void check_piece(void *context, void *memory) {
    (void)context;
    Piece *piece = memory;
    for (Span rest = piece->text; rest.length > 0;) {
        int64_t valid = ASCII_RUN;
        if (rest.length < ASCII_RUN || !is_ascii_run(rest.bytes))
            valid = (int64_t)text_valid_utf8_length(rest.bytes, (size_t)size_min(rest.length, SNIFFED_BYTES));
        if (valid == 0) {
            piece->invalid = rest.bytes;
            return;
        }
        rest = span_after(rest, valid);
    }
}

static bool pass_piece(void *context, void *memory) {
    Utf8Check *check = context;
    const Piece *piece = memory;
    if (check->blob->span.length > KEPT_BYTES) blob_release(check->blob, span_end(piece->text));
    check->invalid = piece->invalid;
    return !check->invalid;
}

/* NULL if it is all UTF-8. */
static const char *find_invalid_utf8(Blob *blob) {
    int threads = blob->span.length > 2 * PIECE_BYTES ? MOST_THREADS : 1;
    Utf8Check check = {blob, blob->span};
    pipeline_run(&(PipelineSteps){sizeof(Piece), threads, cut_piece, check_piece, pass_piece}, &check);
    return check.invalid;
}

/* ASCII in UTF-16 is valid UTF-8 too, with a NUL in every other byte. ICU looks for that in 15 characters only. */
static const char *find_unmarked_utf16(Span bytes) {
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

/* NULL unless ICU is sure. A table has too few words for less: taking its every guess would misread one Western file
 * in fifteen. The name is static. */
static const char *detect(Span sample) {
    enum { SURE = 80 };
    UErrorCode status = U_ZERO_ERROR; /* ICU's calls do nothing once it is set */
    UCharsetDetector *detector = ucsdet_open(&status);
    ucsdet_setText(detector, sample.bytes, (int32_t)sample.length, &status);
    const UCharsetMatch *match = ucsdet_detect(detector, &status);
    const char *name = match && ucsdet_getConfidence(match, &status) >= SURE ? ucsdet_getName(match, &status) : NULL;
    ucsdet_close(detector);
    return name;
}

/* For a file that is not UTF-8 from `invalid` on. The few rows of a prediction are read as training's were. */
static const char *guess_encoding(Import *import, Blob *blob, const char *invalid) {
    if (span_starts_with(blob->span, SPAN("\uFEFF"))) return "UTF-8";
    int64_t start = size_max(invalid - blob->span.bytes - SNIFFED_BYTES, 0);
    const char *name = detect(span_first(span_after(blob->span, start), STEP_BYTES));
    if (name && (text_starts_with(name, "UTF-16") || text_starts_with(name, "UTF-32"))) return name;
    if (import->training_schema) name = json_text_at(json_array_get(import->training_schema, 0), "encoding");
    if (text_equals(name, "UTF-8") || text_equals(name, "ISO-8859-1")) name = NULL;
    import->detected_encoding = name;
    if (!name) name = "Windows-1252";
    import_warn(import, "guessed_encoding",
                "line %" PRId64 " is not UTF-8, so the file is read as %s; if its letters look wrong, pass encoding=",
                blob_line_number(blob, invalid), name);
    return name;
}

/* NULL if the encoding is not known. After a slash, iconv would take options. */
static iconv_t open_converter(const char *encoding) {
    if (strcasecmp(encoding, "utf-8-sig") == 0) encoding = "UTF-8"; /* these two are Python's spellings */
    if (strcasecmp(encoding, "latin-1") == 0) encoding = "ISO-8859-1";
    iconv_t converter = !*encoding || strchr(encoding, '/') ? NULL : iconv_open("UTF-8", encoding);
    return (intptr_t)converter == -1 ? NULL : converter;
}

/* Closes the converter, and ends the writer. False if `decoded` stops short, at bytes that are not in the encoding. */
static bool convert(iconv_t converter, Blob *blob, BlobWriter writer, Blob *decoded) {
    char step[STEP_BYTES], *input = (char *)blob->span.bytes;
    bool is_valid = true;
    for (size_t left = (size_t)blob->span.length; left > 0 && is_valid; blob_release(blob, input)) {
        char *output = step;
        is_valid = iconv(converter, &input, &left, &output, &(size_t){sizeof step}) != (size_t)-1 || errno == E2BIG;
        if (!blob_writer_append(&writer, step, output - step)) break;
    }
    char *output = step; /* a converter may hold a letter back, in case an accent follows */
    iconv(converter, NULL, NULL, &output, &(size_t){sizeof step});
    blob_writer_append(&writer, step, output - step);
    iconv_close(converter);
    return blob_writer_finish(&writer, decoded) && is_valid;
}

bool encoding_decode_name(Span name, const char *encoding, Blob *decoded) {
    blob_close(decoded);
    iconv_t converter = open_converter(encoding);
    return converter && convert(converter, &(Blob){name}, blob_writer_begin(NULL, &(Error){0}), decoded);
}

static bool decode_file(Import *import, const char *encoding, Blob *blob, Blob *decoded) {
    iconv_t converter = open_converter(encoding);
    if (!converter)
        return import_refuse(import, "invalid_option", "encoding=%s is not known; try utf-8, utf-16 or windows-1252",
                             span_excerpt(span_of(encoding)).text);
    return convert(converter, blob, blob_writer_begin(import->store.folder, import->error), decoded) ||
           import_refuse(import, "wrong_encoding",
                         "line %" PRId64 " is not valid %s; name the file's encoding with encoding=",
                         blob_line_number(decoded, span_end(decoded->span)), encoding);
}

/* NULL for UTF-8, and after an error. */
static const char *find_encoding(Import *import, Blob *blob) {
    const char *encoding = find_unmarked_utf16(blob->span), *invalid = encoding ? NULL : find_invalid_utf8(blob);
    if (invalid) encoding = guess_encoding(import, blob, invalid);
    bool is_known_text =
        import->options.format || import->options.delimiter || (encoding && text_starts_with(encoding, "UTF-"));
    if (is_known_text || !looks_binary(blob->span)) return encoding;
    import_refuse(import, "unsupported_format",
                  "the file is binary, in a format that is not read; send CSV, JSON, .xlsx, .npy, .npz, IDX, LIBSVM or "
                  "an archive of pictures");
    return NULL;
}

Blob *encoding_to_utf8(Import *import, Blob *blob, Blob *decoded, Span *text) {
    const char *encoding = import->options.encoding;
    if (!encoding || !*encoding) encoding = find_encoding(import, blob);
    if (error_is_set(import->error) || (encoding && !decode_file(import, encoding, blob, decoded))) return NULL;
    Blob *holder = encoding ? decoded : blob;
    *text = holder->span;
    span_take_prefix(text, SPAN("\uFEFF"));
    return holder;
}
