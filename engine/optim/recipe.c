#include "engine/optim/recipe.h"

#include "engine/base/memory.h"
#include "engine/layers/layer.h"

#include <math.h>

static const Field DECAY_FIELDS[] = {
    INCLUDE(PENALTY_FIELDS),
    {"variables", FIELD_MAP, NULL, "By a variable's exact name, in place of any other decay.",
     .fields = TABLE({.type = FIELD_SECTION, .fields = PENALTY_FIELDS})},
    {"iterations", FIELD_INTEGER, NULL,
     "T in the decay's 1/√T; by default the cosine's first period, or else all the job's steps.",
     BETWEEN(1, MOST_STEPS)},
    {"scale", FIELD_CHOICE, "\"normalized\"", "By 1/√T, or by the variable's rate as in PyTorch.",
     CHOICES("normalized", "learning_rate")},
    {0},
};

const Field REGULARIZATION_FIELDS[] = {
    {"l1", FIELD_NUMBER, "0", "Shrinks weights after each step, to exact zeros.", NOT_NEGATIVE},
    {"l2", FIELD_NUMBER, "0", "Adds l2·w to the weights' gradient.", NOT_NEGATIVE},
    {"weight_decay", FIELD_SECTION, NULL, "Decay that bypasses the rule.", .fields = DECAY_FIELDS},
    {"decouple", FIELD_FLAG, NULL,
     "Moves layers' regularizers out of the loss, to be decay. By default true for adamw, nadamw and sgdw."},
    {"proximal", FIELD_SECTION, NULL, "FedProx's pull towards earlier weights.",
     .fields = TABLE({"mu", FIELD_NUMBER, REQUIRED, "The share of the way that each step goes back.", BETWEEN(0, 1)},
                     {"every_epochs", FIELD_INTEGER, "1", "How often the anchor is taken again; 0 is never.",
                      BETWEEN(0, MOST_EPOCHS)})},
    {0},
};

typedef struct {
    Recipe *recipe;
    const VariableTable *variables;
    json_t *mistakes, *warnings;
} Reading;

static Penalty penalty_of(const json_t *section) {
    return section ? (Penalty){json_number_at(section, "l1"), json_number_at(section, "l2")} : (Penalty){0};
}

static bool is_some(Penalty penalty) {
    return penalty.l1 > 0 || penalty.l2 > 0;
}

/* "dense_1" in "dense_10/kernel". */
static bool cuts_a_layer_name(const char *name, const char *part) {
    const char *start = strstr(name, part), *end = start + strlen(part);
    bool is_in_layer = start < strchr(name, '/');
    return is_in_layer && ((start > name && *part != '/') || (end <= strchr(name, '/') && *end != '/'));
}

static void apply_multiplier(const Reading *reading, const char *part, double factor, const char *pointer) {
    const char *taken = NULL, *frozen = NULL, *cut = NULL;
    bool is_used = false;
    if (json_array_size(reading->mistakes) >= MOST_MISTAKES) return;
    for (int i = 0; i < reading->variables->count; i++) {
        const Variable *variable = &reading->variables->items[i];
        double *multiplier = &reading->recipe->treatments[i].multiplier;
        if (!strstr(variable->name, part)) continue;
        if (!variable->is_trainable || !isnan(*multiplier)) {
            *(variable->is_trainable ? &taken : &frozen) = variable->name;
            continue;
        }
        *multiplier = factor;
        is_used = true;
        if (!cut && cuts_a_layer_name(variable->name, part)) cut = variable->name;
    }
    if (cut)
        warning_add(reading->warnings, "partial_name",
                    "the multiplier for \"%.200s\" fits only part of a layer's name, as in \"%s\"; if one layer is "
                    "meant, end its name with \"/\"",
                    part, cut);
    if (is_used) return;
    if (taken || frozen)
        mistake_add(reading->mistakes, pointer, "\"%.200s\" would do nothing: it fits \"%s\", which %s", part,
                    taken ? taken : frozen, taken ? "an earlier multiplier has taken" : "does not train");
    else
        mistake_add_unknown(reading->mistakes, pointer, "variable with the part",
                            (Suggestion){part, variables_nearest(reading->variables, part)});
}

/* The resolved spec has them as a list, since not every JSON library keeps an object's order. */
static void read_multipliers(const Reading *reading, json_t *settings) {
    static const char POINTER[] = "/optimizer/lr_multipliers";
    json_t *given = json_object_get(settings, "lr_multipliers"), *value;
    json_auto_t *pairs = json_array();
    const char *part;
    size_t index;
    if (json_object_size(given) > MOST_LISTED_NAMES) {
        mistake_add(reading->mistakes, POINTER, "must have at most %d items", MOST_LISTED_NAMES);
        return;
    }
    json_object_foreach (given, part, value) {
        apply_multiplier(reading, part, json_number_value(value), pointer_to_member(POINTER, part).text);
        json_array_append_new(pairs, json_pack("[s, O]", part, value));
    }
    json_array_foreach (given, index, value) {
        double factor;
        if (json_unpack(value, "[s, F]", &part, &factor) == 0 && factor >= 0)
            apply_multiplier(reading, part, factor, pointer_to_item(POINTER, index).text);
        else
            mistake_add(reading->mistakes, pointer_to_item(POINTER, index).text,
                        "must be [part of a name, factor of 0 or more]");
    }
    if (json_is_object(given)) json_object_set(settings, "lr_multipliers", pairs);
}

