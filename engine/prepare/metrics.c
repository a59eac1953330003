#include "engine/prepare/metrics.h"

#include <math.h>

bool metric_suits(Metric metric, Task task) {
    bool has_classes = task == TASK_BINARY || task == TASK_MULTICLASS, has_labels = task == TASK_MULTILABEL;
    switch (metric) {
    case METRIC_LOSS: return true;
    case METRIC_PRECISION:
    case METRIC_RECALL:
    case METRIC_AVERAGE_PRECISION: return task == TASK_BINARY || has_labels;
    case METRIC_AUC: return task == TASK_BINARY;
    case METRIC_MACRO_F1: return has_labels;
    case METRIC_DEVIANCE: return task == TASK_COUNT;
    case METRIC_BALANCED_ACCURACY: return has_classes;
    case METRIC_ACCURACY:
    case METRIC_LOG_LOSS:
    case METRIC_F1: return has_classes || has_labels;
    default: return !has_classes && !has_labels;
    }
}

bool metric_is_higher_better(Metric metric) {
    switch (metric) {
    case METRIC_ACCURACY:
    case METRIC_BALANCED_ACCURACY:
    case METRIC_PRECISION:
    case METRIC_RECALL:
    case METRIC_F1:
    case METRIC_MACRO_F1:
    case METRIC_AUC:
    case METRIC_AVERAGE_PRECISION:
    case METRIC_R2: return true;
    default: return false;
    }
}

double metrics_get(const Metrics *metrics, Metric metric) {
    return metrics->has[metric] && isfinite(metrics->values[metric]) ? metrics->values[metric] : NAN;
}

json_t *metrics_to_json(const Metrics *metrics) {
    if (!metrics->has[METRIC_LOSS]) return json_null();
    json_t *object = json_object();
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (metrics->has[metric])
            json_object_set_new(object, METRIC_NAMES[metric], json_from_double(metrics->values[metric]));
    return object;
}

Metrics metrics_from_json(const json_t *object) {
    Metrics metrics = {0};
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (json_object_get(object, METRIC_NAMES[metric]))
            metrics_set(&metrics, metric, json_number_at(object, METRIC_NAMES[metric]));
    return metrics;
}
