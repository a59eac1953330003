/* The encodings of numbers and dates. A float64 input stays one until it is on a scale that a float32 can hold. */
#include "engine/base/json.h"
#include "engine/data/cells/date.h"
#include "engine/onnx/encoders.h"
#include "engine/prepare/encoders/calendar.h"

#include <math.h>

/* Inputs side by side, as they are added. */
typedef struct {
    OnnxValue **items;
    int count;
} Parts;

static void add_part(Parts *parts, OnnxValue *part) {
    *ARENA_PUSH(part->graph->arena, parts->items, parts->count) = part;
}

static OnnxValue *joined(Parts parts) {
    return parts.count ? onnx_concatenate(parts.items, parts.count, 1) : NULL;
}

static OnnxValue *zero_where(OnnxValue *is_missing, OnnxValue *x) {
    return ONNX("Where", is_missing, onnx_float(x->graph, 0), x);
}

static OnnxValue *clip(OnnxValue *x, double low, double high) {
    OnnxValue *lowest = onnx_float(x->graph, low), *highest = onnx_float(x->graph, high);
    return ONNX("Clip", x, lowest, highest);
}

static OnnxValue *as_float32(OnnxValue *x, OnnxType type) {
    return type == ONNX_FLOAT ? x : onnx_cast(x, ONNX_FLOAT);
}

/* A float32 loses the center in two parts, as rounding a large one would shift every row. */
static OnnxValue *standardise(OnnxNumber x, double center, double spread) {
    OnnxGraph *graph = x.value->graph;
    OnnxValue *z = center == 0 ? x.value : ONNX("Sub", x.value, onnx_real(graph, x.type, center));
    if (x.type == ONNX_DOUBLE) return onnx_cast(ONNX("Div", z, onnx_real(graph, x.type, spread)), ONNX_FLOAT);
    if (center != 0) z = ONNX("Sub", z, onnx_float(graph, center - (float)center));
    return onnx_scale(z, 1 / spread);
}

Encoded onnx_translate_number(const OnnxInputs *inputs, const Encoder *encoder) {
    OnnxNumber x = onnx_number_input(inputs, encoder->column);
    OnnxValue *z = standardise(x, encoder->center, encoder->spread);
    double fill = (json_number_at(encoder->record, "fill") - encoder->center) / encoder->spread;
    return (Encoded){ONNX("Where", x.is_missing, onnx_float(inputs->graph, fill), z)};
}

static OnnxValue *gap_where(OnnxValue *is_missing, OnnxValue *x) {
    return ONNX("Where", is_missing, onnx_float(x->graph, NAN), x);
}

static OnnxValue *raw_value(const Encoder *encoder, OnnxNumber x) {
    return gap_where(x.is_missing, standardise(x, encoder->center, encoder->spread));
}

Encoded onnx_translate_raw(const OnnxInputs *inputs, const Encoder *encoder) {
    return (Encoded){raw_value(encoder, onnx_number_input(inputs, encoder->column))};
}

static OnnxValue *softened(const Robust *robust, OnnxNumber x) {
    static const double FARTHEST = 1e9; /* whose square a float32 holds */
    OnnxValue *z = clip(standardise(x, robust->center, robust->spread), -FARTHEST, FARTHEST);
    OnnxValue *square = onnx_scale(ONNX("Mul", z, z), 1.0 / (ROBUST_SOFT_LIMIT * ROBUST_SOFT_LIMIT));
    return ONNX("Div", z, ONNX("Sqrt", ONNX("Add", square, onnx_float(z->graph, 1))));
}

/* How much of each bin lies below x. Widths are between the edges as the file holds them. */
static OnnxValue *shares_below(const double *edges, int64_t bins, OnnxNumber x) {
    OnnxGraph *graph = x.value->graph;
    double *widths = arena_alloc(graph->arena, (size_t)bins, sizeof *widths);
    for (int64_t i = 0; i < bins; i++)
        widths[i] =
            x.type == ONNX_FLOAT ? (double)(float)edges[i + 1] - (double)(float)edges[i] : edges[i + 1] - edges[i];
    OnnxValue *beyond = ONNX("Sub", x.value, onnx_reals(graph, x.type, edges, bins));
    OnnxValue *shares = as_float32(ONNX("Div", beyond, onnx_reals(graph, x.type, widths, bins)), x.type);
    return clip(shares, 0, 1);
}