static void check_named_decays(const Reading *reading, json_t *named) {
    const char *name;
    json_t *decay;
    json_object_foreach (named, name, decay) {
        Pointer pointer = pointer_to_member("/regularization/weight_decay/variables", name);
        const Variable *variable = variables_find(reading->variables, name);
        if (json_array_size(reading->mistakes) >= MOST_MISTAKES) return;
        if (!variable)
            mistake_add_unknown(reading->mistakes, pointer.text, "variable",
                                (Suggestion){name, variables_nearest(reading->variables, name)});
        else if (!variable->is_trainable)
            mistake_add(reading->mistakes, pointer.text, "would do nothing: \"%s\" does not train", name);
    }
}

static UpdateOptions treat(const Variable *variable, const json_t *regularization) {
    const json_t *weight_decay = json_object_get(regularization, "weight_decay"),
                 *proximal = json_object_get(regularization, "proximal");
    const json_t *named = json_object_get(json_object_get(weight_decay, "variables"), variable->name);
    bool decouples = json_flag_at(regularization, "decouple"), is_weight = variable->kind == VARIABLE_WEIGHT;
    UpdateOptions treatment = {.multiplier = NAN};
    if (!variable->is_trainable) return treatment;
    if (!decouples) treatment.in_loss = variable->regularizer;
    if (is_weight) treatment.decay = penalty_of(weight_decay);
    if (decouples && is_some(variable->regularizer)) treatment.decay = variable->regularizer;
    if (named) treatment.decay = penalty_of(named);
    if (!is_weight) return treatment;
    treatment.in_loss.l2 += json_number_at(regularization, "l2") / 2;
    treatment.shrinkage = json_number_at(regularization, "l1");
    treatment.pull = proximal ? json_number_at(proximal, "mu") : 0;
    return treatment;
}

static bool is_penalised_twice(const UpdateOptions *treatment) {
    bool has_both_l1 = treatment->in_loss.l1 + treatment->shrinkage > 0 && treatment->decay.l1 > 0;
    return has_both_l1 || (treatment->in_loss.l2 > 0 && treatment->decay.l2 > 0);
}

static void check_treatments(const Reading *reading, const json_t *regularization) {
    const char *doubled = NULL;
    bool has_weights = false, has_decay = false;
    for (int i = 0; i < reading->variables->count; i++) {
        const Variable *variable = &reading->variables->items[i];
        const UpdateOptions *treatment = &reading->recipe->treatments[i];
        has_weights |= variable->is_trainable && variable->kind == VARIABLE_WEIGHT;
        has_decay |= is_some(treatment->decay);
        if (!doubled && is_penalised_twice(treatment)) doubled = variable->name;
    }
    if (doubled)
        warning_add(reading->warnings, "double_penalty",
                    "\"%s\" is penalised both in the loss and by decoupled decay; one of them is usually meant",
                    doubled);
    bool asks_for_weights = is_some(penalty_of(regularization)) ||
                            is_some(penalty_of(json_object_get(regularization, "weight_decay"))) ||
                            reading->recipe->has_anchor;
    if (asks_for_weights && !has_weights)
        mistake_add(reading->mistakes, "/regularization",
                    "would do nothing: no kernel or embedding of this model trains");
    if (has_decay && reading->recipe->rule == LBFGS_RULE && json_flag_at(regularization, "decouple"))
        mistake_add(reading->mistakes, "/regularization/decouple",
                    "lbfgs keeps penalties in the loss, and cannot decouple them");
}

static double read_decay_scale(const Reading *reading, json_t *weight_decay, int64_t total_steps) {
    const json_t *iterations = json_object_get(weight_decay, "iterations");
    if (text_equals(json_text_at(weight_decay, "scale"), "learning_rate")) {
        if (iterations)
            mistake_add(reading->mistakes, "/regularization/weight_decay/iterations",
                        "would do nothing, as the decay is scaled by the rate");
        return 0;
    }
    int64_t period = reading->recipe->schedule.period;
    int64_t steps = iterations ? json_integer_value(iterations) : period ? period : size_max(1, total_steps);
    if (weight_decay) json_object_set_new(weight_decay, "iterations", json_integer(steps));
    return 1 / sqrt((double)steps);
}

static double limit_at(const json_t *settings, const char *key) {
    return json_object_get(settings, key) ? json_number_at(settings, key) : INFINITY;
}

