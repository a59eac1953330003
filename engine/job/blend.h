/* The weights of a blend, by greedy selection on held-out predictions (Caruana et al., 2004): it starts empty, and each
 * step adds the candidate that leaves the least loss, which may be one that it has already.
 *
 * Few rows would choose by luck, so the selection is made on bootstrap resamples and averaged (Caruana et al., 2006).
 * That also gives each row weights that it has had no part in: those of the resamples that left it out. */
#pragma once

#include "engine/job/tryout.h"

typedef struct {
    const double *weights; /* by candidate; they sum to 1 */
    double temperature;    /* of the mixture; 1 for none */
    double optimism;       /* how much of the rows' summed loss that saves only by having been fitted on them */
    const double *unchosen_weights; /* [row, candidate]; NULL where they are the same */
} Blend;

/* With `weights` it fits only the temperature, and with NULL it chooses those too. It lives in the arena. */
Blend blend_choose(const Tryout *tryout, const double *weights, Arena *arena);
/* The blend's outputs for a draw of the tryout's rows, [rows, link.width], for the caller to free. */
double *blend_outputs(const Blend *blend, const Tryout *tryout, int draw);
