#include "engine/data/cells/profile.h"

#include "engine/base/memory.h"

#include <float.h>

enum { LONGEST_UNIT = 8, LONGEST_PADDED_CODE = 15, LONGEST_ABBREVIATION = 5, MOST_CODE_DECIMALS = 3 };
enum { LONGEST_CONTINENT = 16 };

static void vote(Votes *votes, const double results[2], const ParsedCell *cell, int64_t place) {
    if (isnan(results[0]) || isnan(results[1]))
        votes->only[isnan(results[0])]++;
    else if (results[0] != results[1])
        occurrences_add(&votes->either, cell, place);
}

static void add_number(ColumnProfile *profile, const ParsedCell *cell, int64_t place) {
    const Numeral *numeral = &cell->numeral;
    profile->codes += numeral->is_code;
    if (numeral->is_digits) {
        profile->digit_cells++;
        profile->digit_counts |= UINT64_C(1) << size_min(cell->text.length, 63);
        profile->bits += cell->text.length == 1 && numeral->values[MARK_POINT] <= 1;
        return;
    }
    vote(&profile->marks, numeral->values, cell, place);
    if (numeral->ending) profile->endings |= UINT64_C(1) << numeral->ending;
    if (numeral->is_percent) occurrences_add(&profile->percents, cell, place);
    profile->currencies |= UINT32_C(1) << numeral->currency;
}

bool profile_add_run(ColumnProfile *profile, int count, const NumeralCounts *tally, DecimalMark mark) {
    if (profile->kinds[CELL_NUMBER].count == 0 || (tally->ambiguous > 0 && profile->marks.either.count == 0))
        return false;
    profile->kinds[CELL_NUMBER].count += count;
    profile->marks.either.count += tally->ambiguous;
    profile->marks.only[mark] += tally->fractions - tally->ambiguous;
    profile->endings |= tally->endings;
    profile->digit_cells += tally->digit_cells;
    profile->digit_counts |= tally->digit_counts;
    profile->codes += tally->padded;
    profile->bits += tally->bits;
    return true;
}

static void add_boolean(ColumnProfile *profile, const ParsedCell *cell, int64_t place) {
    Span text = span_trim(cell->text);
    char *first = profile->booleans[cell->truth];
    profile->pairs |= cell->pair;
    if (!first[0]) memcpy(first, text.bytes, (size_t)text.length);
    if (!span_equals(text, span_of(first))) occurrences_add(&profile->respelled_booleans, cell, place);
}

/* 12 kg */
static bool has_unit(Span text) {
    if (!byte_is_digit(text.bytes[0]) || byte_is_digit(span_end(text)[-1])) return false;
    const char *space = memrchr(text.bytes, ' ', (size_t)text.length);
    Numeral numeral;
    return space && span_end(text) - space <= LONGEST_UNIT && numeral_parse(span_between(text.bytes, space), &numeral);
}

static bool is_abbreviation(Span text) {
    if (text.length < 2 || text.length > LONGEST_ABBREVIATION) return false;
    for (int64_t i = 0; i < text.length; i++)
        if (text.bytes[i] < 'A' || text.bytes[i] > 'Z') return false;
    return true;
}

static bool is_region(Span text) {
    static const char *const REGIONS[] = {"EU", "EMEA", "APAC", "APJ", "LATAM", "MENA", "MEA", "ANZ", "ASIA", "EUW"};
    for (size_t i = 0; i < COUNT_OF(REGIONS); i++)
        if (span_equals(text, span_of(REGIONS[i]))) return true;
    return false;
}

static void add_continent(ColumnProfile *profile, Span text) {
    static const char *const CONTINENTS[] = {"europe",        "asia",          "africa",
                                             "oceania",       "asia pacific",  "asia-pacific",
                                             "latin america", "south america", "middle east"};
    static const char *const AMERICAS[] = {"north america", "northern america", "america", "americas"};
    for (size_t i = 0; i < COUNT_OF(CONTINENTS); i++)
        profile->has_continents |= span_spells(text, CONTINENTS[i]);
    for (size_t i = 0; i < COUNT_OF(AMERICAS); i++)
        profile->has_america |= span_spells(text, AMERICAS[i]);
}

static void add_fiscal_year(ColumnProfile *profile, Span text) {
    double start = date_parse_fiscal_year(text);
    if (!isnan(start)) range_add(&profile->fiscal_years, start);
}

static void add_words(ColumnProfile *profile, const ParsedCell *cell, int64_t place) {
    bool is_short = is_abbreviation(cell->text);
    profile->has_other_words |= !is_short;
    profile->has_letter_pairs |= is_short && cell->text.length == 2;
    profile->has_regions |= is_short && is_region(cell->text);
    if (cell->text.length <= LONGEST_CONTINENT) add_continent(profile, cell->text);
    if (has_unit(cell->text)) occurrences_add(&profile->with_units, cell, place);
    add_fiscal_year(profile, cell->text);
}

