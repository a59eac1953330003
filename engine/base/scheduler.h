/* What a team asks of Linux's scheduler. Moving a thread is only a hint: it may then run on any of the process's cores.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Sleeps if the word has this value, until it is woken or the seconds, which may be infinite, have passed. */
void scheduler_sleep(atomic_uint *word, unsigned value, double seconds);
void scheduler_wake(atomic_uint *word);

/* For how long a thread has run. */
double scheduler_running_seconds(pthread_t thread);
/* Whether another thread is on a core just now. It takes a few microseconds. */
bool scheduler_is_running(pthread_t thread);
/* How often the calling thread has given up its core of its own accord. */
long scheduler_sleep_count(void);

void scheduler_move_to(pthread_t thread, int core);
void scheduler_move_off(pthread_t thread, int core);
