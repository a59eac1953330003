#include "engine/data/cells/column_warnings.h"

/* Whether a cell such as 1,234 was read in a way that neither its column nor the user vouches for. */
static bool is_mark_doubtful(const ColumnProfile *profile, const ColumnHint *hint, const ColumnSchema *schema,
                             const Import *import) {
    if (profile->marks.either.count == 0 || votes_winner(&profile->marks) >= 0 ||
        import->options.decimal != MARK_UNKNOWN)
        return false;
    if (hint->schema.decimal != MARK_UNKNOWN) return hint->schema.decimal != schema->decimal;
    /* 1.234 is a fraction nearly everywhere, except among semicolons. */
    if (!profile_ambiguity_has_comma(profile) && !profile->has_semicolons) return schema->decimal == MARK_COMMA;
    return schema->is_guessed;
}

/* A spreadsheet that has lost a column's style saves its dates as counts of days. These are 1990 to 2049. */
static bool may_count_days(const ColumnBuilder *builder) {
    bool has_date_name = strcasestr(builder->name, "date") || strcasecmp(builder->name, "day") == 0;
    return has_date_name && builder->range.count > 0 && builder->range.minimum >= 32874 &&
           builder->range.maximum < 54789;
}

static void report_numbers(const ColumnProfile *profile, const ColumnHint *hint, const ColumnBuilder *builder,
                           Import *import) {
    const ColumnSchema *schema = &builder->schema, *trained = &hint->schema;
    const char *example = profile->marks.either.example.text;
    if (is_mark_doubtful(profile, hint, schema, import))
        import_warn(import, "ambiguous_number",
                    "in column \"%s\", \"%s\" is read with a %s as its decimal mark; if that is wrong, pass decimal=%s",
                    builder->name, example, schema->decimal == MARK_COMMA ? "comma" : "point",
                    schema->decimal == MARK_COMMA ? "point" : "comma");
    if (schema->is_percent && !trained->is_percent)
        import_warn(import, "percent_sign", "in column \"%s\", a percentage such as \"%s\" is divided by 100",
                    builder->name, profile->percents.example.text);
    if (trained->is_percent && !schema->is_percent && builder->range.maximum > 1)
        import_warn(import, "percent_sign",
                    "column \"%s\" had percent signs in training, where 12%% was 0.12; numbers without one are not "
                    "divided by 100",
                    builder->name);
    if (!hint->has_type && may_count_days(builder))
        import_warn(import, "dates_as_numbers",
                    "column \"%s\" is read as numbers; if they are a spreadsheet's dates, pass types=%s:datetime",
                    builder->name, builder->name);
    if (schema->durations && !hint->is_trained && profile->duration_pair.text[0])
        import_warn(import, "ambiguous_duration",
                    "in column \"%s\", \"%s\" is read as %s, and becomes a number of seconds; if that is wrong, write "
                    "it like 1:05:07, or pass types=%s:category",
                    builder->name, profile->duration_pair.text,
                    schema->durations == DURATIONS_HOURS_FIRST ? "hours and minutes" : "minutes and seconds",
                    builder->name);
    bool has_only_letters = profile->duration_signs && !(profile->duration_signs & (DURATION_SURE | DURATION_DAYS));
    if (schema->durations && !hint->is_trained && has_only_letters)
        import_warn(import, "ambiguous_duration",
                    "in column \"%s\", \"%s\" becomes a number of seconds, with d, h, m and s as days, hours, minutes "
                    "and seconds; if that is wrong, pass types=%s:category",
                    builder->name, profile->kinds[CELL_DURATION].example.text, builder->name);
    if (__builtin_popcount(profile->currencies >> 1) > 1)
        import_warn(import, "mixed_currencies",
                    "column \"%s\" has several currency signs; the amounts are not converted", builder->name);
}

