#include "engine/model/mixture.h"

#include <float.h>

Link mixture_link(const Design *design) {
    return link_of_task(design->target, design->loss, target_prediction_width(design->target));
}

/* DBL_MIN keeps the loss finite where every member's probability has underflowed to 0. */
void mixture_to_outputs(const Link *link, double temperature, double *mean) {
    const Target *target = link->target;
    for (int64_t k = 0; k < link->width; k++) {
        if (target->task == TASK_REGRESSION)
            mean[k] = (mean[k] - target->centers[k]) / target->spreads[k];
        else if (target->task == TASK_MULTILABEL)
            mean[k] = log((mean[k] + DBL_MIN) / fmax(1 - mean[k], DBL_EPSILON)) / temperature;
        else
            mean[k] = log(mean[k] + DBL_MIN) / temperature;
    }
}
