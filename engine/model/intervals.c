#include "engine/model/intervals.h"

#include "engine/base/memory.h"

/* Keeps a scale above 0 where a count's rate has underflowed. */
static const double LEAST_RATE = 1e-6;

enum { MOST_TERMS = 100, MOST_LISTED = 1000 };

static const Field NUMBER_ITEM[] = {{ITEM(double), ANY_NUMBER}, {0}};

static const Field TERM_FIELDS[] = {
    {FIELD(ScaleTerm, column), NOT_NEGATIVE},
    {LIST(ScaleTerm, edges), BETWEEN(0, MOST_LISTED), .fields = NUMBER_ITEM},
    {LIST(ScaleTerm, levels), BETWEEN(0, MOST_LISTED), .fields = TABLE({ITEM(const char *), NOT_NEGATIVE})},
    {LIST(ScaleTerm, logs), REQUIRED, BETWEEN(1, MOST_LISTED), .fields = NUMBER_ITEM},
    {0},
};

static const Field CALIBRATION_FIELDS[] = {
    {LIST(Calibration, terms), "[]", BETWEEN(0, MOST_TERMS),
     .fields = TABLE({SECTION_ITEM(ScaleTerm), .fields = TERM_FIELDS})},
    {FIELD(Calibration, below), REQUIRED, NOT_NEGATIVE},
    {FIELD(Calibration, above), REQUIRED, NOT_NEGATIVE},
    {LIST(Calibration, coverages), REQUIRED, BETWEEN(1, MOST_LISTED), .fields = NUMBER_ITEM},
    {LIST(Calibration, reaches), REQUIRED, BETWEEN(1, MOST_LISTED), .fields = NUMBER_ITEM},
    {FIELD(Calibration, is_never_negative), "false"},
    {0},
};

static const Field RECORD = {
    SECTION_ITEM(Intervals),
    .fields = TABLE({FIELD(Intervals, rows), REQUIRED, BETWEEN(1, 1e15)},
                    {LIST(Intervals, targets), REQUIRED, BETWEEN(1, MOST_CALIBRATED_TARGETS),
                     .fields = TABLE({SECTION_ITEM(Calibration), .fields = CALIBRATION_FIELDS})},
                    {LIST(Intervals, growth), BETWEEN(1, MOST_WINDOW), .fields = TABLE({ITEM(double), POSITIVE})})};

json_t *intervals_to_record(const Intervals *intervals) {
    return field_encode(&RECORD, intervals);
}

static bool is_sound(const Calibration *calibration) {
    for (int64_t i = 0; i < calibration->terms.count; i++) {
        const ScaleTerm *term = calibration->terms.items[i];
        if (!term || term->logs.count != term_bin_count(term) || (term->levels.items && term->edges.items))
            return false;
    }
    return calibration->coverages.count == calibration->reaches.count;
}

const Intervals *intervals_from_record(const json_t *record, const Target *target, Arena *arena, json_t *mistakes) {
    const Intervals *intervals = field_decode(&RECORD, record, "/intervals", arena, mistakes);
    if (json_array_size(mistakes) > 0) return NULL;
    int64_t steps = target_is_forecast(target) ? target->sequence.horizon : 0;
    bool are_sound = intervals->targets.count == target->columns.count && intervals->growth.count == steps;
    for (int64_t i = 0; are_sound && i < intervals->targets.count; i++)
        are_sound = intervals->targets.items[i] && is_sound(intervals->targets.items[i]);
    if (!are_sound) mistake_add(mistakes, "/intervals", "its lists do not fit each other");
    return are_sound ? intervals : NULL;
}

double intervals_base_scale(const Link *link, const double *outputs, double value, int64_t target) {
    if (link->target->task == TASK_COUNT) return sqrt(value + LEAST_RATE);
    return link_has_deviations(link) ? link->methods->deviation(link, outputs, target) : 1;
}

TermReader term_reader_open(const ScaleTerm *term, const Dataset *dataset, Arena *arena) {
    return (TermReader){term, term->column ? dataset_match_column(dataset, term->column) : NULL,
                        label_index_of(names_index(term->levels, arena), MATCH_CASELESS, arena)};
}

int64_t term_reader_bin(const TermReader *reader, int64_t row, double value) {
    const ScaleTerm *term = reader->term;
    const Column *column = reader->column;
    int64_t other = term_bin_count(term) - 1;
    if (term->levels.items) {
        int32_t code = column && column->codes ? column->codes[row] : -1;
        int64_t level = code < 0 ? -1 : label_index_find(&reader->levels, text_list_at(&column->texts, code));
        return level < 0 ? other : level;
    }
    if (term->column) value = column && column->numbers ? column->numbers[row] : NAN;
    int64_t bin = 0;
    for (int64_t i = 0; i < term->edges.count; i++)
        bin += value >= term->edges.items[i];
    return isnan(value) ? other : bin;
}