static OnnxValue *sum_of_row(OnnxValue *x) {
    return ONNX("ReduceSum", x, onnx_integers(x->graph, INTEGERS(1)));
}

/* The first knot's score, and the rise of each stretch as far as it lies below x. */
static OnnxValue *scored(const NormalScores *map, OnnxNumber x) {
    OnnxGraph *graph = x.value->graph;
    int64_t stretches = map->count - 1;
    double *rises = arena_alloc(graph->arena, (size_t)stretches, sizeof *rises);
    for (int64_t i = 0; i < stretches; i++)
        rises[i] = map->scores[i + 1] - map->scores[i];
    OnnxValue *shares = shares_below(map->knots, stretches, x);
    OnnxValue *rise = sum_of_row(ONNX("Mul", shares, onnx_reals(graph, ONNX_FLOAT, rises, stretches)));
    return ONNX("Add", rise, onnx_float(graph, map->scores[0]));
}

/* A knot's share falls from 1 on it to 0 at its neighbours. */
static OnnxValue *knot_shares(const Robust *robust, const Grid *grid, OnnxValue *among_edges) {
    OnnxGraph *graph = among_edges->graph;
    double *knots = arena_alloc(graph->arena, (size_t)grid->cells + 1, sizeof *knots);
    for (int64_t i = 0; i <= grid->cells; i++)
        knots[i] = (double)i;
    OnnxValue *place = onnx_scale(among_edges, (double)grid->cells / (double)robust->bins);
    OnnxValue *distances = ONNX("Abs", ONNX("Sub", place, onnx_reals(graph, ONNX_FLOAT, knots, grid->cells + 1)));
    return onnx_scale(ONNX("Relu", ONNX("Sub", onnx_float(graph, 1), distances)), grid->weight);
}

static void add_robust(const Robust *robust, OnnxNumber x, Parts *dense, Parts *sparse) {
    OnnxValue *is_missing = x.is_missing;
    add_part(dense, zero_where(is_missing, robust->normal.count ? scored(&robust->normal, x) : softened(robust, x)));
    if (robust->flags_missing) add_part(dense, onnx_cast(is_missing, ONNX_FLOAT));
    OnnxValue *among_edges = robust->grid_count ? sum_of_row(shares_below(robust->edges, robust->bins, x)) : NULL;
    for (const Grid *grid = robust->grids; grid < robust->grids + robust->grid_count; grid++)
        add_part(sparse, zero_where(is_missing, knot_shares(robust, grid, among_edges)));
}

Encoded onnx_translate_robust(const OnnxInputs *inputs, const Encoder *encoder) {
    Parts dense = {0}, sparse = {0};
    add_robust(encoder->state, onnx_number_input(inputs, encoder->column), &dense, &sparse);
    return (Encoded){joined(dense), .sparse = joined(sparse)};
}

static OnnxValue *with_integer(const char *op_type, OnnxValue *x, int64_t integer) {
    return ONNX(op_type, x, onnx_integers(x->graph, INTEGERS(integer)));
}

/* (factor·x + 2) / divisor, which turns days since 1 March into months, and back. */
static OnnxValue *in_proportion(OnnxValue *x, int64_t factor, int64_t divisor) {
    return with_integer("Div", with_integer("Add", with_integer("Mul", x, factor), 2), divisor);
}

