/* The features: which columns they are, and how each is encoded. */
#include "engine/base/memory.h"
#include "engine/setup/defaults.h"
#include "engine/setup/forecast.h"
#include "engine/setup/parties.h"

#include <ctype.h>
#include <math.h>

/* Fewer rows than the least cannot show that a column is an id, and the most are enough to. */
enum { LEAST_ID_ROWS = 20, MOST_ID_ROWS = 2000, MOST_NAMED_COLUMNS = 50, MOST_RECORD_BYTES = 24 << 20 };

static const char LOOKS_LIKE_ID[] = "it looks like an id";

static bool is_constant(const Column *column, int64_t rows) {
    if (column->type == COLUMN_TENSOR) return false;
    if (column->missing == rows) return true;
    if (column->numbers) return column->minimum == column->maximum;
    for (int64_t code = 1; code < column->texts.count; code++)
        if (!text_equals(text_list_at(&column->texts, code), text_list_at(&column->texts, 0))) return false;
    return column->missing == 0;
}

/* "id", "order_id" and "PassengerId", but not "paid". */
static bool is_named_id(const char *name) {
    size_t length = strlen(name);
    if (length < 2 || strcasecmp(name + length - 2, "id") != 0) return false;
    return length == 2 || !isalpha((unsigned char)name[length - 3]) ||
           (name[length - 2] == 'I' && islower((unsigned char)name[length - 3]));
}

/* Sentences are all different too, but have words in common; and some scripts put no spaces between those. */
static bool may_be_prose(const char *text) {
    while (*text && *text != ' ' && isascii(*text))
        text++;
    return *text != '\0';
}

static bool are_distinct(const Column *column, int64_t rows) {
    json_auto_t *seen = json_object();
    for (int64_t row = 0; row < rows; row++) {
        NumberText digits = column->numbers ? text_from_double(column->numbers[row]) : (NumberText){""};
        const char *text = column->numbers ? digits.text : text_list_at(&column->texts, column->codes[row]);
        if (json_object_get(seen, text) || (column->type == COLUMN_TEXT && may_be_prose(text))) return false;
        json_object_set_new(seen, text, json_true());
    }
    return true;
}

static bool counts_rows(const Column *column, int64_t rows) {
    for (int64_t row = 1; row < rows; row++)
        if (column->numbers[row] <= column->numbers[row - 1]) return false;
    return column->maximum - column->minimum < 1.5 * (double)rows;
}

static bool is_id(const Column *column, int64_t rows) {
    if (rows < LEAST_ID_ROWS || column->missing > 0) return false;
    if (column->type == COLUMN_CATEGORY) return column->texts.count == rows;
    if (column->type == COLUMN_TEXT) return are_distinct(column, size_min(rows, MOST_ID_ROWS));
    if (column->type != COLUMN_NUMBER || !column->is_whole) return false;
    return counts_rows(column, rows) ||
           (is_named_id(column->name) && are_distinct(column, size_min(rows, MOST_ID_ROWS)));
}

static bool is_id_anywhere(const Setup *setup, const Column *column) {
    for (const Setup *party = first_party(setup); party; party = next_party(setup, party))
        if (is_id(party_column(party, column), party->table.dataset->rows)) return true;
    return false;
}

static const char *first_text(const Column *column) {
    return column->texts.count > 0 ? text_list_at(&column->texts, 0) : "";
}

/* A column that is constant within each party may still tell them apart. */
static bool is_constant_everywhere(const Setup *setup, const Column *column) {
    for (const Setup *party = first_party(setup); party; party = next_party(setup, party)) {
        const Column *own = party_column(party, column);
        if (!is_constant(own, party->table.dataset->rows)) return false;
        if (own->numbers && own->minimum != column->minimum && !(isnan(own->minimum) && isnan(column->minimum)))
            return false;
        if (own->codes && !text_equals(first_text(own), first_text(column))) return false;
    }
    return true;
}

/* A forecast's target is a feature too. */
static const char *role_of(const Setup *setup, const char *name) {
    if (!setup_section(setup, "sequence") && setup_names_target(setup, name)) return "target";
    if (text_equals(json_text_at(setup->spec, "sample_weight"), name)) return "sample weight";
    return text_equals(json_text_at(setup->spec, "exposure"), name) ? "exposure" : NULL;
}

static bool has_encoding(const Setup *setup, const char *name) {
    return json_object_get(setup_encodings(setup), name) != NULL;
}

