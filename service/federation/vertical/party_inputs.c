/* An input's gradient is the sum of its values times the residuals. If one row has most of an input, that is the row's
 * residual, whose sign is its label. The residuals sum to zero, so the same holds where one row differs from a value
 * that all others have. Hence an input is measured from its median, must be non-zero in ten rows, and is clipped until
 * no row has more than a tenth of its sum of squares. */
#include "service/federation/vertical/party_inputs.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "service/federation/vertical/protocol.h"

enum { MOST_LEVELS = 1000, LEAST_ROWS_PER_INPUT = 3 };
/* Of the memory that a job may have, the share for the encoded rows. Training keeps two more copies. */
enum { MEMORY_SHARES = 4 };

/* An input of each training row. */
static void gather_values(const Input *input, const int32_t *places, double *values, int64_t rows) {
    memset(values, 0, (size_t)rows * sizeof *values);
    for (int64_t i = 0; i < input->count; i++)
        if (places[input_row(input, i)] >= 0) values[places[input_row(input, i)]] = input->values[i];
}

static double find_median(const double *values, int64_t rows, double *room) {
    int64_t zeros = 0;
    for (int64_t row = 0; row < rows; row++)
        zeros += values[row] == 0;
    if (2 * zeros >= rows) return 0;
    qsort(memcpy(room, values, (size_t)rows * sizeof *room), (size_t)rows, sizeof *room, compare_doubles);
    return room[rows / 2];
}

/* The largest bound whose square is at most a tenth of the clipped values' sum of squares. There are ten or more. */
static double find_bound(const Input *input, double *room) {
    for (int64_t i = 0; i < input->count; i++)
        room[i] = fabs(input->values[i]);
    qsort(room, (size_t)input->count, sizeof *room, compare_doubles);
    for (int clipped = 0;; clipped++) {
        int64_t kept = input->count - clipped;
        double bound = sqrt(vector_dot(room, room, kept) / (VERTICAL_LEAST_ROWS - clipped));
        if (bound >= room[kept - 1] || clipped == VERTICAL_LEAST_ROWS - 1) return bound;
    }
}

typedef struct {
    PartyInputs *inputs;
    int32_t *places; /* by the dataset's row: its place among the training rows, or −1 */
    double *values, *room;
    Arena *arena;
    Error *error;
} Selection;

/* One that too few rows have is left out. */
static bool add_input(const Selection *selection, const Input *encoded) {
    PartyInputs *inputs = selection->inputs;
    int64_t rows = inputs->training.rows, count = 0;
    gather_values(encoded, selection->places, selection->values, rows);
    double median = find_median(selection->values, rows, selection->room);
    for (int64_t row = 0; row < rows; row++)
        count += selection->values[row] != median;
    if (count < VERTICAL_LEAST_ROWS) return true;
    Input input = {.rows = arena_try_alloc(selection->arena, count, sizeof(int32_t), selection->error),
                   .values = arena_try_alloc(selection->arena, count, sizeof(double), selection->error)};
    if (!input.rows || !input.values) return false;
    for (int32_t row = 0; row < rows; row++) {
        if (selection->values[row] == median) continue;
        input.rows[input.count] = row;
        input.values[input.count++] = selection->values[row] - median;
    }
    double bound = find_bound(&input, selection->room);
    if (!(bound > 1e-100)) return true; /* its square would vanish */
    for (int64_t i = 0; i < count; i++)
        input.values[i] = fmax(-bound, fmin(bound, input.values[i]));
    inputs->medians[inputs->all.count] = median;
    *ARENA_PUSH(selection->arena, inputs->all.items, inputs->all.count) = *encoded;
    *ARENA_PUSH(selection->arena, inputs->training.items, inputs->training.count) = input;
    return true;
}

/* The gradients of a category's levels sum to minus the residuals of the rows that have none of them. If those are few,
 * the rarest level must join them. Returns that, or NULL. */
static const Input *find_spare_level(const Selection *selection, const Input *first, const Input *end) {
    int64_t without = selection->inputs->training.rows, fewest = INT64_MAX;
    const Input *rarest = NULL;
    for (const Input *level = first; level < end && level->is_level; level++) {
        int64_t count = 0;
        for (int64_t i = 0; i < level->count; i++)
            count += selection->places[input_row(level, i)] >= 0;
        without -= count;
        if (count >= fewest) continue;
        fewest = count;
        rarest = level;
    }
    return without > 0 && without < VERTICAL_LEAST_ROWS ? rarest : NULL;
}

