#include "engine/families/network/optim/recipe.h"

#include "engine/base/memory.h"

#include <math.h>

static const char MULTIPLIERS[] = "/optimizer/lr_multipliers";

typedef struct {
    Recipe *recipe;
    const VariableTable *variables;
    Arena *arena;
    json_t *mistakes, *warnings;
} RecipeDraft;

static Penalty decay_of(const RegularizationSpec *regularization) {
    const WeightDecaySpec *decay = regularization->weight_decay;
    return decay ? (Penalty){decay->l1, decay->l2} : (Penalty){0};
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

static void apply_multiplier(const RecipeDraft *draft, const char *part, double factor, const char *pointer) {
    const char *taken = NULL, *frozen = NULL, *cut = NULL;
    bool is_used = false;
    if (mistakes_are_full(draft->mistakes)) return;
    for (int i = 0; i < draft->variables->count; i++) {
        const Variable *variable = &draft->variables->items[i];
        double *multiplier = &draft->recipe->options[i].multiplier;
        if (!strstr(variable->name, part)) continue;
        if (!variable->is_trainable || !isnan(*multiplier)) {
            if (variable->is_trainable) taken = variable->name;
            if (!variable->is_trainable) frozen = variable->name;
            continue;
        }
        *multiplier = factor;
        is_used = true;
        if (!cut && cuts_a_layer_name(variable->name, part)) cut = variable->name;
    }
    if (cut)
        warning_add(draft->warnings, "partial_name",
                    "the multiplier for \"%.200s\" fits only part of a layer's name, as in \"%s\"; if one layer is "
                    "meant, end its name with \"/\"",
                    part, cut);
    if (is_used) return;
    if (taken || frozen)
        mistake_add(draft->mistakes, pointer, "\"%.200s\" would do nothing: it fits \"%s\", which %s", part,
                    taken ? taken : frozen, taken ? "an earlier multiplier has taken" : "does not train");
    else
        mistake_add_unknown(draft->mistakes, pointer, "variable with the part",
                            variables_suggest(draft->variables, part));
}

/* The resolved spec has them as a list, since not every JSON library keeps an object's order. */
static MultiplierSpec read_multiplier_map(const RecipeDraft *draft, NumberMap given) {
    MultiplierSpec listed = {.pairs = {arena_alloc(draft->arena, (size_t)given.keys.count, sizeof(JsonList))}};
    if (given.keys.count > MOST_LISTED_NAMES)
        mistake_add(draft->mistakes, MULTIPLIERS, "must have at most %d items", MOST_LISTED_NAMES);
    for (int64_t i = 0; given.keys.count <= MOST_LISTED_NAMES && i < given.keys.count; i++) {
        const char *part = key_at(given.keys, i);
        apply_multiplier(draft, part, given.items[i], pointer_to_member(MULTIPLIERS, part).text);
        json_t *pair[] = {arena_keep_json(draft->arena, json_string(part)),
                          arena_keep_json(draft->arena, json_real(given.items[i]))};
        listed.pairs.items[listed.pairs.count++] = (JsonList){ARENA_COPY(draft->arena, &pair), 2};
    }
    return listed;
}

static MultiplierSpec read_multipliers(const RecipeDraft *draft, MultiplierSpec given) {
    for (int64_t i = 0; i < given.pairs.count; i++) {
        const json_t *part = given.pairs.items[i].items[0], *factor = given.pairs.items[i].items[1];
        Pointer pointer = pointer_to_item(MULTIPLIERS, (size_t)i);
        if (json_is_string(part) && json_is_number(factor) && json_number_value(factor) >= 0)
            apply_multiplier(draft, json_string_value(part), json_number_value(factor), pointer.text);
        else
            mistake_add(draft->mistakes, pointer.text, "must be [part of a name, factor of 0 or more]");
    }
    return given.by_part.items ? read_multiplier_map(draft, given.by_part) : given;
}

static void check_named_decays(const RecipeDraft *draft, NameMap named) {
    for (int64_t i = 0; i < named.count; i++) {
        const char *name = key_at(named, i);
        Pointer pointer = pointer_to_member("/regularization/weight_decay/variables", name);
        const Variable *variable = variables_find(draft->variables, name);
        if (mistakes_are_full(draft->mistakes)) return;
        if (!variable)
            mistake_add_unknown(draft->mistakes, pointer.text, "variable", variables_suggest(draft->variables, name));
        else if (!variable->is_trainable)
            mistake_add(draft->mistakes, pointer.text, "would do nothing: \"%s\" does not train", name);
    }
}

static UpdateOptions options_of(const Variable *variable, const RegularizationSpec *regularization) {
    const WeightDecaySpec *decay = regularization->weight_decay;
    int64_t named = decay ? name_map_find(&decay->variables.keys, variable->name) : -1;
    bool decouples = regularization->decouple.value, is_weight = variable->kind == VARIABLE_WEIGHT;
    UpdateOptions options = {.multiplier = NAN};
    if (!variable->is_trainable) return options;
    if (!decouples) options.in_loss = variable->regularizer;
    if (is_weight) options.decay = decay_of(regularization);
    if (decouples && is_some(variable->regularizer)) options.decay = variable->regularizer;
    if (named >= 0) options.decay = (Penalty){decay->variables.items[named]->l1, decay->variables.items[named]->l2};
    if (!is_weight) return options;
    options.in_loss.l2 += regularization->l2 / 2;
    options.shrinkage = regularization->l1;
    options.pull = regularization->proximal ? regularization->proximal->mu : 0;
    return options;
}

static bool is_penalised_twice(const UpdateOptions *options) {
    bool has_both_l1 = options->in_loss.l1 + options->shrinkage > 0 && options->decay.l1 > 0;
    return has_both_l1 || (options->in_loss.l2 > 0 && options->decay.l2 > 0);
}

static void check_penalties(const RecipeDraft *draft, const RegularizationSpec *regularization) {
    const char *doubled = NULL;
    bool has_weights = false, has_decay = false;
    for (int i = 0; i < draft->variables->count; i++) {
        const Variable *variable = &draft->variables->items[i];
        const UpdateOptions *options = &draft->recipe->options[i];
        has_weights |= variable->is_trainable && variable->kind == VARIABLE_WEIGHT;
        has_decay |= is_some(options->decay);
        if (!doubled && is_penalised_twice(options)) doubled = variable->name;
    }
    if (doubled)
        warning_add(draft->warnings, "double_penalty",
                    "\"%s\" is penalised both in the loss and by decoupled decay; one of them is usually meant",
                    doubled);
    bool asks_for_weights = regularization->l1 > 0 || regularization->l2 > 0 || is_some(decay_of(regularization)) ||
                            draft->recipe->has_anchor;
    if (asks_for_weights && !has_weights)
        mistake_add(draft->mistakes, "/regularization",
                    "would do nothing: no kernel or embedding of this model trains");
    if (has_decay && draft->recipe->rule == LBFGS_RULE && regularization->decouple.value)
        mistake_add(draft->mistakes, "/regularization/decouple",
                    "lbfgs keeps penalties in the loss, and cannot decouple them");
}

/* A decay that says nothing of its scale was most likely copied from PyTorch, where it is a share of the rate. */
static void warn_of_decay_scale(const RecipeDraft *draft, const WeightDecaySpec *decay, int64_t steps) {
    static const double NOTABLE_RATIO = 1.5;
    double l2 = decay->l2, ratio = 1 / sqrt((double)steps) / draft->recipe->settings->learning_rate;
    for (int64_t i = 0; l2 == 0 && i < decay->variables.keys.count; i++)
        l2 = decay->variables.items[i]->l2;
    if (l2 == 0 || !isfinite(ratio) || fmax(ratio, 1 / ratio) < NOTABLE_RATIO) return;
    warning_add(
        draft->warnings, "decay_scale",
        "a weight_decay of %g acts %.*f times as %s here as in PyTorch's AdamW, since it is divided by √%lld and not "
        "multiplied by the learning rate; to match PyTorch, add \"scale\": \"learning_rate\" to "
        "regularization.weight_decay, and to keep this, add \"scale\": \"normalized\"",
        l2, fmax(ratio, 1 / ratio) < 10, fmax(ratio, 1 / ratio), ratio > 1 ? "fast" : "slowly", (long long)steps);
}

/* Settles the T of 1/√T, for a decay that is not scaled by the rate. */
static double read_decay_scale(const RecipeDraft *draft, RegularizationSpec *regularization, int64_t total_steps) {
    const WeightDecaySpec *given = regularization->weight_decay;
    if (given && given->scale.value == DECAY_BY_LEARNING_RATE) {
        if (given->iterations.is_set)
            mistake_add(draft->mistakes, "/regularization/weight_decay/iterations",
                        "would do nothing, as the decay is scaled by the rate");
        return 0;
    }
    const CosineSpec *cosine = draft->recipe->schedule->cosine;
    int64_t steps = cosine ? cosine->total_iterations.value : size_max(1, total_steps);
    if (given && given->iterations.is_set) steps = given->iterations.value;
    if (given) {
        WeightDecaySpec *settled = ARENA_COPY(draft->arena, given);
        settled->iterations = some_integer(steps);
        settled->scale = some_choice(DECAY_NORMALIZED);
        if (!given->scale.is_set && !given->iterations.is_set) warn_of_decay_scale(draft, given, steps);
        regularization->weight_decay = settled;
    }
    return 1 / sqrt((double)steps);
}

Recipe recipe_create(const Spec *spec, const VariableTable *variables, int64_t total_steps, Arena *arena,
                     Findings findings) {
    OptimizerSpec *settings = ARENA_COPY(arena, spec->optimizer);
    RegularizationSpec *regularization = ARENA_COPY(arena, spec->regularization);
    Recipe recipe = {
        .rule = rule_of(settings),
        .settings = settings,
        .schedule = schedule_resolve(spec->schedule, total_steps, arena, findings),
        .regularization = regularization,
        .clip_value = settings->clip_value.is_set ? settings->clip_value.value : INFINITY,
        .clip_norm = settings->clip_norm.is_set ? settings->clip_norm.value : INFINITY,
        .has_anchor = regularization->proximal && regularization->proximal->mu > 0,
        .options = arena_alloc(arena, (size_t)variables->count, sizeof(UpdateOptions)),
    };
    RecipeDraft draft = {&recipe, variables, arena, findings.mistakes, findings.warnings};
    if (!regularization->decouple.is_set) regularization->decouple = some_flag(recipe.rule->decouples);
    for (int i = 0; i < variables->count; i++)
        recipe.options[i] = options_of(&variables->items[i], regularization);
    settings->lr_multipliers = read_multipliers(&draft, settings->lr_multipliers);
    for (int i = 0; i < variables->count; i++)
        if (isnan(recipe.options[i].multiplier)) recipe.options[i].multiplier = variables->items[i].is_trainable;
    recipe.decay_scale = read_decay_scale(&draft, regularization, total_steps);
    if (regularization->weight_decay) check_named_decays(&draft, regularization->weight_decay->variables.keys);
    check_penalties(&draft, regularization);
    if (settings->nesterov && settings->momentum == 0)
        warning_add(findings.warnings, "no_momentum", "nesterov changes nothing while momentum is 0");
    const char *obstacle = recipe.rule == LBFGS_RULE ? recipe_obstacle_to_lbfgs(spec) : NULL;
    if (obstacle)
        mistake_add(findings.mistakes, obstacle,
                    "lbfgs searches along a line on the whole penalised loss, and cannot follow this; choose another "
                    "optimizer, such as adam");
    return recipe;
}

static json_t *penalty_json(Penalty penalty, double scale) {
    return json_pack("{s:o, s:o}", "l1", json_from_double(penalty.l1 * scale), "l2",
                     json_from_double(penalty.l2 * scale));
}

void recipe_describe(const Recipe *recipe, int variable, json_t *row) {
    const UpdateOptions *options = &recipe->options[variable];
    double scale = recipe->decay_scale ? recipe->decay_scale : recipe->settings->learning_rate * options->multiplier;
    json_object_set_new(row, "lr_multiplier", json_real(options->multiplier));
    json_object_set_new(row, "weight_decay", penalty_json(options->decay, is_some(options->decay) ? scale : 0));
    json_object_set_new(row, "penalty",
                        penalty_json((Penalty){options->in_loss.l1 + options->shrinkage, options->in_loss.l2}, 1));
}

const char *recipe_obstacle_to_lbfgs(const Spec *spec) {
    const RegularizationSpec *regularization = spec->regularization;
    const WeightDecaySpec *decay = regularization ? regularization->weight_decay : NULL;
    if (spec->federated) return "/federated";
    if (!schedule_is_constant(spec->schedule)) return "/schedule";
    if (decay && (is_some(decay_of(regularization)) || decay->variables.keys.count > 0))
        return "/regularization/weight_decay";
    if (regularization && regularization->proximal && regularization->proximal->mu > 0)
        return "/regularization/proximal";
    return spec->training && spec->training->batch_size.rows.is_set ? "/training/batch_size" : NULL;
}