/* As a box that is ticked or left blank does. Only the auto model's encodings tell a gap from the mean. */
static bool speaks_by_gaps(const Setup *setup, const Column *column) {
    bool flags_gaps = setup_model_is(setup, &AUTO_FAMILY) && setup_scales(setup) && !setup->parties &&
                      !setup_section(setup, "sequence");
    return flags_gaps && column->numbers && column->missing > 0 && column->missing < setup->table.dataset->rows;
}

/* NULL for a column that may help. */
static const char *reason_to_leave_out(const Setup *setup, const Column *column) {
    if (has_encoding(setup, column->name)) return NULL;
    if (text_equals(json_text_at(setup_section(setup, "validation"), "group_column"), column->name))
        return "it is the group_column, so no validation row has a value that training has";
    if (is_id_anywhere(setup, column)) return LOOKS_LIKE_ID;
    if (is_constant_everywhere(setup, column) && !speaks_by_gaps(setup, column)) return "it is constant";
    return forecast_obstacle(setup, column);
}

static void report_left_out(Setup *setup, json_t *reasons) {
    const char *name;
    json_t *reason;
    size_t named = 0;
    json_object_foreach (reasons, name, reason)
        if (named++ < MOST_NAMED_COLUMNS)
            warning_add(setup->warnings, "column_left_out",
                        "\"%.200s\" is left out: %s; list it in \"features\" to use it anyway", name,
                        json_string_value(reason));
    if (named > MOST_NAMED_COLUMNS)
        warning_add(setup->warnings, "column_left_out", "%zu more such columns are left out",
                    named - MOST_NAMED_COLUMNS);
}

/* Those of a type that look like ids, which are then left out no longer. */
static void take_back_ids(const Dataset *dataset, ColumnType type, json_t *reasons, json_t *useful) {
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++) {
        if (column->type != type || !text_equals(json_text_at(reasons, column->name), LOOKS_LIKE_ID)) continue;
        json_object_del(reasons, column->name);
        json_array_append_new(useful, json_string(column->name));
    }
}

/* All columns with no other role, less those that cannot help. But a table of nothing else keeps its texts, which may
 * be addresses or names, or failing those its numbers. */
static json_t *useful_columns(Setup *setup, const json_t *ignored) {
    const Dataset *dataset = setup->table.dataset;
    json_auto_t *useful = json_array(), *reasons = json_object();
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++) {
        if (role_of(setup, column->name) || json_object_get(ignored, column->name)) continue;
        if (forecast_places_column(setup, column->name) && !has_encoding(setup, column->name)) continue;
        const char *reason = reason_to_leave_out(setup, column);
        if (reason)
            json_object_set_new(reasons, column->name, json_string(reason));
        else
            json_array_append_new(useful, json_string(column->name));
    }
    if (!setup_section(setup, "sequence")) {
        if (json_array_size(useful) == 0) take_back_ids(dataset, COLUMN_TEXT, reasons, useful);
        if (json_array_size(useful) == 0) take_back_ids(dataset, COLUMN_NUMBER, reasons, useful);
    }
    report_left_out(setup, reasons);
    return json_incref(useful);
}

/* Those that the input layers name, if each names some. */
static json_t *columns_of_input_layers(const Setup *setup) {
    const json_t *layers = json_object_get(setup_section(setup, "model"), "layers");
    json_auto_t *names = json_array(), *seen = json_object();
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i), *columns = json_object_get(layer, "columns");
        if (!columns && text_equals(json_text_at(layer, "type"), "input")) return NULL;
        for (size_t k = 0; k < json_array_size(columns); k++) {
            const char *name = json_string_value(json_array_get(columns, k));
            if (!json_object_get(seen, name) && dataset_column(setup->table.dataset, name) && !role_of(setup, name))
                json_array_append_new(names, json_string(name));
            json_object_set_new(seen, name, json_true());
        }
    }
    return json_array_size(names) ? json_incref(names) : NULL;
}

/* The origin's, if this dataset has them all; else the job is about other data, and only borrows weights. */
static json_t *columns_of_origin(const Setup *setup, const json_t *ignored) {
    json_auto_t *names = json_array();
    for (int i = 0; setup->kept && i < setup->kept->features.encoder_count; i++) {
        const char *name = setup->kept->features.encoders[i].column;
        if (!dataset_column(setup->table.dataset, name)) return NULL;
        if (!role_of(setup, name) && !json_object_get(ignored, name)) json_array_append_new(names, json_string(name));
    }
    return json_array_size(names) ? json_incref(names) : NULL;
}

