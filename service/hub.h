/* Downloads a model's files from Hugging Face's hub, or from the mirror that HF_ENDPOINT names. */
#pragma once

#include "engine/base/files.h"

typedef struct {
    const char *name; /* OWNER/MODEL */
    const char *endpoint;
    Path folder;      /* in the user's cache, where a download that broke off waits */
    int lock;         /* on that folder */
    char commit[128]; /* that the files so far were of; empty if the hub does not say */
} Hub;

/* Close it in any case. It waits for any other download of that model. */
bool hub_open(Hub *hub, const char *name, Error *error);
void hub_close(Hub *hub);
Path hub_path(const Hub *hub, const char *file);
/* Brings a file to its path, going on from what is there, and checks it by the hub's checksum. False with no error if
 * the model has no such file. */
bool hub_fetch(Hub *hub, const char *file, Error *error);
