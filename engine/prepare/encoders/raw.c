#include "engine/prepare/encoders/raw.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/prepare/spread.h"

#include <float.h>

enum { MOST_SAMPLED_ROWS = 1000 };
/* Of the steps between neighbouring values, the share that rounding to a float32 may erase. */
static const double MOST_ERASED = 0.05;

typedef struct {
    double center, spread;
} Scale;

static bool suits(const Column *column) {
    return column->type == COLUMN_NUMBER || column->type == COLUMN_DATETIME;
}

/* Numbers that are too small for all of a float32's digits count as 0, as they do while a model runs. */
static float rounded(double value) {
    return fabs(value) < FLT_MIN ? 0 : (float)value;
}

static bool suit_float32(const double *sorted, int64_t count) {
    int64_t steps = 0, erased = 0;
    for (int64_t i = 1; i < count; i++) {
        steps += sorted[i] != sorted[i - 1];
        erased += sorted[i] != sorted[i - 1] && rounded(sorted[i]) == rounded(sorted[i - 1]);
    }
    return (double)erased <= MOST_ERASED * (double)steps;
}

/* Numbers of an ordinary size keep their unit, so that the difference of two such columns still means something. */
static double choose_spread(double width) {
    return width > 1e20 || (width > 0 && width < 1e-20) ? fmax(DBL_MIN, ldexp(1, ilogb(width))) : 1;
}

void *raw_summarise(Fitting fitting, ColumnRows training) {
    double sorted[MOST_SAMPLED_ROWS];
    int64_t sampled = size_min(training.rows.count, MOST_SAMPLED_ROWS), count = 0;
    for (int64_t i = 0; i < sampled; i++) {
        sorted[count] = training.column->numbers[row_set_sample(training.rows, sampled, i)];
        count += !isnan(sorted[count]);
    }
    qsort(sorted, (size_t)count, sizeof *sorted, compare_doubles);
    Scale scale = {0, 1};
    if (count > 0 && (training.column->type == COLUMN_DATETIME || !suit_float32(sorted, count)))
        scale = (Scale){sorted[count / 2], choose_spread(sorted[count * 9 / 10] / 2 - sorted[count / 10] / 2)};
    return ARENA_COPY(fitting.arena, &scale);
}

void raw_finish(Fitting fitting, void *summary, json_t *record) {
    (void)fitting;
    const Scale *scale = summary;
    json_object_update_new(record, json_pack("{s:f, s:f}", "center", scale->center, "spread", scale->spread));
}

bool raw_open(Encoder *encoder, Arena *arena) {
    (void)arena;
    encoder->shape = SHAPE(1);
    encoder->center = json_number_at(encoder->record, "center");
    encoder->spread = json_number_at(encoder->record, "spread");
    return encoder->spread > 0 && !isnan(encoder->center);
}

static void write_dense(const Binding *binding, int64_t first, int64_t count, double *inputs) {
    for (int64_t i = 0; i < count; i++)
        inputs[i] = (binding_number(binding, first + i) - binding->encoder->center) / binding->encoder->spread;
}

static bool read_in_place(const Binding *binding, int64_t first, Source *source) {
    if (!binding->column || !raw_is_unchanged(binding->encoder)) return false;
    *source = (Source){.type = ELEMENT_FLOAT64, .elements = binding->column->numbers + first, .scale = 1};
    return true;
}

const Encoding RAW_ENCODING = {
    {"raw", NULL, "For trees: the number as it is. A missing value stays missing."},
    .keeps_gaps = true,
    .suits = suits,
    .summarise = raw_summarise,
    .finish = raw_finish,
    .open = raw_open,
    .write_dense = write_dense,
    .read_in_place = read_in_place,
};
