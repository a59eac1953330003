#include "engine/data/formats/xml.h"

#include "engine/data/formats/workbook.h"

#include <expat.h>

enum { STEP_BYTES = 256 << 10, DEEPEST = 64 };

typedef struct {
    Import *import;
    XML_Parser parser;
    const XmlHandlers *handlers;
    void *context;
    int depth;
    int64_t quiet_bytes; /* given to expat since it last called a handler */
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

bool xml_parse(Import *import, Blob *blob, const XmlHandlers *handlers, void *context) {
    XmlParser parse = {import, XML_ParserCreate(NULL), handlers, context};
    if (!parse.parser) return error_set(import->error, ERROR_INTERNAL, "out_of_memory", "expat could not start");
    XML_SetUserData(parse.parser, &parse);
    XML_SetElementHandler(parse.parser, on_start, on_end);
    XML_SetCharacterDataHandler(parse.parser, on_text);
    XML_SetStartDoctypeDeclHandler(parse.parser, on_document_type);
    for (Span rest = blob->span; rest.length > 0 && !error_is_set(import->error);) {
        Span step = span_first(rest, STEP_BYTES);
        rest = span_after(rest, step.length);
        parse.quiet_bytes += step.length;
        if (XML_Parse(parse.parser, step.bytes, (int)step.length, rest.length == 0) != XML_STATUS_OK)
            refuse(import, XML_ErrorString(XML_GetErrorCode(parse.parser)));
        /* expat holds a tag until it ends, and reads it again with each step. */
        else if (parse.quiet_bytes > DATA_MAX_CELL_BYTES)
            refuse(import, "a tag never ends");
        blob_release(blob, rest.bytes);
    }
    XML_ParserFree(parse.parser);
    return !error_is_set(import->error);
}
