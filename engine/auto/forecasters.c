/* The auto model's portfolio for a forecast of numbers: the families that read each series' whole history. */
#include "engine/auto/draft.h"
#include "engine/families/forecast/spec.h"

/* Such settings are for a network, so a spec that has them gets one. */
static bool steers_a_network(const Spec *spec) {
    const TrainingSpec *training = spec->training;
    return !spec_allows_many_fits(spec) || !spec_scales(spec) || spec->schedule || spec->regularization ||
           spec->device == DEVICE_CUDA || (spec->dtype.is_set && spec->dtype.value != ELEMENT_FLOAT64) ||
           (training &&
            (training->epochs.is_set || training->batch_size.rows.is_set || training->batch_size.full.is_set));
}

Reading auto_forecast_reading(const Spec *spec) {
    const AutoSpec *model = (const AutoSpec *)spec->model;
    if (!model->candidates.items && steers_a_network(spec)) return READS_WINDOWS;
    if (!model->candidates.items) return model->effort == EFFORT_THOROUGH ? READS_BOTH : READS_HISTORY;
    int64_t count = 0;
    for (int64_t i = 0; i < model->candidates.count; i++)
        count +=
            model->candidates.items[i] >= FORECASTER_RULES.first && model->candidates.items[i] <= FORECASTER_RULES.last;
    if (count == 0) return READS_WINDOWS;
    return count == model->candidates.count ? READS_HISTORY : READS_BOTH;
}

/* Only trees learn a quantile. With nothing held out to weigh them by, smoothing alone is the safest. */
static void suggest(const Prepared *prepared, Candidates *suited, Arena *arena) {
    if (!target_reads_history(&prepared->target)) return;
    bool has_quantile = prepared->target.quantile > 0;
    candidates_add(suited, arena, has_quantile ? CANDIDATE_CORRECTING_TREES : CANDIDATE_SMOOTHING);
    if (prepared->first.validation.count == 0) return;
    if (!has_quantile) candidates_add(suited, arena, CANDIDATE_CORRECTING_TREES);
    if (auto_effort(prepared) != EFFORT_QUICK) candidates_add(suited, arena, CANDIDATE_LAG_TREES);
    if (!has_quantile) candidates_add(suited, arena, CANDIDATE_AUTOREGRESSION);
}

static const ModelSpec *write_trees(Draft *draft, Candidate candidate) {
    SeriesTreesSpec *trees = (SeriesTreesSpec *)forecaster_spec_new("series_trees", draft->arena);
    trees->start = candidate == CANDIDATE_LAG_TREES ? START_AT_LEVEL : START_AT_SMOOTHING;
    return &trees->base;
}

/* They read the calendar from the series itself. */
static void write_forecaster(Draft *draft, Candidate candidate) {
    const char *time = draft->prepared->target.sequence.time;
    if (!spec_encoding(draft->spec, time))
        draft->features = names_without(draft->features, draft_names(draft, time, NULL), draft->arena);
    bool is_trees = candidate == CANDIDATE_LAG_TREES || candidate == CANDIDATE_CORRECTING_TREES;
    draft->own->model =
        is_trees ? write_trees(draft, candidate) : forecaster_spec_new(CANDIDATE_NAMES[candidate], draft->arena);
}

const AutoRules FORECASTER_RULES = {CANDIDATE_SMOOTHING, CANDIDATE_AUTOREGRESSION, suggest, write_forecaster};
