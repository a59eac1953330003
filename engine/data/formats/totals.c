#include "engine/data/formats/totals.h"

#include "engine/base/memory.h"

#include <math.h>

/* All in bits. Totals that account for the whole table need less, since they had fewer places in which to turn up. */
enum { ENOUGH_FOR_ALL = 15, ENOUGH_FOR_PART = 30, MOST_PER_COLUMN = 20 };
enum { FOR_NAME = 8, FOR_SAME_NAME = 4, FOR_GAP = 4, FOR_PLACE = 4, FOR_ALL_SHARES = 8 };
static const double FOR_MISMATCH = 1.5;
enum { MOST_GROUPS = 256, COMPARED_ROWS = 32, MOST_ROWS_AFTER = 2 };

/* The sums of the ordinary rows before some place. */
typedef struct {
    int64_t place, rows;
    double sums[TOTALS_MOST_COLUMNS];
    int64_t terms[TOTALS_MOST_COLUMNS]; /* those other than 0 */
} Sums;

/* One pass through the rows, which takes a row for a total if it equals the sum of those since the start or since an
 * earlier total. Totals above their rows are found by a pass from the bottom. */
typedef struct {
    const SummedTable *table;
    const double *units; /* for each column, the step between its possible values */
    bool is_upwards;
    bool starts_with_total; /* that of the whole table, at the other end than its groups have theirs */
    double least_weight;    /* of a total */

    Sums running, *starts; /* where a group may start; the first is the table's start */
    int start_count;
    double largest[TOTALS_MOST_COLUMNS], last_totals[TOTALS_MOST_COLUMNS];
    uint64_t always_usual;

    Arena arena;
    Lines found;
    double weight;
} Pass;

static const SummedRow *row_at(const Pass *pass, int64_t place) {
    return summed_row_at(pass->table, pass->is_upwards ? pass->table->count - 1 - place : place);
}

static double amount_at(const Pass *pass, int64_t place, int column) {
    return place >= 0 ? row_at(pass, place)->amounts[column] : NAN;
}

static bool follows_total(const Pass *pass) {
    return pass->start_count > 1 && pass->starts[pass->start_count - 1].place == pass->running.place;
}

/* A report rounds its rows and its totals apart, so a large sum may be a few units off. */
static double tolerance(double sum, double unit, int64_t terms) {
    double rounding = 0.6 * unit * sqrt((double)terms + 1);
    return fabs(sum) >= 100 * rounding ? rounding + 1e-9 * fabs(sum) : 1e-6 * unit;
}

/* In 1, 2, 3 and 1, 2, 4, 8 and 1, 2, 3, 5, a row is the sum of earlier ones by the rule of the series. */
static bool continues_series(const Pass *pass, const Sums *start, int column, double sum, double slack) {
    int64_t place = pass->running.place;
    double last = amount_at(pass, place - 1, column), before = amount_at(pass, place - 2, column);
    return fabs(sum - last - (last - before)) <= 2 * slack || fabs(sum - 2 * last) <= 2 * slack ||
           fabs(sum - 2 * last + amount_at(pass, start->place - 1, column)) <= 2 * slack;
}

static bool is_recent(const Pass *pass, int column, double amount, double slack) {
    for (int64_t back = 1; back <= COMPARED_ROWS; back++)
        if (fabs(amount_at(pass, pass->running.place - back, column) - amount) <= slack) return true;
    return false;
}

/* For a column that matches: the more digits agree, and the further the sum is beyond any single row, the more. */
static double weigh_match(const Pass *pass, const Sums *start, int column) {
    double sum = pass->running.sums[column] - start->sums[column], unit = pass->units[column];
    int64_t terms = pass->running.terms[column] - start->terms[column];
    double amount = amount_at(pass, pass->running.place, column), error = fabs(amount - sum);
    double slack = tolerance(sum, unit, terms);
    /* A value that has been seen before is likely to come again. */
    bool is_repeat = fabs(amount - pass->last_totals[column]) <= slack || is_recent(pass, column, amount, slack);
    if (terms < 2 || fabs(sum) < unit / 2 || is_repeat) return 0;
    if (!follows_total(pass) && continues_series(pass, start, column, sum, slack)) return 0;
    double digits = fmin(log2(fabs(sum) / (unit + 4 * error)), MOST_PER_COLUMN);
    if (terms == 2) digits /= 2; /* one price is often two others together */
    double beyond = fabs(sum) / pass->largest[column];
    return fmax(digits, 0) + (beyond > 1 ? log2((double)terms) + fmin((double)terms / 2, 4) * log2(beyond) : 0);
}

static bool has_ordinary_labels(const Pass *pass, const Sums *start) {
    int64_t place = pass->running.place;
    for (int64_t i = size_max(start->place, place - COMPARED_ROWS); i < place && pass->table->has_labels; i++)
        if (row_at(pass, i)->labels == row_at(pass, place)->labels) return true;
    return false;
}

/* Columns in proportion, such as a price and its tax, match together, and so count once. */
static bool is_in_proportion(const double *shares, int count, double share) {
    for (int i = 0; i < count; i++)
        if (fabs(shares[i] - share) <= 1e-3 * fabs(share)) return true;
    return false;
}

