/* Wild targets: a lone value, such as 99999999 among values near 50, that is a slip or a code and would ruin a fit. */
#include "engine/prepare/wild.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/prepare/preparer.h"
#include "engine/prepare/spread.h"

enum { MOST_WILD = 10, ROWS_PER_WILD = 100, LEAST_TAIL = 10, MOST_TAIL = 50, ROWS_PER_TAIL = 5, MEDIAN_ROWS = 1001 };
/* For each wild value, the nearest of them is so many times as far from the median as any other value. */
static const double LEAST_RATIO = 20;
/* In a power law, however heavy, a step of so many times the usual has a chance of about e⁻¹⁰. */
static const double LEAST_STEPS = 10;
/* A value so many times as far out is wild even where the others are too few to show their tail. */
static const double GROSS_RATIO = 1e5;
enum { ROWS_PER_GROSS = 20 };

/* The values that are farthest from the median, the farthest first. */
typedef struct {
    struct FarValue {
        double distance;
        int64_t row;
    } items[MOST_WILD + MOST_TAIL + 2];
    int count;
    int64_t total;             /* of the values that are not the median */
    long double other_squares; /* of the distances that are not among the items */
} Tail;

static double sample_median(const Column *column, int64_t rows) {
    double values[MEDIAN_ROWS];
    size_t count = 0;
    int64_t sampled = size_min(rows, MEDIAN_ROWS);
    for (int64_t i = 0; i < sampled; i++) {
        values[count] = column->numbers[row_set_sample((RowSet){.count = rows}, sampled, i)];
        count += !isnan(values[count]);
    }
    qsort(values, count, sizeof *values, compare_doubles);
    return count ? values[count / 2] : NAN;
}

static long double square(long double value) {
    return value * value;
}

static Tail find_tail(const Column *column, int64_t rows) {
    Tail tail = {0};
    double median = sample_median(column, rows);
    for (int64_t row = 0; row < rows; row++) {
        double distance = fabs(column->numbers[row] - median);
        if (!(distance > 0)) continue;
        tail.total++;
        int place = tail.count++;
        for (; place > 0 && tail.items[place - 1].distance < distance; place--)
            tail.items[place] = tail.items[place - 1];
        tail.items[place] = (struct FarValue){distance, row};
        if (tail.count == (int)COUNT_OF(tail.items)) tail.other_squares += square(tail.items[--tail.count].distance);
    }
    return tail;
}

/* From the value of this rank, counted from 1, to the next. Along a power law these all have one distribution, whose
 * mean is Hill's estimate of how heavy the tail is. */
static double step_below(const Tail *tail, int first, int rank) {
    return rank * log(tail->items[first + rank - 1].distance / tail->items[first + rank].distance);
}

/* Whether the first `count` stand far beyond what the tail of the others leads one to expect, and outweigh them all. */
static bool are_wild(const Tail *tail, int count) {
    int steps = (int)size_min(MOST_TAIL, size_max(LEAST_TAIL, tail->total / ROWS_PER_TAIL));
    if (count + steps >= tail->count) return false;
    double usual_step = 0, nearest = tail->items[count - 1].distance, ratio = nearest / tail->items[count].distance;
    for (int rank = 1; rank <= steps; rank++)
        usual_step += step_below(tail, count, rank) / steps;
    long double squares = tail->other_squares;
    for (int i = count; i < tail->count; i++)
        squares += square(tail->items[i].distance);
    return ratio > LEAST_RATIO * count && log(ratio) > LEAST_STEPS * usual_step && square(nearest) > squares;
}

static bool are_gross(const Tail *tail, int count) {
    return count < tail->count && tail->items[count - 1].distance > GROSS_RATIO * count * tail->items[count].distance;
}

static int count_wild(const Tail *tail, int64_t known_rows) {
    bool shows_tail = tail->total > MOST_WILD + LEAST_TAIL;
    for (int count = (int)size_min(MOST_WILD, 1 + known_rows / ROWS_PER_GROSS); count > 0; count--) {
        bool are_few = count <= 1 + known_rows / ROWS_PER_WILD;
        if (are_few && are_wild(tail, count)) return count;
        if (are_gross(tail, count) && (!shows_tail || are_wild(tail, count))) return count;
    }
    return 0;
}

