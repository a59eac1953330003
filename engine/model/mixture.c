#include "engine/model/mixture.h"

#include <float.h>

Link mixture_link(const Design *design) {
    return link_of_task(design->target, design->loss, target_prediction_width(design->target));
}

/* DBL_MIN keeps the loss finite where every member's probability has underflowed to 0. */
void mixture_to_outputs(const Link *link, double temperature, double *mean) {
    const Target *target = link->target;
    for (int64_t k = 0; k < link->width; k++)
        mean[k] = target->task == TASK_REGRESSION ? (mean[k] - target->centers[k]) / target->spreads[k]
                                                  : log(mean[k] + DBL_MIN) / temperature;
}
