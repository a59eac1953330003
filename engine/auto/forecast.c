/* The auto model's networks for a forecast. */
#include "engine/auto/draft.h"
#include "engine/base/memory.h"
#include "engine/prepare/spread.h"

/* A shorter window has no deviation to speak of. */
enum { LEAST_RELATIVE_WINDOW = 4, MOST_RELATIVE_TARGETS = 256, FEW_WINDOWS = 5000, MOST_TRIED_WINDOWS = 5000 };
/* A group is small if it varies by less than this share of what all do together; a few such do not count. */
static const double SMALL_DEVIATION = 0.25, MOST_SMALL_GROUPS = 0.1;

/* The way back from a window's own units takes targets that are encoded as they are predicted. */
Candidate auto_first_forecast(const Prepared *prepared) {
    const Target *target = &prepared->target;
    for (int64_t i = 0; i < target->columns.count; i++) {
        const EncodingSpec *given = spec_encoding(&prepared->spec, target->columns.items[i]);
        if (given && given->encoding != &NUMBER_ENCODING) return CANDIDATE_ABSOLUTE;
    }
    bool can_be_relative = target->task == TASK_REGRESSION && target->sequence.window >= LEAST_RELATIVE_WINDOW &&
                           target->columns.count <= MOST_RELATIVE_TARGETS;
    return can_be_relative ? CANDIDATE_RELATIVE : CANDIDATE_ABSOLUTE;
}

static const double *first_targets(const Prepared *prepared) {
    return dataset_column(prepared_dataset(prepared), prepared->target.columns.items[0])->numbers;
}

