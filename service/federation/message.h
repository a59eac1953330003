/* What a coordinator and a party send each other: a JSON object, and bytes whose meaning it gives.
 *
 * On the wire it is the object's length in 8 bytes, little-endian; its text, padded with spaces to a multiple of 8; and
 * the payload. Every message is untrusted input. */
#pragma once

#include "engine/base/arena.h"
#include "engine/crypto/hex.h"

typedef struct {
    json_t *fields;      /* an object; a coordinator's has a "type", which picks the party's handler */
    const void *payload; /* in a message that has arrived, it is aligned to 8 bytes */
    size_t length;
} Message;

enum { MESSAGE_MOST_FIELD_BYTES = 32 << 20 };

/* The bytes that go before the payload. They live in the arena. */
typedef struct {
    const char *bytes;
    size_t length;
} MessageHead;

MessageHead message_head(const json_t *fields, Arena *arena);
/* The fields live in the arena, and the payload is borrowed. ERROR_MALFORMED if the bytes are no message. */
bool message_parse(Message *message, const char *bytes, size_t length, Arena *arena, Error *error);

/* Sets the error for a message that breaks the protocol, and returns false. */
bool message_refuse(Error *error, const char *format, ...) PRINTF_LIKE(2);
