#include "api/clients.h"

#include "api/limits.h"
#include "engine/base/clock.h"
#include "engine/base/memory.h"

#include <math.h>
#include <poll.h>
#include <sys/socket.h>

Client *clients_add(Clients *clients, int socket) {
    Client *client = memory_alloc(1, sizeof *client);
    client->socket = socket;
    client_set_deadline(clients, client, 0);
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

/* libmicrohttpd misses a hangup that comes together with the last bytes. Closing our side for reading loses none of
 * those, and makes it look again. */
static void point_out_hangup(const Client *client) {
    if (poll(&(struct pollfd){.fd = client->socket, .events = POLLRDHUP}, 1, 0) > 0) shutdown(client->socket, SHUT_RD);
}

void clients_drop_late(Clients *clients) {
    double now = clock_seconds();
    pthread_mutex_lock(&clients->mutex);
    for (const Client *client = clients->first; client; client = client->next) {
        if (now > client->deadline)
            shutdown(client->socket, SHUT_RDWR);
        else
            point_out_hangup(client);
    }
    pthread_mutex_unlock(&clients->mutex);
}

void client_set_deadline(const Clients *clients, Client *client, double bytes) {
    client->deadline = clock_seconds() + clients->timeout_seconds + bytes / LIMIT_SLOWEST_BYTES_PER_SECOND;
}

void client_extend_deadline(const Clients *clients, Client *client, double bytes) {
    client->deadline =
        fmin(client->deadline + bytes / LIMIT_SLOWEST_BYTES_PER_SECOND, clock_seconds() + clients->timeout_seconds);
}

void client_clear_deadline(Client *client) {
    client->deadline = INFINITY;
}
