/* Class weights, and the check that every fit has rows that weigh something. */
#include "engine/base/memory.h"
#include "engine/prepare/effective_rows.h"
#include "engine/prepare/preparer.h"

/* As scikit-learn's "balanced": rows/(classes × the class's rows). */
static void balance(const Prepared *prepared, double *weights) {
    for (const Fold *fold = prepared->shard_folds; fold < prepared->shard_folds + prepared->shard_count; fold++) {
        RowSet rows = prepared_fitting_rows(prepared, fold);
        for (int64_t i = 0; i < rows.count; i++)
            weights[(int64_t)fold->examples->labels.values[row_set_at(rows, i)]]++;
    }
    remote_sum(prepared->remote, "counts", weights, prepared->target.class_count);
    double total = (double)prepared->totals.training_rows;
    if (prepared->fold_count) total = (double)prepared->first.examples->rows.count;
    for (int64_t i = 0; i < prepared->target.class_count; i++)
        weights[i] = weights[i] > 0 ? total / (double)prepared->target.class_count / weights[i] : 1;
}

static void weigh_classes(Preparer *preparer) {
    const Target *target = &preparer->prepared->target;
    ClassWeightSpec given = preparer->spec->class_weight;
    if (!given.balanced.is_set && !given.by_class.items) return;
    if (!target->classes) {
        mistake_add(preparer->findings.mistakes, "/class_weight", "would do nothing in a %s task",
                    TASK_NAMES[target->task]);
        return;
    }
    double *weights = arena_alloc(preparer->arena, (size_t)target->class_count, sizeof *weights);
    if (given.balanced.is_set) balance(preparer->prepared, weights);
    for (int64_t i = 0; given.by_class.items && i < target->class_count; i++)
        weights[i] = 1;
    LabelIndex classes = target_index_classes(target, preparer->arena);
    for (int64_t i = 0; given.by_class.items && i < given.by_class.keys.count; i++) {
        const char *text = key_at(given.by_class.keys, i);
        int64_t index = prepare_find_class(preparer, &classes, text, pointer_to_member("/class_weight", text).text);
        if (index >= 0) weights[index] = given.by_class.items[i];
    }
    weights_rescale(weights, target->class_count);
    preparer->prepared->class_weights = weights;
}

static bool has_some_weight(const Labels *labels, RowSet rows, const double *class_weights) {
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        if (labels_weight(labels, row) > 0 && (!class_weights || class_weights[(int64_t)labels->values[row]] > 0))
            return true;
    }
    return false;
}

/* Class weights have no part in the metrics. */
static bool check_fold(const Preparer *preparer, const Fold *fold) {
    const Labels *labels = &fold->examples->labels;
    const char *whose =
        preparer->prepared->fold_count ? arena_format(preparer->arena, " of fold %d", fold->index + 1) : "";
    if (!has_some_weight(labels, fold->training, preparer->prepared->class_weights))
        return mistake_add(preparer->findings.mistakes,
                           has_some_weight(labels, fold->training, NULL) ? "/class_weight" : "/sample_weight",
                           "gives every training row%s a weight of 0", whose);
    if (fold->validation.count > 0 && !has_some_weight(&fold->validation_examples->labels, fold->validation, NULL))
        warning_add(preparer->findings.warnings, "weightless_validation",
                    "every validation row%s has a sample weight of 0, so those rows give no metrics", whose);
    return true;
}

/* Each shard's weights were brought near 1 by a power of two of its own. Their pooled metrics need one for all. */
static void align_sample_weights(const Prepared *prepared) {
    double sums[2] = {0}; /* of the logarithms of the shards' mean weights, and of the shards */
    for (const Examples *shard = prepared->shards; shard < prepared->shards + prepared->shard_count; shard++) {
        double total = 0;
        for (int64_t i = 0; i < shard->rows.count; i++)
            total += shard->labels.weights[row_set_at(shard->rows, i)];
        if (total > 0) sums[0] += log2(total / (double)shard->rows.count) + shard->labels.weight_exponent;
        sums[1] += total > 0;
    }
    remote_sum(prepared->remote, "column summaries", sums, 2);
    for (const Examples *shard = prepared->shards; shard < prepared->shards + prepared->shard_count; shard++) {
        /* Beyond this ratio one shard has no say, and float32 would lose its weights altogether. */
        int shift = (int)fmax(-40, fmin(40, round(shard->labels.weight_exponent - sums[0] / fmax(1, sums[1]))));
        for (int64_t row = 0; row < shard->dataset->rows; row++)
            shard->labels.weights[row] = ldexp(shard->labels.weights[row], shift);
    }
}

static bool check_enough_to_share(Preparer *preparer, Examples *shard, Findings findings) {
    const Prepared *prepared = preparer->prepared;
    return rows_are_enough_to_share(&shard->labels, prepared->first.training, prepared->class_weights) ||
           mistake_add(findings.mistakes, "/class_weight", "makes a party's training rows count as fewer than %d",
                       LEAST_SHARED_ROWS);
}

void prepare_weights(Preparer *preparer) {
    const Prepared *prepared = preparer->prepared;
    if (prepared->is_sharded && prepared->shards->labels.weights) align_sample_weights(prepared);
    weigh_classes(preparer);
    if (prepared->remote && prepared->class_weights && !prepare_each_shard(preparer, check_enough_to_share)) return;
    for (int i = 0; prepared->is_sharded && i < prepared->shard_count; i++)
        if (!has_some_weight(&prepared->shards[i].labels, prepared->shard_folds[i].training, prepared->class_weights))
            mistake_add(preparer->findings.mistakes, pointer_to_item(preparer->request->shards_pointer, (size_t)i).text,
                        "every training row has a weight of 0");
    bool goes_on = !prepared->is_sharded && prepared_has_weights(prepared);
    for (int index = 0; goes_on && index < size_max(1, prepared->fold_count); index++) {
        SCOPED_ARENA arena = {0};
        Fold fold;
        goes_on =
            prepared_fold(prepared, index, &fold, &arena, preparer->findings.error) && check_fold(preparer, &fold);
    }
}
