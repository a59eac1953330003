#include "engine/onnx/inputs.h"

#include "engine/base/json.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/column_schema.h"
#include "engine/prepare/encoders/calendar.h"
#include "engine/prepare/encoders/raw.h"

#include <float.h>

/* How far rounding may move a value: in spreads, and in widths of its quantile bin. A model's weights on those are a
 * few and about a tenth, so its answer then moves by less than 0.0001. */
static const double MOST_SPREADS = 3e-5, MOST_BIN_WIDTHS = 1e-3;
/* Between these, a float32 has all its digits, and room for sums and products. */
static const double LEAST_MAGNITUDE = 1e-30, MOST_MAGNITUDE = 1e30;
/* Up to here, a float32 holds every whole number. */
static const double MOST_WHOLE = 1 << FLT_MANT_DIG;

OnnxInputs onnx_inputs_begin(OnnxGraph *graph, const json_t *schema, int64_t window) {
    OnnxInputs inputs = {graph, schema, window};
    for (size_t i = 0; i < json_array_size(schema); i++) {
        const char *name = json_text_at(json_array_get(schema, i), "name");
        if (name) name_map_add(&inputs.schema_index, graph->arena, name, (int64_t)i);
    }
    return inputs;
}

const json_t *onnx_column_schema(const OnnxInputs *inputs, const char *column) {
    return json_array_get(inputs->schema, (size_t)name_map_find(&inputs->schema_index, column));
}

/* The most that rounding to a float32 moves a number near this one. */
static double rounding_near(double number) {
    int exponent;
    frexp(number, &exponent);
    return number == 0 ? 0 : ldexp(0.5, exponent - FLT_MANT_DIG);
}

/* As years and counts are, and whatever was a float32 to begin with. */
static bool are_exact(const double *numbers, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (fabs(numbers[i]) > MOST_WHOLE || (double)(float)numbers[i] != numbers[i]) return false;
    return true;
}

static bool are_in_range(const double *numbers, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (fabs(numbers[i]) > MOST_MAGNITUDE) return false;
    return true;
}

static bool bins_suit_float32(const double *edges, int64_t bins) {
    for (const double *edge = edges; edge < edges + bins; edge++)
        if (fmax(rounding_near(edge[0]), FLT_MIN) > MOST_BIN_WIDTHS * (edge[1] - edge[0])) return false;
    return true;
}

static bool scale_suits_float32(const Robust *scale, const double *samples, int sample_count) {
    if (scale->spread < LEAST_MAGNITUDE || fabs(scale->center) + scale->spread > MOST_MAGNITUDE ||
        !are_in_range(samples, sample_count))
        return false;
    const NormalScores *normal = &scale->normal;
    if (!are_in_range(normal->knots, normal->count)) return false;
    if (sample_count > 0 && are_exact(samples, sample_count) && are_exact(scale->edges, scale->bins) &&
        are_exact(normal->knots, normal->count))
        return true;
    return bins_suit_float32(scale->edges, scale->bins) &&
           (normal->count == 0 || bins_suit_float32(normal->knots, normal->count - 1)) &&
           rounding_near(scale->center) <= MOST_SPREADS * scale->spread;
}

/* A level must not share its float32 with a whole number beside it, nor with one that has fewer digits. */
static bool levels_suit_float32(NameMap levels) {
    for (int64_t i = 0; i < levels.count; i++) {
        double level = strtod(key_at(levels, i), NULL);
        if (!(fabs(level) < MOST_WHOLE) || strtod(text_from_float((float)level).text, NULL) != level) return false;
    }
    return true;
}

static bool suits_float32(const Encoder *encoder, const double *samples, int sample_count) {
    if (encoder->encoding == &DATE_ENCODING) return false; /* a float32 holds today's seconds only to two minutes */
    if (encoder->encoding == &DATE_PARTS_ENCODING) return false;
    if (encoder->encoding == &RAW_ENCODING) return raw_is_unchanged(encoder) && are_in_range(samples, sample_count);
    if (encoder->encoding->has_levels) return levels_suit_float32(encoder->vocabulary);
    if (encoder->encoding == &ROBUST_ENCODING) return scale_suits_float32(encoder->state, samples, sample_count);
    return encoder->encoding != &NUMBER_ENCODING ||
           scale_suits_float32(&(Robust){encoder->center, encoder->spread}, samples, sample_count);
}

void onnx_choose_precision(OnnxInputs *inputs, const Encoder *encoder, const double *samples, int sample_count) {
    if (!suits_float32(encoder, samples, sample_count))
        name_map_add(&inputs->float64_columns, inputs->graph->arena, encoder->column, 0);
}

void onnx_check_unscaled(const OnnxInputs *inputs, const Encoder *encoder, const double *samples, int sample_count) {
    static const double MOST_RANGES = 1e-4;
    bool is_as_given =
        (encoder->encoding == &NUMBER_ENCODING || encoder->encoding == &TENSOR_ENCODING) && encoder->center == 0;
    double range = sample_count > 0 ? samples[1] - samples[0] : 0;
    if (is_as_given && range > 0 && rounding_near(samples[0]) > MOST_RANGES * range)
        error_set(inputs->graph->error, ERROR_INVALID, "not_in_onnx",
                  "the model reads \"%.200s\" unscaled, and the float32 of an ONNX file cannot tell its values apart; "
                  "subtract %.17g from the column, and train again",
                  encoder->column, samples[0]);
}

OnnxValue *onnx_column_input(const OnnxInputs *inputs, const char *column, OnnxType type, Shape shape) {
    if (!inputs->window) return onnx_input(inputs->graph, column, type, shape);
    Shape steps = shape_count(shape) == 1 ? SHAPE(inputs->window) : SHAPE(inputs->window, shape_count(shape));
    return onnx_reshape_rows(onnx_input(inputs->graph, column, type, steps), shape);
}

OnnxNumber onnx_number_input(const OnnxInputs *inputs, const char *column) {
    OnnxGraph *graph = inputs->graph;
    OnnxType type = name_map_has(&inputs->float64_columns, column) ? ONNX_DOUBLE : ONNX_FLOAT;
    OnnxValue *x = onnx_column_input(inputs, column, type, SHAPE(1));
    OnnxValue *infinity = onnx_real(graph, type, INFINITY);
    OnnxValue *is_missing = ONNX("Not", ONNX("Less", ONNX("Abs", x), infinity));
    ColumnSchema schema;
    column_schema_from_json(onnx_column_schema(inputs, column), &schema);
    for (const char *item = schema.missing, *end; item; item = *end ? end + 1 : NULL) {
        end = strchrnul(item, ',');
        double listed = numeral_parse_plain(span_trim(span_between(item, end)));
        if (type == ONNX_FLOAT) listed = (float)listed;
        if (isfinite(listed)) is_missing = ONNX("Or", is_missing, ONNX("Equal", x, onnx_real(graph, type, listed)));
    }
    return (OnnxNumber){x, is_missing, type};
}
