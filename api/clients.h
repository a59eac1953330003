/* The open connections, each with a time by which its client must have done its part. libmicrohttpd's own timeout
 * counts only silence, so a client that sends a byte now and then could hold a connection for ever. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Client {
    int socket;
    bool is_over_limit;
    _Atomic double deadline; /* by clock_seconds(); only its I/O thread writes it */
    struct Client *previous, *next;
} Client;

typedef struct {
    pthread_mutex_t mutex;
    Client *first;
    _Atomic int64_t count;
    int64_t limit;
    double timeout_seconds;
} Clients;

Client *clients_add(Clients *clients, int socket);
/* Call it before the socket is closed. */
void clients_remove(Clients *clients, Client *client);
/* Shuts down the sockets of clients that are past their deadline or have hung up; libmicrohttpd then closes them. */
void clients_drop_late(Clients *clients);

/* Gives the client time to send a request, or to read a reply of so many bytes. */
void client_set_deadline(const Clients *clients, Client *client, double bytes);
/* After a piece of a body: adds the time that the piece would take at the slowest rate allowed. */
void client_extend_deadline(const Clients *clients, Client *client, double bytes);
/* While the client waits for the server. */
void client_clear_deadline(Client *client);
