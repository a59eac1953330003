/* A model's scores on some rows. */
#pragma once

#include "engine/spec/spec.h"

/* Zeroed, it has none, as for a job with no validation rows. */
typedef struct {
    double values[METRIC_COUNT]; /* NaN for one that these rows cannot give, such as the AUC of one class */
    bool has[METRIC_COUNT];
} Metrics;

bool metric_suits(Metric metric, Task task);
bool metric_is_higher_better(Metric metric);

static inline void metrics_set(Metrics *metrics, Metric metric, double value) {
    metrics->values[metric] = value;
    metrics->has[metric] = true;
}

/* NaN if it has no such metric. */
double metrics_get(const Metrics *metrics, Metric metric);

/* {loss, …}, or null if it has none. */
json_t *metrics_to_json(const Metrics *metrics);
Metrics metrics_from_json(const json_t *object);
