/* Removing large files without waiting for the disk. Freeing a file's blocks can take as long as writing them did, and
 * happens when its last descriptor closes. So the names go at once, and another thread closes the descriptors. */
#pragma once

#include "engine/base/error.h"

/* As path_remove(), but the space may become free a moment later. */
bool reclaim_remove(const char *path, Error *error);
/* Returns once the space of all that was removed is free. */
void reclaim_wait(void);
