#include "engine/families/network/optim/lbfgs.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { OWN_VECTORS = 9, MOST_TRIALS = 40 };

/* Wolfe's conditions, and the steepest slope of an optimum, for a loss that starts at 1 or more. */
static const double ENOUGH_DECREASE = 1e-4, ENOUGH_FLATTENING = 0.9, FLAT = 1e-7;

/* In the objective's basis, as are all the vectors but `natural`. */
typedef struct {
    double *point;
    double *gradient; /* of the smooth part: all but L1 */
    double loss;
} Iterate;

struct Lbfgs {
    const VariableTable *variables;
    Objective objective;
    int64_t length;
    bool has_l1;
    double *l1, *l2; /* by element */
    Iterate here, trial;
    double *slope, *direction, *natural;
    double flat;
    Pairs pairs;
};

int64_t lbfgs_vector_count(const Recipe *recipe) {
    return OWN_VECTORS + pairs_vector_count(recipe->settings->memory);
}

static void spread_penalties(Lbfgs *lbfgs, const Recipe *recipe) {
    int64_t at = 0;
    for (int index = 0; index < lbfgs->variables->count; index++) {
        const Variable *variable = &lbfgs->variables->items[index];
        const UpdateOptions *options = &recipe->options[index];
        for (int64_t i = 0; variable->is_trainable && i < variable->count; i++, at++) {
            double spread = basis_spread_at(&lbfgs->objective.basis, at);
            lbfgs->l1[at] = (options->in_loss.l1 + options->shrinkage) / spread;
            lbfgs->l2[at] = options->in_loss.l2 / spread / spread;
            lbfgs->has_l1 |= lbfgs->l1[at] > 0;
        }
    }
}

Lbfgs *lbfgs_create(const Recipe *recipe, const VariableTable *variables, Objective objective, State *state,
                    Arena *arena, Error *error) {
    int64_t length = variables_trainable_count(variables);
    Lbfgs *lbfgs = ARENA_NEW(arena, Lbfgs);
    *lbfgs = (Lbfgs){variables, objective, length};
    lbfgs->l1 = arena_try_alloc(arena, OWN_VECTORS * length, sizeof(double), error);
    if (!lbfgs->l1 || !pairs_create(&lbfgs->pairs, length, recipe->settings->memory, state, arena, error)) return NULL;
    double **others[OWN_VECTORS - 1] = {&lbfgs->l2,          &lbfgs->here.point,     &lbfgs->here.gradient,
                                        &lbfgs->trial.point, &lbfgs->trial.gradient, &lbfgs->slope,
                                        &lbfgs->direction,   &lbfgs->natural};
    for (int i = 1; i < OWN_VECTORS; i++)
        *others[i - 1] = lbfgs->l1 + i * length;
    spread_penalties(lbfgs, recipe);
    state_add(state, "lbfgs/point", STATE_FLOAT64, lbfgs->here.point, length);
    state_add(state, "lbfgs/gradient", STATE_FLOAT64, lbfgs->here.gradient, length);
    state_add_number(state, "lbfgs/loss", &lbfgs->here.loss);
    state_add_number(state, "lbfgs/flat", &lbfgs->flat);
    return lbfgs;
}

static const double *variables_at(const Lbfgs *lbfgs, const Iterate *iterate) {
    memcpy(lbfgs->natural, iterate->point, (size_t)lbfgs->length * sizeof(double));
    basis_leave(&lbfgs->objective.basis, lbfgs->natural);
    return lbfgs->natural;
}

static void evaluate(const Lbfgs *lbfgs, Iterate *iterate) {
    iterate->loss =
        lbfgs->objective.evaluate(lbfgs->objective.context, variables_at(lbfgs, iterate), iterate->gradient);
    basis_enter_gradient(&lbfgs->objective.basis, iterate->gradient);
    for (int64_t i = 0; i < lbfgs->length; i++) {
        double w = iterate->point[i];
        iterate->loss += lbfgs->l1[i] * fabs(w) + lbfgs->l2[i] * w * w;
        iterate->gradient[i] += 2 * lbfgs->l2[i] * w;
    }
}

/* The gradient with L1. At zero it is the gentler one-sided slope, or 0 if both ways lead up. Returns the steepest. */
static double find_slope(Lbfgs *lbfgs) {
    double steepest = 0;
    for (int64_t i = 0; i < lbfgs->length; i++) {
        double w = lbfgs->here.point[i], g = lbfgs->here.gradient[i], l1 = lbfgs->l1[i];
        lbfgs->slope[i] = w != 0 ? g + copysign(l1, w) : g - fmax(-l1, fmin(l1, g));
        if (fabs(lbfgs->slope[i]) > steepest || isnan(g)) steepest = fabs(lbfgs->slope[i]);
    }
    return steepest;
}

/* An element at zero may leave it only downhill. Those that are not at zero keep the curvature's advice, which
 * converges much faster than holding every element to its own slope. */