/* A shard's values are its own, so only their rows are named. */
static void report_wild(const Column *column, const Tail *tail, int count, bool is_sharded, const char *whose,
                        json_t *warnings) {
    SCOPED_BUFFER cells = {.limit = SIZE_HUGE};
    for (int i = 0; i < count; i++) {
        int64_t row = tail->items[i].row;
        buffer_format(&cells, "%s%s in %srow %lld", i ? ", " : "",
                      is_sharded ? "a value" : text_from_double(column->numbers[row]).text, whose, (long long)row + 1);
    }
    warning_add(
        warnings, "wild_target",
        "the target \"%.200s\" has %s, far beyond all its other values and so read as missing; if that is no mistake, "
        "train on it with preprocessing.wild_targets set to \"keep\"",
        column->name, buffer_text(&cells));
}

/* A copy of the dataset in which those cells are missing. Only that column takes memory. */
static const Dataset *without_cells(const Dataset *dataset, const Column *column, const Tail *tail, int count,
                                    Arena *arena, const char *scratch_folder, Error *error) {
    double *numbers = arena_scratch(arena, scratch_folder, dataset->rows, sizeof *numbers, error);
    if (!numbers) return NULL;
    memcpy(numbers, column->numbers, (size_t)dataset->rows * sizeof *numbers);
    for (int i = 0; i < count; i++)
        numbers[tail->items[i].row] = NAN;
    Column *columns = arena_alloc(arena, (size_t)dataset->column_count, sizeof *columns);
    memcpy(columns, dataset->columns, (size_t)dataset->column_count * sizeof *columns);
    Column *own = &columns[column - dataset->columns];
    own->numbers = numbers;
    own->missing += count;
    own->minimum = own->maximum = NAN;
    for (int64_t row = 0; row < dataset->rows; row++) {
        own->minimum = fmin(own->minimum, numbers[row]);
        own->maximum = fmax(own->maximum, numbers[row]);
    }
    Dataset *copy = ARENA_COPY(arena, dataset);
    copy->columns = columns;
    return copy;
}

bool prepare_drop_wild_targets(const Preparer *preparer, const Dataset **dataset, const char *whose, json_t *warnings,
                               Error *error) {
    const Target *target = &preparer->prepared->target;
    if (target_outcomes(target) || preparer->spec->preprocessing->wild_targets.value == WILD_TARGETS_KEEP) return true;
    for (int64_t i = 0; i < target->columns.count; i++) {
        const Column *column = dataset_match_column(*dataset, target->columns.items[i]);
        if (!column || column->type != COLUMN_NUMBER) continue; /* reading the labels will say so */
        Tail tail = find_tail(column, (*dataset)->rows);
        int count = count_wild(&tail, (*dataset)->rows - column->missing);
        if (count == 0) continue;
        report_wild(column, &tail, count, preparer->prepared->is_sharded, whose, warnings);
        const Dataset *copy =
            without_cells(*dataset, column, &tail, count, preparer->arena, preparer->request->scratch_folder, error);
        if (!copy) return false;
        *dataset = copy;
    }
    return true;
}

const Dataset *wild_drop_from_history(const Dataset *dataset, const Column *column, TrainedRange range, Arena *arena,
                                      json_t *warnings, Error *error) {
    if (column->minimum >= range.low && column->maximum <= range.high) return dataset;
    Tail tail = find_tail(column, dataset->rows);
    int wild = count_wild(&tail, dataset->rows - column->missing), count = 0;
    for (int i = 0; i < wild; i++) {
        double value = column->numbers[tail.items[i].row];
        if (value < range.low || value > range.high) tail.items[count++] = tail.items[i];
    }
    if (count == 0) return dataset;
    report_wild(column, &tail, count, false, "", warnings);
    return without_cells(dataset, column, &tail, count, arena, NULL, error);
}
