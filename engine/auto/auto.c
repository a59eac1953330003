#include "engine/auto/draft.h"

const char *const CANDIDATE_NAMES[] = {"selective", "smooth", "detailed", "sparse",   "gated",
                                       "text",      "topics", "relative", "absolute", NULL};

const Variant AUTO_MODEL = {
    "auto",
    TABLE({LIST(AutoSpec, candidates), NULL,
           "The networks that are compared on a table or a forecast; by default those that suit it.",
           BETWEEN(1, NO_CANDIDATE), .fields = TABLE({ITEM(Candidate), .choices = CANDIDATE_NAMES})}),
    "Chosen to suit the data, and written into the finished job's spec.",
    sizeof(AutoSpec),
};

static const AutoRules *const RULES[] = {
    [DATA_TABLE] = &TABLE_RULES, [DATA_SERIES] = &FORECAST_RULES, [DATA_STRUCTURED] = &BRANCH_RULES};

static bool check_listed(const Prepared *prepared, Candidates listed, json_t *mistakes) {
    const AutoRules *rules = RULES[prepared->kind];
    Candidate first = prepared->kind == DATA_SERIES ? auto_first_forecast(prepared) : rules->first;
    bool is_listed[NO_CANDIDATE] = {0};
    if (listed.count > 1 && prepared->first.validation.count == 0)
        mistake_add(mistakes, "/model/candidates", "cannot be compared without validation rows");
    for (int64_t i = 0; i < listed.count; i++) {
        Candidate candidate = listed.items[i];
        Pointer pointer = pointer_to_item("/model/candidates", (size_t)i);
        if (candidate < first || candidate > rules->last)
            return mistake_add(mistakes, pointer.text, "does not suit this job, as \"%s\" does",
                               CANDIDATE_NAMES[first]);
        if (is_listed[candidate]) mistake_add(mistakes, pointer.text, "is listed twice");
        is_listed[candidate] = true;
    }
    return true;
}

Candidates auto_candidates(const Prepared *prepared, Arena *arena, json_t *mistakes) {
    const AutoRules *rules = RULES[prepared->kind];
    Candidates listed = ((const AutoSpec *)prepared->spec.model)->candidates, suited = {0};
    if (prepared->inherited || !rules->suggest) {
        if (listed.items)
            mistake_add(mistakes, "/model/candidates", "would do nothing: %s",
                        prepared->inherited ? "the model is that of init.from" : "they are for a table or a forecast");
        candidates_add(&suited, arena, NO_CANDIDATE);
        return suited;
    }
    if (listed.items && !mistakes_under(mistakes, "/model/candidates") && check_listed(prepared, listed, mistakes))
        return listed;
    rules->suggest(prepared, &suited, arena);
    return suited;
}

Spec auto_choose(const Prepared *prepared, Candidate candidate, Arena *arena) {
    Spec spec = prepared->spec;
    EncodingMap given = spec.preprocessing->columns;
    Draft draft = {prepared, &prepared->spec, arena, spec.features};
    for (int64_t i = 0; i < given.keys.count; i++)
        draft_encode(&draft, key_at(given.keys, i), given.items[i]);
    RULES[prepared->kind]->write(&draft, candidate);
    spec.features = draft.features;
    PreprocessingSpec *preprocessing = ARENA_COPY(arena, spec.preprocessing);
    preprocessing->columns = draft.encodings;
    spec.preprocessing = preprocessing;
    spec.model = network_spec_new(draft.layers, arena);
    return spec;
}

static bool has_tokens(const Features *features) {
    for (int i = 0; i < features->encoder_count; i++)
        if (features->encoders[i].encoding == &TOKENS_ENCODING) return true;
    return false;
}

/* A text that a user's embedding reads becomes tokens only when its encoder is fitted. Such a network has learnt its
 * texts by heart after a few epochs. */
TrainingDefaults auto_training_defaults(const Prepared *prepared, Candidate candidate, const Features *features,
                                        Arena *arena) {
    TrainingDefaults defaults = usual_training_defaults(arena);
    bool reads_tokens = prepared->kind != DATA_SERIES && has_tokens(features);
    RULES[reads_tokens ? DATA_STRUCTURED : prepared->kind]->adapt_training(prepared, candidate, features, &defaults,
                                                                           arena);
    if (reads_tokens) defaults.epochs = 10;
    const Spec *spec = &prepared->spec;
    bool is_auto = spec->model->type == &AUTO_MODEL;
    defaults.always_stops_early = is_auto && spec_leaves_stopping_open(spec);
    defaults.calibrates =
        is_auto && prepared->target.classes && !spec->init && !prepared->is_sharded && spec->frozen.count == 0;
    return defaults;
}