static void find_direction(Lbfgs *lbfgs) {
    for (int64_t i = 0; i < lbfgs->length; i++)
        lbfgs->direction[i] = -lbfgs->slope[i];
    pairs_apply(&lbfgs->pairs, lbfgs->direction);
    for (int64_t i = 0; i < lbfgs->length; i++)
        if (lbfgs->l1[i] > 0 && lbfgs->here.point[i] == 0 && lbfgs->direction[i] * lbfgs->slope[i] >= 0)
            lbfgs->direction[i] = 0;
}

/* An element with L1 that would cross zero stops there. Returns the change in the loss that the slope promises. */
static double try_step(Lbfgs *lbfgs, double length) {
    double promised = 0;
    for (int64_t i = 0; i < lbfgs->length; i++) {
        double from = lbfgs->here.point[i], to = from + length * lbfgs->direction[i];
        lbfgs->trial.point[i] = lbfgs->l1[i] > 0 && from * to < 0 ? 0 : to;
        promised += lbfgs->slope[i] * (lbfgs->trial.point[i] - from);
    }
    evaluate(lbfgs, &lbfgs->trial);
    return promised;
}

/* Leaves an acceptable point in `trial` and returns the step to it; 0 if rounding hides any further gain. */
static double search_line(Lbfgs *lbfgs) {
    double start_slope = vector_dot(lbfgs->slope, lbfgs->direction, lbfgs->length);
    double resolution =
        (lbfgs->variables->type == ELEMENT_FLOAT32 ? FLT_EPSILON / 16 : DBL_EPSILON) * fabs(lbfgs->here.loss);
    double length = lbfgs->pairs.count ? 1 : fmin(1, 1 / sqrt(-start_slope)), too_short = 0, too_long = INFINITY;
    for (int trial = 0; trial < MOST_TRIALS && -start_slope * length > resolution; trial++) {
        double promised = try_step(lbfgs, length), gain = lbfgs->trial.loss - lbfgs->here.loss;
        if (promised < 0 && gain <= ENOUGH_DECREASE * promised) {
            double end_slope = vector_dot(lbfgs->trial.gradient, lbfgs->direction, lbfgs->length);
            bool is_still_steep = !lbfgs->has_l1 && end_slope < ENOUGH_FLATTENING * start_slope;
            if (!is_still_steep || too_long < INFINITY || trial + 1 == MOST_TRIALS) return length;
            too_short = length;
            length *= 4;
            continue;
        }
        too_long = length;
        /* The lowest point of the parabola through what is known, kept well inside the step. */
        double lowest = -promised / (2 * (gain - promised));
        length = too_short > 0 ? too_short : length * (isnan(lowest) ? 0.1 : fmax(0.1, fmin(0.5, lowest)));
    }
    return 0;
}

static void accept_trial(Lbfgs *lbfgs) {
    double *move = lbfgs->direction, *change = lbfgs->slope;
    for (int64_t i = 0; i < lbfgs->length; i++) {
        move[i] = lbfgs->trial.point[i] - lbfgs->here.point[i];
        /* What L1 holds at zero is no part of the problem for now. */
        change[i] = lbfgs->l1[i] > 0 && move[i] == 0 ? 0 : lbfgs->trial.gradient[i] - lbfgs->here.gradient[i];
        lbfgs->here.point[i] = lbfgs->trial.point[i];
        lbfgs->here.gradient[i] = lbfgs->trial.gradient[i];
    }
    lbfgs->here.loss = lbfgs->trial.loss;
    pairs_offer(&lbfgs->pairs, move, change);
}

static void start_at(Lbfgs *lbfgs, const void *values) {
    variables_pack(lbfgs->variables, values, lbfgs->here.point);
    basis_enter(&lbfgs->objective.basis, lbfgs->here.point);
    evaluate(lbfgs, &lbfgs->here);
    /* A target in tiny units has tiny slopes everywhere. */
    lbfgs->flat = FLAT * fmin(1, sqrt(fabs(lbfgs->here.loss)));
}

Iteration lbfgs_iterate(Lbfgs *lbfgs, int64_t iteration, FlatBuffer *values) {
    if (iteration == 1) start_at(lbfgs, flat_read(values));
    Iteration result = {.loss = lbfgs->here.loss};
    if (!isfinite(result.loss)) return result;
    double steepest = find_slope(lbfgs);
    if (isnan(steepest)) return (Iteration){.loss = NAN};
    if (steepest > lbfgs->flat) {
        find_direction(lbfgs);
        result.step_length = search_line(lbfgs);
        if (result.step_length == 0 && lbfgs->pairs.count > 0) {
            /* The pairs may be misleading; the plain slope has the last word. */
            lbfgs->pairs.count = 0;
            find_direction(lbfgs);
            result.step_length = search_line(lbfgs);
        }
    }
    if (result.step_length > 0) accept_trial(lbfgs);
    result.has_converged = result.step_length == 0 || find_slope(lbfgs) <= lbfgs->flat;
    variables_unpack(lbfgs->variables, variables_at(lbfgs, &lbfgs->here), flat_write(values));
    return result;
}
