/* The queue's order, mirrored in memory, so that a job's position is a binary search and not a count of rows.
 *
 * It is changed just after a commit, while the transaction is still held. Any thread may read it. */
#pragma once

#include "store/sql.h"

#include <pthread.h>

/* Higher priorities come first, and among equals the lower serial. */
typedef struct {
    int64_t priority, serial;
} QueueKey;

typedef struct {
    pthread_mutex_t mutex;
    QueueKey *keys; /* the next to run is first */
    int64_t count, capacity;
} QueueOrder;

#define QUEUE_ORDER_EMPTY \
    { .mutex = PTHREAD_MUTEX_INITIALIZER }

/* The key of a job's row, which has "priority" and "serial". */
QueueKey queue_key_of(const json_t *row);

void order_load(QueueOrder *order, Sql *sql);
void order_add(QueueOrder *order, QueueKey key);
/* One that is not there is no error. */
void order_remove(QueueOrder *order, QueueKey key);
/* Counts from 1. */
int64_t order_position(QueueOrder *order, QueueKey key);
int64_t order_length(QueueOrder *order);
void order_free(QueueOrder *order);
