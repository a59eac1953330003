#include "engine/data/cells/profile.h"

#include "engine/base/memory.h"

#include <ctype.h>

enum { LONGEST_UNIT = 8, LONGEST_PADDED_CODE = 15 };

static void vote(Votes *votes, const double results[2], const ParsedCell *cell, int64_t place) {
    if (isnan(results[0]) || isnan(results[1]))
        votes->only[isnan(results[0])]++;
    else if (results[0] != results[1])
        occurrences_add(&votes->either, cell, place);
}

static void add_number(ColumnProfile *profile, const ParsedCell *cell, int64_t place) {
    const Numeral *numeral = &cell->numeral;
    if (numeral->is_digits) {
        profile->digit_cells++;
        profile->digit_counts |= UINT64_C(1) << size_min(cell->text.length, 63);
        profile->codes += numeral->is_code;
        profile->bits += cell->text.length == 1 && numeral->values[MARK_POINT] <= 1;
        return;
    }
    vote(&profile->marks, numeral->values, cell, place);
    profile->point_zeros += span_ends_with(cell->text, SPAN(".0"));
    if (numeral->is_percent) occurrences_add(&profile->percents, cell, place);
    profile->currencies |= UINT32_C(1) << numeral->currency;
}

bool profile_add_run(ColumnProfile *profile, int count, const NumeralCounts *tally, DecimalMark mark) {
    if (profile->kinds[CELL_NUMBER].count == 0 || (tally->ambiguous > 0 && profile->marks.either.count == 0))
        return false;
    profile->kinds[CELL_NUMBER].count += count;
    profile->marks.either.count += tally->ambiguous;
    profile->marks.only[mark] += tally->fractions - tally->ambiguous;
    profile->point_zeros += mark == MARK_POINT ? tally->point_zeros : 0;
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

static bool is_letter_pair(Span text) {
    return text.length == 2 && isupper((unsigned char)text.bytes[0]) && isupper((unsigned char)text.bytes[1]);
}

static void add_words(ColumnProfile *profile, const ParsedCell *cell, int64_t place) {
    profile->has_other_words |= !is_letter_pair(cell->text);
    if (has_unit(cell->text)) occurrences_add(&profile->with_units, cell, place);
}

bool profile_is_count_only(const ColumnProfile *profile, const ParsedCell *cell) {
    if (cell->kind == CELL_BOOLEAN) return span_equals(cell->text, span_of(profile->booleans[cell->truth]));
    return cell->kind == CELL_WORDS && !has_unit(cell->text);
}

static void add_tensor(ColumnProfile *profile, const ParsedCell *cell) {
    Shape shape = cell->tensor->shape;
    if (profile->kinds[CELL_TENSOR].count == 1) profile->shape = shape;
    profile->is_ragged |= !shape_fits(shape, profile->shape);
}

void profile_add(ColumnProfile *profile, const ParsedCell *cell, int64_t place) {
    occurrences_add(&profile->kinds[cell->kind], cell, place);
    switch (cell->kind) {
    case CELL_NUMBER: add_number(profile, cell, place); break;
    case CELL_BOOLEAN: add_boolean(profile, cell, place); break;
    case CELL_WORDS: add_words(profile, cell, place); break;
    case CELL_TENSOR: add_tensor(profile, cell); break;
    case CELL_DATE:
        vote(&profile->orders, cell->date.seconds, cell, place);
        profile->has_dates_with_points |= cell->date.has_points;
        profile->maybe_year_first += cell->date.may_start_with_year;
        if (cell->date.has_guessed_zone) occurrences_add(&profile->guessed_zones, cell, place);
        break;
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
           profile_count(profile, CELL_TENSOR);
}

/* Whether so many in 100 of the cells are of this kind, in one convention. */
static bool is_nearly_all(const ColumnProfile *profile, CellKind kind, const Votes *votes, int percent) {
    int64_t fitting = profile_count(profile, kind) - size_min(votes->only[0], votes->only[1]);
    return fitting > 0 && 100 * fitting >= percent * profile_count_informative(profile);
}

static bool holds_codes(const ColumnProfile *profile) {
    const Votes *marks = &profile->marks;
    return profile->codes > 0 && marks->only[0] + marks->only[1] + marks->either.count == 0;
}

ColumnType profile_type(const ColumnProfile *profile, const ColumnHint *hint) {
    if (hint->has_type) return hint->schema.type;
    if (profile_count_informative(profile) == 0)
        return profile_count(profile, CELL_PLACEHOLDER) ? COLUMN_CATEGORY : COLUMN_NUMBER;
    int percent = hint->is_passed_through ? 100 : 99;
    if (is_nearly_all(profile, CELL_NUMBER, &profile->marks, percent) && !holds_codes(profile)) return COLUMN_NUMBER;
    if (is_nearly_all(profile, CELL_DATE, &profile->orders, percent)) return COLUMN_DATETIME;
    bool is_tensor = profile_count(profile, CELL_TENSOR) == profile_count_informative(profile);
    return is_tensor && !(profile->is_ragged && hint->is_unused) ? COLUMN_TENSOR : COLUMN_CATEGORY;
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
    schema->ends_in_point_zero = profile->point_zeros > 0 && profile->digit_cells == 0;
    schema->keeps_numerals = profile->point_zeros > 0 && profile->digit_cells > 0;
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
        if (!hint->is_trained) schema.shape = profile->shape;
    } else if (schema.type == COLUMN_CATEGORY && !hint->is_trained) {
        decide_levels(profile, &schema);
    }
    return schema;
}