static double deviation_of(const double *values, int64_t count) {
    double mean = 0, squares = 0;
    for (int64_t i = 0; i < count; i++)
        mean += values[i] / (double)count;
    for (int64_t i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    return sqrt(squares / (double)count);
}

/* The loss hardly sees a small series, so it could not tell if a model of one scale for all had given up on those. */
static bool are_of_one_size(const Prepared *prepared) {
    const Series *series = prepared->first.examples->series;
    const double *values = first_targets(prepared);
    double least = SMALL_DEVIATION * deviation_of(values, series->ordered.rows), small = 0;
    for (const int64_t *start = series->starts; start < series->starts + series->group_count; start++)
        small += deviation_of(values + start[0], start[1] - start[0] - prepared->target.sequence.horizon) < least;
    return small <= MOST_SMALL_GROUPS * (double)series->group_count;
}

/* Beside the portfolio, a network needs many windows to add anything, and must be able to afford them. */
static bool earns_its_time(const Prepared *prepared) {
    static const double LEAST_WINDOWS = 1000, MOST_STEPS_READ = 1e7;
    const Fold *fold = &prepared->first;
    const SequenceSpec *sequence = &prepared->target.sequence;
    double windows = (double)fold->training.count;
    return target_reads_windows(&prepared->target) && fold->validation.count > 0 && windows >= LEAST_WINDOWS &&
           windows * (double)sequence->window <= MOST_STEPS_READ &&
           fold->examples->series->times->numbers[row_set_at(fold->training, 0) + sequence->horizon] <
               fold->examples->cut;
}

/* Sales and prices wander off, and only their shape recurs. Rain and traffic keep to a range, in which the level
 * matters and a flat window need not stay so. */
static void suggest(const Prepared *prepared, Candidates *suited, Arena *arena) {
    Candidate first = auto_first_forecast(prepared);
    bool has_portfolio = target_reads_history(&prepared->target);
    if (!has_portfolio || earns_its_time(prepared)) candidates_add(suited, arena, first);
    if (!has_portfolio && first == CANDIDATE_RELATIVE && spec_allows_many_fits(&prepared->spec) &&
        prepared->first.validation.count > 0 && spec_scales(&prepared->spec) && are_of_one_size(prepared))
        candidates_add(suited, arena, CANDIDATE_ABSOLUTE);
}

Names names_without(Names names, Names unwanted, Arena *arena) {
    Names rest = {0};
    for (int64_t i = 0; i < names.count; i++)
        if (!names_have(unwanted, names.items[i])) names_add(&rest, arena, names.items[i]);
    return rest;
}

/* Only a date's cycles, as its trend would always be beyond the range of training. One with none is no feature. */
static void choose_calendar(Draft *draft) {
    const Fold *first = &draft->prepared->first;
    const Column *times = first->examples->series->times;
    if (times->type != COLUMN_DATETIME || !names_have(draft->features, times->name)) return;
    EncodingSpec *settings = encoding_defaults(&DATE_ENCODING, draft->arena);
    settings->trend = settings->parts = false;
    DATE_ENCODING.settle(settings, (ColumnRows){times, first->training}, false, draft->arena);
    if (settings->cycles.count > 0)
        draft_encode(draft, times->name, settings);
    else if (!spec_encoding(draft->spec, times->name))
        draft->features = names_without(draft->features, draft_names(draft, times->name, NULL), draft->arena);
}

/* The model starts from whichever is the better forecast by itself: a price is near its last value, and the sales of a
 * day are nearer to the window's mean. */
static bool is_near_last_value(const Prepared *prepared) {
    const SequenceSpec *sequence = &prepared->target.sequence;
    const double *values = first_targets(prepared);
    RowSet rows = prepared->first.training;
    int64_t count = size_min(rows.count, MOST_TRIED_WINDOWS);
    double from_mean = 0, from_last = 0;
    for (int64_t i = 0; i < count; i++) {
        const double *last = values + row_set_sample(rows, count, i);
        double mean = 0;
        for (int64_t lag = 0; lag < sequence->window; lag++)
            mean += last[-lag] / (double)sequence->window;
        for (int64_t step = 1; step <= sequence->horizon; step++) {
            from_mean += (last[step] - mean) * (last[step] - mean);
            from_last += (last[step] - *last) * (last[step] - *last);
        }
    }
    return from_last < from_mean;
}

static LayerSpec *add_named(Draft *draft, const char *type, const char *name) {
    LayerSpec *layer = draft_add(draft, type);
    layer->name = name;
    return layer;
}

/* An LSTM reads all the columns. Beside it the output reads the targets' window itself, since "as a week ago" is one
 * weight there and hard work for an LSTM. */
static void write_network(Draft *draft, Candidate candidate) {
    const Prepared *prepared = draft->prepared;
    bool is_relative = candidate == CANDIDATE_RELATIVE;
    choose_calendar(draft);
    Names others = names_without(draft->features, prepared->target.columns, draft->arena);
    add_named(draft, "input", "history")->columns = prepared->target.columns;
    if (is_relative) add_named(draft, "window_normalization", "shape");
    const char *targets = is_relative ? "shape" : "history";
    if (others.count) {
        add_named(draft, "input", "other_columns")->columns = others;
        draft_add(draft, "concatenate")->inputs = draft_names(draft, targets, "other_columns", NULL);
    }
    add_named(draft, "lstm", "memory")->units = prepared->first.training.count < FEW_WINDOWS ? 32 : 64;
    add_named(draft, "flatten", "lags")->inputs = draft_names(draft, targets, NULL);
    draft_add(draft, "concatenate")->inputs = draft_names(draft, "lags", "memory", NULL);
    LayerSpec *output = draft_add_output(draft);
    if (!is_relative) return;
    output->name = "head";
    LayerSpec *in_own_units = draft_add(draft, "window_denormalization");
    in_own_units->inputs = draft_names(draft, "head", "history", NULL);
    in_own_units->origin = is_near_last_value(prepared) ? ORIGIN_LAST : ORIGIN_MEAN;
}

static void adapt_training(const Prepared *prepared, Candidate candidate, const Features *features,
                           TrainingDefaults *defaults, Arena *arena) {
    (void)prepared, (void)candidate, (void)features, (void)arena;
    defaults->largest_batch = 128;
    defaults->learning_rate = 0.005;
}

const AutoRules FORECAST_RULES = {CANDIDATE_RELATIVE, CANDIDATE_ABSOLUTE, suggest, write_network, adapt_training};
