/* Held-out predictions: each fit saves its outputs for its validation rows, and a job's are the blend of those. */
#pragma once

#include "engine/job/ensemble.h"

#define HELD_OUT_FILE "held_out"

/* Room for a fit's outputs on its validation rows, in its design's type. */
void *held_out_allocate(const Fit *fit);
bool held_out_save(const Fit *fit, const void *outputs, const char *folder);
bool held_out_exists(const char *folder);
/* A finished fit of release 1.0.0 has neither those outputs nor a trace. This makes both from its model. */
bool held_out_make_up(const EncodedChoice *encoded, int fold, const char *folder, Error *error);

/* An ensemble's outputs for each row that its folds hold out, by the fits that did not train on that row. */
typedef struct {
    const Ensemble *ensemble;
    const Link *link; /* that of the ensemble's model */
    const Examples *examples;
    RowSet rows;            /* of those, in ascending order */
    int32_t *places;        /* by index in `rows`: its place among its fold's rows */
    const Tensor **outputs; /* [member, fold] */
    double *room;           /* for a member's outputs and its prediction */
    const double *shifts;   /* are added to the outputs; may be NULL */
} HeldOut;

bool held_out_open(HeldOut *held, const Ensemble *ensemble, Arena *arena, Error *error);
int held_out_fold(const HeldOut *held, int64_t index);
/* The link's input for the row at an index. One thread calls it at a time. */
void held_out_get(const HeldOut *held, int64_t index, double *outputs);
/* The same, and the prediction that follows from it. */
void held_out_predict(const HeldOut *held, int64_t index, double *outputs, double *prediction);
