#include "engine/job/tryout.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/model/mixture.h"

/* Only the best few epochs ever win on a resample. */
enum { MOST_COMPARED_EPOCHS = 32, MOST_DRAWS = 16, USUAL_DRAWN_OUTPUTS = 40000 };

/* Where a row's outputs come from. */
typedef struct Pick {
    const float *outputs;
    Temperature temperature;
} Pick;

/* The weights of one fit at one moment. */
typedef struct {
    int slot;
    Temperature temperature;
    double cost; /* by all the fit's validation rows; less is better */
} Moment;

static double cost_of(Metric metric, double score) {
    if (isnan(score)) return INFINITY;
    return metric_is_higher_better(metric) ? -score : score;
}

static Moment moment_at(const Trace *trace, int slot, Metric metric) {
    return (Moment){slot, trace->snapshots[slot].temperature, cost_of(metric, trace->snapshots[slot].watched)};
}

static Pick pick_of(const Trace *trace, Moment moment, int64_t index) {
    return (Pick){trace_outputs(trace, moment.slot) + index * trace->width, moment.temperature};
}

/* A fold that has stopped stays as it last was. */
static int latest_slot(const Trace *trace, int slot) {
    while (slot > KEPT_SLOT && (slot >= trace->slot_count || !trace_has(trace, slot)))
        slot--;
    return slot;
}

static Moment choose_by_other_folds(const Trace *traces, int fold_count, const Trace *own, Metric metric) {
    Moment best = {KEPT_SLOT, own->snapshots[KEPT_SLOT].temperature, INFINITY};
    for (int slot = own->slot_count > 1; slot < own->slot_count; slot++) {
        double cost = 0, scale = 0, others = 0;
        for (const Trace *other = traces; other < traces + fold_count; other++) {
            const Snapshot *snapshot = &other->snapshots[latest_slot(other, slot)];
            if (other == own || isnan(snapshot->watched)) continue;
            cost += cost_of(metric, snapshot->watched);
            scale += snapshot->temperature.scale;
            others++;
        }
        if (others > 0 && cost / others < best.cost)
            best = (Moment){latest_slot(own, slot), {scale / others}, cost / others};
    }
    return best;
}

static void scale_outputs(Pick pick, int64_t width, double *outputs) {
    for (int64_t k = 0; k < width; k++)
        outputs[k] = pick.temperature.scale * pick.outputs[k];
}

/* The epochs of a holdout, as they vie on its resamples. */
typedef struct {
    const Tryout *tryout;
    const Trace *trace;
    Metric metric;
    RowScores *scores;
    Scorer *scorer;
    double *outputs; /* room for a row */
} Contest;

/* Of the rows that were last scored, each counted so many times, or once if `counts` is NULL. */
static double measure_cost(const Contest *contest, const uint8_t *counts) {
    int64_t rows = contest->trace->rows.count;
    if (contest->metric == METRIC_LOSS)
        return cost_of(METRIC_LOSS, row_scores_mean_loss(contest->scores, rows, counts));
    Metrics metrics = bootstrap_measure(contest->scorer, contest->scores, rows, counts);
    return cost_of(contest->metric, metrics_get(&metrics, contest->metric));
}

/* Of equals, the kept weights and then the earlier epoch. */
static int compare_moments(const void *left, const void *right) {
    const Moment *a = left, *b = right;
    return a->cost != b->cost ? compare_doubles(&a->cost, &b->cost) : a->slot - b->slot;
}

/* The moment that wins on each resample. Rows that the trace lacks are not resampled, and count as they are. */
static const Moment *choose_on_resamples(const Contest *contest, Arena *arena) {
    const Trace *trace = contest->trace;
    const Bootstrap *bootstrap = &contest->tryout->bootstrap;
    Moment *moments = arena_alloc(arena, (size_t)trace->slot_count, sizeof *moments);
    Moment *winners = arena_alloc(arena, (size_t)bootstrap->resample_count, sizeof *winners);
    int count = 0;
    for (int slot = KEPT_SLOT; slot < trace->slot_count; slot++)
        if (slot == KEPT_SLOT || trace_has(trace, slot)) moments[count++] = moment_at(trace, slot, contest->metric);
    qsort(moments, (size_t)count, sizeof *moments, compare_moments);
    for (int index = 0; index < count && index < MOST_COMPARED_EPOCHS; index++) {
        Moment moment = moments[index];
        for (int64_t i = 0; i < trace->rows.count; i++) {
            scale_outputs(pick_of(trace, moment, i), trace->width, contest->outputs);
            row_scores_set(contest->scores, i, contest->outputs);
        }
        double share = contest->tryout->share,
               of_rest = share < 1 ? moment.cost - share * measure_cost(contest, NULL) : 0;
        for (int resample = 0; resample < bootstrap->resample_count; resample++) {
            moment.cost = of_rest + share * measure_cost(contest, bootstrap_counts(bootstrap, resample));
            if (index == 0 || moment.cost < winners[resample].cost) winners[resample] = moment;
        }
    }
    return winners;
}

