#include "engine/families/forecast/lags.h"

#include <time.h>

enum { SEASONS_BACK = 6, LISTED_LAGS = 3, EASTER_DAYS = 10, LEAST_RECENT_STEPS = 16 };
enum { LEVEL_INPUTS = 13, SEASON_INPUTS = 12, DATE_INPUTS = 6 };

typedef struct {
    Past past;
    const Target *target;
    int64_t step, season; /* the step that is forecast; the shortest season */
    double center, base, scale;
    float *inputs;
    int64_t stride;
} Writer;

static int64_t count_seasons(const Target *target) {
    return size_max(1, target->sequence.seasons.count);
}

int32_t lags_count(const Design *design) {
    return (int32_t)(LEVEL_INPUTS + SEASON_INPUTS * count_seasons(design->target) + DATE_INPUTS +
                     2 * (inputs_count(design, KNOWN_GROUP) + inputs_count(design, PAST_GROUP)));
}

static void put(Writer *writer, double input) {
    *writer->inputs = isfinite((float)input) ? (float)input : NAN;
    writer->inputs += writer->stride;
}

static void put_change(Writer *writer, double change) {
    put(writer, change / writer->scale);
}

static void put_level(Writer *writer, double level) {
    put_change(writer, level - writer->center);
}

static void put_forecast(Writer *writer, double forecast) {
    put_change(writer, forecast - writer->base);
}

static double value_at(Past past, int64_t step) {
    return step >= past.first && step < past.end ? past.history->values[step] : NAN;
}

/* Of so many steps before `end`. */
static double mean_before(Past past, int64_t end, int64_t count) {
    return end - count >= past.first && end <= past.end ? history_mean(past.history, end - count, end) : NAN;
}

static int64_t first_of_latest(Past past, int64_t count) {
    return size_max(past.first, past.end - count);
}

/* Of as many of the latest steps as there are. */
static double latest_mean(Past past, int64_t count) {
    return history_mean(past.history, first_of_latest(past, count), past.end);
}

/* These two pass over NaNs. */
static double mean_of(const double *numbers, int count) {
    double sum = 0, kept = 0;
    for (int i = 0; i < count; i++) {
        sum += isnan(numbers[i]) ? 0 : numbers[i];
        kept += !isnan(numbers[i]);
    }
    return sum / kept;
}

static double median_of(const double *numbers, int count) {
    double sorted[SEASONS_BACK];
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (isnan(numbers[i])) continue;
        int place = kept++;
        for (; place > 0 && sorted[place - 1] > numbers[i]; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = numbers[i];
    }
    return kept ? (sorted[(kept - 1) / 2] + sorted[kept / 2]) / 2 : NAN;
}

static int64_t quarter_of(int64_t season) {
    return size_max(2, season / 4);
}

int64_t lags_first_recent(Past past) {
    return first_of_latest(past, size_max(LEAST_RECENT_STEPS, past.history->panel->design->target->sequence.window));
}

/* A number that creeps along with time would tell the trees the date, which they would then learn by heart. So a series
 * is told from the others only by its rough size, and has a trend only if its steps are months or it has no season. */
static void put_levels(Writer *writer) {
    Past past = writer->past;
    const History *history = past.history;
    int64_t season = writer->season, span = past.end - past.first, part = size_min(season, span / 2);
    put(writer, (double)(writer->step + 1 - past.end));
    put(writer, (double)history->column);
    put(writer, round(log2(history_magnitude(history, past.first, past.end))));
    put_level(writer, writer->base);
    for (int lag = 1; lag <= LISTED_LAGS; lag++)
        put_level(writer, mean_before(past, past.end + 1 - lag, 1));
    put_level(writer, latest_mean(past, quarter_of(season)));
    put_level(writer, latest_mean(past, size_max(4, 2 * season)));
    put_level(writer, latest_mean(past, writer->target->sequence.window));
    put_change(writer, history_scale(history, first_of_latest(past, size_max(4, season)), past.end));
    bool has_trend = part > 0 && (writer->target->calendar.unit == STEP_MONTHS || season == 1);
    put_change(writer, has_trend ? (latest_mean(past, part) - mean_before(past, past.first + part, part)) /
                                       (double)(span - part)
                                 : NAN);
    put_change(writer, has_trend ? writer->center : NAN);
}

/* What the same step was in earlier seasons, and how the origin compares with the same place in those. A year of days
 * goes by whole weeks, and its last input tells how the same date stood out a year ago. */
static void put_season(Writer *writer, int64_t length) {
    Past past = writer->past;
    int64_t season = writer->season, period = size_max(1, llround((double)length / (double)season)) * season;
    int64_t back = size_round_up(writer->step + 1 - past.end, period);
    double values[SEASONS_BACK], from_center[SEASONS_BACK], from_last[SEASONS_BACK], earlier[3][SEASONS_BACK];
    const int64_t spans[] = {1, quarter_of(season), season};
    for (int i = 0; i < SEASONS_BACK; i++) {
        int64_t shift = back + i * period;
        values[i] = value_at(past, writer->step - shift);
        from_center[i] = values[i] - mean_before(past, past.end - shift, season);
        from_last[i] = values[i] - mean_before(past, past.end - shift, 1);
        for (int k = 0; k < 3; k++)
            earlier[k][i] = mean_before(past, past.end - (i + 1) * period, spans[k]);
    }
    for (int i = 0; i < LISTED_LAGS; i++)
        put_forecast(writer, values[i]);
    put_forecast(writer, median_of(values, LISTED_LAGS));
    put_forecast(writer, median_of(values, SEASONS_BACK));
    put_forecast(writer, writer->center + mean_of(from_center, SEASONS_BACK));
    put_forecast(writer, writer->center + median_of(from_center, SEASONS_BACK));
    put_forecast(writer, latest_mean(past, 1) + median_of(from_last, SEASONS_BACK));
    for (int k = 0; k < 3; k++)
        put_change(writer, latest_mean(past, spans[k]) - mean_of(earlier[k], SEASONS_BACK));
    int64_t date = writer->step - size_round_up(writer->step + 1 - past.end, length);
    const double around[] = {value_at(past, date - 2 * season), value_at(past, date - season),
                             value_at(past, date + season), value_at(past, date + 2 * season)};
    put_change(writer, value_at(past, date) - median_of(around, COUNT_OF(around)));
}

