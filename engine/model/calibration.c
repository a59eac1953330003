/* Fitting intervals: first the terms of the scale, by boosting stumps on the errors' sizes, and then the reaches.
 *
 * A row that has shaped the scale looks better predicted than a new one will. So each row's error is measured in a
 * scale that was fitted without its part of the rows, and the scale that is kept is fitted on all (cross-conformal
 * prediction: Vovk, 2015). */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/base/weighted.h"
#include "engine/model/answer.h"
#include "engine/model/intervals.h"

enum { PARTS = 5, ALL_PARTS = -1, MOST_BINS = 32, KEPT_INPUTS = 8, MOST_ROUNDS = 80, LEAST_SIDE_ROWS = 20 };
enum { EDGE_SAMPLE_ROWS = 512, SCREENED_ROWS = 4000, MOST_SCREENED_COLUMNS = 2000, SYMMETRY_ROWS = 20 };

/* In squared standard errors: a stump must stand out from luck, and by more if it brings in a further input. */
static const double FIRST_EVIDENCE = 11, FURTHER_EVIDENCE = 3;
/* Of the mean size. Without it, rows with no error at all would draw their scale down for ever. */
static const double LEAST_SIZE = 0.05;

typedef struct {
    ScaleTerm term;
    uint8_t *bins; /* by residual */
    double evidence;
    double factors[MOST_BINS];
    bool is_used;
} Input;

/* A size is the root of an error, in which a few wild ones count for less. So a scale is a size squared. */
typedef struct {
    Residuals residuals;
    int64_t count;
    Arena *arena;
    Input inputs[KEPT_INPUTS + 1];
    int input_count;
    double *sizes;   /* by residual, divided by its factors so far */
    double *weights; /* 0 for the part that is left out; they sum to the rows that they are worth */
    double *factors; /* by residual */
    double unit;     /* a further factor of them all */
} Booster;

typedef struct {
    double weight, sum, squares;
} SizeSums;

/* It parts the bins from `first` to `last` from the rest. */
typedef struct {
    int64_t first, last;
    SizeSums inside, all;
    double evidence;
} Stump;

/* How far an interval must reach to hold the actual value. */
static double error_to_cover(Residuals residuals, const Residual *residual) {
    bool is_nearly_none =
        residuals.are_counts && residual->error < 0 && residual->value + residual->error < NEARLY_NO_COUNT;
    return is_nearly_none ? fmin(0, NEARLY_NO_COUNT - residual->value) : residual->error;
}

static int part_of(const Residual *residual) {
    return (int)(random_bits(0, residual->unit) % PARTS);
}

static void begin(Booster *booster, int left_out) {
    double total = 0, squares = 0, sum = 0;
    for (int64_t i = 0; i < booster->count; i++) {
        const Residual *residual = &booster->residuals.items[i];
        double weight = booster->weights[i] = part_of(residual) == left_out ? 0 : residual->weight;
        booster->sizes[i] = sqrt(fabs(error_to_cover(booster->residuals, residual)) / residual->scale);
        booster->factors[i] = 1;
        total += weight;
        squares += weight * weight;
        sum += weight * booster->sizes[i];
    }
    for (int64_t i = 0; total > 0 && i < booster->count; i++) {
        booster->sizes[i] += LEAST_SIZE * sum / total;
        booster->weights[i] *= total / squares;
    }
    for (Input *input = booster->inputs; input < booster->inputs + booster->input_count; input++) {
        input->is_used = false;
        for (int bin = 0; bin < MOST_BINS; bin++)
            input->factors[bin] = 1;
    }
}

static void offer(Stump *best, Stump stump) {
    SizeSums all = stump.all, inside = stump.inside;
    double mean = all.sum / all.weight, variance = all.squares / all.weight - mean * mean;
    double outside = all.weight - inside.weight, excess = inside.sum - mean * inside.weight;
    stump.evidence = excess * excess * all.weight / (variance * inside.weight * outside);
    if (fmin(inside.weight, outside) >= LEAST_SIDE_ROWS && variance > 0 && stump.evidence > best->evidence)
        *best = stump;
}

