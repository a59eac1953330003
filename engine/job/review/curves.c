/* ROC, precision-recall and calibration curves of the held-out predictions. */
#include "engine/base/memory.h"
#include "engine/job/review/review.h"
#include "engine/model/answer.h"
#include "engine/model/ranking.h"

enum { NO_OUTCOME = -1, CALIBRATION_STEPS = 10, FINE_STEPS = 1000 };

typedef struct {
    const Review *review;
    /* A class or a label. NO_OUTCOME asks whether each row's class is right or, with several labels, about them all. */
    int64_t outcome;
} Question;

static int64_t claims_per_row(Question question) {
    return question.outcome == NO_OUTCOME ? target_label_count(&question.review->target) : 1;
}

static Claim claim_at(Question question, int64_t index, const double *probabilities, int64_t place) {
    const Review *review = question.review;
    const Target *target = &review->target;
    int64_t asked = question.outcome;
    if (asked == NO_OUTCOME) asked = target->classes ? answer_class(target, probabilities) : place;
    double complement = target->task == TASK_BINARY ? probabilities[1 - asked] : 1 - probabilities[asked];
    bool is_positive =
        target->classes ? review_class(review, index) == asked : review_actual(review, index, asked) == 1;
    return (Claim){probabilities[asked], complement, review_weight(review, index), is_positive};
}

typedef struct {
    json_t *roc, *precision_recall;
    Cutoff all;
} Curves;

static json_t *rate_json(double part, double whole) {
    return json_from_float((float)(part / whole));
}

static void add_point(const Curves *curves, Cutoff cutoff, double threshold) {
    json_array_append_new(curves->roc,
                          json_pack("{s:f, s:o, s:o}", "threshold", threshold, "false_positive_rate",
                                    rate_json(cutoff.negatives, curves->all.negatives), "true_positive_rate",
                                    rate_json(cutoff.positives, curves->all.positives)));
    if (cutoff.positive_rows + cutoff.negative_rows == 0) return; /* it has no precision */
    json_array_append_new(curves->precision_recall,
                          json_pack("{s:f, s:o, s:o, s:I, s:I}", "threshold", threshold, "precision",
                                    rate_json(cutoff.positives, cutoff.positives + cutoff.negatives), "recall",
                                    rate_json(cutoff.positives, curves->all.positives), "true_positives",
                                    (json_int_t)cutoff.positive_rows, "false_positives",
                                    (json_int_t)cutoff.negative_rows));
}

/* How far along the ROC curve it is, from 0 to 1. */
static double progress_of(Cutoff cutoff, Cutoff all) {
    return ((all.positives > 0 ? cutoff.positives / all.positives : 0) +
            (all.negatives > 0 ? cutoff.negatives / all.negatives : 0)) /
           2;
}

/* From the highest threshold down, evenly along the ROC curve. The model's own threshold, unless that is NaN, has the
 * point of the rows that it labels positive. */
static void trace_curves(const Curves *curves, const Ranking *ranking, int64_t points, double threshold, Cutoff own) {
    Cutoff cutoff = {0};
    double reached = -1;
    do {
        double progress = progress_of(cutoff, curves->all);
        bool is_own = !isnan(threshold) && cutoff.end == own.positive_rows + own.negative_rows;
        if (!is_own && cutoff.end < curves->all.end && (progress - reached) * (double)points < 1) continue;
        add_point(curves, cutoff, is_own ? threshold : ranking_threshold(ranking, cutoff));
        reached = progress;
    } while (ranking_lower(ranking, &cutoff));
}

typedef struct {
    double weight, probability, positives; /* sums */
    int64_t rows;
} CalibrationBin;

static void merge_bin(CalibrationBin *bin, CalibrationBin other) {
    *bin = (CalibrationBin){bin->weight + other.weight, bin->probability + other.probability,
                            bin->positives + other.positives, bin->rows + other.rows};
}

/* Even in the logit, so that the small probabilities of a rare class are told apart. */
static int fine_step_of(Claim claim) {
    static const double MOST_LOGIT = 15;
    double logit = fmax(-MOST_LOGIT, fmin(MOST_LOGIT, log(claim.probability / claim.complement)));
    return (int)((logit + MOST_LOGIT) / (2 * MOST_LOGIT) * (FINE_STEPS - 1));
}

