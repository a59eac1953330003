#include "engine/families/network/optim/sqn.h"

enum { OWN_VECTORS = 4 };

struct Sqn {
    const Recipe *recipe;
    const VariableTable *variables;
    Objective objective;
    int64_t length, interval;
    Pairs pairs;
    double *average, *previous_average, *move, *change;
};

int64_t sqn_vector_count(const Recipe *recipe) {
    return OWN_VECTORS + pairs_vector_count(recipe->settings->memory);
}

Sqn *sqn_create(const Recipe *recipe, const VariableTable *variables, Objective objective, State *state, Arena *arena,
                Error *error) {
    int64_t length = variables_trainable_count(variables);
    Sqn *sqn = ARENA_NEW(arena, Sqn);
    *sqn = (Sqn){recipe, variables, objective, length, recipe->settings->update_interval};
    sqn->average = arena_try_alloc(arena, OWN_VECTORS * length, sizeof(double), error);
    if (!sqn->average || !pairs_create(&sqn->pairs, length, recipe->settings->memory, state, arena, error)) return NULL;
    sqn->previous_average = sqn->average + length;
    sqn->move = sqn->previous_average + length;
    sqn->change = sqn->move + length;
    state_add(state, "sqn/average", STATE_FLOAT64, sqn->average, length);
    state_add(state, "sqn/previous_average", STATE_FLOAT64, sqn->previous_average, length);
    return sqn;
}

void sqn_precondition(Sqn *sqn, void *gradient) {
    variables_pack(sqn->variables, gradient, sqn->change);
    pairs_apply(&sqn->pairs, sqn->change);
    variables_unpack(sqn->variables, sqn->change, gradient);
}

static void measure_pair(Sqn *sqn) {
    for (int64_t i = 0; i < sqn->length; i++)
        sqn->move[i] = sqn->average[i] - sqn->previous_average[i];
    sqn->objective.curvature(sqn->objective.context, sqn->average, sqn->move, sqn->change);
    int64_t at = 0;
    for (const Variable *variable = sqn->variables->items; variable < sqn->variables->items + sqn->variables->count;
         variable++) {
        if (!variable->is_trainable) continue;
        if (variable->kind == VARIABLE_WEIGHT)
            vector_add_scaled(sqn->change + at, sqn->move + at, sqn->recipe->regularization->l2, variable->count);
        at += variable->count;
    }
    pairs_offer(&sqn->pairs, sqn->move, sqn->change);
}

void sqn_observe(Sqn *sqn, int64_t step, const void *values) {
    variables_pack(sqn->variables, values, sqn->move);
    vector_add_scaled(sqn->average, sqn->move, 1 / (double)sqn->interval, sqn->length);
    if (step % sqn->interval != 0) return;
    if (step > sqn->interval) measure_pair(sqn);
    memcpy(sqn->previous_average, sqn->average, (size_t)sqn->length * sizeof(double));
    memset(sqn->average, 0, (size_t)sqn->length * sizeof(double));
}
