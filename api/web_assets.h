/* The page's static files, embedded in the binary by web_assets.mk. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *path; /* "/" is the index; all others start with "/assets/" */
    const char *content_type;
    const unsigned char *bytes;
    size_t length;
} WebAsset;

/* Generated at build time; the last entry's path is NULL. */
extern const WebAsset WEB_ASSETS[];

/* NULL if no file has this path. The result lives as long as the process. */
const WebAsset *web_asset_find(const char *path);
