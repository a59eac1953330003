#include "engine/prepare/encoders/calendar.h"

#include "engine/base/memory.h"
#include "engine/data/cells/date.h"
#include "engine/prepare/encoders/raw.h"

#include <math.h>

static const char *const CYCLE_NAMES[] = {"year", "month", "week", "day", NULL};

const CycleTraits CYCLE_TRAITS[CYCLE_COUNT] = {
    [CYCLE_YEAR] = {365.25, 12, "month", "day of the year", 365},
    [CYCLE_MONTH] = {31, 31, "day", NULL, 56},
    [CYCLE_WEEK] = {7, 7, "weekday", NULL, 13},
    [CYCLE_DAY] = {SECONDS_PER_DAY, 24, "hour", "time of day", 1.5},
};

static const Field CYCLE_FIELDS[] = {
    {LIST(EncodingSpec, cycles), NULL, "By default those that the training rows go through.", BETWEEN(0, CYCLE_COUNT),
     .fields = TABLE({ITEM(unsigned), .choices = CYCLE_NAMES})},
    {0},
};

static const Field FIELDS[] = {
    {FIELD(EncodingSpec, trend), "true", "The time itself, as the robust encoding gives a number."},
    INCLUDE(ROBUST_FIELDS),
    INCLUDE(CYCLE_FIELDS),
    {FIELD(EncodingSpec, parts), "true", "Each cycle also gives its month, day, weekday or hour, as a category."},
    {0},
};

/* By cycle, from 0: how far into its period a time is, and in which of its parts. */
typedef struct {
    int64_t phases[CYCLE_COUNT], parts[CYCLE_COUNT];
} Moment;

/* Not by gmtime, since onnx/numbers.c must do the same sums. Years from March on have 153 days in any five months. */
static Moment moment_of(double seconds) {
    int64_t whole = (int64_t)floor(fmax(0, fmin(0x1p52, seconds + (double)DAYS_BEFORE_1970 * SECONDS_PER_DAY)));
    int64_t days = whole / SECONDS_PER_DAY, second = whole % SECONDS_PER_DAY, of_era = days % DAYS_IN_400_YEARS;
    int64_t year = (of_era - of_era / 1460 + of_era / 36524 - of_era / (DAYS_IN_400_YEARS - 1)) / 365;
    int64_t of_year = of_era - (365 * year + year / 4 - year / 100), month = (5 * of_year + 2) / 153;
    int64_t day = of_year - (153 * month + 2) / 5, weekday = (days + FIRST_WEEKDAY) % 7;
    return (Moment){{of_year, day, weekday, second}, {(month + 2) % 12, day, weekday, second / 3600}};
}

/* The column's schema decides whether it has local times, so a model that was trained in UTC never sees any. */
static const double *times_of(const Column *column) {
    return column->local_times ? column->local_times : column->numbers;
}

static double time_at(const Binding *binding, int64_t row) {
    return binding->column ? times_of(binding->column)[row] : NAN;
}

static bool suits(const Column *column) {
    return column->type == COLUMN_DATETIME;
}

/* Chooses the cycles. The first of each month falls on any weekday, which says nothing of weeks. */
static void settle(EncodingSpec *settings, ColumnRows training, bool scales, Arena *arena) {
    (void)scales;
    if (settings->cycles.items) return;
    double first = NAN, last = NAN;
    uint32_t parts_seen[CYCLE_COUNT] = {0};
    for (int64_t i = 0; i < training.rows.count; i++) {
        double seconds = times_of(training.column)[row_set_at(training.rows, i)];
        if (isnan(seconds)) continue;
        first = fmin(first, seconds);
        last = fmax(last, seconds);
        Moment moment = moment_of(seconds);
        for (int cycle = 0; cycle < CYCLE_COUNT; cycle++)
            parts_seen[cycle] |= 1u << moment.parts[cycle];
    }
    bool is_monthly = __builtin_popcount(parts_seen[CYCLE_MONTH]) <= 4; /* as the last of each month is */
    settings->cycles.items = arena_alloc(arena, CYCLE_COUNT, sizeof *settings->cycles.items);
    for (int cycle = 0; cycle < CYCLE_COUNT; cycle++) {
        bool varies = __builtin_popcount(parts_seen[cycle]) > 1;
        if (varies && last - first >= CYCLE_TRAITS[cycle].least_span * SECONDS_PER_DAY &&
            !(is_monthly && (cycle == CYCLE_MONTH || cycle == CYCLE_WEEK)))
            settings->cycles.items[settings->cycles.count++] = (unsigned)cycle;
    }
}

