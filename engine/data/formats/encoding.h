/* From the bytes of a text file to UTF-8. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

/* Sets `text`, with no byte order mark, and returns the blob that holds it: `blob` itself, or else `decoded`, which
 * the caller closes. NULL after an error. */
Blob *encoding_to_utf8(Import *import, Blob *blob, Blob *decoded, Span *text);

/* Replaces the contents of `decoded`. False if iconv does not know the encoding, or the name is not valid in it. */
bool encoding_decode_name(Span name, const char *encoding, Blob *decoded);

/* The number, from 1, of the line that `place` is in, with any kind of line end. */
int64_t line_number_at(Span text, const char *place);
/* The same for a place that may be far into a file, whose pages it releases on the way. */
int64_t blob_line_number(Blob *blob, const char *place);
