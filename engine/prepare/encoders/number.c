/* A number as one input. A missing one reads as the training mean. */
#include "engine/prepare/encoders/encoder.h"
#include "engine/prepare/spread.h"

#include <math.h>

static bool suits(const Column *column) {
    return column->type == COLUMN_NUMBER || column->type == COLUMN_DATETIME;
}

static void *summarise(Fitting fitting, ColumnRows training) {
    SpreadSums sums = spread_sums_of(training.column->numbers, 1, training.rows);
    return ARENA_COPY(fitting.arena, &sums);
}

static void merge(Fitting fitting, void *summary, const void *more) {
    (void)fitting;
    spread_merge(summary, *(const SpreadSums *)more);
}

static void pool(Fitting fitting, void *summary, ColumnRows training, const SpreadSums *spread) {
    (void)fitting, (void)training;
    *(SpreadSums *)summary = *spread;
}

static void finish(Fitting fitting, void *summary, json_t *record) {
    Spread spread = spread_from(*(SpreadSums *)summary);
    json_object_set_new(record, "center", json_real(fitting.scales ? spread.mean : 0));
    json_object_set_new(record, "spread", json_real(fitting.scales ? spread.deviation : 1));
    json_object_set_new(record, "fill", json_real(spread.mean));
}

static bool open_record(Encoder *encoder, Arena *arena) {
    (void)arena;
    encoder->shape = SHAPE(1);
    encoder->center = json_number_at(encoder->record, "center");
    encoder->spread = json_number_at(encoder->record, "spread");
    return encoder->spread > 0 && !isnan(encoder->center) && !isnan(json_number_at(encoder->record, "fill"));
}

static void write_dense(const Binding *binding, int64_t first, int64_t count, double *inputs) {
    const Encoder *encoder = binding->encoder;
    double fill = json_number_at(encoder->record, "fill");
    for (int64_t i = 0; i < count; i++) {
        double value = binding_number(binding, first + i);
        inputs[i] = ((isnan(value) ? fill : value) - encoder->center) / encoder->spread;
    }
}

const Encoding NUMBER_ENCODING = {
    {"number", NULL, "One input, standardised unless scaling is off. A missing value reads as the mean."},
    .suits = suits,
    .summarise = summarise,
    .merge = merge,
    .pool = pool,
    .finish = finish,
    .open = open_record,
    .write_dense = write_dense,
};
