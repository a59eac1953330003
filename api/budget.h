/* Limits on the memory that all requests together hold. Any thread may reserve and release. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t limit;
    _Atomic int64_t used;
} Budget;

/* One request's share of a budget. */
typedef struct {
    Budget *budget;
    int64_t bytes;
} Reservation;

/* Never waits: false if the budget has not that much left. */
static inline bool reservation_add(Reservation *reservation, int64_t bytes) {
    Budget *budget = reservation->budget;
    if (atomic_fetch_add(&budget->used, bytes) + bytes > budget->limit) {
        budget->used -= bytes;
        return false;
    }
    reservation->bytes += bytes;
    return true;
}

static inline void reservation_release(Reservation *reservation) {
    if (reservation->bytes > 0) reservation->budget->used -= reservation->bytes;
    reservation->bytes = 0;
}
