#include "engine/data/cells/survey.h"

#include "engine/base/memory.h"
#include "engine/data/cells/tensor_cell.h"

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
    Shape shape;
    tensor_cell_shape(value->tensor, &shape);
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

static int64_t count_of(const Survey *survey, ValueKind kind) {
    return survey->kinds[kind].count;
}

/* Placeholders and infinities count neither for nor against a type. */
static int64_t count_telling(const Survey *survey) {
    return count_of(survey, VALUE_NUMBER) + count_of(survey, VALUE_DATE) + count_of(survey, VALUE_BOOLEAN) +
           count_of(survey, VALUE_WORDS) + count_of(survey, VALUE_TENSOR);
}

/* Whether so many in 100 of the cells are of this kind, in one convention. */
static bool is_nearly_all(const Survey *survey, ValueKind kind, const Votes *votes, int percent) {
    int64_t fitting = count_of(survey, kind) - size_min(votes->only[0], votes->only[1]);
    return fitting > 0 && 100 * fitting >= percent * count_telling(survey);
}

static bool holds_codes(const Survey *survey) {
    const Votes *marks = &survey->marks;
    return survey->codes > 0 && marks->only[0] + marks->only[1] + marks->either.count == 0;
}

ColumnType survey_type(const Survey *survey, const Expectation *expectation) {
    if (expectation->has_type) return expectation->reading.type;
    if (count_telling(survey) == 0) return count_of(survey, VALUE_PLACEHOLDER) ? COLUMN_CATEGORY : COLUMN_NUMBER;
    int percent = expectation->is_copied ? 100 : 99;
    if (is_nearly_all(survey, VALUE_NUMBER, &survey->marks, percent) && !holds_codes(survey)) return COLUMN_NUMBER;
    if (is_nearly_all(survey, VALUE_DATE, &survey->orders, percent)) return COLUMN_DATETIME;
    bool is_tensor = count_of(survey, VALUE_TENSOR) == count_telling(survey);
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

static bool ambiguity_has_comma(const Survey *survey) {
    return strchr(survey->marks.either.example.text, ',') != NULL;
}

static bool is_boolean(const Survey *survey) {
    int64_t booleans = count_of(survey, VALUE_BOOLEAN);
    if (booleans == 0 || booleans + survey->bits < count_telling(survey)) return false;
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
        DecimalMark usual = survey->is_continental && ambiguity_has_comma(survey) ? MARK_COMMA : MARK_POINT;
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

/* Whether a cell such as 1,234 was read in a way that neither its column nor the user vouches for. */
static bool is_mark_doubtful(const Survey *survey, const Expectation *expectation, const Reading *reading,
                             const Import *import) {
    if (survey->marks.either.count == 0 || votes_winner(&survey->marks) >= 0 || import->options.decimal != MARK_UNKNOWN)
        return false;
    if (expectation->reading.decimal != MARK_UNKNOWN) return expectation->reading.decimal != reading->decimal;
    /* 1.234 is a fraction nearly everywhere, except among semicolons. */
    if (!ambiguity_has_comma(survey) && !survey->is_continental) return reading->decimal == MARK_COMMA;
    return reading->is_guessed;
}

/* A spreadsheet that has lost a column's style saves its dates as counts of days. These are 1990 to 2049. */
static bool may_count_days(const Draft *draft) {
    bool has_date_name = strcasestr(draft->name, "date") || strcasecmp(draft->name, "day") == 0;
    return has_date_name && draft->range.count > 0 && draft->range.minimum >= 32874 && draft->range.maximum < 54789;
}

static void report_numbers(const Survey *survey, const Expectation *expectation, const Draft *draft, Import *import) {
    const Reading *reading = &draft->reading, *trained = &expectation->reading;
    const char *example = survey->marks.either.example.text;
    if (is_mark_doubtful(survey, expectation, reading, import))
        import_warn(import, "ambiguous_number",
                    "in column \"%s\", \"%s\" is read with a %s as its decimal mark; if that is wrong, pass decimal=%s",
                    draft->name, example, reading->decimal == MARK_COMMA ? "comma" : "point",
                    reading->decimal == MARK_COMMA ? "point" : "comma");
    if (reading->is_percent && !trained->is_percent)
        import_warn(import, "percent_sign", "in column \"%s\", a percentage such as \"%s\" is divided by 100",
                    draft->name, survey->percents.example.text);
    if (trained->is_percent && !reading->is_percent && draft->range.maximum > 1)
        import_warn(import, "percent_sign",
                    "column \"%s\" had percent signs in training, where 12%% was 0.12; numbers without one are not "
                    "divided by 100",
                    draft->name);
    if (!expectation->has_type && may_count_days(draft))
        import_warn(import, "dates_as_numbers",
                    "column \"%s\" is read as numbers; if they are a spreadsheet's dates, pass types=%s:datetime",
                    draft->name, draft->name);
    if (__builtin_popcount(survey->currencies >> 1) > 1)
        import_warn(import, "mixed_currencies",
                    "column \"%s\" has several currency signs; the amounts are not converted", draft->name);
}

static void report_dates(const Survey *survey, const Expectation *expectation, const Draft *draft, Import *import) {
    DateOrder order = draft->reading.date_order, trained = expectation->reading.date_order;
    bool is_retrained = trained != ORDER_UNKNOWN && trained != order && import->options.date_order == ORDER_UNKNOWN;
    const char *number = survey->kinds[VALUE_NUMBER].example.text;
    double seconds = date_from_number(numeral_parse_plain(span_of(number)));
    if (expectation->has_type && !isnan(seconds))
        import_warn(import, "numbers_as_dates", "in column \"%s\", numbers are read as dates: %s is %s", draft->name,
                    number, date_text(seconds, draft->has_time_of_day).text);
    if (survey->guessed_zones.count > 0 && !expectation->is_trained)
        import_warn(import, "ambiguous_time_zone",
                    "in column \"%s\", the time zone of \"%s\" has several meanings: CST is read as American, BST as "
                    "British and IST as Indian; if that is wrong, write an offset such as +08:00",
                    draft->name, survey->guessed_zones.example.text);
    bool is_vouched_for = expectation->is_trained || import->options.date_order != ORDER_UNKNOWN;
    if (!is_vouched_for && survey->maybe_year_first > 0 && survey->maybe_year_first == count_of(survey, VALUE_DATE))
        import_warn(
            import, "ambiguous_date",
            "in column \"%s\", \"%s\" is read with the year last; if the year comes first, pass date_order=year_first",
            draft->name, survey->kinds[VALUE_DATE].example.text);
    if (survey->orders.either.count == 0 || !(draft->reading.is_guessed || is_retrained)) return;
    import_warn(import, "ambiguous_date",
                "in column \"%s\", \"%s\" is read with the %s first; if that is wrong, pass date_order=%s", draft->name,
                survey->orders.either.example.text, order == ORDER_DAY_FIRST ? "day" : "month",
                order == ORDER_DAY_FIRST ? "month_first" : "day_first");
}

/* A column of labels that is mostly of this kind was probably meant to be of it. */
static void report_near_miss(const Survey *survey, const Draft *draft, ValueKind kind, const char *unit,
                             Import *import) {
    const Votes *votes = kind == VALUE_NUMBER ? &survey->marks : &survey->orders;
    const char *type = column_type_name(kind == VALUE_NUMBER ? COLUMN_NUMBER : COLUMN_DATETIME);
    if (2 * count_of(survey, kind) < count_telling(survey) || count_of(survey, kind) == 0) return;
    const Sighting *other = NULL;
    for (ValueKind candidate = VALUE_NUMBER; candidate < VALUE_KIND_COUNT; candidate++)
        if (candidate != kind && count_of(survey, candidate) > (other ? other->count : 0))
            other = &survey->kinds[candidate];
    if (other)
        import_warn(import, "mixed_column",
                    "column \"%s\" is mostly %ss but is read as labels, because of cells like \"%s\" in %s %" PRId64
                    "; pass types=%s:%s to make those missing",
                    draft->name, type, other->example.text, unit, other->place, draft->name, type);
    else if (votes->only[0] && votes->only[1])
        import_warn(import, "mixed_column", "column \"%s\" is read as labels, because it mixes %s; pass types=%s:%s",
                    draft->name, kind == VALUE_NUMBER ? "decimal points and commas" : "day-first and month-first dates",
                    draft->name, type);
}

static void report_labels(const Survey *survey, const Expectation *expectation, const Draft *draft, const char *unit,
                          Import *import) {
    if (survey->spelled_na.count && count_of(survey, VALUE_WORDS) > 0 && !survey->has_other_words)
        import_warn(
            import, "missing_or_label",
            "in column \"%s\", \"NA\" is read as missing; if it is a label, pass missing= with nothing after it",
            draft->name);
    if (draft->reading.booleans[true][0]) {
        if (survey->respelled_booleans.count && !expectation->is_trained)
            import_warn(import, "similar_labels",
                        "in column \"%s\", spellings such as \"%s\" are read as \"%s\" or \"%s\"", draft->name,
                        survey->respelled_booleans.example.text, draft->reading.booleans[true],
                        draft->reading.booleans[false]);
        return;
    }
    if (expectation->has_type) return;
    report_near_miss(survey, draft, VALUE_NUMBER, unit, import);
    report_near_miss(survey, draft, VALUE_DATE, unit, import);
    const char *words = survey->kinds[VALUE_WORDS].example.text;
    if (date_has_unknown_zone(span_trim(span_of(words))))
        import_warn(import, "unknown_time_zone",
                    "column \"%s\" is not read as dates, because the time zone of \"%s\" is not known; write an offset "
                    "such as +08:00, or a region such as Asia/Shanghai",
                    draft->name, words);
    if (10 * survey->with_units.count > 9 * count_telling(survey))
        import_warn(import, "number_with_unit",
                    "column \"%s\" is read as labels, because its numbers have a unit, as in \"%s\"; if they are "
                    "amounts, move the unit to the header",
                    draft->name, survey->with_units.example.text);
}

/* 99/12/31 is a date in no other order. */
static void report_year_first(const Survey *survey, const Expectation *expectation, const Draft *draft,
                              Import *import) {
    const char *example = survey->kinds[VALUE_WORDS].example.text;
    if (expectation->has_type && draft->reading.type != COLUMN_DATETIME) return;
    if (date_parse_year_first(span_trim(span_of(example)), &(Date){0}))
        import_warn(
            import, "ambiguous_date",
            "in column \"%s\", \"%s\" is not read as a date; if its year comes first, pass date_order=year_first",
            draft->name, example);
}

void survey_report(const Survey *survey, const Expectation *expectation, const Draft *draft, const char *unit,
                   Import *import) {
    report_year_first(survey, expectation, draft, import);
    switch (draft->reading.type) {
    case COLUMN_NUMBER: report_numbers(survey, expectation, draft, import); break;
    case COLUMN_DATETIME: report_dates(survey, expectation, draft, import); break;
    case COLUMN_TENSOR: break;
    default: report_labels(survey, expectation, draft, unit, import); break;
    }
}
