#include "engine/prepare/encoders/robust.h"

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/prepare/spread.h"

#include <float.h>
#include <math.h>

enum { LEAST_SAMPLE_ROWS = 10000, SAMPLE_ROWS_PER_BIN = 256, GRID_RATIO = 4, TAIL_PERCENT = 1, CAP_ROUNDS = 8 };
/* A deviation of more than so many interquartile ranges comes from the tails, and would squash the bulk. */
static const double MOST_RANGES = 2;

const Field ROBUST_FIELDS[] = {
    {FIELD(EncodingSpec, bins), "0", "The most quantile bins, between whose edges a model can bend; 0 for none.",
     BETWEEN(0, ROBUST_MOST_BINS)},
    {FIELD(EncodingSpec, bin_weight), "4", "The size of the bins' inputs; a smaller one bends less readily.",
     BETWEEN(0, 100), .above_minimum = true},
    {FIELD(EncodingSpec, normal_scores), "false",
     "Gives the standard normal's quantile of the same rank, in place of the softened value."},
    {0},
};

typedef struct {
    double *values; /* ascending */
    int64_t count;
    bool has_gaps; /* in all the training rows */
} Sorted;

/* The summary is a sorted sample of the values. */
void *robust_summarise(Fitting fitting, ColumnRows training) {
    int64_t rows = training.rows.count;
    int64_t sampled = size_min(rows, size_max(LEAST_SAMPLE_ROWS, SAMPLE_ROWS_PER_BIN * fitting.settings->bins));
    uint64_t key = random_key(0, RANDOM_SAMPLE, 0);
    Sorted sorted = {arena_alloc(fitting.arena, (size_t)sampled, sizeof(double)), 0, column_count_gaps(training) > 0};
    for (int64_t i = 0; i < sampled; i++) {
        double value = training.column->numbers[row_set_at(training.rows, random_of_stretch(key, i, sampled, rows))];
        if (!isnan(value)) sorted.values[sorted.count++] = value;
    }
    qsort(sorted.values, (size_t)sorted.count, sizeof *sorted.values, compare_doubles);
    return ARENA_COPY(fitting.arena, &sorted);
}

static int64_t count_equal(Sorted sorted, int64_t first) {
    int64_t end = first;
    while (end < sorted.count && sorted.values[end] == sorted.values[first])
        end++;
    return end - first;
}

/* The rows, of which no value counts more than `cap`. */
static double capped_rows(Sorted sorted, double cap) {
    double total = 0;
    for (int64_t first = 0, equal; first < sorted.count; first += equal)
        total += fmin(cap, (double)(equal = count_equal(sorted, first)));
    return total;
}

/* Quantiles, but one value counts for no more than a bin: else a column that is mostly 0 would have no edges left for
 * the rest. A column with few values has an edge at each, and one with two needs none. */
static json_t *choose_edges(Sorted sorted, int64_t bins) {
    json_t *edges = json_array();
    double distinct = capped_rows(sorted, 1), cap = (double)sorted.count;
    if (bins < 2 || distinct <= 2) return edges;
    for (int round = 0; round < CAP_ROUNDS; round++)
        cap = fmax(1, capped_rows(sorted, cap) / (double)bins);
    double total = capped_rows(sorted, cap), passed = 0, due = 0;
    for (int64_t first = 0, equal; first < sorted.count; first += equal) {
        passed += fmin(cap, (double)(equal = count_equal(sorted, first)));
        double place = passed / total * (double)bins;
        bool is_last = first + equal == sorted.count;
        if (distinct > (double)bins + 1 && !is_last && (place <= due || due >= (double)bins)) continue;
        json_array_append_new(edges, json_real(sorted.values[first]));
        due = ceil(place);
    }
    return edges;
}

/* It pulls the tails of the sample in. */
static Spread choose_scale(Sorted sorted) {
    if (sorted.count == 0) return (Spread){0, 1};
    double *values = sorted.values;
    int64_t tail = sorted.count * TAIL_PERCENT / 100, quarter = sorted.count / 4, last = sorted.count - 1;
    double low = values[tail], high = values[last - tail], range = values[last - quarter] - values[quarter];
    for (int64_t i = 0; i < tail && low < high; i++) {
        values[i] = low;
        values[last - i] = high;
    }
    Spread spread = spread_of(values, 1, (RowSet){.count = sorted.count});
    bool is_swayed = range >= DBL_MIN && spread.deviation > MOST_RANGES * range;
    return is_swayed ? (Spread){values[last / 2], MOST_RANGES * range} : spread;
}

