#include "engine/model/drift.h"

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/prepare/encoders/words.h"
#include "engine/prepare/spread.h"

#include <math.h>

/* A last cell is for missing values. */
enum { VALUE_CELLS = 10, CELLS = VALUE_CELLS + 1, MOST_BOUNDS = VALUE_CELLS - 1, MOST_LEVEL_BYTES = 200 };
enum { MOST_SAMPLED_ROWS = 1000, MOST_PROFILES = 1000, MOST_AVERAGED_ELEMENTS = 256, MOST_NAMES_BYTES = 800 };
enum { MOST_MEANS = 4096, ALL_MEANS = 1 << 18, MOST_SUMMED = 4 << 20 };
/* Fewer rows than this are seldom a fair draw: they are one customer, or one case with a few things varied. */
enum { LEAST_COMPARED_ROWS = 50 };
/* The share of rows that would have to change cells; a normal column gets there by moving 0.8 deviations. */
static const double LEAST_DRIFT = 0.3, FALSE_ALARM_CHANCE = 1e-6;
/* A gross change leaves less than this share of the training rows' cells filled. A normal column gets there by moving
 * 1.9 deviations. A number must also change by the second share of its size, which a year or a timestamp never does. */
static const double MOST_GROSS_OVERLAP = 0.35, LEAST_GROSS_MOVE = 0.25;

typedef struct Profile {
    double low, high; /* NaN if there is no range */
    int bound_count;
    double edges[MOST_BOUNDS];       /* a cell holds the values up to its edge, and the next all that are above; or */
    const char *levels[MOST_BOUNDS]; /* a cell holds one level, and the next all the others */
    double counts[CELLS], rows;      /* with no rows, there is no profile */
    const Encoder *encoder;
    const json_t *means;
} Profile;

static int64_t sampled_row(RowSet rows, int64_t index) {
    return row_set_sample(rows, size_min(rows.count, MOST_SAMPLED_ROWS), index);
}

static double mean_element(const Column *column, int64_t row) {
    int64_t width = shape_count(column->shape), count = size_min(width, MOST_AVERAGED_ELEMENTS);
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t place = count == width ? i : random_below(0, (uint64_t)i, width);
        double value = element_get(column->element, column->elements, row * width + place);
        sum += isfinite(value) ? value / (double)count : 0;
    }
    return sum;
}

/* NaN where it is missing, and for a column that has no measure. */
static double measure(const Column *column, int64_t row) {
    if (column->numbers) return column->numbers[row];
    if (column->elements) return mean_element(column, row);
    return column->type == COLUMN_TEXT && column->codes[row] >= 0 ? (double)strlen(column_text_at(column, row)) : NAN;
}

static int cell_of(const Profile *profile, const Column *column, int64_t row) {
    int cell = 0;
    if (column->type == COLUMN_CATEGORY) {
        const char *level = one_hot_respell(profile->encoder, column_text_at(column, row));
        while (cell < profile->bound_count && !text_equals(profile->levels[cell], level))
            cell++;
        return column->codes[row] < 0 ? VALUE_CELLS : cell;
    }
    double value = measure(column, row);
    for (int i = 0; i < profile->bound_count; i++)
        cell += value > profile->edges[i];
    return isnan(value) ? VALUE_CELLS : cell;
}

static void count_cells(const Profile *profile, const Column *column, RowSet rows, double counts[CELLS]) {
    uint8_t cell_by_code[MOST_SAMPLED_ROWS] = {0}; /* from 1, so that a level is looked up only once */
    for (int64_t i = 0; i < size_min(rows.count, MOST_SAMPLED_ROWS); i++) {
        int64_t row = sampled_row(rows, i), code = column->type == COLUMN_CATEGORY ? column->codes[row] : -1;
        bool has_place = code >= 0 && code < MOST_SAMPLED_ROWS;
        int cell = has_place && cell_by_code[code] ? cell_by_code[code] - 1 : cell_of(profile, column, row);
        if (has_place) cell_by_code[code] = (uint8_t)(cell + 1);
        counts[cell]++;
    }
}

static json_t *choose_edges(Profile *profile, const Column *column, RowSet rows) {
    double values[MOST_SAMPLED_ROWS];
    size_t count = 0;
    for (int64_t i = 0; i < size_min(rows.count, MOST_SAMPLED_ROWS); i++) {
        values[count] = measure(column, sampled_row(rows, i));
        count += isfinite(values[count]) != 0;
    }
    qsort(values, count, sizeof *values, compare_doubles);
    json_t *edges = json_array();
    for (size_t i = 1; count > 0 && i <= MOST_BOUNDS; i++) {
        double edge = values[count * i / VALUE_CELLS];
        if (profile->bound_count > 0 && edge == profile->edges[profile->bound_count - 1]) continue;
        json_array_append_new(edges, json_real(profile->edges[profile->bound_count++] = edge));
    }
    return edges;
}