static void report_dates(const ColumnProfile *profile, const ColumnHint *hint, const ColumnBuilder *builder,
                         Import *import) {
    DateOrder order = builder->schema.date_order, trained = hint->schema.date_order;
    bool is_retrained = trained != ORDER_UNKNOWN && trained != order && import->options.date_order == ORDER_UNKNOWN;
    const char *number = profile->kinds[CELL_NUMBER].example.text;
    double seconds = date_from_number(numeral_parse_plain(span_of(number)));
    if (hint->has_type && !isnan(seconds))
        import_warn(import, "numbers_as_dates", "in column \"%s\", numbers are read as dates: %s is %s", builder->name,
                    number, date_text(seconds, builder->has_time_of_day).text);
    if (profile->guessed_zones.count > 0 && !hint->is_trained)
        import_warn(import, "ambiguous_time_zone",
                    "in column \"%s\", the time zone of \"%s\" has several meanings: CST is read as American, BST as "
                    "British and IST as Indian; if that is wrong, write an offset such as +08:00",
                    builder->name, profile->guessed_zones.example.text);
    const Range *years = &profile->short_years;
    const char *first = profile->kinds[CELL_DATE].example.text;
    bool is_spelled_as_day = strchr(first, ' ') && !strchr(first, '\'') && !strstr(first, "’");
    if (!hint->has_type && years->count > 0 && years->minimum >= 1 && years->maximum <= 31 &&
        (is_spelled_as_day || __builtin_popcount(profile->month_names) <= 2))
        import_warn(import, "ambiguous_date",
                    "in column \"%s\", \"%s\" is read as a month and a year; if it is a day, add its year",
                    builder->name, first);
    bool is_vouched_for = hint->is_trained || import->options.date_order != ORDER_UNKNOWN;
    if (!is_vouched_for && profile->maybe_year_first > 0 &&
        profile->maybe_year_first == profile_count(profile, CELL_DATE))
        import_warn(
            import, "ambiguous_date",
            "in column \"%s\", \"%s\" is read with the year last; if the year comes first, pass date_order=year_first",
            builder->name, profile->kinds[CELL_DATE].example.text);
    if (profile->orders.either.count == 0 || !(builder->schema.is_guessed || is_retrained)) return;
    import_warn(import, "ambiguous_date",
                "in column \"%s\", \"%s\" is read with the %s first; if that is wrong, pass date_order=%s",
                builder->name, profile->orders.either.example.text, order == ORDER_DAY_FIRST ? "day" : "month",
                order == ORDER_DAY_FIRST ? "month_first" : "day_first");
}

/* A column of labels that is mostly of this kind was probably meant to be of it. */
static void report_near_miss(const ColumnProfile *profile, const ColumnBuilder *builder, CellKind kind,
                             const char *unit, Import *import) {
    const Votes *votes = kind == CELL_DATE ? &profile->orders : &profile->marks;
    const char *type = column_type_name(kind == CELL_DATE ? COLUMN_DATETIME : COLUMN_NUMBER);
    if (2 * profile_count(profile, kind) < profile_count_informative(profile) || profile_count(profile, kind) == 0)
        return;
    const Occurrences *other = NULL;
    for (CellKind candidate = CELL_NUMBER; candidate < CELL_KIND_COUNT; candidate++)
        if (candidate != kind && profile_count(profile, candidate) > (other ? other->count : 0))
            other = &profile->kinds[candidate];
    if (other)
        import_warn(import, "mixed_column",
                    "column \"%s\" is mostly %ss but is read as labels, because of cells like \"%s\" in %s %" PRId64
                    "; pass types=%s:%s to make those missing",
                    builder->name, type, other->example.text, unit, other->place, builder->name, type);
    else if (votes->only[0] && votes->only[1])
        import_warn(import, "mixed_column", "column \"%s\" is read as labels, because it mixes %s; pass types=%s:%s",
                    builder->name,
                    kind == CELL_NUMBER ? "decimal points and commas" : "day-first and month-first dates",
                    builder->name, type);
}