/* On every so many rows. A number's bins go in runs from the first; a level, or the missing values, go alone. */
static Stump best_stump(const Booster *booster, const Input *input, int64_t stride) {
    SizeSums by_bin[MOST_BINS] = {0}, all = {0}, run = {0};
    for (int64_t i = 0; i < booster->count; i += stride) {
        double weighed = booster->weights[i] * booster->sizes[i];
        by_bin[input->bins[i]].weight += booster->weights[i];
        by_bin[input->bins[i]].sum += weighed;
        all.squares += weighed * booster->sizes[i];
    }
    int64_t bins = term_bin_count(&input->term);
    for (int64_t bin = 0; bin < bins; bin++) {
        all.weight += by_bin[bin].weight;
        all.sum += by_bin[bin].sum;
    }
    Stump best = {0};
    for (int64_t bin = 0; bin < bins; bin++) {
        run.weight += by_bin[bin].weight;
        run.sum += by_bin[bin].sum;
        offer(&best, input->term.levels.items ? (Stump){bin, bin, by_bin[bin], all} : (Stump){0, bin, run, all});
    }
    return best;
}

/* Each side goes half of the way to its own mean, in logs. */
static void take_stump(Booster *booster, Input *input, Stump stump) {
    double mean = stump.all.sum / stump.all.weight, steps[MOST_BINS];
    double inside = stump.inside.sum / stump.inside.weight;
    double outside = (stump.all.sum - stump.inside.sum) / (stump.all.weight - stump.inside.weight);
    for (int64_t bin = 0; bin < MOST_BINS; bin++) {
        steps[bin] = sqrt((bin >= stump.first && bin <= stump.last ? inside : outside) / mean);
        input->factors[bin] *= steps[bin];
    }
    for (int64_t i = 0; i < booster->count; i++) {
        booster->sizes[i] /= steps[input->bins[i]];
        booster->factors[i] *= steps[input->bins[i]];
    }
    input->is_used = true;
}

static double sum_sizes(const Booster *booster) {
    return vector_dot(booster->weights, booster->sizes, booster->count);
}

/* Its unit keeps the mean size as it was, so that the scales of all the parts can be compared. */
static void boost(Booster *booster, int left_out) {
    begin(booster, left_out);
    double before = sum_sizes(booster);
    for (int round = 0; round < MOST_ROUNDS; round++) {
        Stump best = {0};
        Input *chosen = NULL;
        for (Input *input = booster->inputs; input < booster->inputs + booster->input_count; input++) {
            Stump stump = best_stump(booster, input, 1);
            if (stump.evidence <= fmax(best.evidence, input->is_used ? FURTHER_EVIDENCE : FIRST_EVIDENCE)) continue;
            best = stump;
            chosen = input;
        }
        if (!chosen) break;
        take_stump(booster, chosen, best);
    }
    booster->unit = before > 0 ? sum_sizes(booster) / before : 1;
}

/* Between neighbouring values of a sample, so that none is a row's own. The column is NULL for the prediction. */
static NumberList choose_edges(const Booster *booster, const Column *column) {
    double sample[EDGE_SAMPLE_ROWS];
    int64_t drawn = size_min(booster->count, EDGE_SAMPLE_ROWS), count = 0;
    for (int64_t i = 0; i < drawn; i++) {
        int64_t index = random_of_stretch(0, i, drawn, booster->count);
        sample[count] = column ? column->numbers[row_set_at(booster->residuals.rows, index)]
                               : booster->residuals.items[index].value;
        count += fabs(sample[count]) < UNBOUNDED;
    }
    qsort(sample, (size_t)count, sizeof *sample, compare_doubles);
    NumberList edges = {arena_alloc(booster->arena, MOST_BINS, sizeof(double))};
    int64_t step = size_divide_up(count, MOST_BINS - 1);
    for (int64_t i = 1, last = 0; i < count && edges.count < MOST_BINS - 2; i++) {
        if (i < last + step || sample[i] == sample[i - 1]) continue;
        edges.items[edges.count++] = sample[i - 1] / 2 + sample[i] / 2;
        last = i;
    }
    return edges;
}

