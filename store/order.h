/* The queue's order, mirrored in memory, so that a job's position is a binary search and not a count of rows.
 *
 * It is changed just after a commit, while the transaction is still held. Any thread may read it. */
#pragma once

#include "store/sql.h"

#include <pthread.h>

typedef struct {
    int64_t priority, serial;
} Turn;

typedef struct {
    pthread_mutex_t mutex;
    Turn *turns; /* the next to run is first */
    int64_t count, capacity;
} QueueOrder;

#define QUEUE_ORDER_EMPTY \
    { .mutex = PTHREAD_MUTEX_INITIALIZER }

/* From a row with "priority" and "serial". */
Turn turn_of(const json_t *row);

void order_load(QueueOrder *order, Sql *sql);
void order_add(QueueOrder *order, Turn turn);
/* One that is not there is no error. */
void order_remove(QueueOrder *order, Turn turn);
/* Counts from 1. */
int64_t order_position(QueueOrder *order, Turn turn);
int64_t order_length(QueueOrder *order);
void order_free(QueueOrder *order);