static void add_offset(ColumnProfile *profile, const Date *date) {
    DateOrder order = isnan(date->seconds[ORDER_MONTH_FIRST]) ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST;
    if (date->offsets[order] == 0) return;
    if (profile->offsets.count == 0 || date->seconds[order] > profile->latest_time) {
        profile->latest_time = date->seconds[order];
        profile->latest_offset = date->offsets[order];
    }
    range_add(&profile->offsets, date->offsets[order]);
}

static void add_date(ColumnProfile *profile, const ParsedCell *cell, int64_t place) {
    const Date *date = &cell->date;
    vote(&profile->orders, date->seconds, cell, place);
    profile->has_dates_with_points |= date->has_points;
    profile->maybe_year_first += date->may_start_with_year;
    if (date->has_guessed_zone) occurrences_add(&profile->guessed_zones, cell, place);
    if (profile->kinds[CELL_DATE].count == 1) profile->starts_with_zone = date->has_zone;
    add_offset(profile, date);
    if (date->short_month) range_add(&profile->short_years, date->short_year);
    profile->month_names |= (1u << date->short_month) >> 1;
    if (profile->fiscal_years.count + 1 >= profile->kinds[CELL_DATE].count) add_fiscal_year(profile, cell->text);
}

static void add_duration(ColumnProfile *profile, const ParsedCell *cell) {
    if (cell->duration.signs & ~profile->duration_signs & DURATION_PAIR) profile->duration_pair = cell_excerpt(cell);
    profile->duration_signs |= cell->duration.signs;
}

bool profile_is_count_only(const ColumnProfile *profile, const ParsedCell *cell) {
    if (cell->kind == CELL_BOOLEAN) return span_equals(cell->text, span_of(profile->booleans[cell->truth]));
    if (cell->kind == CELL_DURATION) return true;
    return cell->kind == CELL_WORDS && !has_unit(cell->text) && isnan(date_parse_fiscal_year(cell->text));
}

static void add_tensor(ColumnProfile *profile, const ParsedCell *cell) {
    ShapeTally *tally = &profile->tensors;
    shape_tally_add(tally, cell->tensor->shape, !tally->has_other_than_ids && tensor_cell_is_whole(cell->tensor));
}

void profile_add(ColumnProfile *profile, const ParsedCell *cell, int64_t place) {
    occurrences_add(&profile->kinds[cell->kind], cell, place);
    switch (cell->kind) {
    case CELL_NUMBER: add_number(profile, cell, place); break;
    case CELL_BOOLEAN: add_boolean(profile, cell, place); break;
    case CELL_WORDS: add_words(profile, cell, place); break;
    case CELL_TENSOR: add_tensor(profile, cell); break;
    case CELL_DATE: add_date(profile, cell, place); break;
    case CELL_DURATION: add_duration(profile, cell); break;
    case CELL_MISSING:
        if (span_equals(cell->text, SPAN("NA"))) occurrences_add(&profile->spelled_na, cell, place);
        break;
    default: break;
    }
}

int votes_winner(const Votes *votes) {
    return votes->only[0] == 0 && votes->only[1] == 0 ? -1 : votes->only[1] > votes->only[0];
}

int64_t profile_count_informative(const ColumnProfile *profile) {
    return profile_count(profile, CELL_NUMBER) + profile_count(profile, CELL_DATE) +
           profile_count(profile, CELL_BOOLEAN) + profile_count(profile, CELL_WORDS) +
           profile_count(profile, CELL_DURATION) + profile_count(profile, CELL_TENSOR);
}

/* Whether so many in 100 of the cells are of this kind, in one convention. */
static bool is_nearly_all(const ColumnProfile *profile, CellKind kind, const Votes *votes, int percent) {
    int64_t fitting = profile_count(profile, kind) - size_min(votes->only[0], votes->only[1]);
    return fitting > 0 && 100 * fitting >= percent * profile_count_informative(profile);
}

static bool has_ending(const ColumnProfile *profile, int digits, bool is_zero) {
    return profile->endings >> numeral_ending(digits, is_zero) & 1;
}

/* The bits of the numbers with so many decimals. */
static uint64_t endings_of(int digits) {
    return UINT64_C(3) << numeral_ending(digits, false);
}

