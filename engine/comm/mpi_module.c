/* traind-mpi.so, the only code that is linked with Open MPI. */
#include "engine/comm/transport.h"

#include <mpi.h>

_Static_assert(sizeof(MPI_Request) == sizeof(Request), "Open MPI's requests are pointers");

static void join(int *own, int *count) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, own);
    MPI_Comm_size(MPI_COMM_WORLD, count);
}

static void leave(void) {
    MPI_Finalize();
}

static void broadcast(void *bytes, int length, int from) {
    MPI_Bcast(bytes, length, MPI_BYTE, from, MPI_COMM_WORLD);
}

static void gather(void *bytes, const int *lengths, const int *starts) {
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, bytes, lengths, starts, MPI_BYTE, MPI_COMM_WORLD);
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the caller waits, through test_all. */
static Request start_send(const void *bytes, int length, int to, int tag) {
    MPI_Request request;
    MPI_Isend(bytes, length, MPI_BYTE, to, tag, MPI_COMM_WORLD, &request);
    return request;
}

static Request start_receive(void *bytes, int length, int from, int tag) {
    MPI_Request request;
    MPI_Irecv(bytes, length, MPI_BYTE, from, tag, MPI_COMM_WORLD, &request);
    return request;
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static bool test_all(Request *requests, int count) {
    int are_done;
    MPI_Testall(count, (MPI_Request *)requests, &are_done, MPI_STATUSES_IGNORE);
    return are_done;
}

const Transport TRAIND_TRANSPORT = {
    TRANSPORT_VERSION, join, leave, broadcast, gather, start_send, start_receive, test_all,
};
