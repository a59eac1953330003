/* From least-squares scores to logits:  logit = sharpness·score/weight^¼ + lean·log(weight),  where `weight` is that of
 * all the class's rows. A penalty shrinks a small class's scores more than a large one's, which the root undoes. The
 * two numbers are fitted by Newton's method, as in Platt's scaling. */
#include "engine/base/memory.h"
#include "engine/families/ridge/ridge.h"

enum { MOST_ITERATIONS = 50, MOST_HALVINGS = 20 };
/* A class that has no row counts as half of one. */
static const double LEAST_WEIGHT = 0.5, SETTLED = 1e-6;

typedef struct {
    double sharpness, lean;
} Calibration;

/* A Gaussian prior. It keeps rows that are all told apart from making the model certain. */
static const Calibration USUAL = {15, 0}, DEVIATION = {8, 0.5};
/* Leaving a row out makes its class the smallest, where all are of one size, and lowers its score. Unbounded, the fit
 * would learn that. A lean of −1 undoes a class's whole share. */
static const Calibration LEAST = {0.1, -1};

typedef struct {
    double loss;
    Calibration slope, curvature;
    double mixed_curvature;
} Objective;

/* What multiplies each of the two numbers. */
static Calibration terms_of(double score, double class_weight) {
    class_weight = fmax(class_weight, LEAST_WEIGHT);
    return (Calibration){score / sqrt(sqrt(class_weight)), log(class_weight)};
}

static double logit_of(Calibration terms, Calibration at) {
    return at.sharpness * terms.sharpness + at.lean * terms.lean;
}

/* The cross-entropy's derivatives are the mean and the covariance of the terms, under the row's probabilities. */
static void add_row(Objective *sum, const Calibration *terms, int64_t classes, int64_t label, double weight,
                    Calibration at) {
    double top = -INFINITY, total = 0, mixed = 0;
    Calibration mean = {0}, square = {0};
    for (int64_t k = 0; k < classes; k++)
        top = fmax(top, logit_of(terms[k], at));
    for (int64_t k = 0; k < classes; k++) {
        double odds = exp(logit_of(terms[k], at) - top);
        Calibration lead = {terms[k].sharpness - terms[label].sharpness, terms[k].lean - terms[label].lean};
        total += odds;
        mean.sharpness += odds * lead.sharpness;
        mean.lean += odds * lead.lean;
        square.sharpness += odds * lead.sharpness * lead.sharpness;
        square.lean += odds * lead.lean * lead.lean;
        mixed += odds * lead.sharpness * lead.lean;
    }
    mean = (Calibration){mean.sharpness / total, mean.lean / total};
    sum->loss += weight * (top + log(total) - logit_of(terms[label], at));
    sum->slope.sharpness += weight * mean.sharpness;
    sum->slope.lean += weight * mean.lean;
    sum->curvature.sharpness += weight * (square.sharpness / total - mean.sharpness * mean.sharpness);
    sum->curvature.lean += weight * (square.lean / total - mean.lean * mean.lean);
    sum->mixed_curvature += weight * (mixed / total - mean.sharpness * mean.lean);
}

/* A class's only row says nothing of a model that knows the class. */
static bool has_classmates(const LeftOut *rows, int64_t row) {
    return rows->class_weights[rows->labels[row]] > rows->weights[row];
}

static Objective measure(const LeftOut *rows, const Calibration *terms, Calibration at) {
    Calibration away = {(at.sharpness - USUAL.sharpness) / DEVIATION.sharpness,
                        (at.lean - USUAL.lean) / DEVIATION.lean};
    Objective sum = {(away.sharpness * away.sharpness + away.lean * away.lean) / 2,
                     {away.sharpness / DEVIATION.sharpness, away.lean / DEVIATION.lean},
                     {pow(DEVIATION.sharpness, -2), pow(DEVIATION.lean, -2)}};
    for (int64_t i = 0; i < rows->count; i++)
        if (has_classmates(rows, i))
            add_row(&sum, terms + i * rows->classes, rows->classes, rows->labels[i], rows->weights[i], at);
    return sum;
}

/* Where a bound stops one number, the other takes its best step given that. */
static Calibration newton_step(Objective at, Calibration from) {
    double determinant = at.curvature.sharpness * at.curvature.lean - at.mixed_curvature * at.mixed_curvature;
    Calibration least = {LEAST.sharpness - from.sharpness, LEAST.lean - from.lean}, step;
    step.sharpness = fmax(least.sharpness,
                          (at.mixed_curvature * at.slope.lean - at.curvature.lean * at.slope.sharpness) / determinant);
    step.lean = fmax(least.lean, -(at.slope.lean + at.mixed_curvature * step.sharpness) / at.curvature.lean);
    step.sharpness =
        fmax(least.sharpness, -(at.slope.sharpness + at.mixed_curvature * step.lean) / at.curvature.sharpness);
    return step;
}

static Calibration minimise(const LeftOut *rows, const Calibration *terms) {
    Calibration best = USUAL;
    Objective least = measure(rows, terms, best);
    for (int iteration = 0; iteration < MOST_ITERATIONS; iteration++) {
        Calibration step = newton_step(least, best);
        if (!(-logit_of(least.slope, step) > SETTLED)) break;
        for (int halvings = 0;; halvings++) {
            if (halvings == MOST_HALVINGS) return best;
            Calibration next = {best.sharpness + ldexp(step.sharpness, -halvings),
                                best.lean + ldexp(step.lean, -halvings)};
            Objective there = measure(rows, terms, next);
            if (!(there.loss < least.loss)) continue;
            best = next;
            least = there;
            break;
        }
    }
    return best;
}

void ridge_calibrate(const LeftOut *rows, double *scales, double *offsets) {
    SCOPED Calibration *terms = memory_alloc((size_t)(rows->count * rows->classes), sizeof *terms);
    for (int64_t i = 0; i < rows->count; i++)
        for (int64_t k = 0; k < rows->classes; k++)
            terms[i * rows->classes + k] = terms_of(rows->scores[i * rows->classes + k],
                                                    rows->class_weights[k] - (k == rows->labels[i]) * rows->weights[i]);
    Calibration found = minimise(rows, terms);
    for (int64_t k = 0; k < rows->classes; k++) {
        Calibration of_one = terms_of(1, rows->class_weights[k]);
        scales[k] = found.sharpness * of_one.sharpness;
        offsets[k] = found.lean * of_one.lean;
    }
}