Recipe recipe_read(json_t *spec, const VariableTable *variables, int64_t total_steps, Arena *arena, json_t *mistakes,
                   json_t *warnings) {
    json_t *settings = json_object_get(spec, "optimizer"), *regularization = json_object_get(spec, "regularization");
    json_t *weight_decay = json_object_get(regularization, "weight_decay"),
           *proximal = json_object_get(regularization, "proximal");
    Recipe recipe = {
        .rule = (const Rule *)variant_find(rule_at, json_text_at(settings, "type")),
        .settings = settings,
        .learning_rate = json_number_at(settings, "learning_rate"),
        .l2 = json_number_at(regularization, "l2"),
        .clip_value = limit_at(settings, "clip_value"),
        .clip_norm = limit_at(settings, "clip_norm"),
        .schedule = schedule_read(json_object_get(spec, "schedule"), total_steps, mistakes, warnings),
        .has_anchor = json_number_at(proximal, "mu") > 0,
        .anchor_epochs = json_integer_at(proximal, "every_epochs"),
        .treatments = arena_alloc(arena, (size_t)variables->count, sizeof(UpdateOptions)),
    };
    Reading reading = {&recipe, variables, mistakes, warnings};
    if (!json_object_get(regularization, "decouple"))
        json_object_set_new(regularization, "decouple", json_boolean(recipe.rule->decouples));
    for (int i = 0; i < variables->count; i++)
        recipe.treatments[i] = treat(&variables->items[i], regularization);
    read_multipliers(&reading, settings);
    for (int i = 0; i < variables->count; i++)
        if (isnan(recipe.treatments[i].multiplier)) recipe.treatments[i].multiplier = variables->items[i].is_trainable;
    recipe.decay_scale = read_decay_scale(&reading, weight_decay, total_steps);
    check_named_decays(&reading, json_object_get(weight_decay, "variables"));
    check_treatments(&reading, regularization);
    if (json_flag_at(settings, "nesterov") && json_number_at(settings, "momentum") == 0)
        warning_add(warnings, "no_momentum", "nesterov changes nothing while momentum is 0");
    const char *obstacle = recipe.rule == LBFGS_RULE ? recipe_obstacle_to_lbfgs(spec) : NULL;
    if (obstacle)
        mistake_add(mistakes, obstacle,
                    "lbfgs searches along a line on the whole penalised loss, and cannot follow this; choose another "
                    "optimizer, such as adam");
    return recipe;
}

Recipe recipe_read_open_ended(json_t *spec, const VariableTable *variables, int64_t total_steps, Arena *arena,
                              json_t *mistakes, json_t *warnings) {
    json_t *cosine = json_object_get(json_object_get(spec, "schedule"), "cosine");
    json_t *decay = json_object_get(json_object_get(spec, "regularization"), "weight_decay");
    bool has_period = json_object_get(cosine, "total_iterations"), has_span = json_object_get(decay, "iterations");
    Recipe recipe = recipe_read(spec, variables, total_steps, arena, mistakes, warnings);
    if (!has_period) json_object_del(cosine, "total_iterations");
    if (!has_span) json_object_del(decay, "iterations");
    return recipe;
}

static json_t *penalty_json(Penalty penalty, double scale) {
    return json_pack("{s:o, s:o}", "l1", json_from_double(penalty.l1 * scale), "l2",
                     json_from_double(penalty.l2 * scale));
}

void recipe_describe(const Recipe *recipe, int variable, json_t *row) {
    const UpdateOptions *treatment = &recipe->treatments[variable];
    double scale = recipe->decay_scale ? recipe->decay_scale : recipe->learning_rate * treatment->multiplier;
    json_object_set_new(row, "lr_multiplier", json_real(treatment->multiplier));
    json_object_set_new(row, "weight_decay", penalty_json(treatment->decay, is_some(treatment->decay) ? scale : 0));
    json_object_set_new(
        row, "penalty",
        penalty_json((Penalty){treatment->in_loss.l1 + treatment->shrinkage, treatment->in_loss.l2}, 1));
}

const char *recipe_obstacle_to_lbfgs(const json_t *spec) {
    const json_t *regularization = json_object_get(spec, "regularization"),
                 *weight_decay = json_object_get(regularization, "weight_decay");
    if (json_object_get(spec, "federated")) return "/federated";
    if (!schedule_is_constant(json_object_get(spec, "schedule"))) return "/schedule";
    if (is_some(penalty_of(weight_decay)) || json_object_size(json_object_get(weight_decay, "variables")))
        return "/regularization/weight_decay";
    if (json_number_at(json_object_get(regularization, "proximal"), "mu") > 0) return "/regularization/proximal";
    return json_is_integer(json_object_get(json_object_get(spec, "training"), "batch_size")) ? "/training/batch_size"
                                                                                             : NULL;
}