/* Shares of another column that come to 100%. */
static bool completes_shares(const Pass *pass, const Sums *start, int column) {
    double amount = amount_at(pass, pass->running.place, column);
    return pass->running.terms[column] - start->terms[column] > 2 && amount > pass->largest[column] &&
           (amount == 100 || amount == 1);
}

static bool lacks_needed_mark(const Pass *pass, const SummedRow *row) {
    return pass->table->needs_marks && !row->is_named && !(pass->always_usual & ~row->usual);
}

/* The weight of the next row as the total of the rows since `start`; NaN if it is not that. The total of a single row
 * is its copy, which weighs nothing either way. */
static double weigh(const Pass *pass, const Sums *start) {
    const SummedRow *row = row_at(pass, pass->running.place);
    if (lacks_needed_mark(pass, row)) return NAN;
    int64_t rows = pass->running.rows - start->rows;
    int matches = 0, mismatches = 0;
    double weight = 0, shares[TOTALS_MOST_COLUMNS];
    for (int column = 0; column < pass->table->width && rows > 0; column++) {
        double sum = pass->running.sums[column] - start->sums[column], error = fabs(row->amounts[column] - sum);
        if (isnan(error)) continue;
        if (error > tolerance(sum, pass->units[column], pass->running.terms[column] - start->terms[column])) {
            mismatches += row->amounts[column] != amount_at(pass, pass->running.place - 1, column); /* as a year is */
            continue;
        }
        double share = amount_at(pass, pass->running.place - 1, column) / sum;
        if (is_in_proportion(shares, matches, share))
            weight += FOR_ALL_SHARES * completes_shares(pass, start, column);
        else
            weight += weigh_match(pass, start, column);
        shares[matches++] = share;
    }
    if (matches == 0 || (weight == 0 && mismatches > 0)) return NAN;
    bool has_gap = pass->always_usual & ~row->usual;
    /* A higher total may well have the label of the subtotal above it. */
    if (!has_gap && !follows_total(pass) && has_ordinary_labels(pass, start)) return NAN;
    bool is_totalled = follows_total(pass) && start == &pass->starts[pass->start_count - 2];
    if (is_totalled) return row->is_named ? 0 : NAN;
    if (rows == 1) return 0;
    const Sums *latest = &pass->starts[pass->start_count - 1];
    bool is_like_last =
        pass->table->has_labels && pass->start_count > 1 && row_at(pass, latest->place - 1)->labels == row->labels;
    weight += FOR_NAME * row->is_named + FOR_SAME_NAME * is_like_last + FOR_GAP * has_gap - FOR_MISMATCH * mismatches;
    bool is_last = pass->table->is_whole && pass->running.place + 1 == pass->table->count;
    return is_last ? weight : weight - FOR_PLACE - log2((double)rows);
}

static void add_ordinary_row(Pass *pass, const SummedRow *row) {
    pass->running.rows++;
    pass->always_usual &= row->usual;
    for (int column = 0; column < pass->table->width; column++) {
        double amount = row->amounts[column];
        if (isnan(amount) || amount == 0) continue;
        pass->running.sums[column] += amount;
        pass->running.terms[column]++;
        pass->largest[column] = fmax(pass->largest[column], fabs(amount));
    }
}

/* A total of several groups comes straight after the last one's subtotal, unless it is of the whole table. */
static bool take_total(Pass *pass) {
    int last = pass->start_count - 1, first = follows_total(pass) ? 1 : last, best = 0;
    double weight = weigh(pass, &pass->starts[0]);
    for (int start = (int)size_max(first, 1); start <= last; start++) {
        double other = weigh(pass, &pass->starts[start]);
        if (isnan(other) || other <= weight) continue;
        weight = other;
        best = start;
    }
    if (!(weight >= pass->least_weight)) return false;
    const SummedRow *row = row_at(pass, pass->running.place);
    *ARENA_PUSH(&pass->arena, pass->found.lines, pass->found.count) = row->line;
    pass->weight += weight;
    memcpy(pass->last_totals, row->amounts, (size_t)pass->table->width * sizeof(double));
    pass->start_count = (int)size_min(best + 2, MOST_GROUPS);
    Sums *next = &pass->starts[pass->start_count - 1];
    *next = pass->running;
    next->place++;
    return true;
}

static bool is_mean(const Pass *pass, const SummedRow *row, const Sums *all) {
    for (int column = 0; column < pass->table->width; column++)
        if (fabs(row->amounts[column] - all->sums[column] / (double)all->rows) > 0.51) return false;
    return pass->table->has_labels;
}

/* The first row was left out of the sums, and must now equal them. */
static bool take_first_total(Pass *pass) {
    const SummedRow *row = row_at(pass, 0);
    if (pass->found.count == 0 || lacks_needed_mark(pass, row)) return false;
    double digits = 0;
    for (int column = 0; column < pass->table->width; column++) {
        double sum = pass->running.sums[column];
        if (fabs(row->amounts[column] - sum) > tolerance(sum, pass->units[column], pass->running.terms[column]))
            return false;
        digits = fmax(digits, log2(fabs(row->amounts[column]) / pass->units[column]));
    }
    pass->weight += fmin(digits, MOST_PER_COLUMN) - FOR_PLACE;
    *ARENA_PUSH(&pass->arena, pass->found.lines, pass->found.count) = row->line;
    return true;
}

