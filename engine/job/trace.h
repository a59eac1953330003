/* What a fit predicted for its validation rows, as its model has it and at the epochs that it might have kept instead.
 * From these, estimate.c works out how much of a score is the luck of the choice. */
#pragma once

#include "engine/model/scorer.h"
#include "engine/model/temperature.h"

/* The weights at one moment. It is stored as so many doubles. */
typedef struct {
    Temperature temperature; /* its scale is 0 until the snapshot is taken */
    double loss, watched;    /* on all the validation rows; the second is early stopping's metric */
} Snapshot;

/* The slot of the weights that the fit ends with. The validated epochs have the others in order: at first each one, and
 * later ever fewer. */
enum { KEPT_SLOT, NO_SLOT = -1 };

typedef struct {
    int slot_count; /* 0 if there is no trace */
    RowSet rows;    /* all the validation rows, or an even sample of many */
    int64_t width;
    Snapshot *snapshots; /* by slot */
    float *outputs;      /* [slot, row, width], before the temperature */
    int64_t interval;    /* the epochs between validations; 0 in a trace that was loaded */
} Trace;

/* For a fit that has validation rows. It lives in the fit's arena, and joins its state. */
bool trace_open(Trace *trace, Fit *fit);
int trace_slot_of_epoch(const Trace *trace, int64_t epoch);
/* The reverse, for a slot other than KEPT_SLOT in a trace of this choice. */
int64_t trace_epoch_of_slot(const Choice *choice, int slot);
/* Scores the fit's weights, after fitting a temperature if its spec asks for one, and takes the slot's snapshot. */
bool trace_validate(Trace *trace, Fit *fit, int slot, Metrics *metrics);

bool trace_save(const Trace *trace, const char *folder, Error *error);
/* False if the folder's trace is damaged. It is sound to have none, as the fits of release 1.0.0 did. */
bool trace_is_sound(const char *folder);
/* That of a finished fold, in the arena; with no slots if it has none. */
bool trace_load(Trace *trace, const Link *link, const Fold *fold, const char *folder, Arena *arena, Error *error);

static inline bool trace_has(const Trace *trace, int slot) {
    return slot < trace->slot_count && trace->snapshots[slot].temperature.scale > 0;
}

static inline float *trace_outputs(const Trace *trace, int slot) {
    return trace->outputs + slot * trace->rows.count * trace->width;
}
