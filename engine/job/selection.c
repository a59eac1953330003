#include "engine/job/checkpoint.h"
#include "engine/job/join.h"

static bool load_trace(const Ensemble *ensemble, const CrossValidation *member, int index, Trace *trace, Arena *arena,
                       Error *error) {
    SCOPED_ARENA scratch = {0};
    const Link *link = &member->choice.design.link;
    Path folder = fit_folder(ensemble->folder, member->fit_numbers[index]);
    Fold fold;
    if (prepared_fold(member->choice.prepared, index, &fold, &scratch, error) &&
        trace_load(trace, link, &fold, folder.text, arena, error) && trace->slot_count == 0)
        error_set(error, ERROR_INTERNAL, "damaged_fold", "a fold's trace does not fit this job");
    return !error_is_set(error);
}

bool selection_open(Selection *selection, const Ensemble *ensemble, bool chooses_weights, Arena *arena, Error *error) {
    int count = ensemble->member_count;
    CandidateTraces *candidates = arena_alloc(arena, (size_t)count, sizeof *candidates);
    double *weights = arena_alloc(arena, (size_t)count, sizeof *weights);
    for (int i = 0; i < count; i++)
        weights[i] = ensemble->members[i]->weight;
    *selection = (Selection){.blend = {weights, 1}};
    if (ensemble_choice(ensemble)->prepared->first.validation.count == 0) return true;
    for (int i = 0; i < count; i++) {
        Trace *traces = arena_alloc(arena, (size_t)ensemble->fold_count, sizeof *traces);
        candidates[i] = (CandidateTraces){&ensemble->members[i]->choice, traces};
        for (int fold = 0; fold < ensemble->fold_count; fold++)
            if (!load_trace(ensemble, ensemble->members[i], fold, &traces[fold], arena, error)) return false;
    }
    if (!tryout_open(&selection->tryout, candidates, count, ensemble->fold_count, arena, error)) return false;
    selection->blend = blend_choose(&selection->tryout, chooses_weights ? NULL : weights, arena);
    return true;
}
