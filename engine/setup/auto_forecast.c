/* The auto model for a forecast. */
#include "engine/base/memory.h"
#include "engine/features/spread.h"
#include "engine/setup/candidates.h"
#include "engine/setup/defaults.h"
#include "engine/setup/layer_list.h"

/* A shorter window has no deviation to speak of. */
enum { LEAST_RELATIVE_WINDOW = 4, MOST_RELATIVE_TARGETS = 256, FEW_WINDOWS = 5000, MOST_TRIED_WINDOWS = 5000 };
/* A group is small if it varies by less than this share of what all do together; a few such do not count. */
static const double SMALL_DEVIATION = 0.25, MOST_SMALL_GROUPS = 0.1;

static bool suits(const Setup *setup) {
    return target_is_forecast(&setup->target);
}

/* The way back from a window's own units takes targets that are encoded as they are predicted. */
static bool can_be_relative(const Setup *setup) {
    const Target *target = &setup->target;
    const json_t *given = setup_encodings(setup);
    for (size_t i = 0; i < json_array_size(target->columns); i++) {
        const json_t *settings = json_object_get(given, json_string_value(json_array_get(target->columns, i)));
        if (settings && !text_equals(json_text_at(settings, "encoding"), NUMBER_ENCODING.variant.name)) return false;
    }
    return target->task == TASK_REGRESSION && target->sequence.window >= LEAST_RELATIVE_WINDOW &&
           json_array_size(target->columns) <= MOST_RELATIVE_TARGETS;
}

static const double *first_targets(const Setup *setup) {
    return dataset_column(setup->table.dataset, json_string_value(json_array_get(setup->target.columns, 0)))->numbers;
}

static double deviation_of(const double *values, int64_t count) {
    double mean = 0, squares = 0;
    for (int64_t i = 0; i < count; i++)
        mean += values[i] / (double)count;
    for (int64_t i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    return sqrt(squares / (double)count);
}

/* The loss hardly sees a small series, so it could not tell if a model of one scale for all had given up on those. */
static bool are_of_one_size(const Setup *setup) {
    const Series *series = setup->table.series;
    const double *values = first_targets(setup);
    double least = SMALL_DEVIATION * deviation_of(values, series->ordered.rows), small = 0;
    for (const int64_t *start = series->starts; start < series->starts + series->group_count; start++)
        small += deviation_of(values + start[0], start[1] - start[0]) < least;
    return small <= MOST_SMALL_GROUPS * (double)series->group_count;
}

/* Sales and prices wander off, and only their shape recurs. Rain and traffic keep to a range, in which the level
 * matters and a flat window need not stay so. */
static void choose_candidates(Setup *setup) {
    CandidateId usual = can_be_relative(setup) ? CANDIDATE_RELATIVE : CANDIDATE_ABSOLUTE;
    if (candidates_take_listed(setup, usual, CANDIDATE_ABSOLUTE)) return;
    candidates_add(setup, usual);
    if (usual == CANDIDATE_RELATIVE && setup_may_train_many(setup) && setup->validation_rows.count > 0 &&
        setup_scales(setup) && are_of_one_size(setup))
        candidates_add(setup, CANDIDATE_ABSOLUTE);
}

/* Only a date's cycles, as its trend would always be beyond the range of training. One with none is no feature. */
static void choose_calendar(Setup *setup) {
    const Column *times = setup->table.series->times;
    json_t *features = setup_section(setup, "features");
    size_t place = 0;
    while (place < json_array_size(features) &&
           !text_equals(json_string_value(json_array_get(features, place)), times->name))
        place++;
    if (times->type != COLUMN_DATETIME || place == json_array_size(features)) return;
    json_auto_t *settings = json_pack("{s:s, s:b, s:b}", "encoding", "date", "trend", false, "parts", false);
    DATE_ENCODING.fit(&(Fitting){times, setup->training_rows}, settings);
    if (json_array_size(json_object_get(settings, "cycles")) > 0)
        setup_choose_encoding(setup, times, json_incref(settings));
    else if (!json_object_get(setup_encodings(setup), times->name))
        json_array_remove(features, place);
}

/* Where the model starts from: whichever is the better forecast by itself. A price is near its last value, and the
 * sales of a day are nearer to the mean. */
static const char *choose_origin(const Setup *setup) {
    const Windowing *sequence = &setup->target.sequence;
    const double *values = first_targets(setup);
    RowSet rows = setup->training_rows;
    int64_t count = size_min(rows.count, MOST_TRIED_WINDOWS);
    double from_mean = 0, from_last = 0;
    for (int64_t i = 0; i < count; i++) {
        const double *last = values + row_set_sample(rows, count, i);
        double mean = 0;
        for (int64_t lag = 0; lag < sequence->window; lag++)
            mean += last[-lag] / (double)sequence->window;
        for (int64_t step = 1; step <= sequence->horizon; step++) {
            from_mean += (last[step] - mean) * (last[step] - mean);
            from_last += (last[step] - *last) * (last[step] - *last);
        }
    }
    return from_last < from_mean ? "last" : "mean";
}

static json_t *other_features(const Setup *setup) {
    json_t *others = json_array(), *name;
    size_t index;
    json_array_foreach (setup_section(setup, "features"), index, name)
        if (!json_lists_text(setup->target.columns, json_string_value(name))) json_array_append(others, name);
    return others;
}

/* An LSTM reads all the columns. Beside it the output reads the targets' window itself, since "as a week ago" is one
 * weight there and hard work for an LSTM. */
static void choose_model(Setup *setup) {
    choose_candidates(setup);
    bool is_relative = candidates_first(setup) == CANDIDATE_RELATIVE;
    choose_calendar(setup);
    json_auto_t *others = other_features(setup);
    json_t *layers = json_array();
    layers_add(layers, "input", "{s:s, s:o}", "name", "history", "columns", json_deep_copy(setup->target.columns));
    if (is_relative) layers_add(layers, "window_normalization", "{s:s}", "name", "shape");
    const char *targets = is_relative ? "shape" : "history";
    if (json_array_size(others)) {
        layers_add(layers, "input", "{s:s, s:O}", "name", "other_columns", "columns", others);
        layers_add(layers, "concatenate", "{s:[s, s]}", "inputs", targets, "other_columns");
    }
    layers_add(layers, "lstm", "{s:s, s:i}", "name", "memory", "units",
               setup->training_rows.count < FEW_WINDOWS ? 32 : 64);
    layers_add(layers, "flatten", "{s:s, s:[s]}", "name", "lags", "inputs", targets);
    layers_add(layers, "concatenate", "{s:[s, s]}", "inputs", "lags", "memory");
    layers_add_output(layers, setup);
    if (is_relative)
        layers_add(layers, "window_denormalization", "{s:[O, s], s:s}", "inputs", layers_name_last(layers, "head"),
                   "history", "origin", choose_origin(setup));
    layers_choose(layers, setup);
}

static void adapt_regimen(Setup *setup, Regimen *regimen) {
    (void)setup;
    regimen->largest_batch = 128;
    regimen->optimizer = "{\"type\": \"adamw\", \"learning_rate\": 0.005, \"beta_2\": 0.99}";
}

const DataKind FORECAST_KIND = {suits, choose_model, adapt_regimen};