static json_t *choose_levels(Profile *profile, const Column *column, RowSet rows) {
    int32_t *counts = memory_alloc((size_t)column->texts.count + 1, sizeof *counts);
    for (int64_t i = 0; i < size_min(rows.count, MOST_SAMPLED_ROWS); i++) {
        int64_t row = sampled_row(rows, i);
        if (column->codes[row] >= 0 && strlen(column_text_at(column, row)) <= MOST_LEVEL_BYTES)
            counts[column->codes[row]]++;
    }
    json_t *levels = json_array();
    while (profile->bound_count < MOST_BOUNDS) {
        int64_t commonest = 0;
        for (int64_t code = 1; code < column->texts.count; code++)
            if (counts[code] > counts[commonest]) commonest = code;
        if (counts[commonest] == 0) break;
        counts[commonest] = 0;
        profile->levels[profile->bound_count] =
            one_hot_respell(profile->encoder, text_list_at(&column->texts, commonest));
        json_array_append_new(levels, json_string(profile->levels[profile->bound_count++]));
    }
    free(counts);
    return levels;
}

/* Of each element or, if those are too many, of each place on the last axis. NULL if even those are. */
static json_t *average_tensor(const Column *column, RowSet rows, int64_t most_means) {
    int64_t width = shape_count(column->shape), period = width <= most_means ? width : shape_last(column->shape);
    int64_t count =
        size_min(size_min(rows.count, MOST_SAMPLED_ROWS), size_max(LEAST_COMPARED_ROWS, MOST_SUMMED / width));
    if (period > most_means || count < LEAST_COMPARED_ROWS) return NULL;
    SCOPED double *sums = memory_alloc((size_t)period, sizeof *sums);
    for (int64_t i = 0; i < count; i++) {
        for (int64_t k = 0, first = row_set_sample(rows, count, i) * width; k < width; k += period) {
            for (int64_t place = 0; place < period; place++) {
                double value = element_get(column->element, column->elements, first + k + place);
                sums[place] += isfinite(value) ? value : 0;
            }
        }
    }
    json_t *means = json_array();
    for (int64_t place = 0; place < period; place++)
        json_array_append_new(means, json_from_float((float)(sums[place] * (double)period / (double)(count * width))));
    return means;
}

static json_t *profile_column(const Encoder *encoder, const Column *column, RowSet rows, int64_t most_means) {
    Profile profile = {.encoder = encoder};
    json_t *bounds =
        column->type == COLUMN_CATEGORY ? choose_levels(&profile, column, rows) : choose_edges(&profile, column, rows);
    count_cells(&profile, column, rows, profile.counts);
    json_t *counts = json_array(), *record = json_pack("{s:o, s:o}", "bounds", bounds, "counts", counts);
    for (int cell = 0; cell < CELLS; cell++)
        json_array_append_new(counts, json_integer((json_int_t)profile.counts[cell]));
    if (column_has_words(column)) return record;
    json_object_set_new(record, "low", json_from_double(column->minimum));
    json_object_set_new(record, "high", json_from_double(column->maximum));
    if (column->elements) json_object_set_new(record, "means", average_tensor(column, rows, most_means));
    return record;
}

json_t *drift_make_profiles(const Features *features, const Target *target, const Dataset *dataset, RowSet rows) {
    json_t *profiles = json_object();
    int64_t most_means = size_min(MOST_MEANS, ALL_MEANS / size_min(features->encoder_count, MOST_PROFILES));
    for (int i = 0; i < size_min(features->encoder_count, MOST_PROFILES); i++) {
        const Column *column = dataset_column(dataset, features->encoders[i].column);
        bool is_sparse = column->type == COLUMN_TENSOR && !column->elements;
        if (column->type != COLUMN_DATETIME && !is_sparse && !text_equals(column->name, target->sequence.time))
            json_object_set_new(profiles, column->name,
                                profile_column(&features->encoders[i], column, rows, most_means));
    }
    return profiles;
}

static Profile read_profile(const json_t *record) {
    const json_t *bounds = json_object_get(record, "bounds"), *counts = json_object_get(record, "counts");
    if (json_array_size(bounds) > MOST_BOUNDS || json_array_size(counts) != CELLS) return (Profile){0};
    Profile profile = {json_number_at(record, "low"), json_number_at(record, "high"), (int)json_array_size(bounds)};
    profile.means = json_object_get(record, "means");
    for (size_t i = 0; i < json_array_size(bounds); i++) {
        profile.edges[i] = json_number_value(json_array_get(bounds, i));
        profile.levels[i] = json_string_value(json_array_get(bounds, i));
    }
    for (size_t cell = 0; cell < CELLS; cell++) {
        profile.counts[cell] = json_number_value(json_array_get(counts, cell));
        profile.rows += profile.counts[cell];
    }
    return profile;
}

