/* traind-loopback.so, which is preloaded into the mpirun of a job whose ranks all run on the server's machine.
 *
 * mpirun listens for daemons on other machines even when it starts none. Open MPI 4 and 5 bind those sockets to the
 * wildcard address whatever their settings say, and whoever connects is not authenticated. This library replaces
 * bind(), and turns the wildcard address into the loopback address. A network namespace would do the same, but
 * containers and traind's own systemd unit forbid making one. */

/* With _GNU_SOURCE, glibc would declare bind() with a union of its own in place of the address. */
#undef _GNU_SOURCE
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): glibc's own switch, for syscall() */

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage storage;
} Address;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
int bind(int descriptor, const struct sockaddr *requested, socklen_t length) {
    Address address = {.storage = {0}};
    memcpy(&address, requested, length < sizeof address ? length : sizeof address);
    if (address.any.sa_family == AF_INET && address.v4.sin_addr.s_addr == htonl(INADDR_ANY))
        address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (address.any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr))
        address.v6.sin6_addr = in6addr_loopback;
    return (int)syscall(SYS_bind, descriptor, &address, length);
}
