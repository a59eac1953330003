#include "engine/data/cells/survey.h"

#include "engine/base/memory.h"

#include <ctype.h>

enum { LONGEST_UNIT = 8, LONGEST_PADDED_CODE = 15 };

static void vote(Votes *votes, const double results[2], const Value *value, int64_t place) {
    if (isnan(results[0]) || isnan(results[1]))
        votes->only[isnan(results[0])]++;
    else if (results[0] != results[1])
        sighting_add(&votes->either, value, place);
}

static void add_number(Survey *survey, const Value *value, int64_t place) {
    const Numeral *numeral = &value->numeral;
    if (numeral->is_digits) {
        survey->digit_cells++;
        survey->digit_counts |= UINT64_C(1) << size_min(value->text.length, 63);
        survey->codes += numeral->is_code;
        survey->bits += value->text.length == 1 && numeral->values[MARK_POINT] <= 1;
        return;
    }
    vote(&survey->marks, numeral->values, value, place);
    survey->point_nils += span_ends_with(value->text, SPAN(".0"));
    if (numeral->is_percent) sighting_add(&survey->percents, value, place);
    survey->currencies |= UINT32_C(1) << numeral->currency;
}

bool survey_add_run(Survey *survey, int count, const ShortTally *tally, DecimalMark mark) {
    if (survey->kinds[VALUE_NUMBER].count == 0 || (tally->ambiguous > 0 && survey->marks.either.count == 0))
        return false;
    survey->kinds[VALUE_NUMBER].count += count;
    survey->marks.either.count += tally->ambiguous;
    survey->marks.only[mark] += tally->fractions - tally->ambiguous;
    survey->point_nils += mark == MARK_POINT ? tally->point_nils : 0;
    survey->digit_cells += tally->digit_cells;
    survey->digit_counts |= tally->digit_counts;
    survey->codes += tally->padded;
    survey->bits += tally->bits;
    return true;
}

