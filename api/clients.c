#include "api/clients.h"

#include "api/limits.h"
#include "engine/base/clock.h"
#include "engine/base/memory.h"

#include <math.h>
#include <sys/socket.h>

Client *clients_add(Clients *clients, int socket) {
    Client *client = memory_alloc(1, sizeof *client);
    client->socket = socket;
    client_await(clients, client, 0);
    pthread_mutex_lock(&clients->mutex);
    client->is_over_limit = ++clients->count > clients->limit;
    client->next = clients->first;
    if (client->next) client->next->previous = client;
    clients->first = client;
    pthread_mutex_unlock(&clients->mutex);
    return client;
}

void clients_remove(Clients *clients, Client *client) {
    pthread_mutex_lock(&clients->mutex);
    *(client->previous ? &client->previous->next : &clients->first) = client->next;
    if (client->next) client->next->previous = client->previous;
    clients->count--;
    pthread_mutex_unlock(&clients->mutex);
    free(client);
}

void clients_drop_late(Clients *clients) {
    double now = clock_seconds();
    pthread_mutex_lock(&clients->mutex);
    for (const Client *client = clients->first; client; client = client->next)
        if (now > client->deadline) shutdown(client->socket, SHUT_RDWR);
    pthread_mutex_unlock(&clients->mutex);
}

void client_await(const Clients *clients, Client *client, double bytes) {
    client->deadline = clock_seconds() + clients->patience + bytes / LIMIT_SLOWEST_BYTES_PER_SECOND;
}

void client_credit(const Clients *clients, Client *client, double bytes) {
    client->deadline =
        fmin(client->deadline + bytes / LIMIT_SLOWEST_BYTES_PER_SECOND, clock_seconds() + clients->patience);
}

void client_excuse(Client *client) {
    client->deadline = INFINITY;
}
