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

/* The slope is the expected logit less the label's, and the curvature is the variance of the logits. */
static Derivatives differentiate_class(Logits logits, const double *outputs, int64_t label) {
    int64_t width = logits.link->width;
    int64_t implied =
        logits.link->target->class_count - width; /* a lone logit is the second class's, and the first's is 0 */
    double mean = 0, square = 0;
    for (int64_t k = 0; k < width; k++) {
        mean += logits.probabilities[implied + k] * outputs[k];
        square += logits.probabilities[implied + k] * outputs[k] * outputs[k];
    }
    return (Derivatives){mean - (label < implied ? 0 : outputs[label - implied]), square - mean * mean};
}

/* The mean of the same over several labels, each of which is two classes. */
static Derivatives differentiate_labels(Logits logits, const double *outputs, const double *label) {
    double width = (double)logits.link->width;
    Derivatives mean = {0};
    for (int64_t k = 0; k < logits.link->width; k++) {
        double probability = logits.probabilities[k];
        mean.slope += (probability - label[k]) * outputs[k] / width;
        mean.curvature += probability * (1 - probability) * outputs[k] * outputs[k] / width;
    }
    return mean;
}

static Derivatives differentiate(Logits logits, double scale) {
    const Target *target = logits.link->target;
    int64_t width = logits.link->width;
    Derivatives sums = {0};
    for (int64_t i = 0; i < logits.rows.count; i++) {
        int64_t row = row_set_at(logits.rows, i);
        const double *outputs = logits.outputs + i * width, *label = logits.labels->values + row * target->width;
        for (int64_t k = 0; k < width; k++)
            logits.scaled[k] = scale * outputs[k];
        link_predict(logits.link, logits.scaled, 0, logits.probabilities);
        Derivatives own = target->label_names ? differentiate_labels(logits, outputs, label)
                                              : differentiate_class(logits, outputs, (int64_t)label[0]);
        double weight = labels_weight(logits.labels, row), slope = weight * own.slope;
        sums.slope += slope;
        sums.curvature += weight * own.curvature;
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
    size_t classes = (size_t)target_prediction_width(link->target);
    double *room = memory_alloc(2 * classes, sizeof *room);
    Temperature temperature = search((Logits){link, outputs, labels, rows, room, room + classes});
    free(room);
    return temperature;
}
