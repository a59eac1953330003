#include "engine/data/reading.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/data_limits.h"

enum { MOST_PADDED_DIGITS = 30 };

static const char *const TYPE_NAMES[] = {"number", "category", "text", "datetime", "tensor"};
static const char *const MARK_NAMES[] = {".", ","};
static const char *const ORDER_NAMES[] = {"month_first", "day_first"};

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

json_t *reading_to_json(const Reading *reading, const char *name) {
    json_t *entry = json_object();
    set_text(entry, "name", name);
    set_text(entry, "type", TYPE_NAMES[reading->type]);
    json_object_set_new(entry, "shape", shape_to_json(reading->shape));
    set_text(entry, "element", reading->type == COLUMN_TENSOR ? element_name(reading->element) : NULL);
    set_text(entry, "missing_spellings", reading->missing);
    set_text(entry, "encoding", reading->encoding);
    set_count(entry, "position", reading->position);
    set_count(entry, "width", reading->width);
    set_flag(entry, "from_zero", reading->counts_from_zero);
    set_text(entry, "decimal", reading->decimal == MARK_UNKNOWN ? NULL : MARK_NAMES[reading->decimal]);
    set_text(entry, "date_order", reading->date_order == ORDER_UNKNOWN ? NULL : ORDER_NAMES[reading->date_order]);
    set_flag(entry, "year_first", reading->type == COLUMN_DATETIME && reading->is_year_first);
    set_flag(entry, "percent", reading->is_percent);
    set_flag(entry, "guessed", reading->is_guessed);
    set_text(entry, "false", reading->booleans[false][0] ? reading->booleans[false] : NULL);
    set_text(entry, "true", reading->booleans[true][0] ? reading->booleans[true] : NULL);
    set_count(entry, "digits", reading->digits);
    set_flag(entry, "point_nil", reading->ends_in_point_nil);
    set_flag(entry, "keeps_numerals", reading->keeps_numerals);
    set_flag(entry, "sparse", reading->is_sparse);
    return entry;
}

/* -1 if it is neither. */
static int choice_at(const json_t *entry, const char *key, const char *const names[2]) {
    const char *name = json_text_at(entry, key);
    return text_equals(name, names[0]) ? 0 : text_equals(name, names[1]) ? 1 : -1;
}

static int count_at(const json_t *entry, const char *key, int most) {
    return (int)size_min(size_max(json_integer_at(entry, key), 0), most);
}

static void read_category(const json_t *entry, Reading *reading) {
    for (int truth = 0; truth < 2; truth++) {
        const char *level = json_text_at(entry, truth ? "true" : "false");
        if (level && strlen(level) < sizeof reading->booleans[truth])
            memcpy(reading->booleans[truth], level, strlen(level) + 1);
    }
    reading->digits = count_at(entry, "digits", MOST_PADDED_DIGITS);
    reading->ends_in_point_nil = json_flag_at(entry, "point_nil");
    reading->keeps_numerals = json_flag_at(entry, "keeps_numerals");
}

static bool read_tensor(const json_t *entry, Reading *reading) {
    for (int element = ELEMENT_FLOAT32; element <= ELEMENT_INT32; element++)
        if (text_equals(json_text_at(entry, "element"), element_name(element))) reading->element = element;
    reading->is_sparse = json_flag_at(entry, "sparse");
    if (!shape_from_json(json_object_get(entry, "shape"), &reading->shape)) return false;
    int64_t count = shape_count(reading->shape);
    return count > 0 && count <= DATA_MAX_ROW_ELEMENTS;
}

bool reading_from_json(const json_t *entry, Reading *reading) {
    const char *type = json_text_at(entry, "type");
    *reading = reading_of_type(COLUMN_NUMBER);
    if (!type || !json_text_at(entry, "name") || !column_type_from_name(span_of(type), &reading->type)) return false;
    reading->missing = json_text_at(entry, "missing_spellings");
    reading->encoding = json_text_at(entry, "encoding");
    reading->position = count_at(entry, "position", DATA_MAX_COLUMNS);
    reading->width = count_at(entry, "width", DATA_MAX_COLUMNS);
    reading->counts_from_zero = json_flag_at(entry, "from_zero");
    if (reading->type == COLUMN_TENSOR) return read_tensor(entry, reading);
    if (reading->type == COLUMN_CATEGORY) read_category(entry, reading);
    reading->decimal = choice_at(entry, "decimal", MARK_NAMES);
    reading->date_order = choice_at(entry, "date_order", ORDER_NAMES);
    reading->is_year_first = json_flag_at(entry, "year_first");
    reading->is_percent = json_flag_at(entry, "percent");
    reading->is_guessed = json_flag_at(entry, "guessed");
    return true;
}

static bool spell_levels_alike(const Reading *a, const Reading *b) {
    return a->digits == b->digits && a->ends_in_point_nil == b->ends_in_point_nil &&
           a->keeps_numerals == b->keeps_numerals && text_equals(a->booleans[false], b->booleans[false]) &&
           text_equals(a->booleans[true], b->booleans[true]);
}

bool reading_agrees(const Reading *stored, const Reading *wanted) {
    if (stored->type != wanted->type || !shape_equals(stored->shape, wanted->shape)) return false;
    if ((wanted->missing && !stored->missing) || wanted->counts_from_zero != stored->counts_from_zero) return false;
    if (wanted->is_year_first && !stored->is_year_first) return false;
    if (stored->width && wanted->width && stored->width != wanted->width) return false;
    if (stored->is_guessed && (stored->decimal != wanted->decimal || stored->date_order != wanted->date_order))
        return false;
    return spell_levels_alike(stored, wanted);
}