static Names choose_levels(const Booster *booster, const Column *column) {
    NameMap counts = {0};
    spellings_count(column, booster->residuals.rows, &counts, booster->arena);
    counts = spellings_merge(&counts, spellings_choose_match(&counts), booster->arena);
    SCOPED double *rows = memory_alloc((size_t)counts.count + 1, sizeof *rows);
    for (int64_t i = 0; i < counts.count; i++)
        rows[i] = (double)counts.entries[i]->value;
    int64_t most = size_min(counts.count, MOST_BINS - 1);
    SCOPED int64_t *order = answer_rank(rows, counts.count, most);
    Names levels = {0};
    for (int64_t i = 0; i < most && rows[order[i]] >= LEAST_SIDE_ROWS; i++)
        names_add(&levels, booster->arena, key_at(counts, order[i]));
    return levels;
}

static void fill_bins(const Booster *booster, Input *input, int64_t stride) {
    TermReader reader = term_reader_open(&input->term, booster->residuals.dataset, booster->arena);
    for (int64_t i = 0; i < booster->count; i += stride)
        input->bins[i] = (uint8_t)term_reader_bin(&reader, row_set_at(booster->residuals.rows, i),
                                                  booster->residuals.items[i].value);
}

/* Keeps the inputs in the order of their best stumps; the one after the last is room for the next. */
static void screen(Booster *booster, ScaleTerm term) {
    int64_t stride = size_divide_up(booster->count, SCREENED_ROWS) | 1;
    Input *input = &booster->inputs[booster->input_count];
    input->term = term;
    fill_bins(booster, input, stride);
    input->evidence = best_stump(booster, input, stride).evidence;
    for (; input > booster->inputs && input->evidence > input[-1].evidence; input--) {
        Input weaker = input[-1];
        input[-1] = *input;
        *input = weaker;
    }
    booster->input_count += booster->input_count < KEPT_INPUTS;
}

static void choose_inputs(Booster *booster) {
    Names features = booster->residuals.features;
    for (size_t i = 0; i < COUNT_OF(booster->inputs); i++)
        booster->inputs[i].bins = arena_alloc(booster->arena, (size_t)booster->count, 1);
    begin(booster, ALL_PARTS);
    screen(booster, (ScaleTerm){.edges = choose_edges(booster, NULL)});
    for (int64_t i = 0; i < size_min(features.count, MOST_SCREENED_COLUMNS); i++) {
        const Column *column = dataset_match_column(booster->residuals.dataset, features.items[i]);
        ScaleTerm term = {features.items[i]};
        if (column && column->numbers) term.edges = choose_edges(booster, column);
        if (column && column->type == COLUMN_CATEGORY) term.levels = choose_levels(booster, column);
        if (term.edges.items || term.levels.items) screen(booster, term);
    }
    for (int i = 0; i < booster->input_count; i++)
        fill_bins(booster, &booster->inputs[i], 1);
}

/* Nothing is known of a missing value or another level if no row had one, so that gets the widest factor. */
static void widen_unseen_bin(const Booster *booster, Input *input) {
    int64_t last = term_bin_count(&input->term) - 1;
    if (memchr(input->bins, (int)last, (size_t)booster->count)) return;
    input->factors[last] = input->factors[likeliest_class(input->factors, last)];
}