Profiles drift_read_profiles(const json_t *records, const Features *features, const Target *target, Arena *arena) {
    int64_t count = size_min(features->encoder_count, MOST_PROFILES);
    Profile *profiles = arena_alloc(arena, (size_t)count, sizeof *profiles);
    for (int64_t i = 0; i < count; i++) {
        profiles[i] = read_profile(json_object_get(records, features->encoders[i].column));
        profiles[i].encoder = &features->encoders[i];
    }
    return (Profiles){profiles, target_is_forecast(target),
                      target_reads_windows(target) ? (Names){0} : target->columns};
}

bool drift_has_profile(const Profiles *profiles, int64_t encoder) {
    return encoder >= 0 && encoder < MOST_PROFILES && profiles->by_encoder[encoder].rows > 0;
}

/* The cell in which a share of the rows ends. The share becomes that of the cell's own rows. */
static int cell_at(const Profile *profile, double *share) {
    double rows = *share * profile->rows;
    int cell = 0;
    for (; cell < VALUE_CELLS && rows >= profile->counts[cell]; cell++)
        rows -= profile->counts[cell];
    *share = rows / profile->counts[cell];
    return cell > profile->bound_count ? VALUE_CELLS : cell;
}

static bool has_whole_values(const Profile *profile) {
    bool is_whole = profile->low == trunc(profile->low) && profile->high == trunc(profile->high);
    for (int i = 0; i < profile->bound_count; i++)
        is_whole &= profile->edges[i] == trunc(profile->edges[i]);
    return is_whole;
}

/* The first and the last cell may reach to a far outlier. Their rows are taken to thin out by half in each width of
 * the cell next to them. */
double drift_quantile(const Profiles *profiles, int64_t encoder, double share) {
    const Profile *profile = &profiles->by_encoder[encoder];
    const double *edges = profile->edges;
    int cell = cell_at(profile, &share), last = profile->bound_count - 1;
    if (cell == VALUE_CELLS || last < 0) return NAN;
    double value, last_width = last > 0 ? edges[last] - edges[last - 1] : (profile->high - edges[0]) / VALUE_CELLS;
    if (cell == 0)
        value = last > 0 ? edges[0] + (edges[1] - edges[0]) * log2(share) : edges[0];
    else if (cell <= last)
        value = edges[cell - 1] + (edges[cell] - edges[cell - 1]) * share;
    else
        value = edges[last] - last_width * log2(1 - share);
    return fmax(profile->low, fmin(profile->high, has_whole_values(profile) ? ceil(value) : value));
}

const char *drift_level_at(const Profiles *profiles, int64_t encoder, double share) {
    const Profile *profile = &profiles->by_encoder[encoder];
    const NameMap *levels = &profile->encoder->vocabulary;
    int cell = cell_at(profile, &share);
    if (cell < profile->bound_count) return profile->levels[cell];
    if (cell == VALUE_CELLS || !profile->encoder->encoding->has_levels || levels->count == 0) return NULL;
    return key_at(*levels, size_min((int64_t)(share * (double)levels->count), levels->count - 1));
}

const json_t *drift_tensor_means(const Profiles *profiles, int64_t encoder) {
    return profiles->by_encoder[encoder].means;
}

int drift_samples(const Profiles *profiles, int64_t encoder, double samples[DRIFT_MOST_SAMPLES]) {
    if (!drift_has_profile(profiles, encoder) || isnan(profiles->by_encoder[encoder].low)) return 0;
    const Profile *profile = &profiles->by_encoder[encoder];
    samples[0] = profile->low;
    samples[1] = profile->high;
    memcpy(samples + 2, profile->edges, sizeof profile->edges);
    return 2 + profile->bound_count;
}

/* Most rows are outside the range of training by half of its width: that is no chance even in one row, unless training
 * had too few to show its range. */
static bool is_out_of_range(const Profile *profile, const Column *column, RowSet rows) {
    double reach = (profile->high - profile->low) / 2, low = profile->low - reach, high = profile->high + reach;
    if (profile->rows < LEAST_COMPARED_ROWS || !(column->minimum < low || column->maximum > high)) return false;
    int64_t count = size_min(rows.count, MOST_SAMPLED_ROWS), outside = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = measure(column, sampled_row(rows, i));
        outside += value < low || value > high;
    }
    return 2 * outside > count;
}