/* As a set. */
static json_t *check_listed_columns(Setup *setup, const char *key) {
    const json_t *names = setup_section(setup, key);
    json_t *seen = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i)), *role = role_of(setup, name);
        Pointer pointer = pointer_to_item(pointer_to_member("", key).text, i);
        bool is_feature = setup_find_column(setup, name, pointer.text) && text_equals(key, "features");
        if (is_feature && role)
            mistake_add(setup->mistakes, pointer.text, "\"%.200s\" is the %s", name, role);
        else if (is_feature && json_object_get(seen, name))
            mistake_add(setup->mistakes, pointer.text, "\"%.200s\" is listed twice", name);
        json_object_set_new(seen, name, json_true());
    }
    return seen;
}

static void record_schema(Setup *setup) {
    const Dataset *dataset = setup->table.dataset;
    const json_t *features = setup_section(setup, "features");
    json_t *schema = json_array();
    for (size_t i = 0; i < json_array_size(features); i++)
        json_array_append_new(schema, dataset_column_schema(dataset, setup_feature_at(setup, i)));
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++) {
        const char *role = role_of(setup, column->name);
        bool orders = forecast_places_column(setup, column->name) && !json_lists_text(features, column->name);
        json_t *entry = role || orders ? dataset_column_schema(dataset, column) : NULL;
        if (text_equals(role, "target")) json_object_set_new(entry, "is_target", json_true());
        json_array_append_new(schema, entry);
    }
    json_object_set_new(setup->record, "schema", schema);
}

/* A kernel's rows go by the order of the features, so the same features take the origin's order. */
static void follow_origin(Setup *setup) {
    json_auto_t *theirs = json_array(), *ours = json_object();
    json_t *features = setup_section(setup, "features"), *name;
    size_t index;
    json_array_foreach (features, index, name)
        json_object_set(ours, json_string_value(name), name);
    for (int i = 0; i < setup->kept->features.encoder_count; i++)
        json_array_append(theirs, json_object_get(ours, setup->kept->features.encoders[i].column));
    size_t shared = json_array_size(theirs);
    if (shared == json_array_size(features) && shared == (size_t)setup->kept->features.encoder_count)
        json_object_set(setup->spec, "features", theirs);
    else
        warning_add(
            setup->warnings, "other_features",
            "init.from has %d feature(s), and this job has %zu of them among its %zu; a loaded layer that reads "
            "them may not mean what it did",
            setup->kept->features.encoder_count, shared, json_array_size(features));
}

bool setup_choose_features(Setup *setup) {
    json_auto_t *ignored = check_listed_columns(setup, "ignore");
    json_decref(check_listed_columns(setup, "features"));
    if (setup_section(setup, "features") && setup_section(setup, "ignore"))
        mistake_add(setup->mistakes, "/ignore", "would do nothing beside \"features\"; give one of the two");
    if (mistakes_under(setup->mistakes, "/features")) return false;
    json_object_del(setup->spec, "ignore");
    bool are_given = setup_section(setup, "features") != NULL;
    if (!are_given) {
        json_t *features = columns_of_input_layers(setup);
        if (!features) features = columns_of_origin(setup, ignored);
        json_object_set_new(setup->spec, "features", features ? features : useful_columns(setup, ignored));
    }
    forecast_complete_features(setup, are_given ? NULL : ignored);
    if (json_array_size(setup_section(setup, "features")) == 0)
        return mistake_add(setup->mistakes, "/features",
                           "no column is left to learn from: the others are ignored, constant or ids");
    if (setup->kept) follow_origin(setup);
    record_schema(setup);
    return true;
}

/* The origin's record, unless the spec asks for something else. */
static json_t *kept_record(const Setup *setup, const Column *column, json_t *settings) {
    const Encoder *kept = setup->kept ? features_find(&setup->kept->features, column->name) : NULL;
    if (!kept || !kept->encoding->suits(column)) return NULL;
    const char *key;
    json_t *value;
    json_object_foreach (settings, key, value) {
        const json_t *old = json_object_get(kept->record, key);
        if (json_is_number(value) ? json_number_value(value) != json_number_value(old) : !json_equal(value, old))
            return NULL;
    }
    return json_deep_copy(kept->record);
}

