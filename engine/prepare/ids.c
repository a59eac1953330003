/* Columns that name their rows and measure nothing. A model would learn from them only the order of the past. */
#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/prepare/preparer.h"

#include <ctype.h>

/* Fewer rows than the least cannot show that a column is an id, and the most are enough to. */
enum { LEAST_ID_ROWS = 20, MOST_ID_ROWS = 2000 };
/* Serial numbers take at least one in so many of the numbers around them, and have so many neighbours to a repeat. */
enum { MOST_SERIAL_SPACING = 4, NEIGHBOURS_PER_REPEAT = 20, SAMPLE_ROWS_PER_ROOT = 20 };
/* Ages, percentages and heights are small numbers in a short range. Row numbers that are so few fill this share of it.
 */
enum { MOST_SMALL_NUMBER = 999, MOST_SHORT_RANGE = 128 };
static const double LEAST_FILLED_SHARE = 0.9;

static const char *const ID_WORDS[] = {"id", NULL};
static const char *const SERIAL_WORDS[] = {"number", "no",  "no.", "nr",   "num", "#",
                                           "serial", "key", "ref", "code", NULL};
static const char *const MEASURE_WORDS[] = {"age", "year", "years", NULL};

bool column_name_ends_in(const Column *column, const char *const *words) {
    for (size_t length = strlen(column->name); *words; words++) {
        if (length < strlen(*words)) continue;
        const unsigned char *last = (const unsigned char *)column->name + length - strlen(*words);
        if (strcasecmp((const char *)last, *words) != 0) continue;
        if (length == strlen(*words) || !isalpha(last[-1]) || (isupper(last[0]) && islower(last[-1]))) return true;
    }
    return false;
}

/* Such as "user_id" or "id_client". */
static bool is_named_id(const Column *column) {
    bool starts_so = strncasecmp(column->name, "id_", 3) == 0 || strncasecmp(column->name, "id ", 3) == 0;
    return starts_so || column_name_ends_in(column, ID_WORDS);
}

/* Sentences are all different too, but have words in common; and some scripts put no spaces between those. */
static bool may_be_prose(const char *text) {
    while (*text && *text != ' ' && isascii(*text))
        text++;
    return *text != '\0';
}

static bool are_distinct_codes(const Column *column, int64_t rows) {
    SCOPED_ARENA arena = {0};
    NameMap seen = {0};
    for (int64_t row = 0; row < rows; row++) {
        const char *text = text_list_at(&column->texts, column->codes[row]);
        if (!name_map_add(&seen, &arena, text, 0) || may_be_prose(text)) return false;
    }
    return true;
}

static bool counts_rows(const Column *column, int64_t rows) {
    for (int64_t row = 1; row < rows; row++)
        if (!(column->numbers[row] > column->numbers[row - 1])) return false;
    return column->maximum - column->minimum < 1.5 * (double)rows;
}

/* Of the first rows' numbers, once they are sorted. */
typedef struct {
    int64_t count;
    int64_t repeats, neighbours; /* those that equal the one before, and those that are 1 more */
} Spacing;

static Spacing measure_spacing(const Column *column, int64_t rows) {
    SCOPED double *values = memory_alloc((size_t)rows, sizeof *values);
    Spacing spacing = {0};
    for (int64_t row = 0; row < rows; row++)
        if (!isnan(column->numbers[row])) values[spacing.count++] = column->numbers[row];
    qsort(values, (size_t)spacing.count, sizeof *values, compare_doubles);
    for (int64_t i = 1; i < spacing.count; i++) {
        spacing.repeats += values[i] == values[i - 1];
        spacing.neighbours += values[i] == values[i - 1] + 1;
    }
    return spacing;
}

/* Measurements, of any distribution, repeat about half as often as they are neighbours. So numbers that lie close and
 * yet hardly ever repeat were handed out. Where they lie far apart, only their name can tell. */
static bool is_serial(const Column *column, int64_t rows) {
    int64_t known = rows - column->missing;
    if (2 * known < rows || 2 * (column->maximum - column->minimum) < (double)known) return false;
    int64_t sampled = size_min(rows, size_max(MOST_ID_ROWS, (int64_t)(SAMPLE_ROWS_PER_ROOT * sqrt((double)rows))));
    Spacing spacing = measure_spacing(column, sampled);
    if (spacing.count < LEAST_ID_ROWS || spacing.repeats > spacing.neighbours / NEIGHBOURS_PER_REPEAT) return false;
    bool has_one_length = column->minimum > 0 && floor(log10(column->minimum)) == floor(log10(column->maximum));
    bool is_unlike_chance = spacing.neighbours >= LEAST_ID_ROWS - 1;
    if (is_named_id(column)) return true;
    if (column_name_ends_in(column, SERIAL_WORDS)) return has_one_length || is_unlike_chance;
    double neighbours_if_all_taken = (double)spacing.count * (double)spacing.count / (double)known;
    return is_unlike_chance && MOST_SERIAL_SPACING * (double)spacing.neighbours >= neighbours_if_all_taken;
}

/* A small table may well have one row for each of some ages, so there the lack of repeats proves nothing. */
static bool is_short_scale(const Column *column, int64_t rows) {
    double range = column->maximum - column->minimum + 1;
    if (range > MOST_SHORT_RANGE || is_named_id(column) || column_name_ends_in(column, SERIAL_WORDS)) return false;
    bool has_gaps = (double)(rows - column->missing) < LEAST_FILLED_SHARE * range;
    return (has_gaps && column->maximum <= MOST_SMALL_NUMBER) || column_name_ends_in(column, MEASURE_WORDS);
}

bool column_is_id(const Column *column, int64_t rows) {
    if (rows < LEAST_ID_ROWS) return false;
    if (column->type == COLUMN_NUMBER)
        return column->is_whole && !is_short_scale(column, rows) &&
               (counts_rows(column, rows) || is_serial(column, rows));
    if (column->missing > 0) return false;
    if (column->type == COLUMN_CATEGORY) return column->texts.count == rows;
    return column->type == COLUMN_TEXT && are_distinct_codes(column, size_min(rows, MOST_ID_ROWS));
}
