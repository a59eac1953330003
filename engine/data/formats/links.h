/* The hard and symbolic links in an archive. Each stands for the member that it leads to, and one that leads to a
 * folder for the files in it. None ever leads out of the archive. */
#pragma once

#include "engine/data/formats/members.h"

typedef struct Links Links;

/* Goes through the archive once. Free the result after an error too. */
Links *links_find(Import *import, Blob *archive);
/* The name of the next file that the entry at `position` stands for. NULL if there is no further one. */
const char *links_next(Links *links, int64_t position);
/* Appends the content of that file. The first call unpacks those of all links. */
void links_unpack(Links *links, BlobWriter *writer);
/* Counts the links that lead to nothing, and names the first. `links` may be NULL. */
int64_t links_count_broken(const Links *links, const char **first_name);
void links_free(Links *links);
