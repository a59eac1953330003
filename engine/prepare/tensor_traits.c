#include "engine/prepare/tensor_traits.h"

#include "engine/base/memory.h"
#include "engine/prepare/spread.h"
#include "engine/spec/limits.h"

#include <math.h>

enum { LEAST_SIDE = 8, MOST_COLOURS = 4, LEAST_STEPS = 8, LEAST_LONE_STEPS = 32 };
enum { MOST_SAMPLED_ELEMENTS = 4 << 20, MOST_ORDER_ROWS = 200 };
enum { SKETCH_SIDE = 32, MOST_SKETCHES = 5000, LEAST_ROWS_OF_A_CLASS = 20 };
enum { SIDE_PLACES = 16, SIDE_SIZES = 3, SIDE_PATTERNS = 4, SIDE_MEASURES = SIDE_PLACES + SIDE_SIZES * SIDE_PATTERNS };
/* Readings over time are like their neighbours. The elements of an embedding or of a table's row are not. */
static const double LEAST_CORRELATION = 0.5;
/* In deviations, and in standard errors. */
static const double LEAST_LEAN = 0.3, CHANCE_ERRORS = 4;

static int64_t sample_count(const Column *column, RowSet rows) {
    return size_min(rows.count, size_max(2, MOST_SAMPLED_ELEMENTS / shape_count(column->shape)));
}

static double element_at(const Column *column, int64_t index) {
    return element_get(column->element, column->elements, index);
}

/* Of elements so far apart; NaN if there are none. On the differences between rows, in which each place's own mean
 * cancels; and as a mean over the places, so that no large one decides. */
static double neighbour_correlation(const Dataset *dataset, const Column *column, int64_t distance) {
    RowSet rows = {.count = dataset->rows};
    int64_t width = shape_count(column->shape), count = size_min(MOST_ORDER_ROWS, sample_count(column, rows));
    double sum = 0, places = 0;
    for (int64_t place = distance; place < width; place++) {
        double product = 0, left = 0, right = 0;
        for (int64_t i = 1; i < count; i++) {
            int64_t one = row_set_sample(rows, count, i - 1) * width + place,
                    other = row_set_sample(rows, count, i) * width + place;
            double a = element_at(column, one - distance) - element_at(column, other - distance);
            double b = element_at(column, one) - element_at(column, other);
            if (!isfinite(a * b)) continue;
            product += a * b;
            left += a * a;
            right += b * b;
        }
        if (left * right > 0) sum += product / sqrt(left * right);
        places += left * right > 0;
    }
    return sum / places;
}

static bool fit_picture(int64_t height, int64_t width, int64_t channels) {
    int64_t shorter = size_min(height, width);
    return shorter >= LEAST_SIDE && channels <= size_max(MOST_COLOURS, size_min(MOST_MOVED_CHANNELS, shorter - 1));
}

/* Whether it is rows of readings, one under another. */
static bool runs_along_last_axis(const Dataset *dataset, const Column *column) {
    int64_t steps = shape_last(column->shape);
    if (steps < LEAST_LONE_STEPS || shape_count(column->shape) > steps * MOST_MOVED_CHANNELS) return false;
    double along = neighbour_correlation(dataset, column, 1), across = neighbour_correlation(dataset, column, steps);
    return along > LEAST_CORRELATION && !(across > along);
}

TensorTraits tensor_traits(const Dataset *dataset, const Column *column) {
    const int64_t *sizes = column->shape.sizes;
    int rank = column->type == COLUMN_TENSOR && column->elements ? column->shape.rank : 0;
    if (rank == 3 && fit_picture(sizes[0], sizes[1], sizes[2]))
        return (TensorTraits){column, TENSOR_PICTURE, SHAPE(sizes[0], sizes[1]), sizes[2]};
    if (rank == 3 && fit_picture(sizes[1], sizes[2], sizes[0]))
        return (TensorTraits){column, TENSOR_PICTURE, SHAPE(sizes[1], sizes[2]), sizes[0], .has_channels_first = true};
    if (rank == 2 && fit_picture(sizes[0], sizes[1], 1) && (column->element == ELEMENT_UINT8 || sizes[0] == sizes[1]))
        return (TensorTraits){column, TENSOR_PICTURE, column->shape, 1};
    if (rank == 1 && runs_along_last_axis(dataset, column))
        return (TensorTraits){column, TENSOR_READINGS, column->shape, 1};
    if (rank == 2 && runs_along_last_axis(dataset, column))
        return (TensorTraits){column, TENSOR_READINGS, SHAPE(sizes[1]), sizes[0], .has_channels_first = true};
    if (rank == 2 && sizes[0] >= LEAST_STEPS && sizes[1] <= MOST_LISTED_CHANNELS)
        return (TensorTraits){column, TENSOR_READINGS, SHAPE(sizes[0]), sizes[1]};
    return (TensorTraits){column, TENSOR_PLAIN};
}

