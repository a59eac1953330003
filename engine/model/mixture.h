/* Mixing members. Their links differ, so it is their predictions that are averaged. The mean is then put as the input
 * of one more link, so that a mixture is predicted from and scored as any model is. */
#pragma once

#include "engine/families/family.h"

/* That link, for a mixture of which this design is a member. */
Link mixture_link(const Design *design);
/* Turns a row's mean prediction into the link's input, in place. The temperature divides logits, and is 1 for none. */
void mixture_to_outputs(const Link *link, double temperature, double *mean);
