/* From a row of a model's outputs to its prediction and its loss, in float64. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/prepare/series/series.h"

typedef struct LinkMethods LinkMethods;

typedef struct {
    const Target *target;
    LossKind loss;
    int64_t width;              /* of the outputs; a lone logit is that of the second class */
    const LinkMethods *methods; /* if not NULL, they stand in for `loss` */
} Link;

/* The link of a model whose outputs are a distribution, not a point. */
struct LinkMethods {
    /* The inputs of the graph's loss; the last two may be NULL. */
    void (*add_loss)(const Link *link, Graph *graph, Value *outputs, Value *target, Value *weight, Value *offset);
    /* As the functions below. */
    void (*predict)(const Link *link, const double *outputs, double offset, double *prediction);
    double (*loss)(const Link *link, const double *outputs, double offset, const double *label);
    void (*fit_constant)(const Link *link, const Labels *labels, RowSet rows, double *outputs);
    /* A regression's: the standard deviation of one of its targets, in that target's own units. */
    double (*deviation)(const Link *link, const double *outputs, int64_t target);
};

/* For outputs that are logits, a log rate or standardised values. One logit is enough for two classes. */
Link link_of_task(const Target *target, NamedLoss loss, int64_t width);

static inline bool link_has_deviations(const Link *link) {
    return link->methods && link->target->task == TASK_REGRESSION;
}

/* Probabilities in class order, or values in the target's own units. `offset` is the log exposure. */
void link_predict(const Link *link, const double *outputs, double offset, double *prediction);
double link_loss(const Link *link, const double *outputs, double offset, const double *label);
/* That of a forecast from an origin, with each error in units of its series' scale, so that every series counts alike.
 * Gaps are left out. */
double link_scaled_loss(const Link *link, const double *outputs, const Series *series, int64_t origin);
/* The one of those two that a row is scored by. */
double link_row_loss(const Link *link, const double *outputs, const Labels *labels, int64_t row);
/* The outputs that predict these rows' mean, their quantile for that loss, or their classes' shares. */
void link_fit_constant(const Link *link, const Labels *labels, RowSet rows, double *outputs);

/* Of equals, the first. */
static inline int64_t likeliest_class(const double *probabilities, int64_t count) {
    int64_t likeliest = 0;
    for (int64_t i = 1; i < count; i++)
        if (probabilities[i] > probabilities[likeliest]) likeliest = i;
    return likeliest;
}