static void *summarise(Fitting fitting, ColumnRows training) {
    Column local = *training.column;
    local.numbers = times_of(&local);
    return fitting.settings->trend ? robust_summarise(fitting, (ColumnRows){&local, training.rows}) : NULL;
}

static void finish(Fitting fitting, void *summary, json_t *record) {
    if (summary) robust_finish(fitting, summary, record);
}

static bool lists_cycle(const EncodingSpec *settings, unsigned cycle) {
    for (int64_t i = 0; i < settings->cycles.count; i++)
        if (settings->cycles.items[i] == cycle) return true;
    return false;
}

static void list_cycles(Calendar *calendar, const EncodingSpec *settings) {
    for (int cycle = 0; cycle < CYCLE_COUNT; cycle++)
        if (lists_cycle(settings, cycle)) calendar->cycles[calendar->cycle_count++] = (Cycle)cycle;
}

static bool open_record(Encoder *encoder, Arena *arena) {
    Calendar *calendar = arena_alloc(arena, 1, sizeof *calendar);
    *calendar = (Calendar){encoder->settings->trend, encoder->settings->parts};
    if (calendar->has_trend && !robust_open(&calendar->trend, encoder, arena)) return false;
    encoder->state = calendar;
    encoder->sparse_width = calendar->trend.sparse_width;
    list_cycles(calendar, encoder->settings);
    for (int i = 0; calendar->has_parts && i < calendar->cycle_count; i++)
        encoder->sparse_width += CYCLE_TRAITS[calendar->cycles[i]].parts;
    int64_t width = calendar->trend.dense_width + 2 * (int64_t)calendar->cycle_count;
    if (width > 0) encoder->shape = SHAPE(width);
    return true;
}

static void write_dense(const Binding *binding, int64_t first, int64_t count, double *inputs) {
    const Calendar *calendar = binding->encoder->state;
    for (int64_t row = first; row < first + count; row++, inputs += binding->encoder->dense_width) {
        double seconds = time_at(binding, row), *wave = inputs + calendar->trend.dense_width;
        if (calendar->has_trend) robust_write_dense(&calendar->trend, seconds, inputs);
        if (isnan(seconds)) continue;
        Moment moment = moment_of(seconds);
        for (const Cycle *cycle = calendar->cycles; cycle < calendar->cycles + calendar->cycle_count; cycle++) {
            double angle = 2 * M_PI * (double)moment.phases[*cycle] / CYCLE_TRAITS[*cycle].period;
            *wave++ = sin(angle);
            *wave++ = cos(angle);
        }
    }
}

static void write_sparse(const Binding *binding, int64_t row, SparseWriter *writer) {
    const Calendar *calendar = binding->encoder->state;
    double seconds = time_at(binding, row);
    robust_write_sparse(&calendar->trend, seconds, writer);
    if (isnan(seconds) || !calendar->has_parts) return;
    Moment moment = moment_of(seconds);
    int64_t first = calendar->trend.sparse_width;
    for (const Cycle *cycle = calendar->cycles; cycle < calendar->cycles + calendar->cycle_count; cycle++) {
        sparse_write(writer, first + moment.parts[*cycle], 1);
        first += CYCLE_TRAITS[*cycle].parts;
    }
}

