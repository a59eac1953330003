/* The coordinator's side of training: its regression, to which each pass adds an input from each party. */
#pragma once

#include "engine/crypto/paillier.h"
#include "engine/regression.h"
#include "service/federation/vertical/intersection.h"

typedef struct {
    int64_t saved_passes;                 /* whose directions it had when the session began */
    int64_t passes;                       /* whose scores are inputs here */
    int64_t inputs[VERTICAL_MOST_PASSES]; /* their places in the regression */
    bool has_more;
} PartyPasses;

typedef struct {
    /* The caller sets these. */
    const Intersection *intersection;
    Regression *regression;
    const int32_t *shared_keys; /* by the regression's row */
    int64_t most_passes;        /* a party's share may lower it */
    bool has_given_penalty;
    /* Asked before each part of the work that takes long. With false, the pass is given up. */
    bool (*may_go_on)(void *context);
    void *context;

    KeyList keys;
    const PaillierKey *key;
    PartyPasses *parties;
    int64_t count;
} Passes;

/* Tells the parties their rows, and fits the coordinator's own inputs. It lives in the intersection's arena. */
bool passes_begin(Passes *passes, Error *error);
/* Whether some party has a direction left. */
bool passes_have_more(const Passes *passes);
/* False, with no error, if it was given up. */
bool passes_take_one(Passes *passes, Error *error);
/* Tells each party its steps. */
bool passes_finish(Passes *passes, Error *error);
/* A party's part in the output of one of the regression's rows. */
double passes_score(const Passes *passes, int party, int64_t row);