static void add_boolean(Survey *survey, const Value *value, int64_t place) {
    Span text = span_trim(value->text);
    char *first = survey->booleans[value->truth];
    survey->pairs |= value->pair;
    if (!first[0]) memcpy(first, text.bytes, (size_t)text.length);
    if (!span_equals(text, span_of(first))) sighting_add(&survey->respelled_booleans, value, place);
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

static void add_words(Survey *survey, const Value *value, int64_t place) {
    survey->has_other_words |= !is_letter_pair(value->text);
    if (has_unit(value->text)) sighting_add(&survey->with_units, value, place);
}

bool survey_only_counts(const Survey *survey, const Value *value) {
    if (value->kind == VALUE_BOOLEAN) return span_equals(value->text, span_of(survey->booleans[value->truth]));
    return value->kind == VALUE_WORDS && !has_unit(value->text);
}

static void add_tensor(Survey *survey, const Value *value) {
    Shape shape = value->tensor->shape;
    if (survey->kinds[VALUE_TENSOR].count == 1) survey->shape = shape;
    survey->is_ragged |= !shape_fits(shape, survey->shape);
}

void survey_add(Survey *survey, const Value *value, int64_t place) {
    sighting_add(&survey->kinds[value->kind], value, place);
    switch (value->kind) {
    case VALUE_NUMBER: add_number(survey, value, place); break;
    case VALUE_BOOLEAN: add_boolean(survey, value, place); break;
    case VALUE_WORDS: add_words(survey, value, place); break;
    case VALUE_TENSOR: add_tensor(survey, value); break;
    case VALUE_DATE:
        vote(&survey->orders, value->date.seconds, value, place);
        survey->has_dates_with_points |= value->date.has_points;
        survey->maybe_year_first += value->date.may_start_with_year;
        if (value->date.has_guessed_zone) sighting_add(&survey->guessed_zones, value, place);
        break;
    case VALUE_MISSING:
        if (span_equals(value->text, SPAN("NA"))) sighting_add(&survey->spelled_na, value, place);
        break;
    default: break;
    }
}

int votes_winner(const Votes *votes) {
    return votes->only[0] == 0 && votes->only[1] == 0 ? -1 : votes->only[1] > votes->only[0];
}

int64_t survey_count_telling(const Survey *survey) {
    return survey_count(survey, VALUE_NUMBER) + survey_count(survey, VALUE_DATE) + survey_count(survey, VALUE_BOOLEAN) +
           survey_count(survey, VALUE_WORDS) + survey_count(survey, VALUE_TENSOR);
}

/* Whether so many in 100 of the cells are of this kind, in one convention. */
static bool is_nearly_all(const Survey *survey, ValueKind kind, const Votes *votes, int percent) {
    int64_t fitting = survey_count(survey, kind) - size_min(votes->only[0], votes->only[1]);
    return fitting > 0 && 100 * fitting >= percent * survey_count_telling(survey);
}

static bool holds_codes(const Survey *survey) {
    const Votes *marks = &survey->marks;
    return survey->codes > 0 && marks->only[0] + marks->only[1] + marks->either.count == 0;
}

ColumnType survey_type(const Survey *survey, const Expectation *expectation) {
    if (expectation->has_type) return expectation->reading.type;
    if (survey_count_telling(survey) == 0)
        return survey_count(survey, VALUE_PLACEHOLDER) ? COLUMN_CATEGORY : COLUMN_NUMBER;
    int percent = expectation->is_copied ? 100 : 99;
    if (is_nearly_all(survey, VALUE_NUMBER, &survey->marks, percent) && !holds_codes(survey)) return COLUMN_NUMBER;
    if (is_nearly_all(survey, VALUE_DATE, &survey->orders, percent)) return COLUMN_DATETIME;
    bool is_tensor = survey_count(survey, VALUE_TENSOR) == survey_count_telling(survey);
    return is_tensor && !(survey->is_ragged && expectation->is_unwanted) ? COLUMN_TENSOR : COLUMN_CATEGORY;
}

/* The option, the column's own cells, the file's other columns and the training data decide, in that order. */
static int choose_convention(int option, const Votes *votes, int custom, int trained, int usual, bool *is_guessed) {
    if (option >= 0) return option;
    if (votes_winner(votes) >= 0) return votes_winner(votes);
    if (custom >= 0) return custom;
    if (trained >= 0 || votes->either.count == 0) return trained;
    *is_guessed = true;
    return usual;
}

bool survey_ambiguity_has_comma(const Survey *survey) {
    return strchr(survey->marks.either.example.text, ',') != NULL;
}

static bool is_boolean(const Survey *survey) {
    int64_t booleans = survey_count(survey, VALUE_BOOLEAN);
    if (booleans == 0 || booleans + survey->bits < survey_count_telling(survey)) return false;
    if (survey->pairs & PAIR_TRUE_FALSE) return !(survey->pairs & PAIR_Y_N) || !(survey->pairs & PAIR_T_F);
    /* Letters have other meanings too, so they must come as a whole pair and alone. */
    bool is_one_pair = survey->pairs == PAIR_T_F || survey->pairs == PAIR_ON_OFF ||
                       (survey->pairs & ~(unsigned)(PAIR_YES_NO | PAIR_Y_N)) == 0;
    return is_one_pair && survey->booleans[false][0] && survey->booleans[true][0];
}

static void decide_levels(const Survey *survey, Reading *reading) {
    static const char TRUE_FALSE[2][8] = {"false", "true"};
    if (is_boolean(survey)) {
        memcpy(reading->booleans, survey->pairs & PAIR_TRUE_FALSE ? TRUE_FALSE : survey->booleans, sizeof TRUE_FALSE);
        return;
    }
    for (int digits = 2; digits <= LONGEST_PADDED_CODE && survey->codes > 0; digits++)
        if (survey->digit_counts == UINT64_C(1) << digits) reading->digits = digits;
    reading->ends_in_point_nil = survey->point_nils > 0 && survey->digit_cells == 0;
    reading->keeps_numerals = survey->point_nils > 0 && survey->digit_cells > 0;
}

Reading survey_decide(const Survey *survey, const Expectation *expectation, const Options *options,
                      const Customs *customs) {
    Reading reading = expectation->reading;
    reading.type = survey_type(survey, expectation);
    reading.is_guessed = false;
    if (reading.type == COLUMN_NUMBER) {
        DecimalMark usual = survey->is_continental && survey_ambiguity_has_comma(survey) ? MARK_COMMA : MARK_POINT;
        reading.decimal = choose_convention(options->decimal, &survey->marks, customs->decimal, reading.decimal, usual,
                                            &reading.is_guessed);
        reading.is_percent = survey->percents.count > 0;
    } else if (reading.type == COLUMN_DATETIME) {
        bool is_day_usual = survey->is_continental || customs->decimal == MARK_COMMA || survey->has_dates_with_points;
        reading.date_order =
            choose_convention(options->date_order, &survey->orders, customs->date_order, reading.date_order,
                              is_day_usual ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST, &reading.is_guessed);
    } else if (reading.type == COLUMN_TENSOR) {
        reading.element = ELEMENT_FLOAT64;
        if (!expectation->is_trained) reading.shape = survey->shape;
    } else if (reading.type == COLUMN_CATEGORY && !expectation->is_trained) {
        decide_levels(survey, &reading);
    }
    return reading;
}
