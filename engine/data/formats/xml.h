/* Streams an XML file through expat. Names come without their namespace prefixes. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/byte_search.h"
#include "engine/data/import.h"

typedef struct {
    void (*start)(void *context, const char *name, const char **attributes);
    void (*end)(void *context, const char *name); /* these two may be NULL */
    void (*text)(void *context, Span text);

    /* An optional short cut for the plainest elements, which are nearly all of a large file. After each end tag
     * `boundary` in UTF-8, `take_plain` may handle whole elements from the start of the text, which expat then never
     * sees. It returns false, with the text as it was, at any that it does not know. XML_PADDING bytes follow the text.
     */
    const char *boundary;
    bool (*take_plain)(void *context, Span *text);
} XmlHandlers;

enum { XML_PADDING = 16 };

/* It stops once the import has an error. An empty blob, which stands for an absent file, has no elements. */
bool xml_parse(Import *import, Blob *blob, const XmlHandlers *handlers, void *context);
/* An empty text if it is absent. */
const char *xml_attribute(const char **attributes, const char *name);

/* The slow path of the next, for text that is not ASCII. */
const char *xml_skip_plain_letters(const char *at, const char *end, char closer);

/* For `take_plain`: takes what comes before the next `closer`, which is < or a quote, unless expat would change or
 * refuse that, as with an entity or a line break. */
static inline bool xml_take_plain_text(Span *rest, char closer, Span *text) {
    const char *end = span_end(*rest), *at = find_byte_or_below(rest->bytes, end, closer, '&', ' ');
    if ((signed char)*at < 0) at = xml_skip_plain_letters(at, end, closer);
    *text = span_between(rest->bytes, at);
    *rest = span_between(at, end);
    return at < end && *at == closer;
}