static bool check_encoding(Setup *setup, const Column *column, const Encoding *encoding) {
    Pointer pointer = pointer_to_member("/preprocessing/columns", column->name);
    if (!encoding->suits(column))
        return mistake_add(setup->mistakes, pointer.text, "\"%.200s\" is a %s, which the %s encoding cannot take",
                           column->name, column_type_name(column->type), encoding->variant.name);
    return !setup->parties || encoding->fits_by_sums ||
           mistake_add(setup->mistakes, pointer.text,
                       "the %s encoding is fitted on the rows' own values, which parties do not share; use \"number\"",
                       encoding->variant.name);
}

/* The candidates have the same rows, and most of the same settings. */
static json_t *fit_once(Setup *setup, const Encoding *encoding, Fitting fitting, const json_t *settings) {
    json_t *record = json_deep_copy(settings);
    json_object_set_new(record, "column", json_string(fitting.column->name));
    char *key = json_to_text(record);
    if (!json_object_get(setup->fitted_records, key)) {
        encoding->fit(setup->parties ? parties_fitting(setup, fitting) : &fitting, record);
        json_object_set(setup->fitted_records, key, record);
    }
    json_decref(record);
    record = json_incref(json_object_get(setup->fitted_records, key));
    free(key);
    return record;
}

static json_t *fit_record(Setup *setup, const Column *column, json_t *given, int64_t id_count) {
    const Encoding *usual = id_count && TOKENS_ENCODING.suits(column) ? &TOKENS_ENCODING : encoding_for(column);
    json_auto_t *settings =
        given ? json_incref(given) : field_decode_own(ENCODING_FIELD, "\"%s\"", usual->variant.name);
    const Encoding *encoding = (const Encoding *)variant_find(encoding_at, json_text_at(settings, "encoding"));
    Fitting fitting = {column, setup_fitting_rows(setup), setup_scales(setup) && !id_count, id_count};
    return check_encoding(setup, column, encoding) ? fit_once(setup, encoding, fitting, settings) : NULL;
}

/* What a spec may say of an encoder: its record, less what was learnt. */
static json_t *settings_of(const json_t *record) {
    json_t *settings = json_pack("{s:s}", "encoding", json_text_at(record, "encoding"));
    for_each_field (field, variant_find(encoding_at, json_text_at(record, "encoding"))->fields)
        json_object_set(settings, field->name, json_object_get(record, field->name));
    return settings;
}

/* It stands in the file's header as a text, in which each of its quotes and backslashes takes two bytes. */
static bool fits_in_model_file(const json_t *record) {
    Buffer text = {.limit = MOST_RECORD_BYTES};
    bool fits = json_append(&text, record);
    size_t bytes = text.length;
    for (size_t i = 0; i < text.length; i++)
        bytes += text.bytes[i] == '"' || text.bytes[i] == '\\';
    buffer_free(&text);
    return fits && bytes <= MOST_RECORD_BYTES;
}

bool setup_fit_encoders(Setup *setup) {
    json_t *given = setup_encodings(setup);
    const json_t *features = setup_section(setup, "features");
    json_t *records = json_array(), *resolved = json_object(), *settings;
    json_auto_t *id_columns = setup_id_columns(setup);
    json_object_set_new(setup->record, "encoders", records);
    for (size_t i = 0; i < json_array_size(features); i++) {
        const Column *column = setup_feature_at(setup, i);
        json_t *record = kept_record(setup, column, json_object_get(given, column->name));
        int64_t id_count = json_integer_at(id_columns, column->name);
        if (!record) record = fit_record(setup, column, json_object_get(given, column->name), id_count);
        json_object_set_new(resolved, column->name, record ? settings_of(record) : json_null());
        json_array_append_new(records, record);
    }
    const char *name;
    json_object_foreach (given, name, settings) {
        Pointer pointer = pointer_to_member("/preprocessing/columns", name);
        if (!json_object_get(resolved, name) && setup_find_column(setup, name, pointer.text))
            mistake_add(setup->mistakes, pointer.text, "would do nothing: \"%.200s\" is not a feature", name);
    }
    json_object_set_new(setup_section(setup, "preprocessing"), "columns", resolved);
    if (!fits_in_model_file(setup->record))
        return mistake_add(setup->mistakes, "/preprocessing",
                           "the levels of the categories take more than 24 MiB; raise a min_count, or ignore a column");
    return json_array_size(records) == json_array_size(features);
}
