/* The rule that gives a binary or a multilabel task its threshold. */
#include "engine/prepare/preparer.h"

/* The likelier class is hardly ever one that is so rare. */
static const double RARE_SHARE = 0.1;
/* Nearer to a half, the next month's rows could make the other class the smaller one. */
static const double MINORITY_SHARE = 0.4;

static bool has_threshold(Task task) {
    return task == TASK_BINARY || task == TASK_MULTILABEL;
}

/* That which has under this share of the rows; −1 if neither has. */
static int64_t find_small_class(const Prepared *prepared, double share) {
    double rows[2] = {0};
    for (const Examples *shard = prepared->shards; shard < prepared->shards + prepared->shard_count; shard++)
        for (int64_t i = 0; i < shard->rows.count; i++)
            rows[shard->labels.values[row_set_at(shard->rows, i)] == 1]++;
    remote_sum(prepared->remote, "counts", rows, 2);
    int64_t rarer = rows[1] < rows[0];
    return rows[rarer] < share * (rows[0] + rows[1]) ? rarer : -1;
}

/* NULL if a threshold can be chosen. */
static const char *find_obstacle(const Prepared *prepared) {
    if (prepared->first.validation.count == 0) return "this job has none";
    if (prepared->is_unscored) return "init.from has trained on this job's";
    if (prepared->is_sharded && !prepared->spec.validation->dataset)
        return "the parties do not pool theirs, so it takes a validation.dataset";
    if (prepared->target.label_names) return NULL;
    return !prepared->fold_count && prepared_validates_one_class(prepared) ? "this job's are all of one class" : NULL;
}

static const DecisionSpec BEST_F1 = {.maximize = {MAXIMIZE_F1, true}};

/* A rule for "fraud" and "honest" is about fraud, though that is the earlier in the alphabet. */
static void aim_at_small_class(Preparer *preparer) {
    const Prepared *prepared = preparer->prepared;
    Spec *spec = preparer->spec;
    int64_t sought = preparer->request->model.is_auto ? find_small_class(prepared, RARE_SHARE) : -1;
    if (sought >= 0 && !spec->decision && !find_obstacle(prepared)) spec->decision = &BEST_F1;
    if (sought < 0 && spec->decision && !classes_tell_positive(prepared->target.classes, preparer->arena))
        sought = find_small_class(prepared, MINORITY_SHARE);
    ClassLabel named = preparer->request->spec->positive_class;
    if (sought >= 0 && !named.text && !named.number.is_set && !named.flag.is_set)
        prepare_set_positive_class(preparer, sought);
}

/* A job that goes on from a model goes on with its threshold and its positive class. */
static void choose_rule(Preparer *preparer) {
    const Prepared *prepared = preparer->prepared;
    Spec *spec = preparer->spec;
    const Target *start = prepared->inherited ? prepared->inherited->target : NULL;
    if (!spec->decision && start && start->threshold.is_set && start->positive == prepared->target.positive &&
        json_equal(target_outcomes(start), target_outcomes(&prepared->target)))
        spec->decision = ARENA_COPY(preparer->arena, &(DecisionSpec){start->threshold});
    if (prepared->target.label_names) {
        if (!spec->decision && !find_obstacle(prepared)) spec->decision = &BEST_F1;
        return;
    }
    bool has_given_weights = spec->init && (spec->init->from || spec->init->variables.keys.count > 0);
    if (!has_given_weights) aim_at_small_class(preparer);
}

static bool check_rule(const Preparer *preparer, const DecisionSpec *rule) {
    static const char POINTER[] = "/decision";
    const Prepared *prepared = preparer->prepared;
    json_t *mistakes = preparer->findings.mistakes;
    if (mistakes_under(mistakes, POINTER)) return false;
    if (!has_threshold(prepared->target.task))
        return mistake_add(mistakes, POINTER, "would do nothing in a %s task", TASK_NAMES[prepared->target.task]);
    int given = rule->threshold.is_set + rule->maximize.is_set + rule->min_recall.is_set + rule->min_precision.is_set +
                (rule->costs != NULL);
    if (given != 1)
        return mistake_add(mistakes, POINTER,
                           "takes just one of threshold, maximize, min_recall, min_precision and costs");
    const char *obstacle = rule->threshold.is_set ? NULL : find_obstacle(prepared);
    /* A refit has no validation rows, and gets the threshold of the fits that were scored. */
    if (obstacle && preparer->request->is_submitted)
        mistake_add(mistakes, POINTER, "chooses a threshold on validation rows, and %s; or give the threshold itself",
                    obstacle);
    return !obstacle;
}

void prepare_decision(Preparer *preparer) {
    Target *target = &preparer->prepared->target;
    if (has_threshold(target->task) && preparer->request->is_submitted) choose_rule(preparer);
    const DecisionSpec *rule = preparer->spec->decision;
    if (!rule || !check_rule(preparer, rule)) return;
    target->threshold = rule->threshold;
    if (!rule->threshold.is_set) target->decision = rule;
}