/* Each draw of a row has the next resample that left it out. */
static bool draw_from_resamples(const Tryout *tryout, CandidateTraces candidate, Pick *picks, Error *error) {
    SCOPED_ARENA arena = {0};
    const Link *link = &candidate.choice->design.link;
    const Bootstrap *bootstrap = &tryout->bootstrap;
    int64_t rows = tryout->rows.count;
    Contest contest = {tryout,
                       candidate.traces,
                       spec_watched_metric(&candidate.choice->spec),
                       row_scores_create(link, tryout->labels, tryout->rows, &arena, error),
                       scorer_create(link, rows, &arena, error),
                       arena_alloc(&arena, (size_t)link->width, sizeof(double))};
    if (error_is_set(error)) return false;
    const Moment *winners = choose_on_resamples(&contest, &arena);
    for (int64_t i = 0; i < rows; i++) {
        for (int draw = 0, resample = -1; draw < tryout->draw_count; draw++) {
            resample = bootstrap_next_without(bootstrap, i, resample);
            picks[draw * rows + i] = pick_of(candidate.traces, winners[resample], i);
        }
    }
    return true;
}

static const Pick *list_picks(const Tryout *tryout, CandidateTraces candidate, int fold_count, Arena *arena,
                              Error *error) {
    int64_t rows = tryout->rows.count, place = 0;
    Metric metric = spec_watched_metric(&candidate.choice->spec);
    Pick *picks = arena_try_alloc(arena, (1 + tryout->draw_count) * rows, sizeof *picks, error);
    for (const Trace *trace = candidate.traces; picks && trace < candidate.traces + fold_count; trace++) {
        Moment unchosen = choose_by_other_folds(candidate.traces, fold_count, trace, metric);
        for (int64_t i = 0; i < trace->rows.count; i++, place++) {
            picks[place] = pick_of(trace, moment_at(trace, KEPT_SLOT, metric), i);
            for (int draw = 0; draw < tryout->draw_count; draw++)
                picks[(1 + draw) * rows + place] = pick_of(trace, unchosen, i);
        }
    }
    bool is_contested = fold_count == 1 && candidate.traces->slot_count > 1;
    return picks && (!is_contested || draw_from_resamples(tryout, candidate, picks + rows, error)) ? picks : NULL;
}

bool tryout_open(Tryout *tryout, const CandidateTraces *candidates, int candidate_count, int fold_count, Arena *arena,
                 Error *error) {
    const Choice *first = candidates->choice;
    const Prepared *prepared = first->prepared;
    int32_t *list = NULL;
    int64_t count = 0, held = 0;
    for (int fold = 0; fold < fold_count; fold++) {
        RowSet rows = candidates->traces[fold].rows;
        held += prepared_count_held(prepared, fold);
        for (int64_t i = 0; i < rows.count; i++)
            *ARENA_PUSH(arena, list, count) = (int32_t)row_set_at(rows, i);
    }
    int64_t draws =
        size_min(MOST_DRAWS, size_divide_up(USUAL_DRAWN_OUTPUTS, size_max(1, count * first->design.link.width)));
    *tryout = (Tryout){prepared,
                       &prepared->first.validation_examples->labels,
                       {list, 0, count},
                       (double)count / (double)held,
                       .candidates = candidates,
                       candidate_count,
                       fold_count > 1 ? 1 : (int)draws,
                       candidate_count > 1 ? mixture_link(&first->design) : first->design.link,
                       arena_alloc(arena, (size_t)candidate_count, sizeof(Pick *))};
    if (!bootstrap_draw(&tryout->bootstrap, prepared, tryout->rows, arena, error)) return false;
    for (int i = 0; i < candidate_count; i++)
        if (!(tryout->picks[i] = list_picks(tryout, candidates[i], fold_count, arena, error))) return false;
    return true;
}

double *tryout_predict(const Tryout *tryout, int candidate, int draw) {
    const Link *link = &tryout->candidates[candidate].choice->design.link;
    int64_t rows = tryout->rows.count, width = tryout->link.width;
    const Pick *picks = tryout->picks[candidate] + (1 + draw) * rows;
    double *all = memory_alloc((size_t)(rows * width), sizeof *all);
    SCOPED double *outputs = memory_alloc((size_t)link->width, sizeof *outputs);
    for (int64_t i = 0; i < rows; i++) {
        scale_outputs(picks[i], link->width, tryout->candidate_count > 1 ? outputs : all + i * width);
        if (tryout->candidate_count > 1) link_predict(link, outputs, 0, all + i * width);
    }
    return all;
}

double tryout_optimism(const Tryout *tryout, int candidate) {
    int64_t rows = tryout->rows.count, count = tryout->draw_count * rows;
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += tryout->picks[candidate][rows + i].temperature.optimism;
    return sum / (double)count;
}