/* In the Gregorian calendar, as a day of the year from 0 (Gauss's rule, in Lichtenberg's form). */
static int easter_day(int year) {
    int century = year / 100, solar = (3 * century + 3) / 4, cycle = year % 19;
    int moon = (19 * cycle + 15 + solar - (8 * century + 13) / 25) % 30;
    int full_moon = 21 + moon - (moon + cycle / 11) / 29, first_sunday = 7 - (year + year / 4 + 2 - solar) % 7;
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return 58 + is_leap + full_moon + 7 - (full_moon - first_sunday) % 7;
}

/* Only what the steps are short enough to tell. Without dates, the place in the season stands in for the hour. */
static void put_date(Writer *writer) {
    const History *history = writer->past.history;
    const Calendar *calendar = &writer->target->calendar;
    double time = series_local_time(history->panel->series, history->first_row + writer->step);
    bool has_dates = history->panel->series->times->type == COLUMN_DATETIME;
    double days = has_dates ? writer->target->time_step / DAY_SECONDS : INFINITY;
    /* Training on less than a year would learn its dates by heart. A request, which ends at the origin, may be short.
     */
    bool has_year = days > 2 || (double)history->count * days >= YEAR_DAYS || writer->past.end == history->count;
    struct tm date = {0};
    if (has_dates) gmtime_r(&(time_t){(time_t)fmax(-1e12, fmin(time, 1e12))}, &date);
    if (calendar->unit == STEP_NUMBER)
        put(writer, (double)((calendar_step_at(calendar, time) % writer->season + writer->season) % writer->season));
    else
        put(writer, days < 1 ? date.tm_hour + date.tm_min / 60.0 : NAN);
    put(writer, days < WEEK_DAYS - 1 ? calendar_weekday(time) : NAN);
    put(writer, days < WEEK_DAYS * 3 && days > 0.5 ? date.tm_mday : NAN);
    put(writer, days < YEAR_DAYS / 2 && has_year ? date.tm_mon : NAN);
    put(writer, days < WEEK_DAYS * 3 && has_year ? date.tm_yday : NAN);
    int from_easter = days < WEEK_DAYS * 3 && has_year ? date.tm_yday - easter_day(date.tm_year + 1900) : EASTER_DAYS;
    put(writer, abs(from_easter) < EASTER_DAYS ? from_easter : NAN);
}

/* A known input at the step, and by how much that differs from a season before. Any other at the origin, likewise. */
static void put_group(Writer *writer, int group, int64_t step, int64_t earlier) {
    const History *history = writer->past.history;
    double inputs[MOST_GROUP_INPUTS], earlier_inputs[MOST_GROUP_INPUTS] = {0};
    int64_t count = inputs_read(history->panel, group, history->first_row + step, inputs);
    inputs_read(history->panel, group, history->first_row + size_max(earlier, writer->past.first), earlier_inputs);
    const FeatureGroup *features = &history->panel->design->features.groups[group];
    bool is_lone_target = group == PAST_GROUP && writer->target->columns.count == 1 && features->encoder_count > 0 &&
                          text_equals(features->encoders[0]->column, *writer->target->columns.items);
    for (int64_t i = 0; i < count; i++) {
        bool is_read = i > 0 || !is_lone_target;
        put(writer, is_read ? inputs[i] : NAN);
        put(writer, is_read && earlier >= writer->past.first ? inputs[i] - earlier_inputs[i] : NAN);
    }
}

/* Trees that learn the season itself need the series' size. What is left after smoothing goes by its changes. */
static double choose_scale(Past past, bool corrects_smoothing) {
    static const double RECENT_SHARE = 0.05, CHANGE_SHARE = 0.1; /* for a last season that is near 0 */
    const History *history = past.history;
    double change = history_scale(history, lags_first_recent(past), past.end);
    if (corrects_smoothing) return change;
    return history_magnitude(history, first_of_latest(past, target_season(history->panel->design->target)), past.end) +
           RECENT_SHARE * history_magnitude(history, lags_first_recent(past), past.end) + CHANGE_SHARE * change;
}

Frame lags_write(Past past, int64_t ahead, double smoothed, float *inputs, int64_t stride) {
    const Design *design = past.history->panel->design;
    const Target *target = design->target;
    bool corrects = lags_correct_smoothing((const SeriesTreesSpec *)design->model);
    int64_t season = target_season(target);
    double center = latest_mean(past, season);
    Writer writer = {past,
                     target,
                     past.end - 1 + ahead,
                     season,
                     center,
                     corrects ? smoothed : center,
                     choose_scale(past, corrects),
                     inputs,
                     stride};
    put_levels(&writer);
    for (int64_t i = 0; i < count_seasons(target); i++)
        put_season(&writer, target->sequence.seasons.count ? target->sequence.seasons.items[i] : 1);
    put_date(&writer);
    put_group(&writer, KNOWN_GROUP, writer.step, writer.step - size_round_up(ahead, season));
    put_group(&writer, PAST_GROUP, past.end - 1, past.end - 1 - season);
    return (Frame){writer.base, writer.scale};
}