bool profile_may_hold_dotted_codes(const ColumnProfile *profile) {
    bool has_twins = false, has_shorter = false;
    for (int digits = 1; digits <= MOST_CODE_DECIMALS; digits++) {
        has_twins |= has_shorter && has_ending(profile, digits, true);
        has_shorter |= (profile->endings & endings_of(digits)) != 0;
    }
    bool has_long_fractions = profile->endings >> numeral_ending(MOST_CODE_DECIMALS + 1, false);
    return (has_twins || (profile->codes > 0 && has_shorter)) && !has_long_fractions &&
           profile->marks.only[MARK_COMMA] == 0;
}

static bool holds_codes(const ColumnProfile *profile, const ColumnHint *hint) {
    const Votes *marks = &profile->marks;
    if (marks->only[0] + marks->only[1] + marks->either.count == 0) return profile->codes > 0;
    return !hint->holds_amounts && profile_may_hold_dotted_codes(profile);
}

/* With the bare numbers among them that must be seconds. 0 if the cells that look like durations may be none. */
static int64_t count_durations(const ColumnProfile *profile) {
    if (!durations_are_likely(profile->duration_signs)) return 0;
    bool are_seconds = profile->duration_signs & DURATION_FRACTION;
    return profile_count(profile, CELL_DURATION) + (are_seconds ? profile_count(profile, CELL_NUMBER) : profile->bits);
}

bool profile_has_days_without_years(const ColumnProfile *profile) {
    const Range *numbers = &profile->short_years;
    if (numbers->count == 0 || numbers->minimum < 1 || numbers->maximum > 31) return false;
    if (numbers->minimum <= 3 && numbers->maximum >= 28) return true;
    /* A series of months goes round the year, where a run of days stays in a few months that follow each other. */
    unsigned months = profile->month_names, next_months = months << 1 | months >> 11;
    bool is_one_season = __builtin_popcount(months & ~next_months) == 1;
    return is_one_season && numbers->maximum - numbers->minimum >= __builtin_popcount(months);
}

bool profile_has_fiscal_years(const ColumnProfile *profile) {
    const Range *years = &profile->fiscal_years;
    return years->maximum > years->minimum && 100 * years->count >= 99 * profile_count_informative(profile);
}

ColumnType profile_type(const ColumnProfile *profile, const ColumnHint *hint) {
    if (hint->has_type) return hint->schema.type;
    if (profile_count_informative(profile) == 0)
        return profile_count(profile, CELL_PLACEHOLDER) ? COLUMN_CATEGORY : COLUMN_NUMBER;
    int percent = hint->is_passed_through ? 100 : 99;
    if (is_nearly_all(profile, CELL_NUMBER, &profile->marks, percent))
        return holds_codes(profile, hint) ? COLUMN_CATEGORY : COLUMN_NUMBER;
    /* A cell that is only echoed goes back as it came. */
    if (!hint->is_passed_through && 100 * count_durations(profile) >= percent * profile_count_informative(profile))
        return COLUMN_NUMBER;
    if (is_nearly_all(profile, CELL_DATE, &profile->orders, percent) && !profile_has_fiscal_years(profile) &&
        !profile_has_days_without_years(profile))
        return COLUMN_DATETIME;
    bool is_tensor = profile_count(profile, CELL_TENSOR) == profile_count_informative(profile);
    bool are_lists = shape_tally_shows_labels(&profile->tensors) || (profile->tensors.ragged > 0 && hint->is_unused);
    return is_tensor && !are_lists ? COLUMN_TENSOR : COLUMN_CATEGORY;
}

/* The option, the column's own cells, the file's other columns and the training data decide, in that order. */
static int choose_convention(int option, const Votes *votes, int of_file, int trained, int usual, bool *is_guessed) {
    if (option >= 0) return option;
    if (votes_winner(votes) >= 0) return votes_winner(votes);
    if (of_file >= 0) return of_file;
    if (trained >= 0 || votes->either.count == 0) return trained;
    *is_guessed = true;
    return usual;
}

bool profile_ambiguity_has_comma(const ColumnProfile *profile) {
    return strchr(profile->marks.either.example.text, ',') != NULL;
}

static bool is_boolean(const ColumnProfile *profile) {
    int64_t booleans = profile_count(profile, CELL_BOOLEAN);
    if (booleans == 0 || booleans + profile->bits < profile_count_informative(profile)) return false;
    if (profile->pairs & PAIR_TRUE_FALSE) return !(profile->pairs & PAIR_Y_N) || !(profile->pairs & PAIR_T_F);
    /* Letters have other meanings too, so they must come as a whole pair and alone. */
    bool is_one_pair = profile->pairs == PAIR_T_F || profile->pairs == PAIR_ON_OFF ||
                       (profile->pairs & ~(unsigned)(PAIR_YES_NO | PAIR_Y_N)) == 0;
    return is_one_pair && profile->booleans[false][0] && profile->booleans[true][0];
}

