/* The inside of an Explainer: what the explanations of a request's rows share. */
#pragma once

#include "engine/model/explain/explain.h"
#include "engine/model/explain/hybrids.h"

typedef struct {
    int *column_by_encoder;    /* in the background */
    Attributor *attributors;   /* by fold; NULL if the member is sampled */
    double *base_outputs;      /* of the attributors */
    double *background_scores; /* [background row, score], if it is sampled */
    double operations;         /* to run it on one row */
} ExplainedMember;

struct Explainer {
    const Model *model;
    const Dataset *dataset;
    ExplainerOptions options;
    Background background;
    const Column **given; /* the dataset's column for each of the background's, or NULL */
    int64_t block_rows;
    int64_t width; /* of a member's scores */
    ExplainedMember *members;
    double *base_scores; /* [member, score] */

    Team *team;
    RowSet ready;          /* the rows that the team has explained ahead */
    json_t **explanations; /* theirs, until they are taken */
    Error *errors;         /* by member of the team */
};

/* row.c. {explanation} or {explanations}. Any number of threads may call it. */
json_t *explain_row(const Explainer *explainer, int64_t index, Error *error);
