#include "store/order.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "store/internal.h"

#include <string.h>

QueueKey queue_key_of(const json_t *row) {
    return (QueueKey){json_integer_at(row, "priority"), json_integer_at(row, "serial")};
}

static bool comes_before(QueueKey a, QueueKey b) {
    return a.priority != b.priority ? a.priority > b.priority : a.serial < b.serial;
}

static int64_t count_before(const QueueOrder *order, QueueKey key) {
    int64_t low = 0, high = order->count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (comes_before(order->keys[middle], key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* It reads one priority's serials at a time, since whole rows of a long queue would take ten times the memory. */
void order_load(QueueOrder *order, Sql *sql) {
    json_auto_t *priorities = sql_column(sql, "SELECT DISTINCT priority FROM jobs INDEXED BY jobs_by_turn "
                                              "WHERE " IS_CLAIMABLE " ORDER BY priority DESC");
    for (size_t i = 0; i < json_array_size(priorities); i++) {
        int64_t priority = json_integer_value(json_array_get(priorities, i));
        json_auto_t *serials = sql_column(sql,
                                          "SELECT serial FROM jobs INDEXED BY jobs_by_turn "
                                          "WHERE " IS_CLAIMABLE " AND priority = ? ORDER BY serial",
                                          priority);
        for (size_t j = 0; j < json_array_size(serials); j++)
            order_add(order, (QueueKey){priority, json_integer_value(json_array_get(serials, j))});
    }
}

void order_add(QueueOrder *order, QueueKey key) {
    pthread_mutex_lock(&order->mutex);
    if (order->count == order->capacity) {
        order->capacity = 2 * order->capacity + 64;
        order->keys = memory_resize(order->keys, (size_t)order->capacity, sizeof(QueueKey));
    }
    int64_t place = count_before(order, key);
    memmove(order->keys + place + 1, order->keys + place, (size_t)(order->count++ - place) * sizeof(QueueKey));
    order->keys[place] = key;
    pthread_mutex_unlock(&order->mutex);
}

void order_remove(QueueOrder *order, QueueKey key) {
    pthread_mutex_lock(&order->mutex);
    int64_t place = count_before(order, key);
    if (place < order->count && order->keys[place].serial == key.serial)
        memmove(order->keys + place, order->keys + place + 1, (size_t)(--order->count - place) * sizeof(QueueKey));
    pthread_mutex_unlock(&order->mutex);
}

int64_t order_position(QueueOrder *order, QueueKey key) {
    pthread_mutex_lock(&order->mutex);
    int64_t position = count_before(order, key) + 1;
    pthread_mutex_unlock(&order->mutex);
    return position;
}

int64_t order_length(QueueOrder *order) {
    pthread_mutex_lock(&order->mutex);
    int64_t length = order->count;
    pthread_mutex_unlock(&order->mutex);
    return length;
}

void order_free(QueueOrder *order) {
    free(order->keys);
}
