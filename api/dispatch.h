/* A request's way from its headers to its reply: libmicrohttpd's callbacks, whose context is the Api. */
#pragma once

#include <microhttpd.h>

enum MHD_Result dispatch_request(void *context, struct MHD_Connection *connection, const char *path, const char *method,
                                 const char *version, const char *piece, size_t *piece_length, void **slot);
void dispatch_completed(void *context, struct MHD_Connection *connection, void **slot,
                        enum MHD_RequestTerminationCode how);