/* It has only the edges and the levels that make a difference. */
static const ScaleTerm *term_of(const Input *input, Arena *arena) {
    const ScaleTerm *whole = &input->term;
    ScaleTerm *term = ARENA_NEW(arena, ScaleTerm);
    int64_t last = term_bin_count(whole) - 1;
    term->column = whole->column;
    for (int64_t bin = 0; bin <= last; bin++) {
        bool has_level = bin < whole->levels.count, has_edge = bin < whole->edges.count;
        if (has_level && input->factors[bin] == input->factors[last]) continue;
        if (has_edge && input->factors[bin] == input->factors[bin + 1]) continue;
        if (has_level) names_add(&term->levels, arena, arena_format(arena, "%s", whole->levels.items[bin]));
        if (has_edge) *ARENA_PUSH(arena, term->edges.items, term->edges.count) = whole->edges.items[bin];
        *ARENA_PUSH(arena, term->logs.items, term->logs.count) = round(2000 * log(input->factors[bin])) / 1000;
    }
    return term;
}

/* The root mean square of the errors of one sign. A side with few rows is taken to be like the other. */
static double usual_error(const Weighted *errors, int64_t count, double sign) {
    double total = 0, squares = 0, own_total = 0, own_squares = 0;
    for (const Weighted *error = errors; error < errors + count; error++) {
        double square = error->weight * error->value * error->value;
        total += error->weight;
        squares += square;
        own_total += error->value * sign > 0 ? error->weight : 0;
        own_squares += error->value * sign > 0 ? square : 0;
    }
    double prior = SYMMETRY_ROWS / (double)count;
    return squares > 0 ? sqrt((own_squares + prior * squares) / (own_total + prior * total)) : 1;
}

/* A new row is as likely as any of these to have the largest error, so it counts among them: of n rows, the k-th least
 * covers k/(n + 1). The list keeps enough of those to draw lines between. */
static void list_reaches(Calibration *calibration, Weighted *errors, int64_t count, Arena *arena) {
    double total = 0, squares = 0, covered = 0, listed = -1;
    for (Weighted *error = errors; error < errors + count; error++) {
        error->value = error->value < 0 ? -error->value / calibration->below : error->value / calibration->above;
        total += error->weight;
        squares += error->weight * error->weight;
    }
    weighted_sort(errors, count);
    for (int64_t i = 0; i < count; i++) {
        covered += errors[i].weight;
        double coverage = covered / (total + squares / total);
        if (i < count - 1 && coverage - listed < fmin(0.02, (1 - coverage) / 8)) continue;
        listed = coverage;
        *ARENA_PUSH(arena, calibration->coverages.items, calibration->coverages.count) = round(1e6 * coverage) / 1e6;
        *ARENA_PUSH(arena, calibration->reaches.items, calibration->reaches.count) = errors[i].value;
    }
}

Calibration *calibration_fit(Residuals residuals, Arena *arena) {
    SCOPED_ARENA own = {0};
    int64_t count = residuals.rows.count;
    double *room = arena_alloc(&own, 3 * (size_t)count, sizeof *room);
    Booster booster = {residuals, count, &own, .sizes = room, room + count, room + 2 * count};
    choose_inputs(&booster);
    Weighted *errors = arena_alloc(&own, (size_t)count, sizeof *errors);
    for (int part = 0; part < PARTS; part++) {
        boost(&booster, part);
        for (int64_t i = 0; i < count; i++) {
            const Residual *residual = &residuals.items[i];
            double scale = residual->scale * pow(booster.unit * booster.factors[i], 2);
            if (part_of(residual) == part)
                errors[i] = (Weighted){error_to_cover(residuals, residual) / scale, residual->weight};
        }
    }
    boost(&booster, ALL_PARTS);
    Calibration *calibration = ARENA_NEW(arena, Calibration);
    for (Input *input = booster.inputs; input < booster.inputs + booster.input_count; input++) {
        if (!input->is_used) continue;
        widen_unseen_bin(&booster, input);
        *ARENA_PUSH(arena, calibration->terms.items, calibration->terms.count) = term_of(input, arena);
    }
    calibration->below = usual_error(errors, count, -1);
    calibration->above = usual_error(errors, count, 1);
    list_reaches(calibration, errors, count, arena);
    calibration->below *= booster.unit * booster.unit;
    calibration->above *= booster.unit * booster.unit;
    return calibration;
}