/* A bin ends once it has a tenth of the rows, or of the positives that the model expects. Bins of equal width would
 * leave a rare class one, and bins of equal rows would not show its few likely rows. */
static json_t *trace_calibration(const CalibrationBin *fine) {
    CalibrationBin all = {0}, bin = {0};
    json_t *points = json_array();
    for (int step = 0; step < FINE_STEPS; step++)
        merge_bin(&all, fine[step]);
    for (int step = FINE_STEPS - 1; step >= 0; step--) {
        merge_bin(&bin, fine[step]);
        bool is_full = fmax(bin.weight / all.weight, bin.probability / all.probability) * CALIBRATION_STEPS >= 1;
        if (!(bin.weight > 0) || (!is_full && step > 0)) continue;
        json_array_insert_new(points, 0,
                              json_pack("{s:o, s:o, s:I}", "probability", rate_json(bin.probability, bin.weight),
                                        "observed", rate_json(bin.positives, bin.weight), "rows",
                                        (json_int_t)bin.rows));
        bin = (CalibrationBin){0};
    }
    return points;
}

static bool find_class(Question *question, const char *name, Arena *arena, Error *error) {
    const Target *target = &question->review->target;
    if (!target_outcomes(target))
        return error_set(error, ERROR_CONFLICT, "no_curves", "curves are of classes, and this is a %s task",
                         TASK_NAMES[target->task]);
    question->outcome = target->task == TASK_BINARY ? target->positive : NO_OUTCOME;
    if (!name) return true;
    LabelIndex classes = label_index_of(classes_index(target_outcomes(target), arena), target->match, arena);
    question->outcome = label_index_find(&classes, name);
    return question->outcome >= 0 ||
           error_set(error, ERROR_INVALID, "unknown_class", "the model has no class \"%.200s\"", name);
}

/* That of the model's labels, or NaN if they do not go by one for this question. */
static double threshold_of(Question question) {
    const Target *target = &question.review->target;
    if (target->task == TASK_MULTICLASS || (target->task == TASK_BINARY && question.outcome != target->positive))
        return NAN;
    return target->threshold.is_set ? target->threshold.value : 0.5;
}

json_t *review_curves(const Review *review, const char *class_name, int64_t points, Error *error) {
    SCOPED_ARENA arena = {0};
    Question question = {review};
    if (!find_class(&question, class_name, &arena, error)) return NULL;
    Ranking *ranking = ranking_create(review->count * claims_per_row(question), &arena, error);
    if (!ranking) return NULL;
    CalibrationBin *fine = arena_alloc(&arena, FINE_STEPS, sizeof *fine);
    double threshold = threshold_of(question);
    Cutoff own = {0};
    for (int64_t i = 0; i < review->count; i++) {
        const double *probabilities = review_prediction(review, i);
        for (int64_t place = 0; place < claims_per_row(question); place++) {
            Claim claim = claim_at(question, i, probabilities, place);
            if (isnan(claim.probability)) continue;
            ranking_add(ranking, claim.probability, claim.complement, claim.is_positive, claim.weight);
            merge_bin(&fine[fine_step_of(claim)], (CalibrationBin){claim.weight, claim.weight * claim.probability,
                                                                   claim.weight * claim.is_positive, 1});
            if (claim.probability >= threshold) cutoff_add(&own, claim.is_positive, claim.weight);
        }
    }
    Curves curves = {json_array(), json_array(), ranking_sort(ranking)};
    trace_curves(&curves, ranking, points, threshold, own);
    const json_t *label = question.outcome == NO_OUTCOME
                              ? NULL
                              : json_array_get(target_outcomes(&review->target), (size_t)question.outcome);
    return json_pack("{s:O?, s:o, s:I, s:I, s:o, s:o, s:o}", "class", label, "threshold", json_from_double(threshold),
                     "positives", (json_int_t)curves.all.positive_rows, "negatives",
                     (json_int_t)curves.all.negative_rows, "roc", curves.roc, "precision_recall",
                     curves.precision_recall, "calibration", trace_calibration(fine));
}
