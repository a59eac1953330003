/* A tensor as it is, read in place where it can be. A missing element reads as 0. */
#include "engine/prepare/encoders/encoder.h"

#include "engine/spec/limits.h"

#include <math.h>

static const Field FIELDS[] = {
    {FIELD(EncodingSpec, divisor), NULL, "Divides every element. By default 255 for bytes when scaling is on, else 1.",
     POSITIVE},
    {0},
};

static bool suits(const Column *column) {
    return column->type == COLUMN_TENSOR;
}

static void settle(EncodingSpec *settings, ColumnRows training, bool scales, Arena *arena) {
    (void)arena;
    bool holds_pixels = scales && training.column->elements && training.column->element == ELEMENT_UINT8;
    if (!settings->divisor.is_set) settings->divisor = some_number(holds_pixels ? 255 : 1);
}

/* Only the column's form counts, and that is the same in every dataset. */
static void *summarise(Fitting fitting, ColumnRows training) {
    return ARENA_COPY(fitting.arena, training.column);
}

static void merge(Fitting fitting, void *summary, const void *more) {
    (void)fitting, (void)summary, (void)more;
}

static void finish(Fitting fitting, void *summary, json_t *record) {
    (void)fitting;
    const Column *column = summary;
    json_object_set_new(record, "shape", shape_to_json(column->shape));
    json_object_set_new(record, "is_sparse", json_boolean(!column->elements));
}

static bool open_record(Encoder *encoder, Arena *arena) {
    (void)arena;
    Shape shape;
    if (!shape_from_json(json_object_get(encoder->record, "shape"), &shape)) return false;
    if (json_flag_at(encoder->record, "is_sparse"))
        encoder->sparse_width = shape_count(shape);
    else
        encoder->shape = shape;
    encoder->spread = encoder->settings->divisor.value;
    return encoder->spread > 0 && shape.rank > 0 && shape_count(shape) > 0 && shape_count(shape) <= MOST_ROW_ELEMENTS;
}

static bool bind(Binding *binding, Arena *arena, json_t *warnings, Error *error) {
    (void)arena, (void)warnings;
    const Encoder *encoder = binding->encoder;
    const Column *column = binding->column;
    Shape expected = encoder->sparse_width ? SHAPE(encoder->sparse_width) : encoder->shape;
    /* A sparse file is only as wide as its last entry, so two of one kind may differ. */
    if (!column->elements ? expected.rank == 1 : shape_fits(column->shape, expected)) return true;
    return error_set(error, ERROR_INVALID, "wrong_shape", "\"%.100s\" has the shape %s, but the model takes %s",
                     column->name, shape_text(column->shape).text, shape_text(expected).text);
}

static void write_dense(const Binding *binding, int64_t first, int64_t count, double *inputs) {
    const Column *column = binding->column;
    int64_t width = binding->encoder->dense_width;
    double scale = 1 / binding->encoder->spread;
    for (int64_t i = 0; column && column->elements && i < count * width; i++) {
        double value = element_get(column->element, column->elements, first * width + i);
        inputs[i] = isfinite(value) ? scale * value : 0;
    }
    for (int64_t row = 0; column && !column->elements && row < count; row++)
        for (int64_t at = column->sparse.starts[first + row]; at < column->sparse.starts[first + row + 1]; at++)
            if (column->sparse.indices[at] < width && isfinite(column->sparse.values[at]))
                inputs[row * width + column->sparse.indices[at]] = scale * column->sparse.values[at];
}

static void write_sparse(const Binding *binding, int64_t row, SparseWriter *writer) {
    const Column *column = binding->column;
    if (!column) return;
    int64_t width = binding->encoder->sparse_width;
    int64_t first = column->elements ? row * width : column->sparse.starts[row];
    int64_t end = column->elements ? first + width : column->sparse.starts[row + 1];
    for (int64_t at = first; at < end; at++) {
        int64_t index = column->elements ? at - first : column->sparse.indices[at];
        double value =
            column->elements ? element_get(column->element, column->elements, at) : column->sparse.values[at];
        if (index < width && value != 0 && isfinite(value))
            sparse_write(writer, index, value / binding->encoder->spread);
    }
}

static bool read_in_place(const Binding *binding, int64_t first, Source *source) {
    const Column *column = binding->column;
    if (!column || !column->elements) return false;
    *source = (Source){
        .type = column->element,
        .elements =
            (const char *)column->elements + first * binding->encoder->dense_width * element_bytes(column->element),
        .scale = 1 / binding->encoder->spread,
        .has_gaps = column->missing > 0,
    };
    return true;
}

static json_t *name_input(const Encoder *encoder, int64_t index) {
    (void)encoder;
    return json_sprintf("%lld", (long long)index);
}

const Encoding TENSOR_ENCODING = {
    {"tensor", FIELDS, "The tensor's elements, in its own shape if it is an input's only column."},
    .suits = suits,
    .settle = settle,
    .summarise = summarise,
    .merge = merge,
    .finish = finish,
    .open = open_record,
    .bind = bind,
    .write_dense = write_dense,
    .write_sparse = write_sparse,
    .read_in_place = read_in_place,
    .name_input = name_input,
};