/* By the total variation distance. Chance exceeds d no more often than 2^cells·exp(−2d²/(1/m + 1/n)). */
static bool has_other_shares(const Profile *profile, const Column *column, RowSet rows) {
    if (rows.count < LEAST_COMPARED_ROWS) return false;
    double counts[CELLS] = {0}, count = (double)size_min(rows.count, MOST_SAMPLED_ROWS), distance = 0;
    count_cells(profile, column, rows, counts);
    for (int cell = 0; cell < CELLS; cell++)
        distance += fabs(counts[cell] / count - profile->counts[cell] / profile->rows) / 2;
    double surprise = (profile->bound_count + 2) * M_LN2 - log(FALSE_ALARM_CHANCE);
    return distance > fmax(LEAST_DRIFT, sqrt(surprise * (1 / count + 1 / profile->rows) / 2));
}

/* A forecast's rows are a short stretch of time, and no draw from all of it, so only their range counts. */
void drift_report(const Profiles *profiles, const Feed *feed, int64_t rows, json_t *warnings) {
    Buffer names = {.limit = MOST_NAMES_BYTES};
    RowSet all = {.count = rows};
    int drifted = 0;
    for (int i = 0; i < size_min(feed->features->encoder_count, MOST_PROFILES); i++) {
        const Profile *profile = &profiles->by_encoder[i];
        const Column *column = feed->bindings[i].column;
        if (!column || profile->rows <= 0 || (column->type == COLUMN_TENSOR && !column->elements)) continue;
        if (names_have(profiles->self_scaled, profile->encoder->column)) continue;
        if (!is_out_of_range(profile, column, all) &&
            (profiles->is_forecast || !has_other_shares(profile, column, all)))
            continue;
        buffer_format(&names, "%s\"%.100s\"", drifted++ ? ", " : "", column->name);
    }
    if (drifted)
        warning_add(warnings, "drift",
                    "%d column(s) have drifted far from training, so the predictions may be off: %s%s", drifted,
                    buffer_text(&names), names.overflowed ? " and more" : "");
    buffer_free(&names);
}

/* The share of training's values that the table still has. One that has grown may have them among many others. */
static double measure_overlap(const Profile *profile, const double counts[CELLS], double present, double growth) {
    double overlap = 0, were_present = profile->rows - profile->counts[VALUE_CELLS];
    for (int cell = 0; cell < VALUE_CELLS; cell++)
        overlap += fmin(profile->counts[cell] / were_present, fmax(1, growth) * counts[cell] / present);
    return overlap;
}

/* By the first and the last decile. */
static bool has_other_size(const Profile *profile, const Column *column, RowSet rows) {
    Profile now = {0};
    json_decref(choose_edges(&now, column, rows));
    if (!now.bound_count || !profile->bound_count) return false;
    double low = profile->edges[0], high = profile->edges[profile->bound_count - 1];
    double move = fmax(fabs(now.edges[0] - low), fabs(now.edges[now.bound_count - 1] - high));
    return move > LEAST_GROSS_MOVE * fmax(fabs(low), fabs(high));
}

static bool has_one_value(const Column *column) {
    return column->codes ? column->texts.count == 1 : column->minimum == column->maximum;
}

GrossChange drift_find_gross(const Profiles *profiles, int encoder, const Column *column, int64_t rows, double growth) {
    if (column->type != COLUMN_TENSOR && column->missing == rows) return GROSS_EMPTIED;
    if (encoder >= MOST_PROFILES || (column->type == COLUMN_TENSOR && !column->elements)) return GROSS_NONE;
    const Profile *profile = &profiles->by_encoder[encoder];
    RowSet all = {.count = rows};
    double counts[CELLS] = {0}, count = (double)size_min(rows, MOST_SAMPLED_ROWS);
    double were_present = profile->rows - profile->counts[VALUE_CELLS], expected = count * were_present / profile->rows;
    if (were_present < LEAST_COMPARED_ROWS || expected < LEAST_COMPARED_ROWS) return GROSS_NONE;
    count_cells(profile, column, all, counts);
    double present = count - counts[VALUE_CELLS];
    if (2 * present < expected) return GROSS_EMPTIED;
    bool has_varied = column->type == COLUMN_CATEGORY ? profile->bound_count > 1 : profile->low < profile->high;
    if (has_varied && has_one_value(column)) return GROSS_CONSTANT;
    bool has_moved = measure_overlap(profile, counts, present, growth) < MOST_GROSS_OVERLAP &&
                     (column->type == COLUMN_CATEGORY || has_other_size(profile, column, all));
    return has_moved ? GROSS_MOVED : GROSS_NONE;
}