/* `place` counts the steps, or the pixels line by line. */
static double reading_at(const TensorTraits *tensor, int64_t row, int64_t place, int64_t channel) {
    int64_t places = shape_count(tensor->extent);
    return element_at(tensor->column, tensor->has_channels_first ? (row * tensor->channels + channel) * places + place
                                                                 : (row * places + place) * tensor->channels + channel);
}

/* Welford's sums. */
void tensor_measure_channels(const TensorTraits *tensor, RowSet rows, double *means, double *variances) {
    int64_t places = shape_count(tensor->extent), count = sample_count(tensor->column, rows);
    for (int64_t channel = 0; channel < tensor->channels; channel++) {
        double seen = 0;
        for (int64_t i = 0; i < count; i++) {
            for (int64_t row = row_set_sample(rows, count, i), place = 0; place < places; place++) {
                double value = reading_at(tensor, row, place, channel), change = value - means[channel];
                if (!isfinite(change * change)) continue;
                means[channel] += change / ++seen;
                variances[channel] += (change * (value - means[channel]) - variances[channel]) / seen;
            }
        }
    }
}

/* The first channel at up to so many places each way, which are the same from the left as from the right. */
typedef struct {
    int height, width;
    double cells[SKETCH_SIDE][SKETCH_SIDE];
} Sketch;

static void draw_sketch(Sketch *sketch, const TensorTraits *pictures, int64_t row) {
    int64_t height = pictures->extent.sizes[0], width = pictures->extent.sizes[1];
    sketch->height = (int)size_min(height, SKETCH_SIDE);
    sketch->width = (int)size_min(width, SKETCH_SIDE);
    for (int y = 0; y < sketch->height; y++) {
        for (int x = 0; x < sketch->width; x++) {
            int64_t inset = width * size_min(x, sketch->width - 1 - x) / sketch->width;
            int64_t pixel = height * y / sketch->height * width + (2 * x < sketch->width ? inset : width - 1 - inset);
            double value = reading_at(pictures, row, pixel, 0);
            sketch->cells[y][x] = isfinite(value) ? value : 0;
        }
    }
}

/* Measures that change their sign when a picture is mirrored. The first compare places on the two sides. The others
 * hold wherever a thing is: at each of some sizes, its slant, its steeper side, and which way its corners point. */
static void measure_sides(const Sketch *sketch, double sides[SIDE_MEASURES]) {
    for (int place = 0; place < SIDE_PLACES; place++) {
        int y = sketch->height * (2 * (place / 4) + 1) / (SIDE_PLACES / 2), x = sketch->width * (place % 4) / 8;
        *sides++ = sketch->cells[y][x] - sketch->cells[y][sketch->width - 1 - x];
    }
    for (int size = 1; size < 1 << SIDE_SIZES; size *= 2, sides += SIDE_PATTERNS) {
        memset(sides, 0, SIDE_PATTERNS * sizeof *sides);
        for (int y = 0; y + size < sketch->height; y++) {
            for (int x = 0; x + size < sketch->width; x++) {
                const double *top = &sketch->cells[y][x], *bottom = &sketch->cells[y + size][x];
                double across = top[size] - top[0] + bottom[size] - bottom[0];
                double down = bottom[0] - top[0] + bottom[size] - top[size];
                sides[0] += across * down;
                sides[1] += across * across * across;
                sides[2] += across * down * (top[0] + top[size] + bottom[0] + bottom[size]);
                sides[3] += across * down * down;
            }
        }
    }
}

typedef struct {
    double rows, sums[SIDE_MEASURES], squares[SIDE_MEASURES];
} SideTally;

/* Some measure's mean is both far from 0 and beyond chance. */
static bool has_a_side(const SideTally *tally) {
    for (int i = 0; tally->rows > 0 && i < SIDE_MEASURES; i++) {
        double mean = tally->sums[i] / tally->rows, variance = tally->squares[i] / tally->rows - mean * mean;
        if (mean * mean > variance * fmax(LEAST_LEAN * LEAST_LEAN, CHANCE_ERRORS * CHANCE_ERRORS / tally->rows))
            return true;
    }
    return false;
}

bool pictures_may_be_mirrored(const TensorTraits *pictures, RowSet rows, const Target *target, const Labels *labels) {
    int64_t count = size_min(rows.count, MOST_SKETCHES);
    if (!target->classes || count < LEAST_ROWS_OF_A_CLASS * target->class_count) return false;
    SCOPED SideTally *by_class = memory_alloc((size_t)target->class_count, sizeof *by_class);
    for (int64_t i = 0; i < count; i++) {
        int64_t row = row_set_sample(rows, count, i);
        SideTally *tally = &by_class[(int64_t)labels->values[row]];
        Sketch sketch;
        double sides[SIDE_MEASURES];
        draw_sketch(&sketch, pictures, row);
        measure_sides(&sketch, sides);
        tally->rows++;
        for (int k = 0; k < SIDE_MEASURES; k++) {
            tally->sums[k] += sides[k];
            tally->squares[k] += sides[k] * sides[k];
        }
    }
    for (int64_t index = 0; index < target->class_count; index++)
        if (has_a_side(&by_class[index])) return false;
    return true;
}
