#include "engine/setup/candidates.h"

static const char *const NAMES[] = {"selective", "smooth", "detailed", "sparse",   "gated",
                                    "text",      "topics", "relative", "absolute", NULL};

const ModelFamily AUTO_FAMILY = {
    {"auto",
     TABLE({"candidates", FIELD_LIST, NULL,
            "The networks that are compared on a table or a forecast; by default those that suit it.",
            BETWEEN(1, CANDIDATE_COUNT), .fields = TABLE({.type = FIELD_CHOICE, .choices = NAMES})}),
     "Chosen to suit the data, and written into the finished job's spec."},
    ELEMENT_FLOAT32,
};

static CandidateId candidate_at(const json_t *names, size_t index) {
    return (CandidateId)choice_index(NAMES, json_string_value(json_array_get(names, index)));
}

bool candidates_take_listed(Setup *setup, CandidateId first, CandidateId last) {
    json_t *names = json_object_get(setup_section(setup, "model"), "candidates");
    bool is_listed[CANDIDATE_COUNT] = {0};
    if (!names || mistakes_under(setup->mistakes, "/model/candidates")) return false;
    if (json_array_size(names) > 1 && setup->validation_rows.count == 0)
        mistake_add(setup->mistakes, "/model/candidates", "cannot be compared without validation rows");
    for (size_t i = 0; i < json_array_size(names); i++) {
        CandidateId candidate = candidate_at(names, i);
        Pointer pointer = pointer_to_item("/model/candidates", i);
        if (candidate < first || candidate > last)
            return mistake_add(setup->mistakes, pointer.text, "does not suit this job, as \"%s\" does", NAMES[first]);
        if (is_listed[candidate]) mistake_add(setup->mistakes, pointer.text, "is listed twice");
        is_listed[candidate] = true;
    }
    setup->candidates = json_incref(names);
    return true;
}

void candidates_add(Setup *setup, CandidateId candidate) {
    if (!setup->candidates) setup->candidates = json_array();
    json_array_append_new(setup->candidates, json_string(NAMES[candidate]));
}

CandidateId candidates_first(const Setup *setup) {
    return candidate_at(setup->candidates, 0);
}