static void decide_levels(const ColumnProfile *profile, ColumnSchema *schema) {
    static const char TRUE_FALSE[2][8] = {"false", "true"};
    if (is_boolean(profile)) {
        memcpy(schema->booleans, profile->pairs & PAIR_TRUE_FALSE ? TRUE_FALSE : profile->booleans, sizeof TRUE_FALSE);
        return;
    }
    for (int digits = 2; digits <= LONGEST_PADDED_CODE && profile->codes > 0; digits++)
        if (profile->digit_counts == UINT64_C(1) << digits) schema->digits = digits;
    bool has_point_zeros = has_ending(profile, 1, true) && profile->marks.only[MARK_POINT] > 0;
    schema->ends_in_point_zero = has_point_zeros && profile->digit_cells == 0;
    schema->keeps_numerals = (has_point_zeros && profile->digit_cells > 0) || profile_may_hold_dotted_codes(profile);
}

bool profile_may_have_na_label(const ColumnProfile *profile) {
    return profile->spelled_na.count > 0 && ((profile->has_letter_pairs && !profile->has_other_words) ||
                                             (profile->has_continents && !profile->has_america));
}

/* Among regions, NA is one. Among its like, it is one unless the file has shown that it means missing. */
static bool is_na_a_label(const ColumnProfile *profile, const FileConventions *conventions) {
    bool is_among_its_like = profile_may_have_na_label(profile) && !conventions->is_na_missing;
    return profile->spelled_na.count > 0 && (profile->has_regions || is_among_its_like);
}

static void decide_times(const ColumnProfile *profile, ColumnSchema *schema) {
    enum { SUMMER_TIME = 3600 };
    const Range *offsets = &profile->offsets;
    schema->clock = profile->starts_with_zone ? CLOCK_UTC : CLOCK_PLAIN;
    if (offsets->count > 0) schema->clock = CLOCK_LOCAL;
    if (offsets->count == profile_count(profile, CELL_DATE) && offsets->maximum - offsets->minimum <= SUMMER_TIME)
        schema->utc_offset = profile->latest_offset;
    schema->has_short_months = profile->short_years.count > 0;
    schema->has_fiscal_years = profile_has_fiscal_years(profile);
}

static void decide_quoting(const ColumnProfile *profile, ColumnSchema *schema) {
    schema->is_quoted = profile->json_texts > 0 && profile->json_others == 0;
    for (int digits = 1; digits <= DBL_DIG && schema->is_quoted && profile->digit_cells == 0; digits++)
        if (profile->endings && !(profile->endings & ~endings_of(digits))) schema->quoted_decimals = digits;
}

/* What training decides once, and a prediction's rows never change. */
static void decide_untrained(const ColumnProfile *profile, const ColumnHint *hint, const FileConventions *conventions,
                             ColumnSchema *schema) {
    unsigned signs = profile->duration_signs;
    bool has_durations = durations_are_likely(signs) || (hint->has_type && durations_mix_letters(signs));
    if (schema->type == COLUMN_NUMBER && has_durations) schema->durations = durations_form(signs);
    if (schema->type == COLUMN_DATETIME) decide_times(profile, schema);
    if (schema->type == COLUMN_CATEGORY) {
        decide_levels(profile, schema);
        schema->keeps_na = is_na_a_label(profile, conventions);
    }
    if ((schema->type == COLUMN_NUMBER && !has_durations) || schema->booleans[true][0]) decide_quoting(profile, schema);
}

ColumnSchema profile_decide(const ColumnProfile *profile, const ColumnHint *hint, const ReadOptions *options,
                            const FileConventions *conventions) {
    ColumnSchema schema = hint->schema;
    schema.type = profile_type(profile, hint);
    schema.is_guessed = false;
    if (schema.type == COLUMN_NUMBER) {
        DecimalMark usual = profile->has_semicolons && profile_ambiguity_has_comma(profile) ? MARK_COMMA : MARK_POINT;
        schema.decimal = choose_convention(options->decimal, &profile->marks, conventions->decimal, schema.decimal,
                                           usual, &schema.is_guessed);
        schema.is_percent = profile->percents.count > 0;
    } else if (schema.type == COLUMN_DATETIME) {
        bool is_day_usual =
            profile->has_semicolons || conventions->decimal == MARK_COMMA || profile->has_dates_with_points;
        schema.date_order =
            choose_convention(options->date_order, &profile->orders, conventions->date_order, schema.date_order,
                              is_day_usual ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST, &schema.is_guessed);
    } else if (schema.type == COLUMN_TENSOR) {
        schema.element = ELEMENT_FLOAT64;
        if (!hint->is_trained) schema.shape = profile->tensors.first;
    }
    if (!hint->is_trained) decide_untrained(profile, hint, conventions, &schema);
    return schema;
}
