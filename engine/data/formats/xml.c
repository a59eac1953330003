#include "engine/data/formats/xml.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/formats/workbook.h"

#include <expat.h>

enum { STEP_BYTES = 256 << 10, DEEPEST = 64 };

typedef struct {
    Import *import;
    XML_Parser parser;
    const XmlHandlers *handlers;
    void *context;
    int depth;
    int64_t quiet_bytes;           /* given to expat since it last called a handler */
    int64_t given_bytes, last_end; /* all that expat has had, and where among them the last end tag ended */
    bool is_utf8;
} XmlParser;

static const char *local_name(const char *name) {
    const char *colon = strchr(name, ':');
    return colon ? colon + 1 : name;
}

const char *xml_attribute(const char **attributes, const char *name) {
    for (; attributes[0]; attributes += 2)
        if (strcmp(local_name(attributes[0]), name) == 0) return attributes[1];
    return "";
}

const char *xml_skip_plain_letters(const char *at, const char *end, char closer) {
    const char *start = at;
    while (at < end && (unsigned char)*at >= ' ' && *at != closer && *at != '&')
        at++;
    return start + text_valid_utf8_length(start, (size_t)(at - start));
}

static bool refuse(Import *import, const char *cause) {
    return workbook_refuse_damage(import, "%s", cause);
}

/* Every handler calls it. */
static bool goes_on(XmlParser *parse) {
    parse->quiet_bytes = 0;
    if (error_is_set(parse->import->error)) XML_StopParser(parse->parser, XML_FALSE);
    return !error_is_set(parse->import->error);
}

static void on_start(void *data, const char *name, const char **attributes) {
    XmlParser *parse = data;
    if (++parse->depth > DEEPEST) refuse(parse->import, "its elements are nested too deeply");
    if (goes_on(parse)) parse->handlers->start(parse->context, local_name(name), attributes);
}

static void on_end(void *data, const char *name) {
    XmlParser *parse = data;
    parse->depth--;
    parse->last_end = XML_GetCurrentByteIndex(parse->parser) + XML_GetCurrentByteCount(parse->parser);
    if (goes_on(parse) && parse->handlers->end) parse->handlers->end(parse->context, local_name(name));
}

static void on_text(void *data, const char *text, int length) {
    XmlParser *parse = data;
    if (goes_on(parse) && parse->handlers->text) parse->handlers->text(parse->context, (Span){text, length});
}

/* A workbook has none, and only a document type can define the entities that make a small file huge. */
static void on_document_type(void *data, const char *name, const char *system, const char *public, int has_subset) {
    (void)name, (void)system, (void)public, (void)has_subset;
    refuse(((XmlParser *)data)->import, "it declares a document type");
    goes_on(data);
}

static void on_declaration(void *data, const char *version, const char *encoding, int is_standalone) {
    (void)version, (void)is_standalone;
    ((XmlParser *)data)->is_utf8 = !encoding || strcasecmp(encoding, "UTF-8") == 0;
}

/* Gives expat the next bytes, up to a boundary if there is one. Returns whether it has just ended that element. */
static bool parse_step(XmlParser *parse, Span *rest) {
    Span step = span_first(*rest, STEP_BYTES);
    const char *boundary = parse->is_utf8 && parse->quiet_bytes == 0 ? parse->handlers->boundary : NULL;
    const char *found = boundary ? memmem(step.bytes, (size_t)step.length, boundary, strlen(boundary)) : NULL;
    if (found) step = span_between(step.bytes, found + strlen(boundary));
    *rest = span_after(*rest, step.length);
    parse->quiet_bytes += step.length;
    parse->given_bytes += step.length;
    if (XML_Parse(parse->parser, step.bytes, (int)step.length, rest->length == 0) != XML_STATUS_OK)
        return refuse(parse->import, XML_ErrorString(XML_GetErrorCode(parse->parser)));
    /* expat holds a tag until it ends, and reads it again with each step. */
    if (parse->quiet_bytes > DATA_MAX_CELL_BYTES) return refuse(parse->import, "a tag never ends");
    return found && parse->last_end == parse->given_bytes;
}

/* Returns whether it took any. */
static bool take_plain_step(const XmlParser *parse, Span *rest) {
    Span step = span_first(*rest, size_min(size_max(rest->length - XML_PADDING, 0), STEP_BYTES));
    while (!error_is_set(parse->import->error) && parse->handlers->take_plain(parse->context, &step)) {
    }
    int64_t taken = step.bytes - rest->bytes;
    *rest = span_after(*rest, taken);
    return taken > 0;
}

bool xml_parse(Import *import, Blob *blob, const XmlHandlers *handlers, void *context) {
    XmlParser parse = {import, XML_ParserCreate(NULL), handlers, context, .is_utf8 = true};
    if (!parse.parser) return error_set(import->error, ERROR_INTERNAL, "out_of_memory", "expat could not start");
    XML_SetUserData(parse.parser, &parse);
    XML_SetElementHandler(parse.parser, on_start, on_end);
    XML_SetCharacterDataHandler(parse.parser, on_text);
    XML_SetStartDoctypeDeclHandler(parse.parser, on_document_type);
    XML_SetXmlDeclHandler(parse.parser, on_declaration);
    bool is_at_boundary = false;
    for (Span rest = blob->span; rest.length > 0 && !error_is_set(import->error); blob_release(blob, rest.bytes))
        is_at_boundary = is_at_boundary ? take_plain_step(&parse, &rest) : parse_step(&parse, &rest);
    XML_ParserFree(parse.parser);
    return !error_is_set(import->error);
}