typedef struct {
    const Calibration *calibration;
    TermReader *terms;
    double reach;
} TargetReader;

struct IntervalReader {
    const Link *link;
    TargetReader *targets;
    NumberList growth;
};

static double highest_coverage(const Intervals *intervals) {
    double highest = 1;
    for (int64_t i = 0; i < intervals->targets.count; i++) {
        NumberList coverages = intervals->targets.items[i]->coverages;
        highest = fmin(highest, coverages.items[coverages.count - 1]);
    }
    return highest;
}

double intervals_max_coverage(const Intervals *intervals) {
    return floor(1000 * highest_coverage(intervals)) / 1000;
}

static double reach_for(const Calibration *calibration, double coverage) {
    const double *coverages = calibration->coverages.items, *reaches = calibration->reaches.items;
    int64_t i = 0;
    while (coverages[i] < coverage)
        i++;
    if (i == 0) return reaches[0];
    double part = (coverage - coverages[i - 1]) / (coverages[i] - coverages[i - 1]);
    return reaches[i - 1] + part * (reaches[i] - reaches[i - 1]);
}

static bool check_coverage(const Intervals *intervals, double coverage, Error *error) {
    if (!intervals)
        return error_set(error, ERROR_INVALID, "not_calibrated",
                         "this model has no intervals, which its job calibrates on held-out rows: train it again with "
                         "validation rows, and with at most %d targets",
                         MOST_CALIBRATED_TARGETS);
    return coverage <= highest_coverage(intervals) ||
           error_set(error, ERROR_INVALID, "too_few_rows",
                     "a coverage of %g takes %.0f held-out rows of even weight, and this model's %lld support at most "
                     "%g; ask for less, or train it with more rows or with validation.folds",
                     coverage, ceil(coverage / (1 - coverage) - 1e-9), (long long)intervals->rows,
                     intervals_max_coverage(intervals));
}

IntervalReader *intervals_open(const Intervals *intervals, const Link *link, double coverage, const Dataset *dataset,
                               Arena *arena, Error *error) {
    if (!check_coverage(intervals, coverage, error)) return NULL;
    TargetReader *targets = arena_alloc(arena, (size_t)intervals->targets.count, sizeof *targets);
    for (int64_t i = 0; i < intervals->targets.count; i++) {
        const Calibration *calibration = intervals->targets.items[i];
        targets[i] =
            (TargetReader){calibration, arena_alloc(arena, (size_t)calibration->terms.count, sizeof(TermReader)),
                           reach_for(calibration, coverage)};
        for (int64_t k = 0; k < calibration->terms.count; k++)
            targets[i].terms[k] = term_reader_open(calibration->terms.items[k], dataset, arena);
    }
    return ARENA_COPY(arena, (&(IntervalReader){link, targets, intervals->growth}));
}

/* `binned` is what the term of the prediction itself reads. */
static PredictionInterval interval_around(const IntervalReader *reader, int64_t target, int64_t row, double value,
                                          double binned, double scale) {
    const TargetReader *own = &reader->targets[target];
    const Calibration *calibration = own->calibration;
    double log_factor = 0;
    for (const TermReader *term = own->terms; term < own->terms + calibration->terms.count; term++)
        log_factor += term->term->logs.items[term_reader_bin(term, row, binned)];
    double reach = own->reach * exp(log_factor) * scale;
    double low = value - reach * calibration->below, high = value + reach * calibration->above;
    double least = reader->link->target->task == TASK_COUNT ? NEARLY_NO_COUNT : 0;
    if (calibration->is_never_negative && low < least) low = fmin(0, value); /* it still holds the prediction */
    if (calibration->is_never_negative && high < 0) high = 0;
    return (PredictionInterval){low, high};
}

PredictionInterval intervals_get(const IntervalReader *reader, int64_t row, const double *outputs, double value,
                                 int64_t target) {
    return interval_around(reader, target, row, value, value,
                           intervals_base_scale(reader->link, outputs, value, target));
}

PredictionInterval intervals_get_step(const IntervalReader *reader, const Series *series, int64_t origin, int64_t index,
                                      double value) {
    int64_t column = index / reader->growth.count, step = index % reader->growth.count;
    RecentSizes recent = series_recent_sizes(series, origin, column);
    return interval_around(reader, column, origin + 1 + step, value, value / recent.magnitude,
                           recent.change * reader->growth.items[step]);
}
