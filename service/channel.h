/* Messages between the server and one of its processes, over a Unix stream socket. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    int socket;
    /* Waits until the socket has these events of poll's; false gives up. With NULL, calls simply block. */
    bool (*await)(void *context, short events);
    void *context;
} Channel;

typedef struct {
    json_t *head;
    char *bytes; /* that go beside it, as they are */
    size_t length;
    int descriptor; /* that is passed along; -1 for none */
} Message;

/* Both are false if the other side has gone, or if `await` gave up. The channel is then of no more use. */
bool channel_send(const Channel *channel, const Message *message);
/* Free the message in any case. */
bool channel_receive(const Channel *channel, Message *message);
void message_free(Message *message);
