/* Trees in training. All but the forest follows from the spec and the rows, so a checkpoint holds only that. */
#include "engine/families/trees/trees.h"

typedef struct {
    TreeModel model;
    Booster *booster;
    bool has_other_trees; /* than those that the booster's outputs are of */
} TreeFit;

static Objective objective_of(const Fit *fit) {
    const Design *design = &fit->choice->design;
    return (Objective){design->link.loss,       design->link.width, &fit->fold.examples->labels,
                       design->target->width,   fit->fold.training, fit->choice->prepared->class_weights,
                       design->target->quantile};
}

static void read_training_rows(void *context, RowSet rows, float *values, int64_t stride) {
    const Fit *fit = context;
    const TreeFit *own = fit->own;
    tree_inputs_read(own->model.inputs, (InputRows){fit->feed, rows, .are_training = true}, values, stride);
}

/* The output of a binary task is the second class's logit, so it falls as the first class's probability rises. */
const int8_t *trees_find_directions(const TreeInputs *inputs, Arena *arena) {
    const TreesSpec *model = trees_spec_of(inputs->design);
    const Target *target = inputs->design->target;
    int sign = target->task == TASK_BINARY && target->positive == 0 ? -1 : 1;
    if (model->monotone.keys.count == 0) return NULL;
    int8_t *directions = arena_alloc(arena, (size_t)inputs->count, sizeof *directions);
    for (const InputBlock *block = inputs->blocks; block < inputs->blocks + inputs->block_count; block++) {
        if (block->kind != BLOCK_VALUES) continue;
        int64_t at = name_map_find(&model->monotone.keys, inputs->design->features.encoders[block->operands[0]].column);
        if (at >= 0) directions[block->first] = (int8_t)(sign * model->monotone.items[at]);
    }
    return directions;
}

static void save_forest(void *owner, TensorFile *tensors, Arena *arena) {
    forest_save(((TreeFit *)owner)->model.forest, tensors, arena);
}

static bool restore_forest(void *owner, const TensorFile *tensors, Error *error) {
    TreeFit *own = owner;
    own->has_other_trees = true;
    own->model.revision++;
    return forest_load(own->model.forest, tensors, error);
}

static bool open_booster(Fit *fit, TreeFit *own, Team *team) {
    const TreesSpec *model = trees_spec_of(&fit->choice->design);
    RowReader reader = {read_training_rows, fit, own->model.inputs->count};
    const BinnedTable *table =
        binned_table_read(reader, fit->fold.training, (int)model->bins.value, team, fit->arena, fit->error);
    BoosterSettings settings = trees_booster_settings(&fit->choice->spec, model);
    settings.monotone = trees_find_directions(own->model.inputs, fit->arena);
    settings.seed = fit_seed(fit);
    own->booster = table ? booster_open(table, objective_of(fit), settings, team, fit->arena, fit->error) : NULL;
    if (!own->booster) return false;
    own->model.forest = booster_forest(own->booster);
    fit->flops_per_step = FLOPS_PER_CYCLE * trees_round_cycles(model, table->rows, table->input_count);
    return true;
}

bool trees_open(Fit *fit) {
    const Choice *choice = fit->choice;
    const TreesSpec *model = trees_spec_of(&choice->design);
    const TensorFile *origin =
        choice->origin ? &choice->origin->folds[fit->fold.index % choice->origin->fold_count] : NULL;
    TreeFit *own = fit->own = ARENA_NEW(fit->arena, TreeFit);
    Team *team = team_create_in(fit->arena, (int)choice->spec.threads.value, fit->error);
    if (!team) return false;
    own->model.inputs =
        origin ? tree_inputs_load(&choice->design, origin, fit->arena, fit->error)
               : tree_inputs_fit(fit, (InputRequest){model->inputs, model->monotone.keys, objective_of(fit), team});
    if (!own->model.inputs || !open_booster(fit, own, team) || (origin && !restore_forest(own, origin, fit->error)))
        return false;
    own->model.inherited_trees = own->model.forest->tree_count;
    fit->steps_per_epoch = 1;
    fit->state->growing = (GrowingState){save_forest, restore_forest, own};
    fit->weights = flat_wrap(fit->device, &choice->design.variables, &own->model, fit->arena, fit->error);
    fit->predictor = trees_open_fit_predictor(fit, team);
    return fit->predictor != NULL;
}

bool trees_advance(Fit *fit) {
    TreeFit *own = fit->own;
    if (own->has_other_trees) trees_predict_training_rows(fit, booster_restart(own->booster));
    own->has_other_trees = false;
    if (!booster_advance(own->booster)) return false;
    fit_count_step(fit, fit->fold.training.count, booster_loss(own->booster),
                   trees_spec_of(&fit->choice->design)->learning_rate.value, false);
    return true;
}