void robust_finish(Fitting fitting, void *summary, json_t *record) {
    Sorted sorted = *(Sorted *)summary;
    json_object_set_new(record, "edges", choose_edges(sorted, fitting.settings->bins));
    if (fitting.settings->normal_scores && capped_rows(sorted, 1) > 2)
        normal_scores_fit(sorted.values, sorted.count, record);
    Spread scale = choose_scale(sorted);
    json_object_update_new(record, json_pack("{s:f, s:f, s:b}", "center", scale.mean, "spread", scale.deviation,
                                             "flags_missing", sorted.has_gaps));
}

/* A grid's weight falls with the root of its cells, as in the series of a random walk. */
bool robust_open(Robust *robust, const Encoder *encoder, Arena *arena) {
    const json_t *record = encoder->record;
    const json_t *listed = json_object_get(record, "edges");
    size_t count = json_array_size(listed);
    double *edges = arena_alloc(arena, count, sizeof *edges);
    *robust = (Robust){json_number_at(record, "center"), json_number_at(record, "spread"),
                       json_flag_at(record, "flags_missing"), edges, size_max(0, (int64_t)count - 1)};
    if (robust->bins > ROBUST_MOST_BINS || !normal_scores_open(&robust->normal, record, arena)) return false;
    for (size_t i = 0; i < count; i++) {
        edges[i] = json_number_value(json_array_get(listed, i));
        if (i > 0 && edges[i] <= edges[i - 1]) return false;
    }
    robust->dense_width = 1 + robust->flags_missing;
    for (int64_t cells = robust->bins; cells > 1; cells = size_divide_up(cells, GRID_RATIO)) {
        robust->grids[robust->grid_count++] = (Grid){cells, encoder->settings->bin_weight / sqrt((double)cells)};
        robust->sparse_width += cells + 1;
    }
    return robust->spread > 0 && !isnan(robust->center);
}

static double softened(const Robust *robust, double value) {
    double z = fmax(-FLT_MAX, fmin(FLT_MAX, (value - robust->center) / robust->spread));
    return z / sqrt(1 + z * z / (ROBUST_SOFT_LIMIT * ROBUST_SOFT_LIMIT));
}

void robust_write_dense(const Robust *robust, double value, double *inputs) {
    if (robust->flags_missing) inputs[1] = isnan(value);
    if (isnan(value)) return;
    inputs[0] = robust->normal.count ? normal_score(&robust->normal, value) : softened(robust, value);
}

void robust_write_sparse(const Robust *robust, double value, SparseWriter *writer) {
    if (isnan(value) || robust->grid_count == 0) return;
    double among_edges = place_among_edges(robust->edges, robust->bins, value);
    int64_t first = 0;
    for (const Grid *grid = robust->grids; grid < robust->grids + robust->grid_count; grid++) {
        double place = among_edges * (double)grid->cells / (double)robust->bins;
        int64_t knot = (int64_t)place;
        double share = place - (double)knot;
        sparse_write(writer, first + knot, grid->weight * (1 - share));
        if (share > 0) sparse_write(writer, first + knot + 1, grid->weight * share);
        first += grid->cells + 1;
    }
}

json_t *robust_name_dense(const Robust *robust, int64_t index) {
    if (index > 0) return json_string("missing");
    return json_string(robust->normal.count ? "normal score" : "softened");
}

json_t *robust_name_sparse(const Robust *robust, int64_t index) {
    const Grid *grid = robust->grids;
    for (; index > grid->cells; grid++)
        index -= grid->cells + 1;
    return json_sprintf("quantile %lld/%lld", (long long)index, (long long)grid->cells);
}

static bool suits(const Column *column) {
    return column->type == COLUMN_NUMBER;
}

static bool open_record(Encoder *encoder, Arena *arena) {
    Robust *robust = arena_alloc(arena, 1, sizeof *robust);
    if (!robust_open(robust, encoder, arena)) return false;
    encoder->state = robust;
    encoder->shape = SHAPE(robust->dense_width);
    encoder->sparse_width = robust->sparse_width;
    return true;
}

static void write_dense(const Binding *binding, int64_t first, int64_t count, double *inputs) {
    const Robust *robust = binding->encoder->state;
    for (int64_t i = 0; i < count; i++)
        robust_write_dense(robust, binding_number(binding, first + i), inputs + i * robust->dense_width);
}

static void write_sparse(const Binding *binding, int64_t row, SparseWriter *writer) {
    robust_write_sparse(binding->encoder->state, binding_number(binding, row), writer);
}

static json_t *name_input(const Encoder *encoder, int64_t index) {
    return index < encoder->dense_width ? robust_name_dense(encoder->state, index)
                                        : robust_name_sparse(encoder->state, index - encoder->dense_width);
}

const Encoding ROBUST_ENCODING = {
    {"robust", ROBUST_FIELDS, "A number with its outliers softened, a flag for gaps, and its place among quantiles."},
    .suits = suits,
    .summarise = robust_summarise,
    .finish = robust_finish,
    .open = open_record,
    .write_dense = write_dense,
    .write_sparse = write_sparse,
    .name_input = name_input,
};
