#include "engine/model/temperature.h"

#include "engine/base/memory.h"

enum { MOST_ITERATIONS = 30 };
static const double LEAST_SCALE = 0.01, TOLERANCE = 1e-4;

typedef struct {
    const Link *link;
    const double *outputs;
    const Labels *labels;
    RowSet rows;
    double *scaled, *probabilities; /* room for a row */
} Logits;

/* Of the log loss with respect to the scale, summed over the rows. */
typedef struct {
    double slope, curvature, squared_slopes;
} Derivatives;

/* A row's slope is its expected logit less its label's, and its curvature is the variance of its logits. */
static Derivatives differentiate(Logits logits, double scale) {
    int64_t width = logits.link->width, classes = logits.link->target->class_count;
    int64_t implied = classes - width; /* a lone logit is the second class's, and the first's is 0 */
    Derivatives sums = {0};
    for (int64_t i = 0; i < logits.rows.count; i++) {
        const double *outputs = logits.outputs + i * width;
        int64_t row = row_set_at(logits.rows, i), label = (int64_t)logits.labels->values[row];
        for (int64_t k = 0; k < width; k++)
            logits.scaled[k] = scale * outputs[k];
        link_predict(logits.link, logits.scaled, 0, logits.probabilities);
        double mean = 0, square = 0, weight = labels_weight(logits.labels, row);
        for (int64_t k = 0; k < width; k++) {
            mean += logits.probabilities[implied + k] * outputs[k];
            square += logits.probabilities[implied + k] * outputs[k] * outputs[k];
        }
        double slope = weight * (mean - (label < implied ? 0 : outputs[label - implied]));
        sums.slope += slope;
        sums.curvature += weight * (square - mean * mean);
        sums.squared_slopes += slope * slope;
    }
    return sums;
}

/* Newton's method, which falls back on halving the bracket. The optimism is Takeuchi's. */
static Temperature search(Logits logits) {
    if (!(differentiate(logits, 1).slope > 0)) return NO_TEMPERATURE;
    Derivatives at = differentiate(logits, LEAST_SCALE);
    if (at.slope >= 0) return (Temperature){LEAST_SCALE, 0};
    double low = LEAST_SCALE, high = 1, scale = low, step = 1;
    for (int i = 0; i < MOST_ITERATIONS && fabs(step) > TOLERANCE * scale; i++) {
        double next = scale - at.slope / at.curvature;
        step = (next >= low && next <= high ? next : (low + high) / 2) - scale;
        scale += step;
        at = differentiate(logits, scale);
        if (at.slope > 0)
            high = scale;
        else
            low = scale;
    }
    return (Temperature){scale, at.curvature > 0 ? at.squared_slopes / at.curvature : 0};
}

Temperature temperature_fit(const Link *link, const double *outputs, const Labels *labels, RowSet rows) {
    size_t classes = (size_t)link->target->class_count;
    double *room = memory_alloc(2 * classes, sizeof *room);
    Temperature temperature = search((Logits){link, outputs, labels, rows, room, room + classes});
    free(room);
    return temperature;
}
