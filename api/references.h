/* The server's side of resolution.h: what a spec's references lead to, and where it is checked. */
#pragma once

#include "api/request.h"
#include "store/datasets.h"

typedef struct {
    const NewDataset *upload;  /* the dataset that came in the same request; may be NULL */
    json_t *needs;             /* an array, which gets the ids of all that the spec names */
    const char *prepared_file; /* as in JobEnvironment; may be NULL */
} References;

/* Gives what resolution_run does. If the spec needs a child process, this schedules the running handler again, in a
 * pool that may wait for one, and returns NULL with no error. A request with an upload is in such a pool already. */
json_t *references_resolve(Request *request, References references, const json_t *given, bool is_sweep, Error *error);
