#include "engine/data/cells/doubts.h"

/* Whether a cell such as 1,234 was read in a way that neither its column nor the user vouches for. */
static bool is_mark_doubtful(const Survey *survey, const Expectation *expectation, const Reading *reading,
                             const Import *import) {
    if (survey->marks.either.count == 0 || votes_winner(&survey->marks) >= 0 || import->options.decimal != MARK_UNKNOWN)
        return false;
    if (expectation->reading.decimal != MARK_UNKNOWN) return expectation->reading.decimal != reading->decimal;
    /* 1.234 is a fraction nearly everywhere, except among semicolons. */
    if (!survey_ambiguity_has_comma(survey) && !survey->is_continental) return reading->decimal == MARK_COMMA;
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
    if (!is_vouched_for && survey->maybe_year_first > 0 && survey->maybe_year_first == survey_count(survey, VALUE_DATE))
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
    if (2 * survey_count(survey, kind) < survey_count_telling(survey) || survey_count(survey, kind) == 0) return;
    const Sighting *other = NULL;
    for (ValueKind candidate = VALUE_NUMBER; candidate < VALUE_KIND_COUNT; candidate++)
        if (candidate != kind && survey_count(survey, candidate) > (other ? other->count : 0))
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

/* The first cell speaks for a column that is mostly words. */
static void report_unread_words(const Survey *survey, const Draft *draft, Import *import) {
    const char *example = survey->kinds[VALUE_WORDS].example.text;
    if (2 * survey_count(survey, VALUE_WORDS) <= survey_count_telling(survey)) return;
    if (date_is_suspected(span_trim(span_of(example))))
        import_warn(import, "unread_dates",
                    "column \"%s\" is not read as dates, because the spelling or time zone of \"%s\" is not known; if "
                    "they are dates, write them like 2024-01-31T13:05:07+01:00",
                    draft->name, example);
    const char *first_item = example + strspn(example, "[ -");
    if (example[0] == '[' && byte_is_digit(*first_item) && first_item[strspn(first_item, "0123456789.eE+-")] == ',')
        import_warn(import, "unread_arrays",
                    "column \"%s\" is not read as numbers; if cells like \"%s\" are arrays of one shape, pass "
                    "types=%s:tensor",
                    draft->name, example, draft->name);
}

static void report_labels(const Survey *survey, const Expectation *expectation, const Draft *draft, const char *unit,
                          Import *import) {
    if (survey->spelled_na.count && survey_count(survey, VALUE_WORDS) > 0 && !survey->has_other_words)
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
    report_unread_words(survey, draft, import);
    if (10 * survey->with_units.count > 9 * survey_count_telling(survey))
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

void doubts_report(const Survey *survey, const Expectation *expectation, const Draft *draft, const char *unit,
                   Import *import) {
    report_year_first(survey, expectation, draft, import);
    switch (draft->reading.type) {
    case COLUMN_NUMBER: report_numbers(survey, expectation, draft, import); break;
    case COLUMN_DATETIME: report_dates(survey, expectation, draft, import); break;
    case COLUMN_TENSOR: break;
    default: report_labels(survey, expectation, draft, unit, import); break;
    }
}