/* The first cell speaks for a column that is mostly words. */
static void report_unread_words(const ColumnProfile *profile, const ColumnBuilder *builder, Import *import) {
    const char *example = profile->kinds[CELL_WORDS].example.text;
    if (2 * profile_count(profile, CELL_WORDS) <= profile_count_informative(profile)) return;
    if (date_is_suspected(span_trim(span_of(example))))
        import_warn(import, "unread_dates",
                    "column \"%s\" is not read as dates, because the spelling or time zone of \"%s\" is not known; if "
                    "they are dates, write them like 2024-01-31T13:05:07+01:00",
                    builder->name, example);
    const char *first_item = example + strspn(example, "[ -");
    if (example[0] == '[' && byte_is_digit(*first_item) && first_item[strspn(first_item, "0123456789.eE+-")] == ',')
        import_warn(import, "unread_arrays",
                    "column \"%s\" is not read as numbers; if cells like \"%s\" are arrays of one shape, pass "
                    "types=%s:tensor",
                    builder->name, example, builder->name);
}

static void report_labels(const ColumnProfile *profile, const ColumnHint *hint, const ColumnBuilder *builder,
                          const char *unit, Import *import) {
    if (builder->schema.keeps_na && !hint->is_trained && !profile->has_regions)
        import_warn(import, "missing_or_label",
                    "in column \"%s\", \"NA\" is read as a label; if it means missing, pass missing=NA", builder->name);
    if (!builder->schema.keeps_na && profile_may_have_na_label(profile))
        import_warn(
            import, "missing_or_label",
            "in column \"%s\", \"NA\" is read as missing; if it is a label, pass missing= with nothing after it",
            builder->name);
    if (builder->schema.booleans[true][0]) {
        if (profile->respelled_booleans.count && !hint->is_trained)
            import_warn(import, "similar_labels",
                        "in column \"%s\", spellings such as \"%s\" are read as \"%s\" or \"%s\"", builder->name,
                        profile->respelled_booleans.example.text, builder->schema.booleans[true],
                        builder->schema.booleans[false]);
        return;
    }
    if (hint->has_type || profile_has_fiscal_years(profile)) return;
    if (profile->dotted_code.text[0])
        import_warn(import, "numbers_as_codes",
                    "column \"%s\" is read as labels, because a code like \"%s\" would change as a number; if they are "
                    "amounts, pass types=%s:number",
                    builder->name, profile->dotted_code.text, builder->name);
    if (profile_has_days_without_years(profile))
        import_warn(import, "unread_dates",
                    "column \"%s\" is read as labels, because \"%s\" looks like a day with no year; if it is a month, "
                    "pass types=%s:datetime",
                    builder->name, profile->kinds[CELL_DATE].example.text, builder->name);
    if (durations_are_likely(profile->duration_signs)) report_near_miss(profile, builder, CELL_DURATION, unit, import);
    report_near_miss(profile, builder, CELL_NUMBER, unit, import);
    report_near_miss(profile, builder, CELL_DATE, unit, import);
    report_unread_words(profile, builder, import);
    if (10 * profile->with_units.count > 9 * profile_count_informative(profile))
        import_warn(import, "number_with_unit",
                    "column \"%s\" is read as labels, because its numbers have a unit, as in \"%s\"; if they are "
                    "amounts, move the unit to the header",
                    builder->name, profile->with_units.example.text);
}

/* 99/12/31 is a date in no other order. */
static void report_year_first(const ColumnProfile *profile, const ColumnHint *hint, const ColumnBuilder *builder,
                              Import *import) {
    const char *example = profile->kinds[CELL_WORDS].example.text;
    if (hint->has_type && builder->schema.type != COLUMN_DATETIME) return;
    if (date_parse_year_first(span_trim(span_of(example)), &(Date){0}))
        import_warn(
            import, "ambiguous_date",
            "in column \"%s\", \"%s\" is not read as a date; if its year comes first, pass date_order=year_first",
            builder->name, example);
}

void column_warnings_report(const ColumnProfile *profile, const ColumnHint *hint, const ColumnBuilder *builder,
                            const char *unit, Import *import) {
    report_year_first(profile, hint, builder, import);
    switch (builder->schema.type) {
    case COLUMN_NUMBER: report_numbers(profile, hint, builder, import); break;
    case COLUMN_DATETIME: report_dates(profile, hint, builder, import); break;
    case COLUMN_TENSOR: break;
    default: report_labels(profile, hint, builder, unit, import); break;
    }
}
