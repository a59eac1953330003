/* What the engine asks of the MPI module: it moves bytes, and leaves all arithmetic to ranks.c. A fault in any of
 * its functions ends every rank. */
#pragma once

#include <stdbool.h>

#define TRANSPORT_SYMBOL "TRAIND_TRANSPORT"

enum { TRANSPORT_VERSION = 1 };

/* An MPI_Request: a message on its way. */
typedef void *Request;

typedef struct Transport {
    int version;
    void (*join)(int *own, int *count);
    void (*leave)(void);
    void (*broadcast)(void *bytes, int length, int from);
    /* Rank r has lengths[r] bytes at starts[r]; afterwards every rank has them all. */
    void (*gather)(void *bytes, const int *lengths, const int *starts);
    /* These return at once. Messages move only while `test_all`, or any other of these functions, is called. */
    Request (*send)(const void *bytes, int length, int to, int tag);
    Request (*receive)(void *bytes, int length, int from, int tag);
    bool (*test_all)(Request *requests, int count);
} Transport;
