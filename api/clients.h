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
    double patience; /* in seconds */
    double next_check;
} Clients;

Client *clients_add(Clients *clients, int socket);
/* Call it before the socket is closed. */
void clients_remove(Clients *clients, Client *client);
/* Shuts down the sockets of those who are late or gone; libmicrohttpd then closes them. For one thread. */
void clients_drop_late(Clients *clients);

/* It is the client's turn: to send a request, or to take a reply of so many bytes. */
void client_await(const Clients *clients, Client *client, double bytes);
/* Each piece of a body earns the time that it would take at the slowest rate allowed. */
void client_credit(const Clients *clients, Client *client, double bytes);
/* It is the server's turn. */
void client_excuse(Client *client);