/* Months, days and weekdays count from 1, which is January and Monday. */
static json_t *name_part(const Calendar *calendar, int64_t index) {
    const Cycle *cycle = calendar->cycles;
    for (; index >= CYCLE_TRAITS[*cycle].parts; cycle++)
        index -= CYCLE_TRAITS[*cycle].parts;
    return json_sprintf("%s %d", CYCLE_TRAITS[*cycle].part_name, (int)index + (*cycle != CYCLE_DAY));
}

static json_t *name_input(const Encoder *encoder, int64_t index) {
    const Calendar *calendar = encoder->state;
    int64_t wave = index - calendar->trend.dense_width, sparse = index - encoder->dense_width;
    if (wave < 0) return robust_name_dense(&calendar->trend, index);
    if (sparse < 0) return json_sprintf("%s %s", CYCLE_NAMES[calendar->cycles[wave / 2]], wave % 2 ? "cosine" : "sine");
    return sparse < calendar->trend.sparse_width ? robust_name_sparse(&calendar->trend, sparse)
                                                 : name_part(calendar, sparse - calendar->trend.sparse_width);
}

const Encoding DATE_ENCODING = {
    {"date", FIELDS, "A date as its trend, and its place in the year, the month, the week and the day."},
    .suits = suits,
    .settle = settle,
    .summarise = summarise,
    .finish = finish,
    .open = open_record,
    .write_dense = write_dense,
    .write_sparse = write_sparse,
    .name_input = name_input,
};

static void *summarise_time(Fitting fitting, ColumnRows training) {
    Column local = *training.column;
    local.numbers = times_of(&local);
    return raw_summarise(fitting, (ColumnRows){&local, training.rows});
}

static bool open_parts(Encoder *encoder, Arena *arena) {
    Calendar *calendar = ARENA_NEW(arena, Calendar);
    list_cycles(calendar, encoder->settings);
    encoder->state = calendar;
    if (!raw_open(encoder, arena)) return false;
    for (int i = 0; i < calendar->cycle_count; i++)
        encoder->shape.sizes[0] += CYCLE_TRAITS[calendar->cycles[i]].phase_name ? 2 : 1;
    return true;
}

static void write_parts(const Binding *binding, int64_t first, int64_t count, double *inputs) {
    const Encoder *encoder = binding->encoder;
    const Calendar *calendar = encoder->state;
    for (int64_t row = first; row < first + count; row++) {
        double seconds = time_at(binding, row);
        bool is_missing = isnan(seconds);
        Moment moment = moment_of(is_missing ? 0 : seconds);
        *inputs++ = (seconds - encoder->center) / encoder->spread;
        for (const Cycle *cycle = calendar->cycles; cycle < calendar->cycles + calendar->cycle_count; cycle++) {
            *inputs++ = is_missing ? NAN : (double)moment.parts[*cycle];
            if (CYCLE_TRAITS[*cycle].phase_name) *inputs++ = is_missing ? NAN : (double)moment.phases[*cycle];
        }
    }
}

/* The time itself has no name. */
static json_t *name_plain_part(const Encoder *encoder, int64_t index) {
    const Calendar *calendar = encoder->state;
    for (const Cycle *cycle = calendar->cycles; cycle < calendar->cycles + calendar->cycle_count; cycle++) {
        if (--index == 0) return json_string(CYCLE_TRAITS[*cycle].part_name);
        if (CYCLE_TRAITS[*cycle].phase_name && --index == 0) return json_string(CYCLE_TRAITS[*cycle].phase_name);
    }
    return json_null();
}

const Encoding DATE_PARTS_ENCODING = {
    {"date_parts", CYCLE_FIELDS, "For trees: a date's time, month, day, weekday and hour, as plain numbers."},
    .keeps_gaps = true,
    .suits = suits,
    .settle = settle,
    .summarise = summarise_time,
    .finish = raw_finish,
    .open = open_parts,
    .write_dense = write_parts,
    .name_input = name_plain_part,
};
