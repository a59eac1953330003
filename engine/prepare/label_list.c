#include "engine/prepare/label_list.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/span.h"

enum { MOST_ID_DIGITS = 15 };

/* Such as 14, and unlike 014, which would not be written back as it came. */
static bool is_plain_integer(Span text) {
    for (int64_t i = 0; i < text.length; i++)
        if (!byte_is_digit(text.bytes[i])) return false;
    return text.length > 0 && text.length <= MOST_ID_DIGITS && (text.length == 1 || text.bytes[0] != '0');
}

/* Splitting an empty text leaves an empty item, which is no label. */
static void add_text(json_t *items, Span text) {
    text = span_trim(text);
    if (text.length > 0) json_array_append_new(items, json_from_bytes(text.bytes, (size_t)text.length));
}

static void add_bare(json_t *items, Span text) {
    text = span_trim(text);
    if (is_plain_integer(text))
        json_array_append_new(items, json_integer(strtoll(text.bytes, NULL, 10)));
    else
        add_text(items, text);
}

/* `rest` starts with the quote. False if that is never closed. */
static bool take_quoted(Span *rest, json_t *items) {
    SCOPED_BUFFER text = {.limit = SIZE_HUGE};
    for (int64_t i = 1; i < rest->length; i++) {
        if (rest->bytes[i] == rest->bytes[0]) {
            add_text(items, (Span){buffer_text(&text), (int64_t)text.length});
            *rest = span_after(*rest, i + 1);
            return true;
        }
        i += rest->bytes[i] == '\\' && i + 1 < rest->length;
        buffer_append(&text, &rest->bytes[i], 1);
    }
    return false;
}

/* False at a nested list. */
static bool take_bare(Span *rest, const char *ends, json_t *items) {
    Span item = span_first(*rest, (int64_t)strcspn(rest->bytes, ends));
    add_bare(items, item);
    *rest = span_after(*rest, item.length);
    return !strchr("[{(", item.bytes[0]) && !span_contains(item, SPAN("]"));
}

static bool take_brackets(Span *text) {
    if (span_equals(*text, SPAN("set()")) || span_equals(*text, SPAN("character(0)"))) {
        text->length = 0;
        return true;
    }
    if (span_starts_with(*text, SPAN("c("))) *text = span_after(*text, 1);
    return span_take_brackets(text, '[', ']') || span_take_brackets(text, '{', '}') ||
           span_take_brackets(text, '(', ')');
}

static json_t *items_of_json(const json_t *list) {
    json_auto_t *items = json_array();
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);
        if (json_is_array(item) || json_is_object(item)) return NULL;
        if (json_is_string(item))
            add_text(items, span_of(json_string_value(item)));
        else if (!json_is_null(item))
            json_array_append(items, item);
    }
    return json_incref(items);
}

json_t *label_list_in_brackets(const char *text) {
    Span rest = span_trim(span_of(text));
    if (!take_brackets(&rest)) return NULL;
    json_auto_t *parsed = json_loads(text, 0, NULL), *items = json_array();
    if (json_is_array(parsed)) return items_of_json(parsed);
    if (json_object_size(parsed) > 0) return NULL;
    bool has_only_numbers = strspn(rest.bytes, "0123456789 \n") >= (size_t)rest.length; /* as NumPy parts them */
    for (bool is_sound = true; rest.length > 0;) {
        if (strchr(", \n", rest.bytes[0]))
            rest = span_after(rest, 1);
        else if (strchr("'\"", rest.bytes[0]))
            is_sound = take_quoted(&rest, items);
        else
            is_sound = take_bare(&rest, has_only_numbers ? " \n" : ",", items);
        if (!is_sound) return NULL;
    }
    return json_incref(items);
}

json_t *label_list_between(const char *text, const char *separator) {
    json_t *items = json_array();
    while (*text) {
        size_t length = strcspn(text, separator);
        add_bare(items, (Span){text, (int64_t)length});
        text += length + (text[length] != '\0');
    }
    return items;
}
