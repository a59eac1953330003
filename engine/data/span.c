#include "engine/data/span.h"

Span span_trim_slow_path(Span span) {
    while (span.length > 0 && (signed char)span.bytes[0] <= ' ') {
        if ((unsigned char)span.bytes[0] <= ' ')
            span = span_after(span, 1);
        else if (!span_take_prefix(&span, SPAN("\u00A0")))
            break;
    }
    while (span.length > 0 && (signed char)span.bytes[span.length - 1] <= ' ') {
        if ((unsigned char)span.bytes[span.length - 1] <= ' ')
            span.length--;
        else if (!span_take_suffix(&span, SPAN("\u00A0")))
            break;
    }
    return span;
}

Excerpt span_excerpt(Span span) {
    Excerpt excerpt = {{0}};
    int64_t length = span_first(span, sizeof excerpt.text - sizeof "...").length;
    while (length > 0 && length < span.length && (span.bytes[length] & 0xC0) == 0x80)
        length--;
    memcpy(excerpt.text, span.bytes, (size_t)length);
    if (length < span.length) memcpy(excerpt.text + length, "...", sizeof "...");
    return excerpt;
}
