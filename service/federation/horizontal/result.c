#include "service/federation/horizontal/result.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"

static bool is_text(json_t *value) {
    return json_is_string(value);
}

static bool is_number(json_t *value) {
    return json_is_number(value);
}

static bool is_integer(json_t *value) {
    return json_is_integer(value);
}

static bool is_integer_or_null(json_t *value) {
    return json_is_integer(value) || json_is_null(value);
}

static bool is_metrics(json_t *value) {
    const char *name;
    json_t *score;
    json_object_foreach (value, name, score)
        if (!json_is_number(score) && !json_is_null(score)) return false;
    return json_is_object(value) || json_is_null(value);
}

static bool is_importance(json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_unpack_ex(json_array_get(list, i), NULL, JSON_VALIDATE_ONLY, "{s:s, s:F}", "column", "importance") !=
            0)
            return false;
    return json_is_array(list);
}

static bool is_members(json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *member = json_array_get(list, i), *candidate = json_object_get(member, "candidate");
        if (!(json_is_string(candidate) || json_is_null(candidate)) || !json_text_at(member, "type") ||
            !json_is_number(json_object_get(member, "weight")))
            return false;
    }
    return json_is_array(list);
}

static const struct {
    const char *name;
    bool (*is_right)(json_t *value);
    bool is_required;
} FIELDS[] = {
    {"stop_reason", is_text, true},  {"epochs", is_integer, true}, {"best_epoch", is_integer_or_null},
    {"train", is_metrics},           {"validation", is_metrics},   {"standard_error", is_metrics},
    {"validation_rows", is_integer}, {"baseline", is_metrics},     {"importance", is_importance},
    {"threshold", is_number},        {"members", is_members},
};

json_t *result_from_leader(const json_t *theirs) {
    json_auto_t *result = json_object();
    for (size_t i = 0; i < COUNT_OF(FIELDS); i++) {
        json_t *value = json_object_get(theirs, FIELDS[i].name);
        if (!value && !FIELDS[i].is_required) continue;
        if (!FIELDS[i].is_right(value)) return NULL;
        json_object_set(result, FIELDS[i].name, value);
    }
    return json_incref(result);
}
