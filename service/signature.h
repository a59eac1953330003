/* Signatures as Standard Webhooks defines them. A secret is "whsec_" and the base64 of 24 to 64 bytes. */
#pragma once

#include "engine/base/error.h"

#include <stdint.h>

typedef struct {
    char text[64];
} Signature;

/* The error never quotes the secret. */
bool signature_check_secret(const char *secret, Error *error);
/* "v1," and the base64 of the HMAC-SHA256 of id.timestamp.body; empty for a secret that is not valid. */
Signature signature_make(const char *secret, const char *id, int64_t timestamp, const char *body);
