#include "engine/job/ensemble.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/job/checkpoint.h"

static void release_member(void *member) {
    arena_free(&((CrossValidation *)member)->arena);
}

CrossValidation *ensemble_add(Ensemble *ensemble, Arena *arena) {
    CrossValidation *member = ARENA_NEW(arena, CrossValidation);
    arena_defer(arena, release_member, member);
    member->index = ensemble->member_count;
    member->weight = 1;
    return ensemble->members[ensemble->member_count++] = member;
}

int ensemble_count_whole_folds(const Ensemble *ensemble) {
    int least = MOST_FOLDS;
    for (int i = 0; i < ensemble->member_count; i++) {
        const CrossValidation *member = ensemble->members[i];
        int whole = 0;
        while (whole < member->fold_count && !fit_was_cut_short(&member->results[whole]))
            whole++;
        least = (int)size_min(least, whole);
    }
    return least;
}

static int heavier_first(const void *left, const void *right) {
    const CrossValidation *a = *(CrossValidation *const *)left, *b = *(CrossValidation *const *)right;
    return a->weight != b->weight ? compare_doubles(&b->weight, &a->weight) : (int)(a->index - b->index);
}

void ensemble_set_weights(Ensemble *ensemble, const double *weights) {
    for (int i = 0; i < ensemble->member_count; i++)
        ensemble->members[i]->weight = weights[i];
    qsort(ensemble->members, (size_t)ensemble->member_count, sizeof(CrossValidation *), heavier_first);
    while (ensemble->members[ensemble->member_count - 1]->weight == 0)
        ensemble->member_count--;
}

/* Keeps the list of a fit's tensors, and its mapping, but not its header: with many folds that would be most of the
 * job's memory. */
static bool read_tensors(const char *folder, TensorFile *tensors, Arena *arena, Error *error) {
    TensorFile *file = (TensorFile *)safetensors_open_in(arena, path_format("%s/" JOB_MODEL_FILE, folder).text, error);
    if (!file) return false;
    for (Tensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++)
        tensor->name = arena_format(arena, "%s", tensor->name);
    json_decrefp(&file->header);
    *tensors = (TensorFile){.tensors = file->tensors, .count = file->count};
    return true;
}

/* The mean of linear models is a linear model, whose coefficients can still be read. */
static bool average_folds(Member *member, TensorFile *tensors, json_t *summary, Arena *arena, Error *error) {
    const Design *design = member->design;
    const VariableTable *table = &design->variables;
    double *sums = arena_try_alloc(arena, table->size, sizeof *sums, error);
    void *weights = NULL;
    for (int fold = 0; sums && fold < member->fold_count; fold++) {
        if (!(weights = design->family->load(design, &tensors[fold], arena, error))) return false;
        for (int64_t i = 0; i < table->size; i++)
            sums[i] += element_get(table->type, weights, i);
    }
    if (!weights) return false;
    for (int64_t i = 0; i < table->size; i++)
        element_set(table->type, weights, i, sums[i] / member->fold_count);
    if (summary && design->family->explain) design->family->explain(design, weights, summary);
    tensors[0] = design->family->save(design, weights, arena);
    member->fold_count = 1;
    return true;
}

bool ensemble_save(const Ensemble *ensemble, int first_fold, int fold_count, const char *path, json_t *summary,
                   Error *error) {
    SCOPED_ARENA arena = {0};
    Member members[MOST_CANDIDATES];
    for (int i = 0; i < ensemble->member_count; i++) {
        const CrossValidation *folds = ensemble->members[i];
        TensorFile *tensors = arena_alloc(&arena, (size_t)fold_count, sizeof *tensors);
        members[i] = (Member){&folds->choice.design, folds->weight, fold_count, tensors};
        for (int fold = 0; fold < fold_count; fold++)
            if (!read_tensors(fit_folder(ensemble->folder, folds->fit_numbers[first_fold + fold]).text, &tensors[fold],
                              &arena, error))
                return false;
        if (fold_count > 1 && folds->choice.design.family->averages_folds &&
            !average_folds(&members[i], tensors, i == 0 ? summary : NULL, &arena, error))
            return false;
    }
    const CrossValidation *first = ensemble->members[0];
    json_auto_t *profiles =
        first->encoded.choice ? json_incref(first->encoded.profiles) : choice_profiles(&first->choice);
    return model_save((Mixture){members, ensemble->member_count, ensemble->temperature}, first->choice.prepared->schema,
                      profiles, path, error);
}
