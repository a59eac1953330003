/* Goes through the files, or members, of a zip or tar archive. Their names are never used as paths. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

typedef struct {
    Import *import;
    Blob *blob;
    struct archive *archive;
    int64_t position;
    const char *name;     /* of the current member, until the next one: in NFC, and with no "./" before it */
    bool is_name_guessed; /* the name was neither UTF-8 nor in the given encoding, and is read as CP437 */
    Blob decoded;
    Buffer normalised;
} Members;

/* Close it also after a failure. */
bool members_open(Members *members, Import *import, Blob *blob);
/* Goes to the next regular file that is not hidden. False at the end, and after an error. */
bool members_next(Members *members);
bool members_extract(Members *members, Blob *content);
void members_close(Members *members);

/* The name without its folders. */
const char *member_base_name(const char *name);
bool member_has_extension(const char *name, const char *extension);
/* Whether member= chooses this file. An item of `list`, between commas, may be its whole name, its name without
 * folders, that without its extension too, or one or more of its folders. */
bool member_is_listed(const char *name, const char *list);
