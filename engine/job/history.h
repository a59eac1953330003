/* A fit's epochs and steps, as they are reported and kept in the file `history`: one event a line. A checkpoint holds
 * that file's length, so a resumed job cuts off what it will do again and reports the rest anew. */
#pragma once

#include "engine/base/state.h"
#include "engine/job/reporter.h"

#include <stdio.h>

typedef struct {
    const Reporter *reporter;
    FILE *file;
    int64_t length;
    json_t *pending_steps;
    int64_t least_stride; /* between the steps that are kept; 0 for 1 */
    /* Since the last step that was kept: */
    double loss_sum;
    int64_t step_count;
} History;

void history_join(History *history, State *state);
/* After any checkpoint has been restored. Close it in any case. One that is never opened keeps nothing. */
bool history_open(History *history, const char *folder, const Reporter *reporter, Error *error);
void history_close(History *history);

/* Keeps every early step and ever fewer of the later ones, each with the mean loss since the last. */
void history_add_step(History *history, int64_t step, double loss, double learning_rate, bool must_keep);
/* Takes the record. */
void history_add_epoch(History *history, json_t *epoch);
/* Reports the steps that are waiting. */
void history_flush(History *history);
/* Before a checkpoint. */
bool history_sync(History *history, Error *error);
