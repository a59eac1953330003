#include "engine/auto/draft.h"
#include "engine/auto/pretrained.h"

const char *const CANDIDATE_NAMES[] = {
    "pretrained_linear", "pretrained_ridge", "pretrained_head", "fine_tuned", "symmetric", "shallow",
    "oblique",           "leaf_wise",        "randomized",      "linear",     "selective", "smooth",
    "detailed",          "sparse",           "gated",           "text",       "topics",    "smoothing",
    "lag_trees",         "correcting_trees", "autoregression",  "relative",   "absolute",  NULL};

const Variant AUTO_MODEL = {
    "auto",
    TABLE({FIELD(AutoSpec, effort), "\"normal\"", "How much time goes into the candidates.",
           CHOICES("quick", "normal", "thorough")},
          {LIST(AutoSpec, candidates), NULL,
           "The models that are blended on a table or a forecast; by default those that suit it.",
           BETWEEN(1, NO_CANDIDATE), .fields = TABLE({ITEM(Candidate), .choices = CANDIDATE_NAMES})},
          {LIST(AutoSpec, weights), NULL, "Each candidate's share of the blend; by default the held-out rows choose.",
           BETWEEN(1, NO_CANDIDATE), .fields = TABLE({ITEM(double), BETWEEN(0, 1e6), .above_minimum = true})},
          {LIST(AutoSpec, pretrained), NULL,
           "The pretrained models for its texts and its pictures; by default those that are published "
           "as " PUBLISHED_TEXT_BACKBONE " and " PUBLISHED_PICTURE_BACKBONE ".",
           BETWEEN(0, 2), .fields = TABLE({ITEM(const char *), SHORT_NAME})}),
    "Chosen to suit the data, and written into the finished job's spec.",
    sizeof(AutoSpec),
};

/* By kind of data, in the order that their candidates are trained, and ending with NULL. The last also suits a user's
 * own network. */
static const AutoRules *const *const RULES[] = {
    [DATA_TABLE] = (const AutoRules *const[]){&PRETRAINED_RULES, &TREE_RULES, &LINEAR_RULES, &TABLE_RULES, NULL},
    [DATA_SERIES] = (const AutoRules *const[]){&FORECASTER_RULES, &FORECAST_RULES, NULL},
    [DATA_STRUCTURED] = (const AutoRules *const[]){&BRANCH_RULES, NULL},
};

static bool has_candidate(const AutoRules *rules, Candidate candidate) {
    return candidate >= rules->first && candidate <= rules->last;
}

static const AutoRules *rules_of(DataKind kind, Candidate candidate) {
    const AutoRules *const *rules = RULES[kind];
    while (rules[1] && !has_candidate(*rules, candidate))
        rules++;
    return *rules;
}

static bool check_listed(const Prepared *prepared, const AutoSpec *model, json_t *mistakes) {
    Candidates listed = model->candidates;
    Candidate first = prepared->kind == DATA_SERIES ? auto_first_forecast(prepared) : TABLE_RULES.first;
    bool is_listed[NO_CANDIDATE] = {0};
    if (listed.count > 1 && !model->weights.items && prepared->first.validation.count == 0)
        mistake_add(mistakes, "/model/candidates", "cannot be compared without validation rows");
    for (int64_t i = 0; i < listed.count; i++) {
        Candidate candidate = listed.items[i];
        Pointer pointer = pointer_to_item("/model/candidates", (size_t)i);
        if (!has_candidate(rules_of(prepared->kind, candidate), candidate) ||
            (candidate == CANDIDATE_RELATIVE && first != candidate))
            return mistake_add(mistakes, pointer.text, "does not suit this job, as \"%s\" does",
                               CANDIDATE_NAMES[first]);
        if (is_listed[candidate]) mistake_add(mistakes, pointer.text, "is listed twice");
        is_listed[candidate] = true;
    }
    return true;
}

Candidates auto_candidates(const Prepared *prepared, Arena *arena, json_t *mistakes) {
    const AutoSpec *model = (const AutoSpec *)prepared->spec.model;
    Candidates listed = model->candidates, suited = {0};
    if (model->weights.items && model->weights.count != listed.count && !mistakes_under(mistakes, "/model/candidates"))
        mistake_add(mistakes, "/model/weights", "must have one number for each of \"candidates\"");
    if (prepared->inherited || !RULES[prepared->kind][0]->suggest) {
        if (listed.items && !(prepared->inherited && model->weights.items))
            mistake_add(mistakes, "/model/candidates", "would do nothing: %s",
                        prepared->inherited ? "the model is that of init.from" : "they are for a table or a forecast");
        candidates_add(&suited, arena, NO_CANDIDATE);
        return suited;
    }
    if (listed.items && !mistakes_under(mistakes, "/model/candidates") && check_listed(prepared, model, mistakes))
        return listed;
    for (const AutoRules *const *rules = RULES[prepared->kind]; *rules; rules++)
        if (*rules == &PRETRAINED_RULES || !pretrained_has_no_rival(prepared))
            (*rules)->suggest(prepared, &suited, arena);
    return suited;
}

Spec auto_choose(const Prepared *prepared, Candidate candidate, Arena *arena) {
    Spec spec = prepared->spec;
    EncodingMap given = spec.preprocessing->columns;
    Draft draft = {prepared, &prepared->spec, arena, spec.features, .own = &spec};
    for (int64_t i = 0; i < given.keys.count; i++)
        draft_encode(&draft, key_at(given.keys, i), given.items[i]);
    rules_of(prepared->kind, candidate)->write(&draft, candidate);
    spec.features = draft.features;
    PreprocessingSpec *preprocessing = ARENA_COPY(arena, spec.preprocessing);
    preprocessing->columns = draft.encodings;
    spec.preprocessing = preprocessing;
    if (spec.model->type == &AUTO_MODEL) spec.model = network_spec_new(draft.layers, arena);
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
    const AutoRules *rules = rules_of(reads_tokens ? DATA_STRUCTURED : prepared->kind, candidate);
    if (rules->adapt_training) rules->adapt_training(prepared, candidate, features, &defaults, arena);
    if (reads_tokens) defaults.epochs = 10;
    const Spec *spec = &prepared->spec;
    bool is_auto = spec->model->type == &AUTO_MODEL;
    defaults.always_stops_early = is_auto && spec_leaves_stopping_open(spec);
    defaults.calibrates = is_auto && target_outcomes(&prepared->target) && !spec->init && !prepared->is_sharded &&
                          spec->frozen.count == 0;
    return defaults;
}
