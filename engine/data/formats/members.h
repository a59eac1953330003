/* Goes through the files, or members, of a zip or tar archive. Their names are never used as paths. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

/* Says where the main part of an Office file is. It only looks hidden. */
#define MEMBER_OF_OFFICE_FILES "_rels/.rels"

/* Each member counts as so many unpacked bytes, so that an archive of countless empty ones is refused too. */
enum { MEMBER_COST = 512, MEMBER_STEP_BYTES = 64 << 10 };

typedef struct {
    Import *import;
    Blob *blob;
    struct archive *archive;
    struct archive_entry *entry;
    int64_t position, entry_count;
    const char *name;     /* of the current member, until the next one: in NFC, and with no "./" before it */
    bool is_name_guessed; /* the name was neither UTF-8 nor in the given encoding, and is read as CP437 */
    bool is_link;
    struct Links *links; /* NULL until the first link */
    Blob decoded;
    Buffer normalised;
} Members;

/* Close it also after a failure. */
bool members_open(Members *members, Import *import, Blob *blob);
/* Goes to the next file that is not hidden, following links (links.h). False at the end, and after an error. */
bool members_next(Members *members);
bool members_extract(Members *members, Blob *content);
/* The same, but one that is not compressed is borrowed from the archive, and releases no pages of its own. */
bool members_view(Members *members, Blob *content);
/* As members_extract(), but it may stop early: once `is_enough` says so of the bytes that it has. */
bool members_extract_start(Members *members, bool (*is_enough)(Span start), Blob *content);
void members_close(Members *members);

/* For links.c, the same steps with the entries as they are: hidden ones too, and with no link followed. */
bool members_next_entry(Members *members);
void members_unpack(Members *members, BlobWriter *writer);
/* From the top of the archive. It ends the use of `name`. */
const char *members_link_target(Members *members, Arena *arena);

/* The name that `path` leads to from the folder of the member `from`, with no "." and no "..". A leading slash starts
 * from the top. One ".." too many stays, so that the name is no member's. */
const char *member_resolve(const char *from, Span path, Arena *arena);
bool member_is_hidden(const char *name);
/* The name without its folders. */
const char *member_base_name(const char *name);
bool member_has_extension(const char *name, const char *extension);
/* Whether member= chooses this file. An item of `list`, between commas, may be its whole name, its name without
 * folders, that without its extension too, or one or more of its folders. */
bool member_is_listed(const char *name, const char *list);
/* Whether the list has an item that ends in this folder. */
bool member_list_has(const char *list, Span folder);