static bool select_inputs(const Selection *selection, const Inputs *encoded) {
    if (encoded->count == 0) return true;
    const Input *last = encoded->items + encoded->count;
    for (const Input *first = encoded->items, *end = first; first < last; first = end) {
        while (end < last && end->column == first->column)
            end++;
        const Input *spare = find_spare_level(selection, first, end);
        for (const Input *input = first; input < end; input++)
            if (input != spare && !add_input(selection, input)) return false;
    }
    return true;
}

/* The two levels of a yes or no are one input, as are a column and its copy in other units. */
static bool has_two_inputs(const Inputs *training, double *first) {
    double rows = (double)training->rows, first_sum = 0, first_variance = 0;
    memset(first, 0, (size_t)training->rows * sizeof *first);
    for (const Input *input = training->items; input < training->items + training->count; input++) {
        double sum = 0;
        for (int64_t i = 0; i < input->count; i++)
            sum += input->values[i];
        double variance = vector_dot(input->values, input->values, input->count) - sum * sum / rows;
        if (input == training->items) {
            first_sum = sum;
            first_variance = variance;
            for (int64_t i = 0; i < input->count; i++)
                first[input->rows[i]] = input->values[i];
        }
        double covariance = input_dot(input, first) - sum * first_sum / rows;
        if (fabs(covariance) < 0.9999 * sqrt(variance) * sqrt(first_variance)) return true;
    }
    return false;
}

static bool check_inputs(const Inputs *training, double *room, Error *error) {
    if (training->count < 2 || !has_two_inputs(training, room))
        return error_set(error, ERROR_INVALID, "too_few_inputs",
                         "its columns make fewer than two inputs that %d shared rows have, and the scores of one input "
                         "would give its values away; its share needs more columns",
                         VERTICAL_LEAST_ROWS);
    return training->count * LEAST_ROWS_PER_INPUT <= training->rows ||
           error_set(
               error, ERROR_INVALID, "too_many_inputs",
               "its columns make %lld inputs, whose gradients would give away the residuals of %lld training keys; "
               "it needs %d keys for each input, or a share of fewer columns",
               (long long)training->count, (long long)training->rows, LEAST_ROWS_PER_INPUT);
}

bool party_inputs_open(PartyInputs *inputs, const Dataset *dataset, Names columns, RowSet training,
                       int64_t memory_limit, Arena *arena, Error *error) {
    InputRequest request = {columns,
                            training,
                            VERTICAL_LEAST_ROWS,
                            size_min(MOST_LEVELS, size_max(1, training.count / VERTICAL_LEAST_ROWS)),
                            VERTICAL_MOST_INPUTS,
                            memory_limit ? memory_limit / MEMORY_SHARES : SIZE_HUGE};
    Inputs encoded;
    if (!inputs_encode(&encoded, dataset, request, arena, error)) return false;
    *inputs =
        (PartyInputs){{dataset->rows}, arena_alloc(arena, (size_t)encoded.count, sizeof(double)), {training.count}};
    SCOPED int32_t *places = memory_try_alloc(dataset->rows, sizeof *places, error);
    SCOPED double *room = memory_try_alloc(2 * training.count, sizeof *room, error);
    if (!places || !room) return false;
    memset(places, -1, (size_t)dataset->rows * sizeof *places);
    for (int32_t place = 0; place < training.count; place++)
        places[row_set_at(training, place)] = place;
    return select_inputs(&(Selection){inputs, places, room + training.count, room, arena, error}, &encoded) &&
           check_inputs(&inputs->training, room, error) && inputs_add_intercept(&inputs->training, arena, error);
}

void party_inputs_score(const PartyInputs *inputs, const double *coefficients, double *scores) {
    double origin = vector_dot(inputs->medians, coefficients, inputs->all.count);
    inputs_multiply(&inputs->all, coefficients, scores);
    for (int64_t row = 0; row < inputs->all.rows; row++)
        scores[row] = isfinite(scores[row]) ? fmax(-1e50, fmin(1e50, scores[row] - origin)) : 0;
}

json_t *party_inputs_describe(const PartyInputs *inputs, const double *coefficients) {
    json_t *listed = json_array();
    for (int64_t k = 0; k < inputs->all.count; k++) {
        const Input *input = &inputs->all.items[k];
        json_array_append_new(listed,
                              json_pack("{s:s, s:O?, s:[o], s:b}", "column", input->column, "level", input->name,
                                        "values", json_from_double(coefficients[k] / input->spread), "removed", false));
    }
    return listed;
}
