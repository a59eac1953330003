/* Streams an XML file through expat. Names come without their namespace prefixes. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

typedef struct {
    void (*start)(void *context, const char *name, const char **attributes);
    void (*end)(void *context, const char *name); /* these two may be NULL */
    void (*text)(void *context, Span text);
} XmlHandlers;

/* It stops once the import has an error. An empty blob, which stands for an absent file, has no elements. */
bool xml_parse(Import *import, Blob *blob, const XmlHandlers *handlers, void *context);
/* An empty text if it is absent. */
const char *xml_attribute(const char **attributes, const char *name);
