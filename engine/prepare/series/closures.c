#include "engine/prepare/series/closures.h"

#include "engine/base/memory.h"

enum { LEAST_CYCLES = 3, MOST_CYCLES = 12 };
enum { MOST_COMPARED_PHASES = 29 }; /* a prime, so that those of a week fall on many hours of the day */
static const double MOST_CHANCE = 1e-3;

/* The row's phase must have been missing for too many cycles to be chance, to judge by the phases that have rows. */
static bool is_closed_in_season(const Series *series, int64_t origin, int64_t row, int64_t period) {
    int64_t start = series->starts[series_group_of(series, origin)], phases = size_min(period, MOST_COMPARED_PHASES);
    int64_t earlier = row - size_round_up(row - origin, period);
    int sent[MOST_COMPARED_PHASES] = {0};
    for (int cycles = 1; cycles <= MOST_CYCLES && earlier >= start; cycles++, earlier -= period) {
        if (series_was_sent(series, earlier)) return false;
        double rows = 0, open_phases = 0;
        for (int64_t i = 0; i < phases; i++) {
            int64_t other = origin - (cycles - 1) * period - i * period / phases;
            sent[i] += other >= start && series_was_sent(series, other);
            rows += sent[i];
            open_phases += sent[i] > 0;
        }
        if (cycles >= LEAST_CYCLES && rows > 0 && pow(1 - rows / (open_phases * cycles), cycles) <= MOST_CHANCE)
            return true;
    }
    return false;
}

bool series_is_closed(const Series *series, int64_t origin, int64_t row) {
    IntegerList seasons = series->target->sequence.seasons;
    int64_t week = WEEK_DAYS * calendar_day_steps(&series->target->calendar);
    for (int64_t i = 0; i < seasons.count && seasons.items[i] <= week; i++)
        if (is_closed_in_season(series, origin, row, seasons.items[i])) return true;
    return false;
}