/* Returns whether the totals that it has found weigh enough. */
static bool run_pass(Pass *pass) {
    const SummedTable *table = pass->table;
    pass->starts = arena_alloc(&pass->arena, (size_t)size_min(table->count + 1, MOST_GROUPS), sizeof *pass->starts);
    pass->start_count = 1;
    pass->starts[0].place = pass->running.place = pass->starts_with_total;
    pass->always_usual = UINT64_MAX;
    for (; pass->running.place < table->count; pass->running.place++)
        if (!take_total(pass)) add_ordinary_row(pass, row_at(pass, pass->running.place));
    const Sums *end = &pass->starts[pass->start_count - 1];
    int64_t rows_after = table->count - end->place;
    if (pass->found.count > pass->running.rows || (pass->starts_with_total && !take_first_total(pass))) return false;
    /* A weak match before the last rows may as well be one of them. */
    bool is_strict = pass->least_weight > FOR_PLACE;
    if (!table->is_whole || rows_after > MOST_ROWS_AFTER) return is_strict && pass->weight >= ENOUGH_FOR_PART;
    if (rows_after == 1 && pass->found.count > 0 && is_mean(pass, row_at(pass, end->place), end))
        *ARENA_PUSH(&pass->arena, pass->found.lines, pass->found.count) = row_at(pass, end->place)->line;
    return (is_strict || rows_after == 0) && pass->weight >= ENOUGH_FOR_ALL;
}

/* For a column like 2/3, 1 and 5/3, whose amounts are multiples of the smallest amount or difference; otherwise 0. */
static double find_step(const SummedTable *table, int column) {
    double step = INFINITY, last = 0;
    for (int64_t i = 0; i < table->count; i++) {
        double amount = fabs(summed_row_at(table, i)->amounts[column]);
        if (!(amount > 0)) continue;
        step = fmin(step, amount == last ? amount : fmin(amount, fabs(amount - last)));
        last = amount;
    }
    for (int64_t i = 0; i < table->count; i++) {
        double steps = summed_row_at(table, i)->amounts[column] / step;
        if (fabs(steps - round(steps)) > 0.02) return 0;
    }
    return isfinite(step) ? step : 0;
}

/* The greatest common divisor of a column's amounts: 0.01 for prices, and 50 if they are all round. */
static double find_unit(const SummedTable *table, int column) {
    static const double SCALE = 1e4;
    int64_t divisor = 0;
    for (int64_t i = 0; i < table->count; i++) {
        double amount = fabs(summed_row_at(table, i)->amounts[column]), scaled = round(amount * SCALE);
        if (isnan(amount)) continue;
        if (scaled >= 0x1p62 || fabs(amount * SCALE - scaled) > 1e-9 * scaled) return 1e-7 * amount;
        for (int64_t other = (int64_t)scaled, rest; other != 0; other = rest) {
            rest = divisor % other;
            divisor = other;
        }
    }
    return (double)size_max(divisor, 1) / SCALE;
}

/* A match by chance spoils the sums after it, so there are passes that ask more and more of each total. */
Lines totals_find(const SummedTable *table, Arena *arena) {
    static const double LEAST_WEIGHTS[] = {-2 * FOR_PLACE, 0, 6, 14};
    double units[TOTALS_MOST_COLUMNS], best_weight = 0;
    for (int column = 0; column < table->width; column++)
        units[column] = fmax(find_step(table, column), find_unit(table, column));
    Lines best = {0};
    int layouts = table->is_whole && table->count > 0 ? 4 : 1;
    for (int layout = 0; layout < layouts; layout++) {
        bool has_matches = true;
        for (size_t i = 0; i < COUNT_OF(LEAST_WEIGHTS) && has_matches; i++) {
            Pass pass = {table, units, .is_upwards = layout & 1, .starts_with_total = layout & 2, LEAST_WEIGHTS[i]};
            if (run_pass(&pass) && pass.weight > best_weight) {
                best_weight = pass.weight;
                best = (Lines){arena_alloc(arena, (size_t)pass.found.count, sizeof *best.lines), pass.found.count};
                memcpy(best.lines, pass.found.lines, (size_t)best.count * sizeof *best.lines);
            }
            has_matches = pass.found.count > 0;
            arena_free(&pass.arena);
        }
    }
    return best;
}

bool totals_is_name(Span cell) {
    static const char *const WORDS[] = {"total", "totals", "grand total", "sum", "summe", "gesamt"};
    if (cell.length == 0 || cell.length > 12 || !byte_is_letter(cell.bytes[0])) return false;
    span_take_suffix(&cell, SPAN(":"));
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if ((cell.bytes[0] | 0x20) == WORDS[i][0] && span_spells(cell, WORDS[i])) return true;
    return false;
}
