extern "C" {
#include "engine/data/json_scanner.h"

#include "engine/base/text.h"
}

#include <charconv>

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

namespace {

/* RapidJSON calls these methods by name. */
struct Handler : rapidjson::BaseReaderHandler<> {
    const rapidjson::MemoryStream &stream;
    JsonVisitor *visit;
    void *context;
    int depth = 0;
    const char *cause = nullptr;

    bool emit(JsonTokenKind kind, Span text) const {
        JsonToken token = {kind, depth, text};
        return !visit || visit(context, &token);
    }

    bool refuse(const char *why) {
        cause = why;
        return false;
    }

    /* RapidJSON's own check would pass an escape that is the second half of a surrogate pair. */
    bool emit_text(JsonTokenKind kind, const char *text, size_t length) {
        return text_valid_utf8_length(text, length) == length ? emit(kind, {text, (int64_t)length})
                                                              : refuse("A string is not valid Unicode.");
    }

    bool open(JsonTokenKind kind) {
        if (depth == JSON_SCAN_MAX_DEPTH) return refuse("It is nested too deeply.");
        bool goes_on = emit(kind, {stream.src_ - 1, 1});
        depth++;
        return goes_on;
    }

    bool close() {
        depth--;
        return emit(TOKEN_END, {stream.src_ - 1, 1});
    }

    // clang-format off
    bool Null() const { return emit(TOKEN_NULL, SPAN("null")); }
    bool Bool(bool value) const { return emit(TOKEN_BOOLEAN, value ? SPAN("true") : SPAN("false")); }
    bool String(const char *text, size_t length, bool) { return emit_text(TOKEN_STRING, text, length); }
    bool Key(const char *text, size_t length, bool) { return emit_text(TOKEN_KEY, text, length); }
    bool StartObject() { return open(TOKEN_OBJECT); }
    bool StartArray() { return open(TOKEN_ARRAY); }
    bool EndObject(size_t) { return close(); }
    bool EndArray(size_t) { return close(); }
    // clang-format on
};

constexpr unsigned FLAGS = rapidjson::kParseStopWhenDoneFlag;

bool take_digits(Span *text) {
    int64_t count = 0;
    while (count < text->length && byte_is_digit(text->bytes[count]))
        count++;
    *text = span_after(*text, count);
    return count > 0;
}

/* Returns the kind of its token, or TOKEN_END if the text does not start with a number. */
JsonTokenKind take_number(Span *text) {
    enum { SAFE_DIGITS = 18 };
    const char *start = text->bytes;
    span_take_prefix(text, SPAN("-"));
    if (!span_take_prefix(text, SPAN("0")) && !take_digits(text)) {
        if (span_take_prefix(text, SPAN("NaN"))) return TOKEN_NULL;
        return span_take_prefix(text, SPAN("Infinity")) ? TOKEN_STRING : TOKEN_END;
    }
    const char *integer_end = text->bytes;
    if (span_take_prefix(text, SPAN(".")) && !take_digits(text)) return TOKEN_END;
    if (span_take_prefix(text, SPAN("e")) || span_take_prefix(text, SPAN("E"))) {
        if (!span_take_prefix(text, SPAN("-"))) span_take_prefix(text, SPAN("+"));
        if (!take_digits(text)) return TOKEN_END;
    }
    int64_t integer;
    bool is_long_integer = text->bytes == integer_end && integer_end - start > SAFE_DIGITS;
    return is_long_integer && std::from_chars(start, integer_end, integer).ec != std::errc() ? TOKEN_STRING
                                                                                             : TOKEN_NUMBER;
}

} // namespace

/* RapidJSON's own way with numbers refuses any that is past a double's range, even if it is asked only for the text.
 * That would fail a whole file or request over a cell that nobody uses. */
template <> template <> void rapidjson::Reader::ParseNumber<FLAGS>(MemoryStream &stream, Handler &handler) {
    Span rest = span_between(stream.src_, stream.end_);
    JsonTokenKind kind = take_number(&rest);
    Span text = span_between(stream.src_, rest.bytes);
    stream.src_ = rest.bytes;
    if (kind == TOKEN_END) return SetParseError(kParseErrorValueInvalid, stream.Tell());
    if (!(kind == TOKEN_NULL ? handler.Null() : handler.emit(kind, text)))
        SetParseError(kParseErrorTermination, stream.Tell());
}

bool json_scan(Span *text, int64_t max_bytes, JsonVisitor *visit, void *context, JsonFault *fault) {
    using namespace rapidjson;
    json_peek(text);
    Span window = span_first(*text, max_bytes);
    MemoryStream stream(window.bytes, (size_t)window.length);
    Handler handler = {{}, stream, visit, context};
    CrtAllocator allocator;
    ParseResult result = Reader(&allocator).Parse<FLAGS>(stream, handler);
    *text = span_after(*text, (int64_t)stream.Tell());
    *fault = {handler.cause, false};
    if (!result.IsError() || result.Code() == kParseErrorTermination) return !result.IsError();
    fault->cause = text->length > 0 ? GetParseError_En(result.Code()) : "it ends too soon, and may be cut short";
    fault->is_too_long = text->length > 0 && (int64_t)stream.Tell() == window.length;
    return false;
}

bool json_token_is_integer(const JsonToken *token) {
    for (int64_t i = token->text.bytes[0] == '-'; i < token->text.length; i++)
        if (!byte_is_digit(token->text.bytes[i])) return false;
    return true;
}

double json_token_number(const JsonToken *token) {
    if (span_equals(token->text, SPAN("-0"))) return 0; /* an integer has no negative zero */
    return text_to_double(token->text.bytes, (size_t)token->text.length, '.');
}
