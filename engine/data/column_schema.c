#include "engine/data/column_schema.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/date.h"
#include "engine/data/data_limits.h"

enum { MOST_PADDED_DIGITS = 30 };

static const char *const TYPE_NAMES[] = {"number", "category", "text", "datetime", "tensor"};
static const char *const MARK_NAMES[] = {".", ","};
static const char *const ORDER_NAMES[] = {"month_first", "day_first"};
static const char *const DURATION_NAMES[] = {"minutes_first", "hours_first"};
static const char *const CLOCK_NAMES[] = {"plain", "local"};

const char *column_type_name(ColumnType type) {
    return TYPE_NAMES[type];
}

bool column_type_from_name(Span name, ColumnType *type) {
    for (size_t i = 0; i < COUNT_OF(TYPE_NAMES); i++) {
        if (!span_equals(name, span_of(TYPE_NAMES[i]))) continue;
        *type = (ColumnType)i;
        return true;
    }
    return false;
}

static void set_flag(json_t *entry, const char *key, bool flag) {
    if (flag) json_object_set_new(entry, key, json_true());
}

static void set_count(json_t *entry, const char *key, int count) {
    if (count) json_object_set_new(entry, key, json_integer(count));
}

static void set_text(json_t *entry, const char *key, const char *text) {
    if (text) json_object_set_new(entry, key, json_from_text(text));
}

json_t *framing_to_json(Framing framing) {
    if (!framing.shorter_side && !framing.is_bicubic && !framing.is_prescaled) return NULL;
    json_t *object = json_pack("{s:i, s:b}", "shorter_side", framing.shorter_side, "bicubic", framing.is_bicubic);
    set_flag(object, "prescaled", framing.is_prescaled);
    return object;
}

json_t *column_schema_to_json(const ColumnSchema *schema, const char *name) {
    json_t *entry = json_object();
    set_text(entry, "name", name);
    set_text(entry, "type", TYPE_NAMES[schema->type]);
    json_object_set_new(entry, "shape", shape_to_json(schema->shape));
    set_text(entry, "element", schema->type == COLUMN_TENSOR ? element_name(schema->element) : NULL);
    set_text(entry, "missing_spellings", schema->missing);
    set_text(entry, "encoding", schema->encoding);
    set_count(entry, "position", schema->position);
    set_count(entry, "width", schema->width);
    set_flag(entry, "all_rows", schema->keeps_all_rows);
    set_flag(entry, "from_zero", schema->counts_from_zero);
    set_text(entry, "decimal", schema->decimal == MARK_UNKNOWN ? NULL : MARK_NAMES[schema->decimal]);
    set_text(entry, "date_order", schema->date_order == ORDER_UNKNOWN ? NULL : ORDER_NAMES[schema->date_order]);
    set_flag(entry, "year_first", schema->type == COLUMN_DATETIME && schema->is_year_first);
    set_flag(entry, "percent", schema->is_percent);
    set_flag(entry, "guessed", schema->is_guessed);
    set_text(entry, "durations", schema->durations ? DURATION_NAMES[schema->durations - 1] : NULL);
    set_text(entry, "clock", schema->clock ? CLOCK_NAMES[schema->clock - 1] : NULL);
    set_count(entry, "utc_offset", schema->utc_offset);
    set_flag(entry, "short_months", schema->has_short_months);
    set_flag(entry, "fiscal_years", schema->has_fiscal_years);
    set_flag(entry, "quoted", schema->is_quoted);
    set_count(entry, "quoted_decimals", schema->quoted_decimals);
    set_flag(entry, "keeps_na", schema->keeps_na);
    set_text(entry, "false", schema->booleans[false][0] ? schema->booleans[false] : NULL);
    set_text(entry, "true", schema->booleans[true][0] ? schema->booleans[true] : NULL);
    set_count(entry, "digits", schema->digits);
    set_flag(entry, "point_nil", schema->ends_in_point_zero);
    set_flag(entry, "keeps_numerals", schema->keeps_numerals);
    set_flag(entry, "sparse", schema->is_sparse);
    set_count(entry, "white_level", schema->white_level);
    json_object_set_new(entry, "framing", framing_to_json(schema->framing));
    set_count(entry, "revision", !schema->is_legacy);
    return entry;
}

/* -1 if it is neither. */
static int choice_at(const json_t *entry, const char *key, const char *const names[2]) {
    const char *name = json_text_at(entry, key);
    if (text_equals(name, names[0])) return 0;
    return text_equals(name, names[1]) ? 1 : -1;
}

static int count_at(const json_t *entry, const char *key, int most) {
    return (int)size_min(size_max(json_integer_at(entry, key), 0), most);
}

Framing framing_from_json(const json_t *object) {
    return (Framing){count_at(object, "shorter_side", DATA_MAX_PICTURE_SIDE), json_flag_at(object, "bicubic"),
                     json_flag_at(object, "prescaled")};
}