static OnnxValue *day_of_year(OnnxValue *days) {
    OnnxValue *of_era = with_integer("Mod", days, DAYS_IN_400_YEARS);
    OnnxValue *common = ONNX("Sub", of_era, with_integer("Div", of_era, 1460));
    common = ONNX("Add", common, with_integer("Div", of_era, 36524));
    common = ONNX("Sub", common, with_integer("Div", of_era, DAYS_IN_400_YEARS - 1));
    OnnxValue *year = with_integer("Div", common, 365), *before = with_integer("Mul", year, 365);
    before = ONNX("Add", before, with_integer("Div", year, 4));
    return ONNX("Sub", of_era, ONNX("Sub", before, with_integer("Div", year, 100)));
}

typedef struct {
    OnnxValue *phases[CYCLE_COUNT], *parts[CYCLE_COUNT];
} Moment;

/* As in prepare/encoders/calendar.c. */
static Moment moment_of(OnnxValue *seconds, OnnxValue *is_missing) {
    OnnxValue *known = ONNX("Where", is_missing, onnx_real(seconds->graph, ONNX_DOUBLE, 0), seconds);
    OnnxValue *whole =
        with_integer("Add", onnx_cast(ONNX("Floor", known), ONNX_INT64), (int64_t)DAYS_BEFORE_1970 * SECONDS_PER_DAY);
    OnnxValue *days = with_integer("Div", whole, SECONDS_PER_DAY),
              *second = with_integer("Mod", whole, SECONDS_PER_DAY);
    OnnxValue *of_year = day_of_year(days), *since_march = in_proportion(of_year, 5, 153);
    OnnxValue *day = ONNX("Sub", of_year, in_proportion(since_march, 153, 5));
    OnnxValue *weekday = with_integer("Mod", with_integer("Add", days, FIRST_WEEKDAY), 7);
    OnnxValue *month = with_integer("Mod", with_integer("Add", since_march, 2), 12);
    return (Moment){{of_year, day, weekday, second}, {month, day, weekday, with_integer("Div", second, 3600)}};
}

Encoded onnx_translate_date(const OnnxInputs *inputs, const Encoder *encoder) {
    const Calendar *calendar = encoder->state;
    OnnxNumber time = onnx_number_input(inputs, encoder->column);
    OnnxValue *seconds = time.value, *is_missing = time.is_missing;
    Parts dense = {0}, sparse = {0};
    if (calendar->has_trend) add_robust(&calendar->trend, time, &dense, &sparse);
    Moment moment = moment_of(seconds, is_missing);
    for (const Cycle *cycle = calendar->cycles; cycle < calendar->cycles + calendar->cycle_count; cycle++) {
        const CycleTraits *traits = &CYCLE_TRAITS[*cycle];
        OnnxValue *angle = onnx_scale(onnx_cast(moment.phases[*cycle], ONNX_FLOAT), 2 * M_PI / traits->period);
        add_part(&dense, zero_where(is_missing, ONNX("Sin", angle)));
        add_part(&dense, zero_where(is_missing, ONNX("Cos", angle)));
        OnnxValue *part = onnx_one_hot(onnx_reshape(moment.parts[*cycle], INTEGERS(-1)), traits->parts);
        if (calendar->has_parts) add_part(&sparse, zero_where(is_missing, part));
    }
    return (Encoded){joined(dense), .sparse = joined(sparse)};
}

Encoded onnx_translate_date_parts(const OnnxInputs *inputs, const Encoder *encoder) {
    const Calendar *calendar = encoder->state;
    OnnxNumber time = onnx_number_input(inputs, encoder->column);
    Moment moment = moment_of(time.value, time.is_missing);
    Parts dense = {0};
    add_part(&dense, raw_value(encoder, time));
    for (const Cycle *cycle = calendar->cycles; cycle < calendar->cycles + calendar->cycle_count; cycle++) {
        add_part(&dense, gap_where(time.is_missing, onnx_cast(moment.parts[*cycle], ONNX_FLOAT)));
        if (CYCLE_TRAITS[*cycle].phase_name)
            add_part(&dense, gap_where(time.is_missing, onnx_cast(moment.phases[*cycle], ONNX_FLOAT)));
    }
    return (Encoded){joined(dense)};
}