static void read_category(const json_t *entry, ColumnSchema *schema) {
    for (int truth = 0; truth < 2; truth++) {
        const char *level = json_text_at(entry, truth ? "true" : "false");
        if (level && strlen(level) < sizeof schema->booleans[truth])
            memcpy(schema->booleans[truth], level, strlen(level) + 1);
    }
    schema->digits = count_at(entry, "digits", MOST_PADDED_DIGITS);
    schema->ends_in_point_zero = json_flag_at(entry, "point_nil");
    schema->keeps_numerals = json_flag_at(entry, "keeps_numerals");
}

static void read_datetime(const json_t *entry, ColumnSchema *schema) {
    schema->clock = choice_at(entry, "clock", CLOCK_NAMES) + 1;
    schema->utc_offset = (int)(json_integer_at(entry, "utc_offset") % SECONDS_PER_DAY);
    schema->has_short_months = json_flag_at(entry, "short_months");
    schema->has_fiscal_years = json_flag_at(entry, "fiscal_years");
}

static bool read_tensor(const json_t *entry, ColumnSchema *schema) {
    for (int element = ELEMENT_FLOAT32; element <= ELEMENT_INT32; element++)
        if (text_equals(json_text_at(entry, "element"), element_name(element))) schema->element = element;
    schema->is_sparse = json_flag_at(entry, "sparse");
    schema->white_level = count_at(entry, "white_level", INT32_MAX);
    schema->framing = framing_from_json(json_object_get(entry, "framing"));
    if (!shape_from_json(json_object_get(entry, "shape"), &schema->shape)) return false;
    int64_t count = shape_count(schema->shape);
    return count > 0 && count <= DATA_MAX_ROW_ELEMENTS;
}

bool column_schema_from_json(const json_t *entry, ColumnSchema *schema) {
    const char *type = json_text_at(entry, "type");
    *schema = column_schema_of_type(COLUMN_NUMBER);
    if (!type || !json_text_at(entry, "name") || !column_type_from_name(span_of(type), &schema->type)) return false;
    schema->missing = json_text_at(entry, "missing_spellings");
    schema->encoding = json_text_at(entry, "encoding");
    schema->position = count_at(entry, "position", DATA_MAX_COLUMNS);
    schema->width = count_at(entry, "width", DATA_MAX_COLUMNS);
    schema->keeps_all_rows = json_flag_at(entry, "all_rows");
    schema->counts_from_zero = json_flag_at(entry, "from_zero");
    schema->is_legacy = json_integer_at(entry, "revision") == 0;
    if (schema->type == COLUMN_TENSOR) return read_tensor(entry, schema);
    if (schema->type == COLUMN_CATEGORY) read_category(entry, schema);
    if (schema->type == COLUMN_DATETIME) read_datetime(entry, schema);
    schema->durations = choice_at(entry, "durations", DURATION_NAMES) + 1;
    schema->is_quoted = json_flag_at(entry, "quoted");
    schema->quoted_decimals = count_at(entry, "quoted_decimals", MOST_PADDED_DIGITS);
    schema->keeps_na = json_flag_at(entry, "keeps_na");
    schema->decimal = choice_at(entry, "decimal", MARK_NAMES);
    schema->date_order = choice_at(entry, "date_order", ORDER_NAMES);
    schema->is_year_first = json_flag_at(entry, "year_first");
    schema->is_percent = json_flag_at(entry, "percent");
    schema->is_guessed = json_flag_at(entry, "guessed");
    return true;
}

static bool spell_levels_alike(const ColumnSchema *a, const ColumnSchema *b) {
    return a->keeps_na == b->keeps_na && a->quoted_decimals == b->quoted_decimals && a->digits == b->digits &&
           a->ends_in_point_zero == b->ends_in_point_zero && a->keeps_numerals == b->keeps_numerals &&
           text_equals(a->booleans[false], b->booleans[false]) && text_equals(a->booleans[true], b->booleans[true]);
}

static bool read_times_alike(const ColumnSchema *stored, const ColumnSchema *wanted) {
    bool have_one_clock =
        stored->clock == wanted->clock || (stored->clock == CLOCK_PLAIN && wanted->clock == CLOCK_UTC);
    return have_one_clock && stored->utc_offset == wanted->utc_offset && stored->durations == wanted->durations &&
           stored->has_short_months == wanted->has_short_months && stored->has_fiscal_years == wanted->has_fiscal_years;
}

bool column_schema_agrees(const ColumnSchema *stored, const ColumnSchema *wanted) {
    if (stored->type != wanted->type || !shape_equals(stored->shape, wanted->shape)) return false;
    if ((wanted->missing && !stored->missing) || wanted->counts_from_zero != stored->counts_from_zero) return false;
    if (stored->white_level != wanted->white_level) return false;
    if (stored->framing.shorter_side != wanted->framing.shorter_side ||
        stored->framing.is_bicubic != wanted->framing.is_bicubic ||
        stored->framing.is_prescaled != wanted->framing.is_prescaled)
        return false;
    if (wanted->is_year_first && !stored->is_year_first) return false;
    if (stored->width && wanted->width && stored->width != wanted->width) return false;
    if (stored->is_guessed && (stored->decimal != wanted->decimal || stored->date_order != wanted->date_order))
        return false;
    return spell_levels_alike(stored, wanted) && read_times_alike(stored, wanted);
}
